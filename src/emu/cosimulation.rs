//! The emulator as timing's source of steps.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use super::{
    Controls, HostWrite, Launch, Machine, Memory,
    block::Block,
    execute::{Pause, Turn},
    launch::Context,
    whereabouts::{self, ENDLESS_SPIN},
};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    isa::{Modifier, Opcode, Pc, address::Space},
    simd::prefetch,
    trace::{Next, Step, StepSource, Steps},
};

/// How far a warp runs ahead of its timing.
const RUN_AHEAD: u32 = 64;

const PREFETCHED_ROWS: usize = 16;

/// Cycles of nothing but spinning between looks for a deadlock. Blocks that have room start well within it.
const QUIET_CYCLES: u64 = 20_000;

pub struct Cosimulation<'a> {
    pub(super) context: Context<'a>,
    /// By slot.
    pub(super) blocks: Vec<Block>,
    blocks_started: u64,
    pending_writes: Vec<&'a HostWrite>,
    pub(super) warp_instructions: u64,
    /// The cycle from which warps have only spun, if they have.
    quiet_since: Option<u64>,
    /// Whether idle trips have been counted afresh since anything last happened.
    is_counting_trips: bool,
    /// Ordinary global loads that a warp was found spinning on.
    stale_loads: BTreeSet<Pc>,
}

impl<'a> Cosimulation<'a> {
    pub fn new(
        launch: &Launch<'a>,
        machine: &Machine,
        controls: &Controls<'a>,
        memory: &'a mut Memory,
    ) -> Result<Self> {
        let context = Context::new(launch, machine, controls, memory)?;
        Ok(Self {
            pending_writes: context.pending_writes(),
            context,
            blocks: Vec::new(),
            blocks_started: 0,
            warp_instructions: 0,
            quiet_since: None,
            is_counting_trips: false,
            stale_loads: BTreeSet::new(),
        })
    }

    /// Gives the launch's warnings.
    pub fn finish(self) -> Vec<Diagnostic> {
        self.pending_writes.iter().rev().for_each(|write| self.context.memory.apply(write));
        self.stale_loads.iter().map(|&pc| self.warn_of_stale_load(pc)).collect()
    }

    /// Runs a warp for one turn, whose first instruction issues at `now`.
    #[inline]
    pub(super) fn advance(
        &mut self,
        slot: usize,
        warp: usize,
        now: u64,
        quota: u32,
        steps: &mut Steps,
    ) -> Result<Pause> {
        while let Some(write) = self.pending_writes.pop_if(|write| write.cycle <= now) {
            self.context.memory.apply(write);
            self.note_progress();
        }
        if let Some(headline) = self.context.controls.reason_to_stop(self.warp_instructions) {
            return Err(self.explain_stop(&headline));
        }
        steps.clear();
        let block = &mut self.blocks[slot];
        // A large GPU's registers are far more than the host's caches hold.
        let rows = self.context.first_row(warp, 0) as usize..self.context.first_row(warp + 1, 0) as usize;
        prefetch(&block.rows[rows.start..rows.end.min(rows.start + PREFETCHED_ROWS)]);
        let was_spinning = block.warps[warp].spin.is_spinning();
        let pause = block.run_warp(&self.context, warp, Turn { quota, now: Some(now), steps: Some(steps) });
        if !block.printed.is_empty() {
            (self.context.controls.print)(&std::mem::take(&mut block.printed));
        }
        let pause = pause.map_err(|fault| fault.explain(&self.context, block))?;
        self.warp_instructions += steps.steps.len() as u64;
        if block.live_warps == 0 {
            self.context.controls.blocks_done.fetch_add(1, Relaxed);
        }
        if was_spinning && block.warps[warp].spin.is_spinning() && pause != Pause::Exited {
            self.note_spin(steps, now)?;
        } else {
            self.note_progress();
        }
        Ok(pause)
    }

    fn warn_of_stale_load(&self, pc: Pc) -> Diagnostic {
        let warning = Diagnostic::warning("a warp spins on a load that this GPU's L1 could serve for ever");
        let warning =
            self.context.launch.point_at(warning, pc, "the L1 does not see what other SMs or the host store".into());
        warning.help("poll with `ld.volatile`, `ld.relaxed.gpu` or `ld.global.cg`; in CUDA, through a volatile pointer or an atomic")
    }

    /// Keeps count of a warp that spins, and stops the launch if nothing else is left.
    #[cold]
    fn note_spin(&mut self, steps: &Steps, now: u64) -> Result<()> {
        if self.context.machine.caches_global_loads {
            let may_be_stale = |step: &&Step| {
                let load = &self.context.launch.kernel.code[step.pc as usize];
                let reaches_global = || steps.accesses(step).any(|(_, at)| Space::resolve(at).0 == Space::Global);
                let is_global = load.opcode == Opcode::Ldg || load.opcode == Opcode::Ld && reaches_global();
                is_global && !load.is_ordered() && !load.has(Modifier::Cg)
            };
            self.stale_loads.extend(steps.steps.iter().filter(may_be_stale).map(|step| step.pc));
        }
        let since = *self.quiet_since.get_or_insert(now);
        if now < since + QUIET_CYCLES || !self.pending_writes.is_empty() {
            return Ok(());
        }
        // Trips count only from here on, in case one began before the last thing that happened.
        if !std::mem::replace(&mut self.is_counting_trips, true) {
            self.blocks.iter_mut().flat_map(|block| &mut block.warps).for_each(|warp| warp.spin.idle_trips = 0);
        }
        self.quiet_since = Some(now);
        let can_start_another = self.blocks_started < self.context.launch.shape.grid.count()
            && self.blocks.iter().any(|block| block.live_warps == 0);
        if can_start_another || !self.blocks.iter().all(Block::is_stuck) {
            Ok(())
        } else {
            Err(self.explain_stop(ENDLESS_SPIN))
        }
    }

    fn note_progress(&mut self) {
        (self.quiet_since, self.is_counting_trips) = (None, false);
    }
}

impl StepSource for Cosimulation<'_> {
    fn start_block(&mut self, slot: usize, block: u64, sm: u32) -> Result<()> {
        while self.blocks.len() <= slot {
            self.blocks.push(Block::new(&self.context));
        }
        self.blocks[slot].start(&self.context, block, sm);
        self.blocks_started += 1;
        self.note_progress();
        Ok(())
    }

    fn pull(&mut self, slot: usize, warp: u32, now: u64, steps: &mut Steps) -> Result<Next> {
        Ok(match self.advance(slot, warp as usize, now, RUN_AHEAD, steps)? {
            Pause::Exited => Next::Exited,
            _ => Next::At(self.blocks[slot].warps[warp as usize].paths.current.pc),
        })
    }

    fn explain_stop(&self, headline: &str) -> Error {
        whereabouts::explain(&self.context, &self.blocks, headline)
    }
}
