//! Everything beyond the SMs: the crossbar, the slices of the L2, and a DRAM controller for each partition.
//!
//! The crossbar's queues are bounded by credits: an SM may have only so many requests unanswered.

mod calendar;
mod controller;
mod map;
mod partial;
mod request;
mod slice;

use calendar::Calendar;
use controller::Controller;
use map::Map;
pub use request::{Purpose, Reply, Request};
use slice::{Slice, SliceSpec};

use super::{NEVER, Observer, Unit, cache::Cache, pool::Pool, usage::Usage};
use crate::{
    gpu::{Gpu, Sharing},
    simd::prefetch,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A request reaches a slice's queue.
    Arrive { slice: u16, request: u32 },
    /// A slice's ports are free for the next in its queue.
    Serve { slice: u16 },
    /// A controller must catch up, or a result of it would be late.
    CatchUp { partition: u16 },
    /// DRAM has done a job of this partition.
    Transferred { partition: u16, request: u32, opened_row: bool },
    /// A far slice's answer reaches the near one.
    Returned { request: u32 },
}

pub struct MemorySystem {
    pub requests: Pool<Request>,
    /// For the SMs to collect.
    pub replies: Vec<Reply>,
    calendar: Calendar<Event>,
    map: Map,
    spec: SliceSpec,
    latency: u64,
    slices: Vec<Slice>,
    controllers: Vec<Controller>,
    last_event: u64,
    served: Vec<u32>,
}

impl MemorySystem {
    pub fn new(gpu: &Gpu) -> Self {
        let lines = gpu.l2.cache.bytes / gpu.memory.line_bytes;
        let caches = |count: u32, lines: u32| (0..count).map(move |_| Cache::new(&gpu.l2.cache, lines / count));
        let (private_slices, shared_lines) = match Map::new(gpu).sharing {
            Sharing::Private => (gpu.sm.count, 0),
            Sharing::Shared | Sharing::Split => (0, lines),
        };
        Self::with_caches(gpu, caches(gpu.memory.partitions, shared_lines).chain(caches(private_slices, lines)))
    }

    /// The same caches, for a new launch.
    pub fn restarted(self, gpu: &Gpu) -> Self {
        Self::with_caches(gpu, self.slices.into_iter().map(|slice| slice.cache))
    }

    fn with_caches(gpu: &Gpu, caches: impl Iterator<Item = Cache>) -> Self {
        Self {
            requests: Pool::default(),
            replies: Vec::new(),
            calendar: Calendar::new(),
            map: Map::new(gpu),
            spec: SliceSpec::new(gpu),
            latency: gpu.interconnect.latency.max(1).into(),
            slices: caches.map(Slice::new).collect(),
            controllers: (0..gpu.memory.partitions).map(|partition| Controller::new(gpu, partition)).collect(),
            last_event: 0,
            served: Vec::new(),
        }
    }

    /// Takes a request that leaves its SM's port at `cycle`.
    pub fn send(&mut self, request: Request, cycle: u64) {
        let (slice, is_far) = self.map.route(&request);
        let arrival = cycle + self.latency + if is_far { self.spec.far_latency } else { 0 };
        let event = Event::Arrive { slice: slice as u16, request: self.requests.insert(request) };
        self.calendar.schedule(arrival, event);
    }

    /// The least time from a request to its reply.
    pub fn round_trip(&self) -> u64 {
        2 * self.latency + self.spec.latency
    }

    /// In the SMs' time, which is a crossing behind: when a request that arrived then would have left.
    pub fn next_event(&self) -> u64 {
        Some(self.calendar.next_cycle()).filter(|&cycle| cycle != NEVER).map_or(NEVER, |cycle| cycle - self.latency)
    }

    /// When the last request was done with, once there are no more events.
    pub fn finished_at(&self) -> u64 {
        debug_assert!(self.requests.is_empty(), "every request is answered exactly once");
        self.slices.iter().map(|slice| slice.banks.free_at()).fold(self.last_event, u64::max)
    }

    /// Does all that can be done once the SMs have reached `end`.
    pub fn run(&mut self, end: u64, observer: &mut impl Observer) {
        while let Some((now, event)) = self.calendar.pop(end + self.latency) {
            self.look_ahead();
            match event {
                Event::Arrive { slice, request } => self.arrive(slice.into(), request, now, observer),
                Event::Serve { slice } => self.resume(slice.into(), now, observer),
                Event::CatchUp { partition } => {
                    self.controllers[usize::from(partition)].wake(partition, now, &mut self.calendar)
                }
                Event::Transferred { partition, request, opened_row } => {
                    self.transferred(partition.into(), request, opened_row, now, observer)
                }
                Event::Returned { request } => self.fetched(request, now),
            }
        }
    }

    /// A large L2's tags are more than the host's caches hold, so what the next few events need is fetched meanwhile.
    #[inline]
    fn look_ahead(&self) {
        let concerned = |event| match event {
            Event::Arrive { slice, request } | Event::Transferred { partition: slice, request, .. } => {
                Some((slice, request))
            }
            Event::Serve { slice } => Some((slice, self.slices[usize::from(slice)].next_in_queue()?)),
            Event::CatchUp { .. } | Event::Returned { .. } => None,
        };
        if let Some((_, request)) = self.calendar.upcoming(5).and_then(concerned) {
            prefetch(&self.requests[request]);
        }
        if let Some((slice, request)) = self.calendar.upcoming(2).and_then(concerned) {
            let line = self.requests[request].line;
            self.slices[usize::from(slice)].cache.expect(self.map.tag(line, self.map.home(line)));
        }
    }

    pub fn report_usage(&self, gpu: &Gpu, usage: &mut Usage) {
        let with_caches = self.slices.iter().filter(|slice| slice.cache.exists()).count() as u32;
        let copies = if with_caches > 0 { with_caches } else { gpu.memory.partitions };
        for slice in &self.slices {
            let ports = slice.request_port.busy.max(slice.reply_port.busy);
            usage.add(Unit::PartitionPorts, self.slices.len() as u32, ports.cycles());
            if with_caches == 0 || slice.cache.exists() {
                usage.add(Unit::L2, copies, slice.banks.busy.cycles());
            }
        }
        for controller in &self.controllers {
            let [bus, activates] = controller.busy_cycles();
            usage.add(Unit::DramBus, gpu.memory.partitions, bus);
            usage.add(Unit::DramActivates, gpu.memory.partitions, activates);
        }
    }
}
