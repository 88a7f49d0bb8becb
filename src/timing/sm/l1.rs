//! The L1 and the SM's end of the crossbar: transactions become requests, and replies finish loads.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use super::{Outside, Plan, Sm, WarpMask, fetch, lsu::Passing, scoreboard::Stamp};
use crate::{
    diagnostic::Result,
    isa::{Pc, address::Space},
    timing::{
        AccessKind, CYCLE_BITS, Level, Load, NEVER, Observer, Unit,
        cache::{Cache, Evicted, Read, Sectors, Write},
        code::{Form, Update},
        footprint::Transaction,
        memory::{Purpose, Request},
        pool::Pool,
        port::{Port, Ticks},
        usage::Usage,
    },
    trace::lanes_of,
};

/// A reply's cycle and its request's number share a word.
const REQUEST_BITS: u32 = u64::BITS - CYCLE_BITS;

/// How long a store to part of a sector waits for the rest. On an H100, stores 50 cycles apart no longer merge.
const MERGE_CYCLES: u64 = 32;

/// A warp instruction that waits for data.
#[derive(Clone, Copy)]
struct PendingLoad {
    warp: u8,
    space: Space,
    pc: Pc,
    /// For a copy, the group that it belongs to.
    copy_group: Option<u32>,
    /// Transactions that are not answered, and one for the instruction itself while it is in the load/store unit.
    parts: u32,
    issued: u64,
    done: Stamp,
    farthest: Level,
}

pub struct L1 {
    cache: Cache,
    tlb: fetch::Level,
    loads: Pool<PendingLoad>,
    /// Requests that wait for a credit, each with the cycle from which it could go.
    unsent: VecDeque<(Request, u64)>,
    /// How many more may be in flight that bring data back, and how many that do not.
    read_credits: u32,
    write_credits: u32,
    replies: BinaryHeap<Reverse<u64>>,
    /// The line, the sectors and the cycle of the last few stores that filled their sectors only in part.
    partial_stores: VecDeque<(u64, Sectors, u64)>,
    request_port: Port,
    reply_port: Port,
    pub busy: Ticks,
    /// Those of the last access.
    pub transactions: Vec<Transaction>,
    /// Kept only for its room.
    served: Vec<u32>,
}

impl L1 {
    pub fn new(plan: &Plan) -> Self {
        let gpu = plan.gpu;
        Self {
            cache: Cache::new(&gpu.l1.cache, plan.occupancy.l1_bytes / gpu.memory.line_bytes),
            tlb: fetch::Level::tlb(&gpu.tlb.l1),
            loads: Pool::default(),
            unsent: VecDeque::new(),
            read_credits: gpu.l1.mshrs,
            write_credits: gpu.interconnect.write_credits,
            replies: BinaryHeap::new(),
            partial_stores: VecDeque::new(),
            request_port: Port::default(),
            reply_port: Port::default(),
            busy: Ticks::default(),
            transactions: Vec::new(),
            served: Vec::new(),
        }
    }

    pub fn expect_reply(&mut self, request: u32, arrival: u64) {
        self.replies.push(Reverse(arrival << REQUEST_BITS | u64::from(request)));
    }

    pub fn next_reply(&self) -> u64 {
        self.replies.peek().map_or(NEVER, |reply| reply.0 >> REQUEST_BITS)
    }

    pub fn take_reply(&mut self, now: u64) -> Option<u32> {
        let Reverse(reply) = (self.next_reply() <= now).then(|| self.replies.pop())??;
        Some((reply % (1 << REQUEST_BITS)) as u32)
    }

    pub fn report_usage(&self, sms: u32, usage: &mut Usage) {
        usage.add(Unit::L1, sms, self.busy.cycles());
        usage.add(Unit::SmPorts, sms, self.request_port.busy.max(self.reply_port.busy).cycles());
    }

    fn credits_for(&mut self, purpose: Purpose) -> &mut u32 {
        if matches!(purpose, Purpose::Confirm(_)) { &mut self.write_credits } else { &mut self.read_credits }
    }

    /// Whether a store joins a request that has yet to leave. Otherwise later ones may join it.
    fn merges(&mut self, store: &Request, cycle: u64, lines: u32) -> bool {
        if lines == 0 || !store.is_partial() || store.is_coherent {
            return false;
        }
        let covers = |(line, sectors, since): &(u64, Sectors, u64)| {
            *line == store.line && store.sectors & !sectors == 0 && cycle <= since + MERGE_CYCLES
        };
        let is_covered = self.partial_stores.iter().any(covers);
        if !is_covered {
            self.partial_stores.truncate(lines as usize - 1);
            self.partial_stores.push_front((store.line, store.sectors, cycle));
        }
        is_covered
    }

    fn write_back(&mut self, evicted: Option<Evicted>, cause: Request, cycle: u64) {
        if let Some(Evicted { line, sectors }) = evicted {
            let request = Request { line, sectors, kind: AccessKind::Store, purpose: Purpose::Confirm(None), ..cause };
            self.unsent.push_back((request, cycle));
        }
    }
}

impl Sm<'_> {
    /// Looks a transaction up at `cycle`, queues whatever requests it needs, and gives the sectors that hit.
    pub(super) fn transact(
        &mut self,
        passing: &mut Passing,
        space: Space,
        transaction: Transaction,
        rounds: u8,
        cycle: u64,
    ) -> Sectors {
        let (op, Transaction { line, sectors }) = (passing.op, transaction);
        let request = Request {
            line,
            sectors,
            kind: op.kind,
            rounds,
            is_float: op.update == Update::Float,
            bytes_a_sector: passing.bytes_a_sector,
            is_coherent: op.is_coherent,
            purpose: Purpose::Confirm(Some(passing.warp as u8)),
            level: Level::L2,
            sm: self.id as u16,
            pc: self.warps[passing.warp].pc,
        };
        if op.kind == AccessKind::Atomic {
            self.l1.cache.invalidate(line);
        }
        if op.kind != AccessKind::Load && !op.has_result {
            self.store(passing.warp, space, request, cycle);
            return 0;
        }
        let load = *passing.load.get_or_insert_with(|| self.start_load(passing.warp, space, op.form));
        let (l1, spec) = (&mut self.l1, &self.plan.gpu.l1);
        let is_cached = op.kind == AccessKind::Load && (op.uses_l1 || space == Space::Local);
        let read = if is_cached { l1.cache.read(line, sectors, spec.fill_bytes, load) } else { Read::Bypass };
        passing.done = passing.done.max(Stamp::loaded(cycle + u64::from(spec.latency), Level::L1, request.pc));
        l1.loads[load].parts += u32::from(read != Read::Hit);
        match read {
            Read::Hit => sectors,
            Read::Miss { fetch, evicted } => {
                if fetch != 0 {
                    l1.unsent.push_back((Request { sectors: fetch, purpose: Purpose::FillL1, ..request }, cycle));
                }
                l1.write_back(evicted, request, cycle);
                sectors & !fetch
            }
            Read::Bypass => {
                l1.unsent.push_back((Request { purpose: Purpose::Load(load), ..request }, cycle));
                0
            }
        }
    }

    fn store(&mut self, warp: usize, space: Space, request: Request, cycle: u64) {
        let (warp, spec) = (&mut self.warps[warp], &self.plan.gpu.l1);
        let write = match space {
            _ if request.kind == AccessKind::Atomic || request.is_coherent => Write::Passed { evicted: None },
            Space::Local => self.l1.cache.write(request.line, request.sectors, spec.local_writes),
            _ => self.l1.cache.write(request.line, request.sectors, spec.global_writes),
        };
        if matches!(write, Write::Passed { .. }) {
            if self.l1.merges(&request, cycle, spec.merged_lines) {
                self.l1.unsent.push_back((Request { purpose: Purpose::Merged, ..request }, cycle));
            } else {
                warp.stores_in_flight += 1;
                warp.unsent_stores += 1;
                self.l1.unsent.push_back((request, cycle));
            }
        }
        let (Write::Kept { evicted } | Write::Passed { evicted }) = write;
        self.l1.write_back(evicted, request, cycle);
    }

    fn start_load(&mut self, index: usize, space: Space, form: Form) -> u32 {
        let warp = &mut self.warps[index];
        warp.loads_in_flight += 1;
        self.l1.loads.insert(PendingLoad {
            warp: index as u8,
            space,
            pc: warp.pc,
            copy_group: (form == Form::Copy).then(|| warp.add_copy()),
            parts: 1,
            issued: self.now,
            done: Stamp::default(),
            farthest: Level::L1,
        })
    }

    /// One part of a load is done. If it was the last, gives the warp.
    pub(super) fn serve_load(&mut self, id: u32, done: Stamp, observer: &mut impl Observer) -> Option<usize> {
        let load = &mut self.l1.loads[id];
        (load.parts, load.done, load.farthest) =
            (load.parts - 1, load.done.max(done), load.farthest.max(done.blame().1.level));
        if load.parts > 0 {
            return None;
        }
        let PendingLoad { warp: index, space, pc, copy_group, issued, done, farthest: level, .. } =
            self.l1.loads.remove(id);
        let (index, returned) = (usize::from(index), done.cycle());
        let (warp, done) = (&mut self.warps[index], Stamp::loaded(returned, level, pc));
        warp.loads_in_flight -= 1;
        warp.loaded_by = warp.loaded_by.max(returned);
        match copy_group {
            Some(group) => warp.finish_copy(group, done),
            None => self.scoreboard.write(index, &self.plan.code.ops[pc as usize], done),
        }
        observer.loaded(Load { warp: warp.id, pc, space, issued, returned, level });
        Some(index)
    }

    /// Sends requests in order while there are credits. Gives the warps whose last unsent store has gone.
    pub(super) fn send_requests<O: Observer>(&mut self, outside: &mut Outside<O>) -> WarpMask {
        let (gpu, costs, l1) = (self.plan.gpu, &self.plan.costs, &mut self.l1);
        let mut drained = 0;
        while let Some(&(request, cycle)) = l1.unsent.front() {
            if request.purpose == Purpose::Merged {
                outside.memory.add_merged_bytes(&request);
                l1.unsent.pop_front();
                continue;
            }
            let credits = l1.credits_for(request.purpose);
            let Some(fewer) = credits.checked_sub(1) else { break };
            *credits = fewer;
            l1.unsent.pop_front();
            let work = costs.request_header + costs.request_sector * request.sectors_out();
            let leaves = l1.request_port.reserve(cycle.max(self.now), work);
            let address = request.line << gpu.memory.line_bytes.ilog2();
            outside.memory.send(request, l1.tlb.translate(gpu, &mut outside.caches, address, leaves));
            if let Purpose::Confirm(Some(index)) = request.purpose {
                let warp = &mut self.warps[usize::from(index)];
                (warp.unsent_stores, warp.sent_by) = (warp.unsent_stores - 1, leaves);
                drained |= u64::from(warp.unsent_stores == 0) << index;
            }
        }
        self.pipelines.set_exit(l1.unsent.len() > gpu.l1.queue as usize * l1.transactions.len(), self.now);
        drained
    }

    pub(super) fn receive<O: Observer>(&mut self, id: u32, outside: &mut Outside<O>) -> Result<()> {
        let request = outside.memory.requests.remove(id);
        *self.l1.credits_for(request.purpose) += 1;
        let mut affected = self.send_requests(outside);
        let mut served = std::mem::take(&mut self.l1.served);
        match request.purpose {
            Purpose::FillL1 => self.l1.cache.fill(request.line, request.sectors, &mut served),
            Purpose::Load(load) => served.push(load),
            Purpose::Confirm(Some(warp)) => {
                self.warps[usize::from(warp)].stores_in_flight -= 1;
                affected |= 1 << warp;
            }
            _ => {}
        }
        self.l1.reply_port.reserve(self.now, self.plan.costs.reply_sector * request.sectors_back());
        let cycle = self.l1.reply_port.free_at() + u64::from(self.plan.gpu.l1.latency);
        for load in served.drain(..) {
            let finished = self.serve_load(load, Stamp::loaded(cycle, request.level, request.pc), outside.observer);
            affected |= finished.map_or(0, |warp| 1 << warp);
        }
        self.l1.served = served;
        lanes_of(affected).try_for_each(|warp| self.resume(warp, outside))
    }
}
