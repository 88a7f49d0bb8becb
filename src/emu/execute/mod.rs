//! Runs one warp for a while.

mod access;
mod control;
mod even;
mod footprint;
mod lane_access;
mod runtime;
mod synchronise;

use std::ops::Range;

pub use self::{even::RecentSpreads, lane_access::Reach};
use super::{
    Divergence,
    block::{Block, Warp, half_of},
    decode::{Action, Op},
    fault::{Cause, Fault},
    launch::Context,
    rows::{LANES, Rows, Slot},
};
use crate::{
    isa::Pc,
    trace::{Detail, LaneMask, Step, Steps},
};

type Attempt<T = ()> = Result<T, Box<Fault>>;

/// Why a warp stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It used up its turn.
    Turn,
    /// It seems to be waiting for another thread.
    Polling,
    Barrier,
    Exited,
}

/// The terms on which a warp runs.
pub struct Turn<'a> {
    /// At most so many instructions.
    pub quota: u32,
    /// The cycle at which the first instruction issues, if the launch is timed. The turn then ends before any other
    /// ordered instruction.
    pub now: Option<u64>,
    pub steps: Option<&'a mut Steps>,
}

struct Executor<'a> {
    context: &'a Context<'a>,
    block: &'a mut Block,
    warp: usize,
    first_rows: [u32; 2],
    is_wide: bool,
    turn: Turn<'a>,
    /// Instructions begun in this turn.
    executed: u32,
}

impl Block {
    pub fn run_warp(&mut self, context: &Context, warp: usize, turn: Turn) -> Attempt<Pause> {
        let (first_rows, is_wide) = ([0, 1].map(|half| context.first_row(warp, half)), context.halves() == 2);
        let mut executor = Executor { context, block: self, warp, first_rows, is_wide, turn, executed: 0 };
        let pause = executor.run();
        let executed = u64::from(executor.executed);
        self.warps[warp].executed += executed;
        self.warp_instructions += executed;
        pause
    }
}

impl Executor<'_> {
    #[inline(always)]
    fn run(&mut self) -> Attempt<Pause> {
        loop {
            let Some((op, enabled)) = self.run_straight()? else { return Ok(Pause::Turn) };
            let pause = self.steer(op, enabled)?;
            let paths = &mut self.warp().paths;
            if paths.live == 0 {
                self.retire();
                return Ok(Pause::Exited);
            }
            if paths.current.lanes == 0 && !paths.resume() {
                return Err(self.fault(0, Cause::LanesNeverMeet));
            }
            if let Some(pause) = pause {
                return Ok(pause);
            }
        }
    }

    /// Runs the common instructions, which leave the lanes together, up to the turn's end or to one that is not.
    #[inline(always)]
    fn run_straight<'op>(&mut self) -> Attempt<Option<(&'op Op, LaneMask)>>
    where
        Self: 'op,
    {
        let ops = &self.context.code.ops[..];
        let path = self.warp().paths.current;
        let is_watched = self.turn.steps.is_some() || self.warp().spin.probe.is_some();
        let (mut pc, mut executed, quota, is_timed) =
            (path.pc, self.executed, self.turn.quota, self.turn.now.is_some());
        let outcome = loop {
            let op = &ops[pc as usize];
            if executed == quota || op.starts_turn && is_timed && executed > 0 {
                break Ok(None);
            }
            let enabled = match op.guard {
                Some((pred, flip)) => path.lanes & self.mask(pred, flip),
                None => path.lanes,
            };
            if op.stretch > 0 {
                let length = op.stretch.min(quota - executed);
                if enabled == 0 {
                    for pc in pc..pc + if is_watched { length } else { 0 } {
                        self.note(pc, path.lanes, 0);
                    }
                } else if let Err((faulting, fault)) =
                    self.run_stretch(pc..pc + length, is_watched.then_some(path.lanes), enabled)
                {
                    (executed, pc) = (executed + (faulting - pc) + 1, faulting);
                    break Err(fault);
                }
                (executed, pc) = (executed + length, pc + length);
                continue;
            }
            executed += 1;
            if is_watched {
                self.note(pc, path.lanes, enabled);
            }
            pc = match op.action {
                _ if enabled == 0 => pc + 1,
                Action::Branch(target) if enabled == path.lanes && (target > pc || self.warp().spin.lets_pass()) => {
                    target
                }
                _ => break Ok(Some((op, enabled))),
            };
        };
        (self.warp().paths.current.pc, self.executed) = (pc, executed);
        outcome
    }

    /// Runs instructions that have the same lanes enabled. `active` is given if their steps are to be noted.
    #[inline(always)]
    fn run_stretch(
        &mut self,
        pcs: Range<Pc>,
        active: Option<LaneMask>,
        enabled: LaneMask,
    ) -> Result<(), (Pc, Box<Fault>)> {
        for (pc, op) in (pcs.start..).zip(&self.context.code.ops[pcs.start as usize..pcs.end as usize]) {
            if let Some(active) = active {
                self.note(pc, active, enabled);
            }
            // Most instructions compute, and a test for that is cheaper than a jump through a table.
            if let Action::Compute(operation) = &op.action {
                self.for_halves(
                    enabled,
                    #[inline(always)]
                    |rows, enabled| {
                        op.adjust(rows);
                        operation(rows, &op.slots, enabled);
                    },
                );
                continue;
            }
            match &op.action {
                Action::Load(place) => self.access::<false>(op, place, enabled).map_err(|fault| (pc, fault))?,
                Action::Store(place) => self.access::<true>(op, place, enabled).map_err(|fault| (pc, fault))?,
                Action::LoadConstant(place) => self.load_constant(op, place, enabled),
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs any other instruction, and moves the current path past it.
    #[inline(always)]
    fn steer(&mut self, op: &Op, enabled: LaneMask) -> Attempt<Option<Pause>> {
        match &op.action {
            &Action::Branch(target) => return Ok(self.branch(target, enabled)),
            Action::Barrier => return self.barrier(op, enabled),
            &Action::SetMeeting(join) => self.set_meeting(join, enabled)?,
            Action::Meet => {
                self.warp().paths.keep(enabled);
                self.warp().paths.meet();
            }
            Action::Exit => self.warp().paths.exit(enabled),
            &Action::ReadSpecial(special) => {
                self.read_special(op, special, enabled);
                self.warp().paths.current.pc += 1;
            }
            _ => self.steer_rare(op, enabled)?,
        }
        Ok(None)
    }

    #[inline(never)]
    fn steer_rare(&mut self, op: &Op, enabled: LaneMask) -> Attempt {
        self.warp().spin.polled |= op.is_poll;
        match &op.action {
            Action::Collective(operation) => {
                self.collective(op, operation.as_ref(), enabled);
                return Ok(());
            }
            Action::Call => return self.call(op, enabled),
            Action::Return => {
                self.warp().paths.keep(enabled);
                self.warp().paths.return_from_call();
                return Ok(());
            }
            Action::Trap => return Err(self.fault(enabled.trailing_zeros() as usize, Cause::Trap)),
            Action::Atomic { place, global, shared } => self.atomic(op, place, [global, shared], enabled)?,
            Action::LoadMatrices(place) => self.move_matrices(op, place, false)?,
            Action::StoreMatrices(place) => self.move_matrices(op, place, true)?,
            Action::Copy { to, from } => self.copy(op, to, from, enabled)?,
            Action::BarrierObject(place) => self.barrier_object(op, place, enabled)?,
            Action::Service => self.service(op, enabled)?,
            Action::Fence => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
            Action::Sleep => {
                let nanoseconds = self.word(op.slots.sources[0], enabled.trailing_zeros() as usize);
                self.set_detail(Detail::Sleep { nanoseconds });
            }
            _ => {}
        }
        self.warp().paths.current.pc += 1;
        Ok(())
    }

    /// Barriers do not wait for a warp that has exited.
    fn retire(&mut self) {
        self.block.live_warps -= 1;
        for other in 0..self.block.warps.len() {
            if let Some(barrier) = self.block.warps[other].barrier {
                self.block.open_if_full(self.context, barrier);
            }
        }
    }

    #[inline(always)]
    fn note(&mut self, pc: Pc, active: LaneMask, enabled: LaneMask) {
        if let Some(steps) = &mut self.turn.steps {
            steps.steps.push(Step { pc, active, enabled, detail: Detail::None });
        }
        if let Some(probe) = &mut self.warp().spin.probe {
            probe.note(pc);
        }
    }

    #[inline(always)]
    fn set_detail(&mut self, detail: Detail) {
        if let Some(step) = self.turn.steps.as_mut().and_then(|steps| steps.steps.last_mut()) {
            step.detail = detail;
        }
    }

    #[inline(always)]
    fn warp(&mut self) -> &mut Warp {
        &mut self.block.warps[self.warp]
    }

    fn is_independent(&self) -> bool {
        self.context.machine.divergence == Divergence::Independent
    }

    #[inline(always)]
    fn rows(&mut self, half: usize) -> Rows<'_> {
        Rows::new(&mut self.block.rows, self.first_rows[half])
    }

    #[inline(always)]
    fn for_halves(&mut self, lanes: LaneMask, mut run: impl FnMut(&mut Rows, u32)) {
        if half_of(lanes, 0) != 0 {
            run(&mut self.rows(0), half_of(lanes, 0));
        }
        if half_of(lanes, 1) != 0 {
            run(&mut self.rows(1), half_of(lanes, 1));
        }
    }

    /// The lanes in which a predicate holds, exclusive-ored with `flip` in each half.
    #[inline(always)]
    fn mask(&mut self, pred: Slot, flip: u32) -> LaneMask {
        let upper = if self.is_wide { self.rows(1).get(pred).mask() ^ flip } else { 0 };
        LaneMask::from(upper) << LANES | LaneMask::from(self.rows(0).get(pred).mask() ^ flip)
    }

    #[inline(always)]
    fn word(&mut self, slot: Slot, lane: usize) -> u32 {
        self.rows(lane / LANES).get(slot).0[lane % LANES]
    }

    /// One lane's value of so many bytes.
    #[inline]
    fn value(&mut self, slot: Slot, lane: usize, bytes: u32) -> u128 {
        (0..bytes.div_ceil(4)).rev().fold(0, |value, word| value << 32 | u128::from(self.word(slot.word(word), lane)))
    }

    #[inline]
    fn set_value(&mut self, slot: Slot, lane: usize, bytes: u32, value: u128) {
        for word in 0..bytes.div_ceil(4) {
            self.rows(lane / LANES).get_mut(slot.word(word)).0[lane % LANES] = (value >> (32 * word)) as u32;
        }
    }

    /// The instruction that `steer` is running.
    fn instruction<'code>(&mut self) -> &'code crate::isa::Instruction
    where
        Self: 'code,
    {
        &self.context.launch.kernel.code[self.warp().paths.current.pc as usize]
    }

    /// The warp is left at the instruction that faulted, which is how the fault is placed.
    #[cold]
    fn fault(&self, lane: usize, cause: Cause) -> Box<Fault> {
        Box::new(Fault { warp: self.warp, lane, cause })
    }
}

impl Op {
    #[inline(always)]
    fn adjust(&self, rows: &mut Rows) {
        for (adjustment, slots) in &self.adjustments {
            adjustment(rows, slots, u32::MAX);
        }
    }
}
