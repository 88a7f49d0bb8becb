//! Timing: co-simulated with the emulator, or replayed from a trace.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::{Choices, Finished, Purpose, Simulation, plan::distinct};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    emu::{Controls, Execution},
    gpu::Gpu,
    isa::{Kernel, LaunchShape, Program},
    report::{LaunchReport, Profile, Report, Timelines},
    timing::{Chip, Client, LaunchId, TimedLaunch},
    trace::{CodeTable, Next, StepSource, Steps, Trace, warn_of_estimates},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct TimingOptions {
    /// Empties the caches before each launch.
    pub cold: bool,
    /// For each launch.
    pub max_cycles: Option<u64>,
}

/// Cycles between looks at whether the user has interrupted.
const INTERRUPT_INTERVAL: u64 = 4096;

/// Times one launch after another on the same GPU.
struct Timer<'a> {
    gpu: &'a Gpu,
    chip: Chip,
    options: TimingOptions,
    interrupted: &'a AtomicBool,
    /// By the kernel's name.
    tables: indexmap::IndexMap<String, Arc<CodeTable>>,
    has_warned_of_estimates: bool,
    reports: Vec<LaunchReport>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Timer<'a> {
    fn new(gpu: &'a Gpu, controls: &Controls<'a>, options: TimingOptions) -> Self {
        Self {
            gpu,
            chip: Chip::new(Arc::new(gpu.clone())),
            options,
            interrupted: controls.interrupted,
            tables: Default::default(),
            has_warned_of_estimates: false,
            reports: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn time(
        &mut self,
        program: &Program,
        kernel: &Kernel,
        shape: LaunchShape,
        source: &mut dyn StepSource,
        timelines: Option<&mut Timelines>,
    ) -> Result<()> {
        let occupancy = self.gpu.check_launch(kernel, &shape)?;
        if !self.tables.contains_key(&kernel.name) {
            self.tables.insert(kernel.name.clone(), Arc::new(CodeTable::new(self.gpu, kernel)?));
            if !self.has_warned_of_estimates
                && let Some(warning) = warn_of_estimates(self.gpu, program, kernel)
            {
                self.has_warned_of_estimates = true;
                self.warnings.push(warning);
            }
        }
        let (code_id, _, code) = self.tables.get_full(&kernel.name).expect("it has just been made");
        if self.options.cold {
            self.chip.reset();
        }
        let submitted = self.chip.now();
        let max_cycles = self.options.max_cycles;
        let launch: LaunchId =
            self.chip.submit(TimedLaunch { code: code.clone(), code_id: code_id as u32, shape, occupancy, max_cycles });
        let mut observer = (Profile::new(self.gpu, kernel), timelines.as_ref().map(|timelines| timelines.recorder()));
        let timing = loop {
            if self.interrupted.load(Relaxed) {
                return Err(source.explain_stop(&format!("interrupted at cycle {}", self.chip.now() - submitted)));
            }
            let client = Client { launch, source, observer: &mut observer };
            if let Some((_, timing)) = self.chip.advance(self.chip.now() + INTERRUPT_INTERVAL, &mut [client])? {
                break timing;
            }
        };
        let (profile, recorder) = observer;
        if let Some((timelines, recorder)) = timelines.zip(recorder) {
            timelines.add(self.reports.len(), &kernel.name, timing.cycles, recorder);
        }
        self.reports.push(profile.report(self.gpu, kernel, &shape, Some(&timing)));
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
        let (plan, memory) = self.plan(Purpose::Timing)?;
        let mut timer = Timer::new(&self.gpu, controls, options);
        for (launch, machine) in plan.launches() {
            let mut execution = Execution::new(&launch, machine, &memory)?;
            let mut source = execution.resume(launch, *machine, *controls, &memory);
            timer.time(launch.program, launch.kernel, launch.shape, &mut source, timelines.as_deref_mut())?;
            timer.warnings.extend(execution.finish(&memory));
        }
        plan.finish(memory, timer.reports, timer.warnings)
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
        let mut source = Progress { source: trace.replay(index, gpu.sm.warp_width)?, blocks: controls.blocks_done };
        timer.time(&program, &program.kernels[header.kernel], header.shape, &mut source, timelines.as_deref_mut())?;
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
