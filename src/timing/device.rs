//! A simulated GPU, and the loop that times one launch on it.
//!
//! Whatever an SM does takes at least a window of cycles to have an effect on any SM. So each runs a whole window at a
//! stretch, which is far kinder to the host's caches than going cycle by cycle.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{
    CYCLE_BITS, NEVER, Observer, Timing,
    code::Code,
    dispatcher::Dispatcher,
    footprint::Footprints,
    memory::MemorySystem,
    sm::{ChipCaches, Outside, Plan, Sm},
    usage::{HotSpots, Usage},
};
use crate::{
    diagnostic::{Diagnostic, Result},
    gpu::Gpu,
    isa::{Kernel, LaunchShape, Program},
    trace::StepSource,
};

/// No launch may run longer: over a minute of simulated time on any real GPU.
const MOST_CYCLES: u64 = 1 << (CYCLE_BITS - 1);

pub struct Launch<'a> {
    pub program: &'a Program,
    pub kernel: &'a Kernel,
    pub shape: LaunchShape,
}

pub struct Controls<'a> {
    /// Whether to empty every cache first.
    pub cold: bool,
    pub max_cycles: Option<u64>,
    pub interrupted: &'a AtomicBool,
}

/// The caches that the SMs share stay warm from one launch to the next. An SM's own do not, as on real GPUs.
pub struct Device<'a> {
    gpu: &'a Gpu,
    warm: Option<(MemorySystem, ChipCaches)>,
    has_warned: bool,
}

impl<'a> Device<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, warm: None, has_warned: false }
    }

    /// Times one launch, on a clock that starts at 0.
    pub fn time(
        &mut self,
        launch: &Launch,
        controls: &Controls,
        source: &mut dyn StepSource,
        observer: &mut impl Observer,
    ) -> Result<Timing> {
        let gpu = self.gpu;
        let occupancy = gpu.check_launch(launch.kernel, &launch.shape)?;
        let plan = Plan::new(gpu, Code::decode(gpu, launch.kernel)?, &launch.shape, occupancy);
        let (memory, mut caches) = match self.warm.take().filter(|_| !controls.cold) {
            Some((memory, caches)) => (memory.restarted(gpu), caches),
            None => (MemorySystem::new(gpu), ChipCaches::new(gpu)),
        };
        caches.start_launch(&launch.kernel.name);
        let start = gpu.cycles_in(gpu.launch.overhead_ns);
        let dispatcher = Dispatcher::new(gpu, launch.shape.grid.count(), occupancy.blocks_per_sm, start);
        let footprints = Footprints::new(gpu);
        let outside = Outside { source, observer, memory, caches, dispatcher, footprints };
        let mut run = Run { plan: &plan, outside, sms: Vec::new(), next_events: Vec::new(), due: BinaryHeap::new() };
        let mut hot_spots = HotSpots::default();
        let cycles = run.finish(controls, &mut hot_spots)?;
        let Run { outside: Outside { memory, caches, dispatcher, .. }, sms, .. } = run;
        let busy = Usage::gather(gpu, &sms, &memory, &dispatcher, hot_spots, cycles);
        self.warm = Some((memory, caches));
        let overhead_cycles = start + u64::from(gpu.launch.block_latency) + gpu.cycles_in(gpu.launch.closing_ns);
        let warnings = self.warn_of_emulation(launch, &plan.code).into_iter().collect();
        Ok(Timing { cycles, overhead_cycles, occupancy, busy, warnings })
    }

    fn warn_of_emulation(&mut self, launch: &Launch, code: &Code) -> Option<Diagnostic> {
        if code.emulated.is_empty() || std::mem::replace(&mut self.has_warned, true) {
            return None;
        }
        let message = format!("{} never had some of these instructions, so their cost is an estimate", self.gpu.name);
        Some(code.emulated.iter().fold(Diagnostic::warning(message), |warning, &(class, pc)| {
            let label = format!("timed by `{}`", class.key());
            warning.at(&launch.program.source, launch.kernel.code[pc].origin.span, label)
        }))
    }
}

/// One launch under way.
struct Run<'a, O> {
    plan: &'a Plan<'a>,
    outside: Outside<'a, O>,
    /// Only those that have had a block.
    sms: Vec<Sm<'a>>,
    /// For each of them, the next cycle at which it has work.
    next_events: Vec<u64>,
    due: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<O: Observer> Run<'_, O> {
    /// Gives the launch's cycles.
    fn finish(&mut self, controls: &Controls, hot_spots: &mut HotSpots) -> Result<u64> {
        let gpu = self.plan.gpu;
        let window = self.outside.memory.round_trip().min(gpu.launch.block_latency.max(1).into());
        let limit = controls.max_cycles.unwrap_or(NEVER).min(MOST_CYCLES);
        let past_limit = || format!("the launch did not end within the limit of {limit} cycles");
        loop {
            let elsewhere = self.outside.memory.next_event().min(self.outside.dispatcher.next_event());
            let start = self.next_events.iter().copied().fold(elsewhere, u64::min);
            if start == NEVER {
                break;
            } else if start > limit {
                return Err(self.outside.source.explain_stop(&past_limit()));
            } else if controls.interrupted.load(Relaxed) {
                return Err(self.outside.source.explain_stop(&format!("interrupted at cycle {start}")));
            }
            self.run_sms(start + window)?;
            self.run_memory(start + window);
            self.dispatch_blocks(start + window)?;
            hot_spots.watch(start, gpu, &self.outside.memory);
        }
        let closed = self.outside.dispatcher.finished_at().map(|end| end + gpu.cycles_in(gpu.launch.closing_ns));
        let idle =
            |end: u64| self.sms.iter().map(Sm::idle_at).fold(end.max(self.outside.memory.finished_at()), u64::max);
        match closed.map(idle) {
            Some(cycles) if cycles <= limit => Ok(cycles),
            Some(_) => Err(self.outside.source.explain_stop(&past_limit())),
            None => Err(self.outside.source.explain_stop("deadlock: every warp that is left waits at a barrier")),
        }
    }

    /// The SM that is furthest behind goes first. It stops early at an ordered access if another is then behind it.
    fn run_sms(&mut self, end: u64) -> Result<()> {
        let due = self.next_events.iter().copied().zip(0..).filter(|&(cycle, _)| cycle < end);
        self.due.extend(due.map(Reverse));
        while let Some(Reverse((start, index))) = self.due.pop() {
            let others = self.due.peek().map_or(NEVER, |other| other.0.0);
            let next = self.sms[index].run(start, end, others, &mut self.outside)?;
            self.next_events[index] = next;
            if next < end {
                self.due.push(Reverse((next, index)));
            }
        }
        Ok(())
    }

    fn run_memory(&mut self, end: u64) {
        self.outside.memory.run(end, self.outside.observer);
        for reply in self.outside.memory.replies.drain(..) {
            let index = reply.sm as usize;
            self.sms[index].expect_reply(reply.request, reply.arrival);
            self.next_events[index] = self.next_events[index].min(reply.arrival);
        }
    }

    fn dispatch_blocks(&mut self, end: u64) -> Result<()> {
        while let Some(dispatch) = self.outside.dispatcher.dispatch(end) {
            let sm = dispatch.place % self.plan.gpu.sm.count;
            while self.sms.len() <= sm as usize {
                self.sms.push(Sm::new(self.plan, self.sms.len() as u32));
                self.next_events.push(NEVER);
            }
            self.outside.source.start_block(dispatch.place as usize, dispatch.block, sm)?;
            self.sms[sm as usize].expect_block(dispatch);
            self.next_events[sm as usize] = self.next_events[sm as usize].min(dispatch.start);
        }
        Ok(())
    }
}
