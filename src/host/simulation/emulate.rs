//! Results without timing, and the trace that lets timing follow later.

use std::io::Write;

use super::{Finished, Purpose, Simulation};
use crate::{
    diagnostic::Result,
    emu::{self, Controls},
    gpu::Gpu,
    report::{Counter, LaunchReport},
    trace::{self, Header, LaunchHeader, LaunchWriter, Recorder, Steps},
};

/// What to keep of the warps' steps. Keeping anything holds the emulator to one thread.
#[derive(Default)]
pub struct Recording<'a> {
    /// Whether the report gets its metrics.
    pub counts: bool,
    /// Where the trace goes, and what messages call that.
    pub trace: Option<(&'a mut dyn Write, &'a str)>,
}

impl Simulation {
    pub fn emulate(&self, controls: &Controls, recording: Recording) -> Result<Finished> {
        let (plan, memory) = self.plan(Purpose::Results)?;
        let open = |(out, name)| trace::Writer::new(out, name, &self.program, &self.trace_header());
        let mut trace = recording.trace.map(open).transpose()?;
        let mut reports = Vec::new();
        let mut warnings = Vec::new();
        for (launch, machine) in plan.launches() {
            let mut tap = Tap {
                counter: recording.counts.then(|| Counter::new(&self.gpu, launch.kernel)),
                writer: trace.as_mut().map(|trace| trace.launch(launch_header(&launch))),
            };
            let recorder = (tap.counter.is_some() || tap.writer.is_some()).then_some(&mut tap as &mut dyn Recorder);
            warnings.extend(emu::run(&launch, machine, controls, &memory, recorder)?);
            tap.writer.map(LaunchWriter::finish).transpose()?;
            let counted = tap.counter.map(|counter| counter.report(&launch.shape));
            reports.push(counted.unwrap_or_else(|| LaunchReport::uncounted(&self.gpu, launch.kernel, &launch.shape)));
        }
        trace.map(trace::Writer::finish).transpose()?;
        plan.finish(memory, reports, warnings)
    }

    /// A built-in GPU goes by its name; any other is stored whole, after its name as a comment.
    fn trace_header(&self) -> Header {
        let (name, whole) = (&self.gpu.name, self.gpu.to_toml());
        let is_built_in = self.gpu.files.is_empty() && Gpu::load(name, &[]).is_ok_and(|plain| plain.to_toml() == whole);
        let gpu =
            if is_built_in { name.clone() } else { format!("# {}\n{whole}", name.replace(char::is_control, " ")) };
        Header { gpu, warp_width: self.gpu.sm.warp_width }
    }
}

fn launch_header(launch: &emu::Launch) -> LaunchHeader {
    let kernel = launch.program.kernels.iter().take_while(|kernel| !std::ptr::eq(*kernel, launch.kernel)).count();
    LaunchHeader { kernel, shape: launch.shape }
}

struct Tap<'a, W> {
    counter: Option<Counter<'a>>,
    writer: Option<LaunchWriter<'a, W>>,
}

impl<W: Write> Recorder for Tap<'_, W> {
    fn record(&mut self, block: u64, warp: u32, steps: &Steps) -> Result<()> {
        if let Some(counter) = &mut self.counter {
            counter.count(steps);
        }
        self.writer.as_mut().map_or(Ok(()), |writer| writer.record(block, warp, steps))
    }

    fn end_block(&mut self, block: u64) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), |writer| writer.end_block(block))
    }
}
