//! The inner loop: instructions that leave a warp's lanes together.

use std::ops::Range;

use super::{Attempt, Executor};
use crate::{
    emu::{
        decode::{Action, Op},
        fault::Fault,
    },
    isa::{
        Pc,
        rows::{LANES, Rows, Slot},
    },
    trace::{Detail, LaneMask, Step},
};

impl Executor<'_> {
    /// Runs up to the turn's end, or to an instruction that may part the lanes, which it gives.
    #[inline(always)]
    pub(super) fn run_straight<'op, const PLAIN: bool>(&mut self) -> Attempt<Option<(&'op Op, LaneMask)>>
    where
        Self: 'op,
    {
        let ops = &self.context.code.ops[..];
        let path = self.warp().paths.current;
        let (is_watched, is_timed) = (!PLAIN && self.is_watched(), !PLAIN && self.turn.now.is_some());
        let (mut pc, mut left) = (path.pc, self.turn.quota - self.executed);
        let outcome = loop {
            let op = &ops[pc as usize];
            if left == 0 || is_timed && op.starts_turn && left < self.turn.quota {
                break Ok(None);
            }
            let enabled = match op.guard {
                Some((pred, flip)) => path.lanes & self.mask::<PLAIN>(pred, flip),
                None => path.lanes,
            };
            if op.stretch > 0 {
                let length = op.stretch.min(left);
                if enabled == 0 {
                    for pc in pc..pc + if is_watched { length } else { 0 } {
                        self.note(pc, path.lanes, 0);
                    }
                } else if let Err((faulting, fault)) =
                    self.run_stretch::<PLAIN>(ops, pc..pc + length, is_watched.then_some(path.lanes), enabled)
                {
                    (left, pc) = (left - (faulting - pc) - 1, faulting);
                    break Err(fault);
                }
                (left, pc) = (left - length, pc + length);
                continue;
            }
            left -= 1;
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
        (self.warp().paths.current.pc, self.executed) = (pc, self.turn.quota - left);
        outcome
    }

    /// Runs instructions that have the same lanes enabled. `active` is given if their steps are to be noted.
    #[inline(always)]
    fn run_stretch<const PLAIN: bool>(
        &mut self,
        ops: &[Op],
        pcs: Range<Pc>,
        active: Option<LaneMask>,
        enabled: LaneMask,
    ) -> Result<(), (Pc, Box<Fault>)> {
        let mut rest = &ops[pcs.start as usize..pcs.end as usize];
        loop {
            if PLAIN {
                rest = compute(rest, &mut self.rows(0), enabled as u32);
            }
            let pc = pcs.end - rest.len() as Pc;
            let Some(op) = rest.split_off_first() else { return Ok(()) };
            if let Some(active) = active {
                self.note(pc, active, enabled);
            }
            match &op.action {
                Action::Compute(operation) if !PLAIN => self.for_halves(
                    enabled,
                    #[inline(always)]
                    |rows, enabled| {
                        op.adjust(rows);
                        operation(rows, &op.slots, enabled);
                    },
                ),
                Action::Load(place) => self.access::<false, PLAIN>(op, place, enabled).map_err(|fault| (pc, fault))?,
                Action::Store(place) => self.access::<true, PLAIN>(op, place, enabled).map_err(|fault| (pc, fault))?,
                Action::LoadConstant(place) => self.load_constant::<PLAIN>(op, place, enabled),
                _ => {}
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

    /// The lanes in which a predicate holds, exclusive-ored with `flip` in each half.
    #[inline(always)]
    fn mask<const PLAIN: bool>(&mut self, pred: Slot, flip: u32) -> LaneMask {
        let upper = if !PLAIN && self.is_wide { self.rows(1).get(pred).mask() ^ flip } else { 0 };
        LaneMask::from(upper) << LANES | LaneMask::from(self.rows(0).get(pred).mask() ^ flip)
    }
}

/// Runs the first instructions for as long as they only compute, and gives the rest.
#[inline(always)]
fn compute<'op>(mut ops: &'op [Op], rows: &mut Rows, enabled: u32) -> &'op [Op] {
    while let [op @ Op { action: Action::Compute(operation), .. }, rest @ ..] = ops {
        op.adjust(rows);
        operation(rows, &op.slots, enabled);
        ops = rest;
    }
    ops
}
