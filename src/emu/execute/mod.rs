//! Runs one warp for a while.

mod access;
mod control;
mod dense;
mod even;
mod footprint;
mod lane_access;
mod runtime;
mod straight;
mod synchronise;

pub use self::{even::RecentSpreads, lane_access::Reach};
use super::{
    Divergence,
    block::{Block, Warp, half_of},
    decode::{Action, Op},
    fault::{Cause, Fault},
    launch::Context,
};
use crate::{
    isa::rows::{LANES, Rows, Slot},
    simd::with_widest,
    trace::{Detail, LaneMask, Steps},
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
    #[inline(always)]
    pub fn run_warp(&mut self, context: &Context, warp: usize, turn: Turn) -> Attempt<Pause> {
        let (first_rows, is_wide) = ([0, 1].map(|half| context.first_row(warp, half)), context.halves() == 2);
        let mut executor = Executor { context, block: self, warp, first_rows, is_wide, turn, executed: 0 };
        let pause = loop {
            let stint =
                if executor.is_plain() { executor.run_widest::<true>() } else { executor.run_widest::<false>() };
            if let Some(pause) = stint.transpose() {
                break pause;
            }
        };
        let executed = u64::from(executor.executed);
        self.warps[warp].executed += executed;
        self.warp_instructions += executed;
        pause
    }
}

impl Executor<'_> {
    /// Whether it is a warp of 32 that nothing times or watches. Code that is told so, as `PLAIN`, never asks.
    #[inline(always)]
    fn is_plain(&mut self) -> bool {
        !self.is_wide && self.turn.now.is_none() && !self.is_watched()
    }

    #[inline(always)]
    fn is_watched(&mut self) -> bool {
        self.turn.steps.is_some() || self.warp().spin.probe.is_some()
    }

    #[inline(always)]
    fn run_widest<const PLAIN: bool>(&mut self) -> Attempt<Option<Pause>> {
        with_widest(
            #[inline(always)]
            move || self.run::<PLAIN>(),
        )
    }

    /// Runs until the warp pauses, or until `PLAIN` is no longer right.
    #[inline(always)]
    fn run<const PLAIN: bool>(&mut self) -> Attempt<Option<Pause>> {
        loop {
            let Some((op, enabled)) = self.run_straight::<PLAIN>()? else { return Ok(Some(Pause::Turn)) };
            let pause = self.steer(op, enabled)?;
            let paths = &mut self.warp().paths;
            if paths.live == 0 {
                self.retire();
                return Ok(Some(Pause::Exited));
            }
            if paths.current.lanes == 0 && !paths.resume() {
                return Err(self.fault(0, Cause::LanesNeverMeet));
            }
            if pause.is_some() || self.is_plain() != PLAIN {
                return Ok(pause);
            }
        }
    }

    /// Runs any other instruction, and moves the current path past it.
    #[inline(always)]
    fn steer(&mut self, op: &Op, enabled: LaneMask) -> Attempt<Option<Pause>> {
        match &op.action {
            &Action::Branch(target) => return Ok(self.branch(target, enabled)),
            &Action::Barrier { simple } => return self.barrier(op, simple, enabled),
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
    #[inline(never)]
    fn retire(&mut self) {
        self.block.live_warps -= 1;
        for other in 0..self.block.warps.len() {
            if let Some(barrier) = self.block.warps[other].barrier {
                self.block.open_if_full(self.context, barrier);
            }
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
