//! The simulator as a subject of probes.

use std::path::Path;

use super::probes::{Probe, Run, Stamp, Subject};
use crate::{
    diagnostic::{Result, SourceFile},
    emu::Controls,
    gpu::Gpu,
    host::launch::LaunchFile,
    host::simulation::{Assembly, Module, Simulation, TimingOptions},
};

impl Subject for Gpu {
    fn run(&self, probe: &Probe) -> Result<Run> {
        let file = LaunchFile::parse(&SourceFile::new(&probe.name, launch_file(probe)), Path::new(""))?;
        let module = Module::from_ptx(&SourceFile::new(format!("{}.ptx", probe.name), &probe.ptx))?;
        let simulation = Simulation::assemble(file, module, self.clone(), &Assembly::default())?;
        let (interrupted, blocks_done) = (&false.into(), &0.into());
        let controls = Controls { jobs: 1, max_instructions: None, interrupted, blocks_done, print: &|_| {} };
        let finished = simulation.run(&controls, TimingOptions::default())?;
        let timing = finished.report.launches.last().and_then(|launch| launch.timing.as_ref());
        let (_, stamps) = finished.buffers.get("stamps")?;
        Ok(Run {
            cycles: timing.expect("a launch that was run has its timing").cycles as f64,
            stamps: stamps.chunks_exact(size_of::<Stamp>()).map(bytemuck::pod_read_unaligned).collect(),
        })
    }
}

fn launch_file(probe: &Probe) -> String {
    let Probe { name, blocks, threads, shared_bytes, data_bytes, warm, .. } = probe;
    let (stamp_bytes, repeat) = (*blocks as usize * size_of::<Stamp>(), 1 + u32::from(*warm));
    format!(
        "source = '{name}.ptx'
         buffers.data = {{ type = 'u8', count = {data_bytes} }}
         buffers.stamps = {{ type = 'u8', count = {stamp_bytes} }}
         [[launch]]
         grid = {blocks}
         block = {threads}
         shared_bytes = {shared_bytes}
         repeat = {repeat}
         args = ['data', 'stamps']"
    )
}
