//! Timing: co-simulated with the emulator, or replayed from a trace.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Choices, Finished, Purpose, Simulation, plan::distinct};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    emu::{Controls, Cosimulation},
    gpu::Gpu,
    report::{LaunchReport, Profile, Report, Timelines},
    timing::{self, Device},
    trace::{Next, StepSource, Steps, Trace},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct TimingOptions {
    /// Empties the caches before each launch.
    pub cold: bool,
    /// For each launch.
    pub max_cycles: Option<u64>,
}

/// Times one launch after another on the same GPU.
struct Timer<'a> {
    gpu: &'a Gpu,
    device: Device<'a>,
    controls: timing::Controls<'a>,
    reports: Vec<LaunchReport>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Timer<'a> {
    fn new(gpu: &'a Gpu, controls: &Controls<'a>, TimingOptions { cold, max_cycles }: TimingOptions) -> Self {
        let controls = timing::Controls { cold, max_cycles, interrupted: controls.interrupted };
        Self { gpu, device: Device::new(gpu), controls, reports: Vec::new(), warnings: Vec::new() }
    }

    fn time(
        &mut self,
        launch: &timing::Launch,
        source: &mut dyn StepSource,
        timelines: Option<&mut Timelines>,
    ) -> Result<()> {
        let mut profile = Profile::new(self.gpu, launch.kernel);
        let timing = match timelines {
            None => self.device.time(launch, &self.controls, source, &mut profile)?,
            Some(timelines) => {
                let mut recorder = timelines.recorder();
                let timing = self.device.time(launch, &self.controls, source, &mut (&mut profile, &mut recorder))?;
                timelines.add(self.reports.len(), &launch.kernel.name, timing.cycles, recorder);
                timing
            }
        };
        self.reports.push(profile.report(self.gpu, launch.kernel, &launch.shape, Some(&timing)));
        self.warnings.extend(timing.warnings);
        Ok(())
    }
}

impl Simulation {
    /// Results and timing together.
    pub fn run(&self, controls: &Controls, options: TimingOptions) -> Result<Finished> {
        self.run_recording(controls, options, None)
    }

    /// The same, adding each launch to `timelines`.
    pub fn run_recording(
        &self,
        controls: &Controls,
        options: TimingOptions,
        mut timelines: Option<&mut Timelines>,
    ) -> Result<Finished> {
        let (plan, mut memory) = self.plan(Purpose::Timing)?;
        let mut timer = Timer::new(&self.gpu, controls, options);
        for (launch, machine) in plan.launches() {
            let mut source = Cosimulation::new(&launch, machine, controls, &mut memory)?;
            timer.time(
                &timing::Launch { program: launch.program, kernel: launch.kernel, shape: launch.shape },
                &mut source,
                timelines.as_deref_mut(),
            )?;
            timer.warnings.extend(source.finish());
        }
        plan.finish(memory, timer.reports, timer.warnings)
    }

    /// The timing of the same machine code on another GPU. What the kernels print is dropped.
    pub fn retime(&self, gpu: &Gpu, controls: &Controls, options: TimingOptions) -> Result<Report> {
        let other = Self { gpu: gpu.clone(), ..self.clone() };
        Ok(other.run(&Controls { print: &|_| {}, ..*controls }, options)?.report)
    }
}

/// The GPU that the choices name, or else the one that the trace was recorded for.
pub fn replay_gpu(trace: &Trace, choices: &Choices) -> Result<Gpu> {
    let recorded = &trace.header.gpu;
    match (&choices.gpu, recorded.strip_prefix("# ").and_then(|rest| rest.split_once('\n'))) {
        (None, Some((name, description))) => Gpu::parse(name, description, &choices.overrides),
        (chosen, _) => Gpu::load(chosen.as_ref().unwrap_or(recorded), &choices.overrides),
    }
}

/// Timing from a trace alone, and its warnings.
pub fn replay(
    trace: &mut Trace,
    gpu: &Gpu,
    controls: &Controls,
    options: TimingOptions,
    mut timelines: Option<&mut Timelines>,
) -> Result<(Report, Vec<Diagnostic>)> {
    let (program, mut timer) = (trace.program.clone(), Timer::new(gpu, controls, options));
    for (index, header) in trace.launches().into_iter().enumerate() {
        let launch = timing::Launch { program: &program, kernel: &program.kernels[header.kernel], shape: header.shape };
        let source = trace.replay(index, gpu.sm.warp_width)?;
        timer.time(&launch, &mut Progress { source, blocks: controls.blocks_done }, timelines.as_deref_mut())?;
    }
    Ok((Report::new(gpu, &program, timer.reports), distinct(timer.warnings)))
}

/// Counts the blocks that a source starts.
struct Progress<'a, S> {
    source: S,
    blocks: &'a AtomicU64,
}

impl<S: StepSource> StepSource for Progress<'_, S> {
    fn start_block(&mut self, slot: usize, block: u64, sm: u32) -> Result<()> {
        self.blocks.fetch_add(1, Relaxed);
        self.source.start_block(slot, block, sm)
    }

    fn pull(&mut self, slot: usize, warp: u32, now: u64, steps: &mut Steps) -> Result<Next> {
        self.source.pull(slot, warp, now, steps)
    }

    fn explain_stop(&self, headline: &str) -> Error {
        self.source.explain_stop(headline)
    }
}
