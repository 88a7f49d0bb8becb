//! From one instruction of a warp to the cycle at which its next could issue, with a reason for each cycle between.

use super::{Outside, Sm, scoreboard::Stamp, warp::Awaiting};
use crate::{
    diagnostic::Result,
    isa::Pc,
    timing::{
        Observer, Reason,
        code::{Action, Op},
    },
    trace::Next,
};

impl Sm<'_> {
    /// Called when something that a warp may be waiting for has happened.
    pub(super) fn resume<O: Observer>(&mut self, index: usize, outside: &mut Outside<O>) -> Result<()> {
        let warp = &mut self.warps[index];
        match warp.awaiting {
            Awaiting::Turn | Awaiting::Barrier | Awaiting::Block => return Ok(()),
            Awaiting::Drain => {
                self.end_warp_if_drained(index, outside);
                return Ok(());
            }
            Awaiting::Operands => {}
            Awaiting::Fence if warp.loads_in_flight + warp.stores_in_flight > 0 => return Ok(()),
            Awaiting::Fence => {
                let until = self.now.max(warp.loaded_by) + u64::from(self.plan.gpu.sm.device_fence_latency);
                warp.spend(until, Reason::Membar, None, outside.observer);
            }
            Awaiting::Copies(pending) => {
                let Some(done) = warp.copies_done(pending) else { return Ok(()) };
                warp.wait_for(done, outside.observer);
            }
        }
        self.advance(index, outside)
    }

    /// Moves a warp to its next instruction that takes a slot, and puts it on the wheel if that one's time is known.
    #[inline(always)]
    pub(super) fn advance<O: Observer>(&mut self, index: usize, outside: &mut Outside<O>) -> Result<()> {
        loop {
            let warp = &mut self.warps[index];
            let Next::At(pc) = warp.next() else { return self.exit(index, outside) };
            let op = &self.plan.code.ops[pc as usize];
            (warp.pc, warp.awaiting) = (pc, Awaiting::Operands);
            if !self.fetch.has(op, warp.accounted) {
                self.fetch.wait_for(self.plan, op, warp, &mut outside.caches, outside.observer);
            }
            let operands = self.scoreboard.latest(index, op);
            if operands == Stamp::PENDING {
                return Ok(());
            }
            let Some(slot) = &op.first else {
                self.pass_without_slot(index, pc, operands, outside)?;
                continue;
            };
            warp.wait_for(operands, outside.observer);
            if slot.may_leave_sm && !self.may_access(index, op, outside.observer) {
                return Ok(());
            }
            let warp = &mut self.warps[index];
            (warp.slot, warp.rest, warp.began) = (*slot, op.rest.clone(), None);
            warp.sleep_until_turn(&mut self.wheel, outside.observer);
            return Ok(());
        }
    }

    /// Such an instruction is part of another, so its result is ready when its sources are.
    fn pass_without_slot<O: Observer>(
        &mut self,
        index: usize,
        pc: Pc,
        operands: Stamp,
        outside: &mut Outside<O>,
    ) -> Result<()> {
        let (warp, op) = (&mut self.warps[index], &self.plan.code.ops[pc as usize]);
        warp.take_step(outside.source, self.now)?;
        self.scoreboard.write(index, op, operands);
        if matches!(op.action, Action::Branch) && warp.next() != Next::At(pc + 1) {
            let until = warp.accounted + u64::from(self.plan.gpu.sm.taken_branch_latency);
            warp.spend(until, Reason::BranchResolving, None, outside.observer);
        }
        Ok(())
    }

    /// Whether the warp's accesses in flight allow another: a load needs a scoreboard entry, and a release needs none.
    fn may_access(&mut self, index: usize, op: &Op, observer: &mut impl Observer) -> bool {
        let warp = &mut self.warps[index];
        let has_result = matches!(op.action, Action::Memory(access) if access.has_result);
        let lacks_entry = has_result && warp.loads_in_flight >= self.plan.gpu.sm.scoreboard_entries;
        if lacks_entry || op.releases && warp.loads_in_flight + warp.stores_in_flight > 0 {
            return false;
        }
        warp.spend(self.now, if op.releases { Reason::Membar } else { Reason::LongScoreboard }, None, observer);
        true
    }
}
