//! The pipelines, each behind a gate that is shut while it has too much to do.
//!
//! A gate counts the cycles for which it has been shut. A warp reads the count when it becomes ready and again when it
//! issues, and so learns how much of its wait was the pipeline's doing and how much the scheduler's.

use std::hint::select_unpredictable;

use super::{WarpMask, warp::Warp};
use crate::{
    gpu::{Gpu, Pipeline},
    timing::{
        Reason, Unit,
        port::{Port, Ticks},
        usage::Usage,
    },
};

#[derive(Clone, Copy, Default)]
struct Gate {
    /// The last time that it was shut.
    shut_from: u64,
    opens: u64,
    /// Before that.
    shut_cycles: u64,
    /// The ready warps that want to pass.
    queue: WarpMask,
}

impl Gate {
    fn shut_cycles_by(&self, now: u64) -> u64 {
        let end = select_unpredictable(now < self.opens, now, self.opens);
        self.shut_cycles + select_unpredictable(end > self.shut_from, end.wrapping_sub(self.shut_from), 0)
    }

    fn shut(&mut self, from: u64, until: u64) {
        self.shut_cycles += self.opens.saturating_sub(self.shut_from);
        (self.shut_from, self.opens) = (from, until);
    }
}

#[derive(Clone, Copy, Default)]
struct Lanes {
    port: Port,
    gate: Gate,
}

#[derive(Clone, Copy, Default)]
struct Kind {
    /// Where its groups of lanes start.
    first: u8,
    /// Applied to a scheduler's number: all ones if each has a group to itself.
    scheduler_mask: u8,
    is_decoupled: bool,
    backlog: u32,
}

/// Room for a group of lanes of each pipeline for each of eight schedulers.
const MOST_GROUPS: usize = (8 * Pipeline::ALL.len()).next_power_of_two();

/// The remainder changes nothing, but spares a test of the bounds.
#[inline(always)]
fn group_of(warp: &Warp) -> usize {
    usize::from(warp.lanes) % MOST_GROUPS
}

pub struct Pipelines {
    kinds: [Kind; Pipeline::ALL.len()],
    lanes: [Lanes; MOST_GROUPS],
    /// Shut while the L1's queue is full of requests that it cannot send.
    exit: Gate,
    is_exit_shut: bool,
    issue_interval: u64,
    l1_queue: u32,
}

impl Pipelines {
    pub fn new(gpu: &Gpu) -> Self {
        let mut groups = 0;
        let kinds = std::array::from_fn(|index| {
            let (spec, first) = (gpu.pipeline(Pipeline::ALL[index]), groups);
            groups += if spec.private { gpu.sm.schedulers as u8 } else { 1 };
            let scheduler_mask = if spec.private { u8::MAX } else { 0 };
            Kind { first, scheduler_mask, is_decoupled: spec.decoupled, backlog: spec.backlog }
        });
        let (lanes, issue_interval) = ([Lanes::default(); MOST_GROUPS], gpu.sm.issue_interval.into());
        Self { kinds, lanes, exit: Gate::default(), is_exit_shut: false, issue_interval, l1_queue: gpu.l1.queue }
    }

    pub fn is_decoupled(&self, pipeline: Pipeline) -> bool {
        self.kinds[pipeline as usize].is_decoupled
    }

    /// Notes that a warp is ready for its slot.
    #[inline]
    pub fn join_queue(&mut self, warp: &mut Warp, now: u64) {
        let kind = self.kinds[warp.slot.pipeline as usize];
        warp.lanes = kind.first + (warp.scheduler & kind.scheduler_mask);
        self.lanes[group_of(warp)].gate.queue |= warp.bit();
        self.exit.queue |= if warp.slot.may_leave_sm { warp.bit() } else { 0 };
        warp.shut_cycles_seen = self.shut_cycles_by(warp, now);
    }

    /// Takes a warp out of its queue, and says for how long it was throttled there, and under which name.
    #[inline]
    pub fn leave_queue(&mut self, warp: &Warp, now: u64) -> (u64, Reason) {
        self.lanes[group_of(warp)].gate.queue &= !warp.bit();
        self.exit.queue &= !warp.bit();
        let reason = match (warp.slot.may_leave_sm, self.is_decoupled(warp.slot.pipeline)) {
            (true, _) => Reason::LgThrottle,
            (false, true) => Reason::MioThrottle,
            (false, false) => Reason::MathPipeThrottle,
        };
        (self.shut_cycles_by(warp, now).saturating_sub(warp.shut_cycles_seen), reason)
    }

    #[inline]
    fn shut_cycles_by(&self, warp: &Warp, now: u64) -> u64 {
        let exit = if warp.slot.may_leave_sm { self.exit.shut_cycles_by(now) } else { 0 };
        self.lanes[group_of(warp)].gate.shut_cycles_by(now) + exit
    }

    /// If a queued warp's gate is shut: when it opens, and all who wait there.
    #[inline]
    pub fn obstacle(&self, warp: &Warp, now: u64) -> Option<(u64, WarpMask)> {
        let gate = &self.lanes[group_of(warp)].gate;
        (gate.opens > now).then_some((gate.opens, gate.queue))
    }

    /// The warps that cannot go until the L1 has sent its requests.
    pub fn held_back(&self) -> WarpMask {
        if self.is_exit_shut { self.exit.queue } else { 0 }
    }

    pub fn set_exit(&mut self, is_shut: bool, now: u64) {
        match (std::mem::replace(&mut self.is_exit_shut, is_shut), is_shut) {
            (false, true) => self.exit.shut(now, u64::MAX),
            (true, false) => self.exit.opens = now,
            _ => {}
        }
    }

    /// Gives a pipeline the warp's slot, and says when it starts on it. `finish` must follow.
    #[inline]
    pub fn start(&mut self, warp: &Warp, now: u64) -> u64 {
        self.lanes[group_of(warp)].port.reserve(now, warp.slot.work)
    }

    /// Adds work that the slot turned out to need. The gate's count leaves out the turn, which is the scheduler's.
    #[inline]
    pub fn finish(&mut self, warp: &Warp, more_work: Ticks, now: u64) {
        let lanes = &mut self.lanes[group_of(warp)];
        lanes.port.extend(more_work);
        let mut backlog = u64::from(self.kinds[warp.slot.pipeline as usize].backlog);
        if warp.slot.may_leave_sm {
            // As if all in the L1's queue were like this one.
            backlog = backlog.max(((warp.slot.work + more_work) * self.l1_queue).whole_cycles());
        }
        let opens = lanes.port.free_at().saturating_sub(backlog);
        lanes.gate.shut(now + self.issue_interval, opens);
    }

    pub fn idle_at(&self) -> u64 {
        self.lanes.iter().map(|lanes| lanes.port.free_at()).max().unwrap_or(0)
    }

    pub fn report_usage(&self, gpu: &Gpu, usage: &mut Usage) {
        for (&pipeline, kind) in Pipeline::ALL.iter().zip(&self.kinds).filter(|(it, _)| gpu.pipeline(**it).lanes > 0.0)
        {
            let groups = if kind.scheduler_mask == 0 { 1 } else { gpu.sm.schedulers };
            for lanes in &self.lanes[kind.first.into()..][..groups as usize] {
                usage.add(Unit::Pipeline(pipeline), gpu.sm.count * groups, lanes.port.busy.cycles());
            }
        }
    }
}
