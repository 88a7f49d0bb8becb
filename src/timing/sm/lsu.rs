//! The load/store unit: sends an access to shared memory, the constant cache or the L1, and says how long that held it.

use super::{Outside, Sm, scoreboard::Stamp};
use crate::{
    gpu::SECTOR_BYTES,
    isa::address::Space,
    timing::{
        Access, AccessKind, Level, Observer, Reason,
        code::{Form, MemoryOp, Update},
        footprint::{Addresses, Shape},
        port::Ticks,
    },
    trace::{Detail, Pattern, lanes_of},
};

/// Where threads' stacks lie, as the caches and DRAM see them: far from any buffer.
const LOCAL_MEMORY: u64 = 1 << 46;

/// Accesses that can wait for a scheduler's address unit (Huerta et al., 2025).
const ADDRESS_QUEUE: u32 = 4;

/// An access on its way through the unit.
pub struct Passing {
    pub warp: usize,
    pub op: MemoryOp,
    /// When the unit starts on it, and when a plain instruction in its slot would be done.
    pub start: u64,
    pub plain_done: u64,
    pub work: Ticks,
    /// How much of each of its sectors it covers, on average, if it is a store.
    pub bytes_a_sector: u8,
    /// The latest of the results so far.
    pub done: Stamp,
    /// Its record in the L1, if it has reached that and someone waits for it.
    pub load: Option<u32>,
}

impl Sm<'_> {
    /// Acts on the warp's step, and gives the time that it takes of its pipeline.
    pub(super) fn access<O: Observer>(
        &mut self,
        warp: usize,
        op: MemoryOp,
        start: u64,
        plain_done: u64,
        outside: &mut Outside<O>,
    ) -> Ticks {
        let start = if matches!(op.space, Space::Const | Space::Param) {
            start
        } else {
            start.max(self.address(warp, outside.observer))
        };
        let mut passing = Passing {
            warp,
            op,
            start,
            plain_done,
            work: Ticks::default(),
            bytes_a_sector: SECTOR_BYTES as u8,
            done: Stamp::default(),
            load: None,
        };
        let step = *self.warps[warp].step();
        match step.detail {
            Detail::Pattern(pattern) if op.space != Space::Generic => {
                self.access_space(&mut passing, op.space, Shape::Pattern(pattern, step.enabled), outside);
            }
            _ => self.access_listed(&mut passing, outside),
        }
        let code = &self.plan.code.ops[step.pc as usize];
        match passing.load {
            Some(load) => {
                self.scoreboard.write(warp, code, Stamp::PENDING);
                self.serve_load(load, passing.done, outside.observer);
            }
            None => self.scoreboard.write(warp, code, passing.done),
        }
        passing.work
    }

    /// When the warp's scheduler has got to the addresses of its access.
    #[inline]
    fn address(&mut self, warp: usize, observer: &mut impl Observer) -> u64 {
        let (warp, work) = (&mut self.warps[warp], self.plan.costs.address);
        let start = self.schedulers[usize::from(warp.scheduler)].address_unit.reserve(self.now, work);
        let reason = if warp.slot.may_leave_sm { Reason::LgThrottle } else { Reason::MioThrottle };
        warp.spend(start.saturating_sub((work * ADDRESS_QUEUE).whole_cycles()), reason, None, observer);
        start
    }

    #[inline(never)]
    fn access_listed<O: Observer>(&mut self, passing: &mut Passing, outside: &mut Outside<O>) {
        let warp = &self.warps[passing.warp];
        Addresses::collect(warp.steps.accesses(warp.step())).for_each_space(passing.op.space, |space, addresses| {
            self.access_space(passing, space, Shape::Listed(addresses), outside);
        });
    }

    fn access_space<O: Observer>(
        &mut self,
        passing: &mut Passing,
        space: Space,
        shape: Shape,
        outside: &mut Outside<O>,
    ) {
        match space {
            Space::Shared => self.access_shared(passing, shape, outside),
            Space::Const | Space::Param => self.access_constants(passing, space, shape, outside),
            Space::Local => self.access_local(passing, shape, outside),
            Space::Global | Space::Generic => self.access_l1(passing, Space::Global, shape, outside),
        }
    }

    fn access_shared<O: Observer>(&mut self, passing: &mut Passing, shape: Shape, outside: &mut Outside<O>) {
        let (shared, costs, op) = (&self.plan.gpu.shared, &self.plan.costs, passing.op);
        let access = outside.footprints.in_banks(self.describe(passing, Space::Shared, shape), op, shape);
        let (mut taken, ideal, mut rounds) = (access.passes, access.ideal_passes, 0);
        if op.kind == AccessKind::Atomic {
            match op.update {
                Update::Count if shared.integer_atomics => {}
                Update::Associative | Update::Integer if shared.integer_atomics => taken += self.rounds(op, shape) - 1,
                _ => rounds = self.rounds(op, shape),
            }
        }
        let atomic_work = costs.shared_atomic_round * rounds;
        let work = costs.bank_pass * taken + atomic_work;
        // The latency is that of a warp's words; wider values and conflicts add to it.
        let for_words = self.plan.gpu.sm.warp_width >> shared.banks.ilog2();
        let latency = self.latency_of_passes(taken - ideal, ideal.saturating_sub(for_words), atomic_work);
        let warp = &mut self.warps[passing.warp];
        let done = passing.start + u64::from(shared.latency) + latency;
        passing.done = passing.done.max(Stamp::loaded(done, Level::Shared, warp.pc));
        if rounds * shared.atomic_latency > 0 {
            let looped = passing.start + u64::from(rounds * shared.atomic_latency);
            warp.wait_for(Stamp::loaded(looped, Level::Shared, warp.pc), outside.observer);
        }
        passing.work += work;
        self.shared_banks_busy += work;
        self.replay(passing.warp, taken - ideal + rounds.saturating_sub(1));
        outside.observer.accessed(access);
    }

    /// What passes beyond the first add to an access's latency: those for conflicts, and those for wide values.
    fn latency_of_passes(&self, conflicts: u32, wide: u32, other_work: Ticks) -> u64 {
        let shared = &self.plan.gpu.shared;
        let streaming = (self.plan.costs.bank_pass * wide + other_work).whole_cycles();
        u64::from(conflicts * shared.conflict_latency + wide * shared.wide_latency) + streaming
    }

    /// The cache serves one address at a time.
    fn access_constants<O: Observer>(
        &mut self,
        passing: &mut Passing,
        space: Space,
        shape: Shape,
        outside: &mut Outside<O>,
    ) {
        let (gpu, start) = (self.plan.gpu, passing.start);
        let (mut passes, mut arrival) = (0, start);
        let mut read = |address| {
            passes += 1;
            arrival = arrival.max(self.fetch.read_constant(gpu, space, address, start, &mut outside.caches));
        };
        match shape {
            Shape::Pattern(Pattern { base, stride: 0, row_stride: 0, .. }, _) => read(base),
            _ => shape.with_addresses(|addresses| addresses.distinct().for_each(|(address, _)| read(address))),
        }
        let warp = &self.warps[passing.warp];
        let done = passing.plain_done + (arrival - passing.start) + (warp.slot.work * (passes - 1)).whole_cycles();
        passing.done = passing.done.max(Stamp::loaded(done, Level::Constant, warp.pc));
        passing.work += warp.slot.work * passes;
        outside.observer.accessed(Access { passes, ..self.describe(passing, Space::Const, shape) });
    }

    /// The stacks of a warp's threads are interleaved, so that lanes at the same offset coalesce.
    fn access_local<O: Observer>(&mut self, passing: &mut Passing, shape: Shape, outside: &mut Outside<O>) {
        let sm = &self.plan.gpu.sm;
        let (width, piece) = (u64::from(sm.warp_width), u64::from(passing.op.bytes).max(4));
        let stack_bytes = self.plan.code.stack_bytes.next_multiple_of(16).max(16) * width;
        let base = LOCAL_MEMORY + (u64::from(self.id * sm.warps) + passing.warp as u64) * stack_bytes;
        let place = |offset: u64| base + (u64::from(offset as u32) & !(piece - 1)) * width;
        if let Shape::Pattern(Pattern { base: offset, stride: 0, row_stride: 0, .. }, lanes) = shape {
            let shape = Shape::Pattern(Pattern::linear(place(offset), piece as i32), lanes);
            return self.access_l1(passing, Space::Local, shape, outside);
        }
        let placed = shape.with_addresses(|offsets| {
            Addresses::collect(
                lanes_of(offsets.lanes).map(|lane| (lane, place(offsets.of(lane)) + lane as u64 * piece)),
            )
        });
        self.access_l1(passing, Space::Local, Shape::Listed(&placed), outside);
    }

    fn access_l1<O: Observer>(&mut self, passing: &mut Passing, space: Space, shape: Shape, outside: &mut Outside<O>) {
        let (gpu, costs, op) = (self.plan.gpu, &self.plan.costs, passing.op);
        let mut transactions = std::mem::take(&mut self.l1.transactions);
        let mut access =
            outside.footprints.in_lines(self.describe(passing, space, shape), op, shape, &mut transactions);
        let rounds = if op.kind == AccessKind::Atomic { self.rounds(op, shape) } else { 1 };
        if op.kind == AccessKind::Store && access.bytes < access.sectors * SECTOR_BYTES {
            passing.bytes_a_sector = (access.bytes / access.sectors) as u8;
        }
        let mut work = Ticks::default();
        for &transaction in &transactions {
            let cycle = passing.start + (passing.work + work).whole_cycles();
            access.l1_hit_sectors += self.transact(passing, space, transaction, rounds as u8, cycle).count_ones();
            work += costs.transaction.max(costs.l1_sector * transaction.sectors.count_ones());
        }
        self.l1.transactions = transactions;
        if gpu.l1.banked {
            let Access { passes, ideal_passes, .. } = outside.footprints.in_banks(access, op, shape);
            work = work.max(costs.bank_pass * passes);
            let latency = self.latency_of_passes(passes - ideal_passes, ideal_passes - 1, Ticks::default());
            let pc = self.warps[passing.warp].pc;
            passing.done =
                passing.done.max(Stamp::loaded(passing.start + u64::from(gpu.l1.latency) + latency, Level::L1, pc));
        }
        self.l1.busy += work;
        passing.work += work;
        self.replay(passing.warp, access.passes - access.ideal_passes);
        self.send_requests(outside);
        outside.observer.accessed(access);
        if op.form == Form::Copy && !gpu.l1.banked {
            // Its shared addresses are not recorded, and are taken not to conflict.
            let passes = access.bytes.div_ceil(gpu.shared.banks * 4);
            self.shared_banks_busy += costs.bank_pass * passes;
            passing.work += costs.bank_pass * passes;
        }
    }

    /// The turns that an atomic's lanes take on the address that most of them name.
    fn rounds(&self, op: MemoryOp, shape: Shape) -> u32 {
        let most = shape.with_addresses(most_on_one_address);
        let combines =
            self.plan.gpu.compiler.combines_atomics && matches!(op.update, Update::Count | Update::Associative);
        if combines && most == shape.lanes().count_ones() { 1 } else { most }
    }

    /// On some GPUs each further pass is the instruction issued again.
    fn replay(&mut self, warp: usize, times: u32) {
        let cycles = u64::from(times) * u64::from(self.plan.gpu.memory.replay_cycles);
        self.schedulers[usize::from(self.warps[warp].scheduler)].extend_turn(cycles);
    }

    fn describe(&self, passing: &Passing, space: Space, shape: Shape) -> Access {
        let warp = &self.warps[passing.warp];
        shape.describe(warp.id, warp.pc, passing.op, space)
    }
}

fn most_on_one_address(addresses: &Addresses) -> u32 {
    addresses.distinct().map(|(_, lanes)| lanes).max().unwrap_or(1)
}
