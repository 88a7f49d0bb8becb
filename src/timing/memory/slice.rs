//! A slice: a queue from the crossbar, a piece of the L2 or none, and a port back.

use std::collections::VecDeque;

use super::{
    Event, MemorySystem, Purpose, Reply, Request,
    map::Home,
    partial::{PartialLines, PartialStore},
};
use crate::{
    gpu::{Gpu, SECTOR_BYTES, WritePolicy},
    timing::{
        AccessKind, Level, Observer, Traffic,
        cache::{Cache, Evicted, Read, Sectors, Write, widen},
        dram::Job,
        port::{Port, Ticks},
    },
};

/// The description's figures, in the form that the slices use.
pub struct SliceSpec {
    header: Ticks,
    sector_in: Ticks,
    /// By its count of sectors.
    reply: [Ticks; Sectors::BITS as usize + 1],
    sector_in_banks: Ticks,
    least_in_banks: Ticks,
    store: Ticks,
    atomic: Ticks,
    /// For integers and for floats.
    atomic_latency: [Ticks; 2],
    partial_lines: u32,
    pub latency: u64,
    pub far_latency: u64,
    line_bytes: u64,
    fill_bytes: u32,
    burst_bytes: u32,
    writes: WritePolicy,
    mshrs: u32,
}

impl SliceSpec {
    pub fn new(gpu: &Gpu) -> Self {
        let (links, l2, sector) = (&gpu.interconnect, &gpu.l2, f64::from(SECTOR_BYTES));
        Self {
            header: Ticks::of(f64::from(links.header_bytes) / links.partition_request_width),
            sector_in: Ticks::of(sector / links.partition_request_width),
            reply: std::array::from_fn(|sectors| {
                let bytes = sectors as u32 * SECTOR_BYTES;
                let headers = bytes.div_ceil(links.reply_packet_bytes) * links.reply_header_bytes;
                Ticks::of(f64::from(headers + bytes) / links.partition_reply_width)
            }),
            sector_in_banks: Ticks::of(sector / l2.bytes_per_cycle),
            least_in_banks: Ticks::of(l2.request_cycles),
            store: Ticks::of(l2.write_cycles),
            atomic: Ticks::of(l2.atomic_cycles),
            atomic_latency: [l2.atomic_latency, l2.float_atomic_latency].map(Ticks::of),
            partial_lines: l2.partial_lines.div_ceil(gpu.memory.partitions),
            latency: l2.latency.into(),
            far_latency: l2.far_latency.into(),
            line_bytes: gpu.memory.line_bytes.into(),
            // A burst brings whole sectors along anyway.
            fill_bytes: l2.fill_bytes.max(gpu.dram.burst_bytes()).min(gpu.memory.line_bytes),
            burst_bytes: gpu.dram.burst_bytes(),
            writes: l2.writes,
            mshrs: l2.mshrs,
        }
    }

    /// An atomic on the line of the slice's last is taken to need that one's result.
    fn time_in_banks(&self, request: &Request, last_atomic: &mut u64) -> Ticks {
        let (sectors, rounds) = (request.sectors.count_ones(), u32::from(request.rounds));
        let work = match request.kind {
            AccessKind::Atomic => {
                let follows = std::mem::replace(last_atomic, request.line) == request.line;
                let waiting = self.atomic_latency[usize::from(request.is_float)] * (rounds - u32::from(!follows));
                waiting.max(self.atomic * (sectors + rounds - 1))
            }
            AccessKind::Load => self.sector_in_banks * sectors,
            AccessKind::Store => self.sector_in_banks * sectors + self.store,
        };
        work.max(self.least_in_banks)
    }

    fn bursts(&self, sectors: Sectors) -> u32 {
        (widen(sectors, self.burst_bytes).count_ones() * SECTOR_BYTES) >> self.burst_bytes.ilog2()
    }
}

pub struct Slice {
    pub cache: Cache,
    queue: VecDeque<u32>,
    /// Whether a `Serve` is on the calendar.
    is_expecting: bool,
    /// The line of its last atomic.
    last_atomic: u64,
    partial_lines: PartialLines,
    pub request_port: Port,
    pub banks: Port,
    pub reply_port: Port,
}

impl Slice {
    pub fn new(cache: Cache) -> Self {
        let idle = Port::default();
        Self {
            cache,
            queue: VecDeque::new(),
            is_expecting: false,
            last_atomic: u64::MAX,
            partial_lines: PartialLines::default(),
            request_port: idle,
            banks: idle,
            reply_port: idle,
        }
    }

    fn note_partial(&mut self, tag: u64, store: &Request) {
        let (sectors, valid, bytes_each) = (store.sectors, self.cache.valid_sectors(tag), store.bytes_a_sector.into());
        let is_merged = store.purpose == Purpose::Merged;
        self.partial_lines.write(tag, PartialStore { sectors, valid, bytes_each, is_merged });
    }

    pub fn next_in_queue(&self) -> Option<u32> {
        self.queue.front().copied()
    }
}

impl MemorySystem {
    pub(super) fn arrive(&mut self, slice: usize, request: u32, now: u64, observer: &mut impl Observer) {
        self.slices[slice].queue.push_back(request);
        self.serve_queue(slice, now, observer);
    }

    pub(super) fn resume(&mut self, slice: usize, now: u64, observer: &mut impl Observer) {
        self.slices[slice].is_expecting = false;
        self.serve_queue(slice, now, observer);
    }

    pub(super) fn transferred(
        &mut self,
        partition: usize,
        id: u32,
        opened_row: bool,
        now: u64,
        observer: &mut impl Observer,
    ) {
        let request = &mut self.requests[id];
        request.level = Level::Dram;
        let count = self.spec.bursts(request.sectors);
        observer.dram_accessed(Traffic {
            sm: request.sm.into(),
            pc: request.pc,
            is_write: request.kind == AccessKind::Store,
            count,
            hits: count - u32::from(opened_row),
            bytes: count * self.spec.burst_bytes,
        });
        self.last_event = self.last_event.max(now);
        self.controllers[partition].in_flight -= 1;
        self.fetched(id, now);
        self.serve_queue(partition, now, observer);
    }

    /// Acts on the answer to a request that a slice made.
    pub(super) fn fetched(&mut self, id: u32, now: u64) {
        let fetch = self.requests.remove(id);
        let mut served = std::mem::take(&mut self.served);
        let slice = match fetch.purpose {
            Purpose::FillSlice(slice) => {
                let tag = self.map.tag(fetch.line, self.map.home(fetch.line));
                self.slices[usize::from(slice)].cache.fill(tag, fetch.sectors, &mut served);
                slice
            }
            Purpose::Relay { slice, request } => {
                served.push(request);
                slice
            }
            _ => 0,
        };
        for request in served.drain(..).rev() {
            self.requests[request].level = fetch.level;
            self.answer(slice.into(), request, now);
        }
        self.served = served;
    }

    /// In order, for as long as the ports are free and DRAM is not too far behind.
    fn serve_queue(&mut self, index: usize, now: u64, observer: &mut impl Observer) {
        loop {
            let slice = &mut self.slices[index];
            let Some(&id) = slice.queue.front().filter(|_| !slice.is_expecting) else { return };
            if self.controllers.get(index).is_some_and(|controller| controller.in_flight >= self.spec.mshrs) {
                return;
            }
            let free = slice.request_port.free_at().max(slice.banks.free_at());
            if free > now {
                slice.is_expecting = true;
                return self.calendar.schedule(free, Event::Serve { slice: index as u16 });
            }
            let request = self.requests[id];
            slice.queue.pop_front();
            slice.request_port.reserve(now, self.spec.header + self.spec.sector_in * request.sectors_out());
            let work = self.spec.time_in_banks(&request, &mut slice.last_atomic);
            slice.banks.reserve(now, work);
            if let Some(near) = self.map.slice_on_the_way(&request, index) {
                self.slices[near].banks.reserve(now, work);
            }
            let hits = self.serve(index, id, now);
            if !matches!(request.purpose, Purpose::FillSlice(_) | Purpose::Relay { .. }) {
                let (count, is_write) = (request.sectors.count_ones(), request.kind != AccessKind::Load);
                let (sm, pc, bytes) = (request.sm.into(), request.pc, count * SECTOR_BYTES);
                observer.l2_accessed(Traffic { sm, pc, is_write, count, hits: hits.count_ones(), bytes });
            }
        }
    }

    /// Gives the sectors that hit.
    fn serve(&mut self, slice: usize, id: u32, now: u64) -> Sectors {
        let request = self.requests[id];
        let home = self.map.home(request.line);
        if request.kind == AccessKind::Store {
            self.answer(slice, id, now);
            return if self.slices[slice].cache.exists() { request.sectors } else { 0 };
        }
        match self.slices[slice].cache.read(self.map.tag(request.line, home), request.sectors, self.spec.fill_bytes, id)
        {
            Read::Hit => {
                self.answer(slice, id, now);
                request.sectors
            }
            Read::Miss { fetch, evicted } => {
                if fetch != 0 {
                    self.fetch(
                        slice,
                        home,
                        Request { sectors: fetch, purpose: Purpose::FillSlice(slice as u16), ..request },
                        now,
                    );
                }
                self.write_back(slice, evicted, &request, now);
                request.sectors & !fetch
            }
            Read::Bypass => {
                self.fetch(
                    slice,
                    home,
                    Request { purpose: Purpose::Relay { slice: slice as u16, request: id }, ..request },
                    now,
                );
                0
            }
        }
    }

    /// Reads from DRAM, or if the slice only keeps copies, from the line's own partition.
    fn fetch(&mut self, slice: usize, home: Home, request: Request, now: u64) {
        let request = Request { kind: AccessKind::Load, ..request };
        if slice == home.partition {
            return self.transfer(home, request, now);
        }
        let event = Event::Arrive { slice: home.partition as u16, request: self.requests.insert(request) };
        self.calendar.schedule(now + self.spec.far_latency, event);
    }

    fn transfer(&mut self, home: Home, request: Request, now: u64) {
        let job = Job {
            token: self.requests.insert(request),
            address: home.line * self.spec.line_bytes,
            bursts: self.spec.bursts(request.sectors),
            is_write: request.kind == AccessKind::Store,
        };
        self.controllers[home.partition].submit(home.partition as u16, job, now, &mut self.calendar);
    }

    fn write(&mut self, request: &Request, now: u64) {
        let home = self.map.home(request.line);
        let tag = self.map.tag(request.line, home);
        let on_the_way = self.map.slice_on_the_way(request, home.partition);
        if let Some(near) = on_the_way.filter(|_| request.kind == AccessKind::Store) {
            let (Write::Kept { evicted } | Write::Passed { evicted }) =
                self.slices[near].cache.write(tag, request.sectors, WritePolicy::Through);
            self.write_back(near, evicted, request, now);
        } else if let Some(stale) = self.map.stale_slice(request.sm, home.partition) {
            self.slices[stale].cache.invalidate(tag);
        }
        if request.is_partial() && self.spec.partial_lines > 0 {
            self.write_in_part(home.partition, tag, request, now);
        }
        let evicted = match self.slices[home.partition].cache.write(tag, request.sectors, self.spec.writes) {
            Write::Kept { evicted } => evicted,
            Write::Passed { evicted } => {
                self.transfer(home, Request { kind: AccessKind::Store, purpose: Purpose::Nothing, ..*request }, now);
                evicted
            }
        };
        self.write_back(home.partition, evicted, request, now);
    }

    /// A store that travels within another still helps to make its sectors whole.
    pub fn add_merged_bytes(&mut self, store: &Request) {
        if self.spec.partial_lines > 0 {
            let home = self.map.home(store.line);
            self.slices[home.partition].note_partial(self.map.tag(store.line, home), store);
        }
    }

    fn write_in_part(&mut self, partition: usize, tag: u64, store: &Request, now: u64) {
        self.slices[partition].note_partial(tag, store);
        let Slice { cache, partial_lines, .. } = &mut self.slices[partition];
        if let Some((tag, sectors)) = partial_lines.overflow(self.spec.partial_lines) {
            let evicted = Some(Evicted { line: tag, sectors: cache.clean(tag) }).filter(|it| it.sectors != 0);
            let read = Request { sectors, kind: AccessKind::Load, purpose: Purpose::Nothing, ..*store };
            self.transfer(Home { partition, line: self.map.line_of_tag(tag) }, read, now);
            self.write_back(partition, evicted, store, now);
        }
    }

    fn write_back(&mut self, partition: usize, evicted: Option<Evicted>, cause: &Request, now: u64) {
        if let Some(Evicted { line: tag, sectors }) = evicted {
            let request = Request { sectors, kind: AccessKind::Store, purpose: Purpose::Nothing, ..*cause };
            self.transfer(Home { partition, line: self.map.line_of_tag(tag) }, request, now);
        }
    }

    /// Does the writing part of a request whose data, if it needs any, is at hand, and sends the reply.
    fn answer(&mut self, index: usize, id: u32, now: u64) {
        let request = self.requests[id];
        if request.kind != AccessKind::Load {
            self.write(&request, now);
        }
        let slice = &mut self.slices[index];
        let leaves = match request.sectors_back() {
            0 => now,
            sectors => slice.reply_port.reserve(now, self.spec.reply[sectors as usize]),
        };
        if matches!(request.purpose, Purpose::FillSlice(_) | Purpose::Relay { .. }) {
            return self.calendar.schedule(leaves + self.spec.far_latency, Event::Returned { request: id });
        }
        let is_far = index < self.controllers.len() && self.map.near_slice(request.sm, index) != index;
        let arrival = leaves + self.spec.latency + self.latency + if is_far { self.spec.far_latency } else { 0 };
        self.last_event = self.last_event.max(arrival);
        self.replies.push(Reply { request: id, sm: request.sm, arrival });
    }
}
