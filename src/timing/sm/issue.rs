//! A warp's turn: issuing a slot, and what its instruction then does.

use super::{Outside, Sm, scoreboard::Stamp, warp::Awaiting};
use crate::{
    diagnostic::Result,
    timing::{
        Issue, Observer, Reason,
        code::{Action, Op},
        port::Ticks,
    },
    trace::{Detail, Next},
};

/// The longest sleep that PTX allows.
const MOST_NANOSECONDS: u32 = 1_000_000;

impl Sm<'_> {
    #[inline(always)]
    pub(super) fn take_turn<O: Observer>(&mut self, index: usize, outside: &mut Outside<O>) -> Result<()> {
        let (sm, now) = (&self.plan.gpu.sm, self.now);
        let warp = &mut self.warps[index];
        self.ready &= !warp.bit();
        self.schedulers[usize::from(warp.scheduler)].start_turn(index, now, sm.issue_interval.into());
        let (throttled, reason) = self.pipelines.leave_queue(warp, now);
        warp.spend_turn(now, throttled, reason, outside.observer);
        warp.next_turn = now + u64::from(sm.warp_interval);
        let mut may_pair = sm.dual_issue;
        loop {
            match self.issue(index, outside)? {
                Awaiting::Operands if std::mem::take(&mut may_pair) && self.find_pair(index) => {}
                Awaiting::Operands => return self.advance(index, outside),
                Awaiting::Turn => {
                    self.warps[index].sleep_until_turn(&mut self.wheel, outside.observer);
                    return Ok(());
                }
                awaiting => {
                    self.warps[index].awaiting = awaiting;
                    return self.resume(index, outside);
                }
            }
        }
    }

    /// Moves the warp to its next instruction if that can issue in the same turn.
    fn find_pair(&mut self, index: usize) -> bool {
        let (warp, now) = (&mut self.warps[index], self.now);
        let Next::At(pc) = warp.next() else { return false };
        let op = &self.plan.code.ops[pc as usize];
        let Some(slot) = op.first.filter(|slot| !slot.may_leave_sm && !slot.is_ordered) else { return false };
        if warp.accounted > now + 1 || !self.fetch.has(op, now) || self.scoreboard.latest(index, op).cycle() > now {
            return false;
        }
        warp.slot = slot;
        self.pipelines.join_queue(warp, now);
        self.pipelines.leave_queue(warp, now);
        (warp.pc, warp.rest, warp.began) = (pc, op.rest.clone(), None);
        // The schedulers take turns to have first call on spare lanes, or one would get them all and finish early.
        let sm = &self.plan.gpu.sm;
        let must_yield = now / u64::from(sm.issue_interval) % u64::from(sm.schedulers) != u64::from(warp.scheduler);
        self.pipelines.obstacle(warp, now - u64::from(must_yield)).is_none()
    }

    /// Issues the warp's slot, and says what it awaits next: its turn, if the instruction has more slots.
    #[inline(always)]
    fn issue<O: Observer>(&mut self, index: usize, outside: &mut Outside<O>) -> Result<Awaiting> {
        let (warp, now) = (&mut self.warps[index], self.now);
        let is_first = warp.began.is_none();
        if is_first {
            warp.take_step(outside.source, now)?;
        }
        let (began, pc, slot, step) = (*warp.began.get_or_insert(now), warp.pc, warp.slot, warp.step());
        let (active, enabled, pipeline) = (step.active, step.enabled, slot.pipeline);
        outside.observer.issued(Issue { warp: warp.id, pc, cycle: now, pipeline, active, enabled, is_first });
        let start = self.pipelines.start(warp, now);
        if let Some(next) = warp.rest.next() {
            self.pipelines.finish(warp, Ticks::default(), now);
            warp.slot = self.plan.code.slots[next as usize];
            warp.next_turn = warp.next_turn.max(now + u64::from(slot.latency));
            return Ok(Awaiting::Turn);
        }
        let op = &self.plan.code.ops[pc as usize];
        let done = (start + u64::from(slot.latency)).max(began + u64::from(op.latency));
        if let Action::Memory(access) = op.action {
            let work = if enabled == 0 { slot.work } else { self.access(index, access, start, done, outside) };
            self.pipelines.finish(&self.warps[index], work.beyond(slot.work), now);
            return Ok(Awaiting::Operands);
        }
        self.pipelines.finish(warp, Ticks::default(), now);
        self.scoreboard.write(index, op, Stamp::computed(done, self.pipelines.is_decoupled(pipeline), pc));
        if matches!(op.action, Action::Compute) { Ok(Awaiting::Operands) } else { self.control(index, op, outside) }
    }

    /// What an instruction does to the warp's flow.
    fn control<O: Observer>(&mut self, index: usize, op: &Op, outside: &mut Outside<O>) -> Result<Awaiting> {
        let (sm, now, warp) = (&self.plan.gpu.sm, self.now, &mut self.warps[index]);
        let step = *warp.step();
        let (cycles, reason) = match (op.action, step.detail) {
            (Action::Branch, _) => {
                let split = if step.enabled != 0 && step.enabled != step.active { sm.divergence_latency } else { 0 };
                match warp.next() {
                    Next::Exited => (0, Reason::Drain),
                    Next::At(next) if next == step.pc + 1 => {
                        (sm.untaken_branch_latency + split, Reason::BranchResolving)
                    }
                    Next::At(_) => (sm.taken_branch_latency + split, Reason::BranchResolving),
                }
            }
            (Action::Barrier { waits }, Detail::Barrier { barrier, warps }) => {
                return self.arrive(index, barrier, warps, waits, outside);
            }
            _ if step.enabled == 0 => (0, Reason::Wait),
            (Action::Fence { is_device_wide: true }, _) => return Ok(Awaiting::Fence),
            (Action::Fence { is_device_wide: false }, _) => (sm.block_fence_latency, Reason::Membar),
            (Action::AwaitCopies { pending }, _) => return Ok(Awaiting::Copies(pending)),
            (Action::CommitCopies, _) => {
                warp.commit_copies(now);
                (0, Reason::Wait)
            }
            (Action::Sleep, Detail::Sleep { nanoseconds }) => {
                (self.plan.gpu.cycles_in(nanoseconds.min(MOST_NANOSECONDS)) as u32, Reason::Sleeping)
            }
            _ => (0, Reason::Wait),
        };
        warp.spend(now + u64::from(cycles), reason, None, outside.observer);
        Ok(Awaiting::Operands)
    }
}
