//! A launch that someone else schedules a quantum at a time: the timing model, or a [`super::Session`].

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    backtrace,
    block::Block,
    context::Context,
    decode::Code,
    execute::{Pause, Quantum, run_warp},
    launch::{Controls, EmulatorConfig, Launch, PendingWrites},
    memory::Memory,
    warnings::Warnings,
};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    isa::{Modifier, Opcode, Pc, address::Space},
    simd::prefetch,
    trace::{Next, StepSource, Steps},
};

/// How many instructions a warp runs ahead of its timing.
const RUN_AHEAD: u32 = 64;

const PREFETCHED_VECTORS: usize = 16;

/// Cycles of nothing but spinning between looks for a deadlock. Blocks that have room start well within it.
const QUIET_CYCLES: u64 = 20_000;

/// The emulator's side of a timed launch. It borrows nothing, so a device can keep several, and change its memory
/// between their steps.
pub struct Execution {
    code: Arc<Code>,
    state: LaunchState,
}

impl Execution {
    pub fn new(launch: &Launch, machine: &EmulatorConfig, memory: &Memory) -> Result<Self> {
        Ok(Self { code: Arc::new(Code::decode(launch, machine, memory)?), state: LaunchState::new(launch) })
    }

    /// `launch` and `machine` must be those that it was made with.
    pub fn resume<'a>(
        &'a mut self,
        launch: Launch<'a>,
        machine: EmulatorConfig,
        controls: Controls<'a>,
        memory: &'a Memory,
    ) -> Cosimulation<'a> {
        let context = Context { launch, machine, controls, memory, code: Arc::clone(&self.code) };
        Cosimulation { context, state: &mut self.state }
    }

    /// Gives the launch's warnings.
    pub fn finish(self, memory: &Memory) -> Vec<Diagnostic> {
        self.state.finish(memory)
    }
}

/// An [`Execution`] as timing's source of steps.
pub struct Cosimulation<'a> {
    context: Context<'a>,
    state: &'a mut LaunchState,
}

impl StepSource for Cosimulation<'_> {
    fn start_block(&mut self, slot: usize, block: u64, sm: u32) -> Result<()> {
        self.state.start_block(&self.context, slot, block, sm);
        Ok(())
    }

    fn pull(&mut self, slot: usize, warp: u32, now: u64, steps: &mut Steps) -> Result<Next> {
        Ok(match self.state.run_quantum(&self.context, slot, warp as usize, now, RUN_AHEAD, steps)? {
            Pause::Exited => Next::Exited,
            _ => Next::At(self.state.blocks[slot].warps[warp as usize].paths.current.pc),
        })
    }

    fn explain_stop(&self, headline: &str) -> Error {
        self.state.explain_stop(&self.context, headline)
    }
}

/// All of a launch that changes as it runs, apart from global memory.
pub(super) struct LaunchState {
    /// By slot.
    pub blocks: Vec<Block>,
    blocks_started: u64,
    pending_writes: PendingWrites,
    pub warp_instructions: u64,
    /// The cycle from which warps have only spun, if they have.
    quiet_since: Option<u64>,
    /// Whether idle trips have been counted afresh since anything last happened.
    is_counting_trips: bool,
    warnings: Warnings,
}

impl LaunchState {
    pub fn new(launch: &Launch) -> Self {
        Self {
            blocks: Vec::new(),
            blocks_started: 0,
            pending_writes: PendingWrites::of(launch),
            warp_instructions: 0,
            quiet_since: None,
            is_counting_trips: false,
            warnings: Warnings::default(),
        }
    }

    pub fn finish(mut self, memory: &Memory) -> Vec<Diagnostic> {
        while self.pending_writes.land_next(memory) {}
        self.blocks.iter().for_each(|block| self.warnings.merge(&block.warnings));
        self.warnings.into_vec()
    }

    pub fn start_block(&mut self, context: &Context, slot: usize, block: u64, sm: u32) {
        while self.blocks.len() <= slot {
            self.blocks.push(Block::new(context));
        }
        self.blocks[slot].start(context, block, sm);
        self.blocks_started += 1;
        self.note_progress();
    }

    /// Runs a warp for one quantum, whose first instruction issues at `now`.
    #[inline]
    pub fn run_quantum(
        &mut self,
        context: &Context,
        slot: usize,
        warp: usize,
        now: u64,
        quota: u32,
        steps: &mut Steps,
    ) -> Result<Pause> {
        while self.pending_writes.is_due(now) {
            self.pending_writes.land_next(context.memory);
            self.note_progress();
        }
        if let Some(headline) = context.controls.reason_to_stop(self.warp_instructions) {
            return Err(self.explain_stop(context, &headline));
        }
        steps.clear();
        let block = &mut self.blocks[slot];
        // A large GPU's registers are far more than the host's caches hold.
        let registers = &block.vectors[context.vectors_of(warp)];
        prefetch(&registers[..registers.len().min(PREFETCHED_VECTORS)]);
        let was_spinning = block.warps[warp].spin.is_spinning();
        let pause = run_warp(context, block, warp, Quantum { quota, now: Some(now), steps: Some(steps) });
        if !block.printed.is_empty() {
            (context.controls.print)(&std::mem::take(&mut block.printed));
        }
        let pause = pause.map_err(|fault| fault.explain(context, block))?;
        self.warp_instructions += steps.steps.len() as u64;
        if block.live_warps == 0 {
            context.controls.blocks_done.fetch_add(1, Relaxed);
        }
        if was_spinning && block.warps[warp].spin.is_spinning() && pause != Pause::Exited {
            self.note_spin(context, steps, now)?;
        } else {
            self.note_progress();
        }
        Ok(pause)
    }

    pub fn explain_stop(&self, context: &Context, headline: &str) -> Error {
        backtrace::explain(context, &self.blocks, headline)
    }

    /// Keeps count of a warp that spins, and stops the launch if nothing else is left.
    #[cold]
    fn note_spin(&mut self, context: &Context, steps: &Steps, now: u64) -> Result<()> {
        if context.machine.caches_global_loads {
            for pc in cacheable_loads(context, steps) {
                self.warnings.add(pc, 0, || stale_load_warning(context, pc));
            }
        }
        let since = *self.quiet_since.get_or_insert(now);
        if now < since + QUIET_CYCLES || !self.pending_writes.is_empty() {
            return Ok(());
        }
        // Trips count only from here on, in case one began before the last thing that happened.
        if !self.is_counting_trips {
            self.is_counting_trips = true;
            self.blocks.iter_mut().flat_map(|block| &mut block.warps).for_each(|warp| warp.spin.idle_trips = 0);
        }
        self.quiet_since = Some(now);
        let can_start_another = self.blocks_started < context.launch.shape.grid.count()
            && self.blocks.iter().any(|block| block.live_warps == 0);
        if !can_start_another && self.blocks.iter().all(Block::is_stuck) {
            return Err(self.explain_stop(context, backtrace::spin_headline(context, &self.blocks)));
        }
        Ok(())
    }

    fn note_progress(&mut self) {
        self.quiet_since = None;
        self.is_counting_trips = false;
    }
}

/// The ordinary global loads among some steps.
fn cacheable_loads(context: &Context, steps: &Steps) -> impl Iterator<Item = Pc> {
    let loads = steps.steps.iter().filter(|step| {
        let load = &context.launch.kernel.code[step.pc as usize];
        let reaches_global = || steps.accesses(step).any(|(_, at)| Space::resolve(at).0 == Space::Global);
        let is_global = load.opcode == Opcode::Ldg || load.opcode == Opcode::Ld && reaches_global();
        is_global && !load.is_ordered() && !load.has(Modifier::Cg)
    });
    loads.map(|step| step.pc)
}

fn stale_load_warning(context: &Context, pc: Pc) -> Diagnostic {
    let warning = Diagnostic::warning("a warp spins on a load that this GPU's L1 could serve for ever");
    let warning = context.launch.point_at(warning, pc, "the L1 does not see what other SMs or the host store".into());
    warning.help(
        "poll with `ld.volatile`, `ld.relaxed.gpu` or `ld.global.cg`; in CUDA, through a volatile pointer or an atomic",
    )
}
