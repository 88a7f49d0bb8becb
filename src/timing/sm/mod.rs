//! A streaming multiprocessor: resident warps, the schedulers that issue them, and the units that they use.
//!
//! A warp is in one of three places: on the wheel, until the cycle at which its next instruction could issue; among
//! the ready ones; or waiting for something whose time is not known yet, which will call `resume`.

mod block;
mod fetch;
mod issue;
mod l1;
mod lsu;
mod pipeline;
mod plan;
mod readiness;
mod scheduler;
mod scoreboard;
mod warp;
mod wheel;

use std::collections::VecDeque;

use block::Block;
pub use fetch::ChipCaches;
use fetch::Fetch;
use l1::L1;
use pipeline::Pipelines;
pub use plan::Plan;
use scheduler::Scheduler;
use scoreboard::Scoreboard;
use warp::Warp;
use wheel::Wheel;

use super::{
    NEVER, Observer, Unit, WarpId,
    dispatcher::{Dispatch, Dispatcher},
    footprint::Footprints,
    memory::MemorySystem,
    port::{Port, Ticks},
    usage::Usage,
};
use crate::{
    diagnostic::Result,
    simd::{prefetch, with_widest},
    trace::{StepSource, lanes_of},
};

/// A bit for each of an SM's warps.
type WarpMask = u64;

/// What the SMs have in common, lent to the one that is running.
pub struct Outside<'a, O> {
    pub source: &'a mut dyn StepSource,
    pub observer: &'a mut O,
    pub memory: MemorySystem,
    pub caches: ChipCaches,
    pub dispatcher: Dispatcher,
    pub footprints: Footprints,
}

pub struct Sm<'a> {
    plan: &'a Plan<'a>,
    id: u32,
    now: u64,
    window_end: u64,
    warps: Vec<Warp>,
    /// Those whose next instruction has all it needs but a scheduler and a pipeline.
    ready: WarpMask,
    wheel: Wheel,
    scoreboard: Scoreboard,
    schedulers: Vec<Scheduler>,
    pipelines: Pipelines,
    fetch: Fetch,
    l1: L1,
    shared_banks_busy: Ticks,
    blocks: Vec<Block>,
    /// The warps of each resident block, oldest block first.
    blocks_by_age: Vec<WarpMask>,
    coming_blocks: VecDeque<Dispatch>,
    warp_launcher: Port,
}

impl<'a> Sm<'a> {
    pub fn new(plan: &'a Plan<'a>, id: u32) -> Self {
        Self {
            plan,
            id,
            now: 0,
            window_end: 0,
            warps: Vec::new(),
            ready: 0,
            wheel: Wheel::new(),
            scoreboard: Scoreboard::new(plan.code.scoreboard_entries),
            schedulers: (0..plan.gpu.sm.schedulers).map(|index| Scheduler::new(&plan.gpu.sm, index)).collect(),
            pipelines: Pipelines::new(plan.gpu),
            fetch: Fetch::new(plan),
            l1: L1::new(plan),
            shared_banks_busy: Ticks::default(),
            blocks: Vec::new(),
            blocks_by_age: Vec::new(),
            coming_blocks: VecDeque::new(),
            warp_launcher: Port::default(),
        }
    }

    pub fn expect_block(&mut self, dispatch: Dispatch) {
        self.coming_blocks.push_back(dispatch);
    }

    pub fn expect_reply(&mut self, request: u32, arrival: u64) {
        self.l1.expect_reply(request, arrival);
    }

    /// Runs from `start`, its next event, to `end`; but not an ordered access later than `others`, the cycle that
    /// every other SM has reached. Gives its next event.
    pub fn run<O: Observer>(&mut self, start: u64, end: u64, others: u64, outside: &mut Outside<O>) -> Result<u64> {
        if std::mem::replace(&mut self.window_end, end) != end {
            prefetch(&self.warps[..]);
            self.scoreboard.prefetch();
        }
        // Not for the vectors, but for the bit instructions that come with them.
        with_widest(
            #[inline(always)]
            move || self.run_cycles(start, end, others, outside),
        )
    }

    #[inline(always)]
    fn run_cycles<O: Observer>(&mut self, start: u64, end: u64, others: u64, outside: &mut Outside<O>) -> Result<u64> {
        let (mut next, mut next_message) = (start, start);
        while next < end {
            self.now = next;
            self.wheel.turn_to(next);
            if next_message <= next {
                next_message = self.take_messages(outside)?;
            }
            self.wake_warps();
            next = next_message;
            for scheduler in 0..self.schedulers.len() {
                match self.schedule(scheduler, others, outside)? {
                    Some(again) => next = next.min(again),
                    None => return Ok(self.now),
                }
            }
            next = next.min(self.wheel.next_cycle());
        }
        Ok(next)
    }

    /// Takes the replies and the blocks that have arrived, and gives the cycle of the next.
    fn take_messages<O: Observer>(&mut self, outside: &mut Outside<O>) -> Result<u64> {
        while let Some(request) = self.l1.take_reply(self.now) {
            self.receive(request, outside)?;
        }
        while let Some(&dispatch) = self.coming_blocks.front().filter(|dispatch| dispatch.start <= self.now) {
            self.coming_blocks.pop_front();
            self.start_block(dispatch, outside)?;
        }
        Ok(self.l1.next_reply().min(self.coming_blocks.front().map_or(NEVER, |dispatch| dispatch.start)))
    }

    #[inline(always)]
    fn wake_warps(&mut self) {
        let woken = self.wheel.take();
        self.ready |= woken;
        for index in lanes_of(woken) {
            self.pipelines.join_queue(&mut self.warps[index], self.now);
        }
    }

    /// Gives a scheduler its turn, if it is due, and says when it should next look at the warps that are ready now;
    /// or nothing, if it has picked an ordered access that must wait for other SMs.
    #[inline(always)]
    fn schedule<O: Observer>(&mut self, index: usize, others: u64, outside: &mut Outside<O>) -> Result<Option<u64>> {
        let scheduler = &self.schedulers[index];
        let mut candidates = self.ready & scheduler.warps & !self.pipelines.held_back();
        if candidates == 0 {
            return Ok(Some(NEVER));
        } else if scheduler.free_at() > self.now {
            return Ok(Some(scheduler.free_at()));
        }
        let mut again = NEVER;
        while candidates != 0 {
            let warp = scheduler.pick(candidates, &self.blocks_by_age);
            if let Some((opens, queue)) = self.pipelines.obstacle(&self.warps[warp], self.now) {
                again = again.min(opens);
                candidates &= !queue;
                continue;
            }
            if self.warps[warp].slot.is_ordered && self.now > others {
                return Ok(None);
            }
            self.take_turn(warp, outside)?;
            let scheduler = &self.schedulers[index];
            return Ok(Some(if self.ready & scheduler.warps == 0 { NEVER } else { scheduler.free_at() }));
        }
        Ok(Some(again))
    }

    /// A slow pipeline may still be at work when the last warp has gone.
    pub fn idle_at(&self) -> u64 {
        self.pipelines.idle_at()
    }

    pub fn report_usage(&self, usage: &mut Usage) {
        let sm = &self.plan.gpu.sm;
        for scheduler in &self.schedulers {
            usage.add(Unit::Issue, sm.count * sm.schedulers, scheduler.busy_cycles as f64);
        }
        self.pipelines.report_usage(self.plan.gpu, usage);
        usage.add(Unit::SharedBanks, sm.count, self.shared_banks_busy.cycles());
        self.l1.report_usage(sm.count, usage);
    }

    fn warp_id(&self, index: usize) -> WarpId {
        WarpId { sm: self.id, index: index as u32 }
    }
}
