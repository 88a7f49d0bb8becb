//! A resident warp: its steps, its place in them, and the account of its cycles.

use std::{collections::VecDeque, ops::Range};

use super::{WarpMask, scoreboard::Stamp, wheel::Wheel};
use crate::{
    diagnostic::Result,
    isa::Pc,
    simd::prefetch,
    timing::{Cause, Interval, Observer, Reason, WarpId, code::Slot},
    trace::{Next, Step, StepSource, Steps},
};

/// What must happen before a warp can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaiting {
    /// It is on the wheel, ready, or issuing.
    Turn,
    /// Whatever its next instruction needs.
    Operands,
    Barrier,
    /// Answers to all its accesses.
    Fence,
    /// All but the last so many groups of copies.
    Copies(u32),
    /// It has exited, but has accesses in the SM.
    Drain,
    /// A block to take its place.
    Block,
}

#[derive(Clone, Copy, Default)]
pub struct CopyGroup {
    pub in_flight: u32,
    pub done: Stamp,
}

pub struct Warp {
    pub id: WarpId,
    pub scheduler: u8,
    pub awaiting: Awaiting,
    /// Every cycle before this has been given its reason.
    pub accounted: u64,
    /// The earliest cycle of its next turn.
    pub next_turn: u64,

    /// The instruction that it is at, the slot of that which is next, and those that follow.
    pub pc: Pc,
    pub slot: Slot,
    pub rest: Range<u32>,
    /// When the first slot issued, if it has.
    pub began: Option<u64>,
    /// The group of lanes that the slot needs, and that gate's count when the warp became ready.
    pub lanes: u8,
    pub shut_cycles_seen: u64,
    /// The instruction-cache line that it last asked for.
    pub line: Option<u32>,

    pub steps: Steps,
    taken: usize,
    after_steps: Next,
    /// How the source knows it.
    pub place: u32,
    pub number: u32,

    pub loads_in_flight: u32,
    pub stores_in_flight: u32,
    /// Stores that are still in the SM.
    pub unsent_stores: u32,
    /// When the others leave it.
    pub sent_by: u64,
    /// When its answered loads have their data.
    pub loaded_by: u64,
    /// The last is open; `first_copy_group` is the number of the first.
    pub copy_groups: VecDeque<CopyGroup>,
    pub first_copy_group: u32,
}

impl Warp {
    pub fn new(id: WarpId, schedulers: u32) -> Self {
        Self {
            id,
            scheduler: (id.index % schedulers) as u8,
            awaiting: Awaiting::Block,
            accounted: 0,
            next_turn: 0,
            pc: 0,
            slot: Slot::default(),
            rest: 0..0,
            began: None,
            lanes: 0,
            shut_cycles_seen: 0,
            line: None,
            steps: Steps::default(),
            taken: 0,
            after_steps: Next::Exited,
            place: 0,
            number: 0,
            loads_in_flight: 0,
            stores_in_flight: 0,
            unsent_stores: 0,
            sent_by: 0,
            loaded_by: 0,
            copy_groups: VecDeque::new(),
            first_copy_group: 0,
        }
    }

    pub fn start(&mut self, place: u32, number: u32, cycle: u64) {
        self.steps.clear();
        self.copy_groups.clear();
        (self.place, self.number, self.taken, self.after_steps) = (place, number, 0, Next::At(0));
        (self.awaiting, self.accounted, self.line) = (Awaiting::Operands, cycle, None);
    }

    pub fn bit(&self) -> WarpMask {
        1 << self.id.index
    }

    /// The instruction after the last step taken.
    #[inline]
    pub fn next(&self) -> Next {
        self.steps.steps.get(self.taken).map_or(self.after_steps, |step| Next::At(step.pc))
    }

    #[inline]
    pub fn take_step(&mut self, source: &mut dyn StepSource, now: u64) -> Result<()> {
        if self.taken == self.steps.steps.len() {
            self.after_steps = source.pull(self.place as usize, self.number, now, &mut self.steps)?;
            self.taken = 0;
        }
        self.taken += 1;
        self.steps.steps.get(self.taken + 2).into_iter().for_each(prefetch);
        Ok(())
    }

    /// The last step taken.
    #[inline]
    pub fn step(&self) -> &Step {
        &self.steps.steps[self.taken - 1]
    }

    /// Gives the cycles up to `until` a reason, unless they have one.
    #[inline(always)]
    pub fn spend<O: Observer>(&mut self, until: u64, reason: Reason, cause: Option<Cause>, observer: &mut O) {
        let (start, cycles) = (self.accounted, until.saturating_sub(self.accounted));
        if O::TAKES_EMPTY_INTERVALS && cause.is_none() || cycles > 0 {
            self.accounted += cycles;
            observer.spent(Interval { warp: self.id, pc: self.pc, start, cycles, reason, cause });
        }
    }

    /// Gives a reason to each cycle from when it was ready to the one in which it issues.
    #[inline(always)]
    pub fn spend_turn<O: Observer>(&mut self, now: u64, throttled: u64, throttle: Reason, observer: &mut O) {
        let (warp, pc, ready) = (self.id, self.pc, self.accounted);
        let waited = now.saturating_sub(ready);
        let throttled = throttled.min(waited);
        let parts = [
            (throttle, throttled),
            (Reason::NotSelected, waited - throttled),
            (Reason::Selected, u64::from(ready <= now)),
        ];
        let mut start = ready;
        for (reason, cycles) in parts {
            if O::TAKES_EMPTY_INTERVALS || cycles > 0 {
                observer.spent(Interval { warp, pc, start, cycles, reason, cause: None });
            }
            start += cycles;
        }
        self.accounted = start;
    }

    #[inline(always)]
    pub fn wait_for(&mut self, stamp: Stamp, observer: &mut impl Observer) {
        let (reason, cause) = stamp.blame();
        self.spend(stamp.cycle(), reason, Some(cause), observer);
    }

    #[inline(always)]
    pub fn sleep_until_turn(&mut self, wheel: &mut Wheel, observer: &mut impl Observer) {
        let (index, until) = (self.id.index as usize, self.accounted.max(self.next_turn));
        self.spend(until, Reason::Wait, None, observer);
        self.awaiting = Awaiting::Turn;
        wheel.insert(index, until);
    }

    /// Counts a copy into the open group, and gives that group's number.
    pub fn add_copy(&mut self) -> u32 {
        if self.copy_groups.is_empty() {
            self.copy_groups.push_back(CopyGroup::default());
        }
        let last = self.copy_groups.len() - 1;
        self.copy_groups[last].in_flight += 1;
        self.first_copy_group.wrapping_add(last as u32)
    }

    pub fn finish_copy(&mut self, group: u32, done: Stamp) {
        let group = &mut self.copy_groups[group.wrapping_sub(self.first_copy_group) as usize];
        (group.in_flight, group.done) = (group.in_flight - 1, group.done.max(done));
    }

    /// Closes the open group, and forgets the oldest ones if they are over.
    pub fn commit_copies(&mut self, now: u64) {
        while self.copy_groups.front().is_some_and(|group| group.in_flight == 0 && group.done.cycle() <= now) {
            self.copy_groups.pop_front();
            self.first_copy_group = self.first_copy_group.wrapping_add(1);
        }
        self.copy_groups.push_back(CopyGroup::default());
    }

    /// When all closed groups but the last `pending` are done, if that is known.
    pub fn copies_done(&self, pending: u32) -> Option<Stamp> {
        let mut awaited = self.copy_groups.iter().rev().skip(1 + pending as usize);
        awaited.try_fold(Stamp::default(), |latest, group| (group.in_flight == 0).then(|| latest.max(group.done)))
    }
}
