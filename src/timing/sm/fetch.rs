//! Caches whose misses take a fixed time: those for instructions and constants, and the TLBs.

use super::{Plan, warp::Warp};
use crate::{
    gpu::{CacheSpec, FetchCache, Gpu, Replacement, TlbLevel},
    isa::address::Space,
    timing::{
        NEVER, Observer, Reason,
        cache::{Arrival, Cache},
        code::Op,
    },
};

/// Each kernel's code, the module's constants and each launch's parameters have a region of this size to themselves.
const REGION_SHIFT: u32 = 32;
const CONSTANTS_REGION: u64 = 0;

/// One level, which is looked up by address.
pub struct Level {
    cache: Cache<Arrival>,
    shift: u32,
    hit_latency: u64,
}

impl Level {
    fn cache(spec: &FetchCache) -> Self {
        let cache = Cache::new(&spec.cache, spec.cache.bytes / spec.line_bytes);
        Self { cache, shift: spec.line_bytes.ilog2(), hit_latency: spec.latency.into() }
    }

    pub fn tlb(spec: &TlbLevel) -> Self {
        let kind = CacheSpec { bytes: 0, ways: spec.ways, replacement: Replacement::LeastRecentlyUsed, hashed: false };
        Self { cache: Cache::new(&kind, spec.entries), shift: spec.page_bytes.ilog2(), hit_latency: 0 }
    }

    /// When the answer comes, given when it would come from the next level.
    fn read(&mut self, address: u64, now: u64, next_level: impl FnOnce() -> u64) -> u64 {
        self.cache.read_timed(address >> self.shift, next_level).max(now + self.hit_latency)
    }

    /// When a request that is ready `now` has its translation, with this as the SM's TLB. An absent level costs nothing.
    pub fn translate(&mut self, gpu: &Gpu, chip: &mut ChipCaches, address: u64, now: u64) -> u64 {
        let mut through_chip = |asked: u64| match gpu.tlb.l2.entries {
            0 => asked,
            _ => chip.tlb.read(address, asked, || asked + u64::from(gpu.tlb.l2.miss_latency)),
        };
        match gpu.tlb.l1.entries {
            0 => through_chip(now),
            _ => self.read(address, now, || through_chip(now + u64::from(gpu.tlb.l1.miss_latency))),
        }
    }
}

/// The levels that all SMs share.
pub struct ChipCaches {
    fetch: Level,
    tlb: Level,
    kernels: Vec<String>,
    code_region: u64,
    parameter_region: u64,
}

impl ChipCaches {
    pub fn new(gpu: &Gpu) -> Self {
        let (fetch, tlb) = (Level::cache(&gpu.fetch.l3), Level::tlb(&gpu.tlb.l2));
        Self { fetch, tlb, kernels: Vec::new(), code_region: 0, parameter_region: 0 }
    }

    /// Code takes the odd regions, and parameters the even ones after that of the constants.
    pub fn start_launch(&mut self, kernel: &str) {
        let known = self.kernels.iter().position(|known| known == kernel).unwrap_or_else(|| {
            self.kernels.push(kernel.into());
            self.kernels.len() - 1
        });
        self.code_region = 2 * known as u64 + 1;
        self.parameter_region += 2;
        self.fetch.cache.restart_clock();
        self.tlb.cache.restart_clock();
    }
}

/// An SM's instruction and constant caches.
pub struct Fetch {
    instructions: Level,
    constants: Level,
    second_level: Level,
    /// If the whole kernel fits in the cache, when each line arrives, once it has been asked for. This saves look-ups.
    line_arrivals: Vec<u64>,
    /// The same for the lines of constant operands, which are taken never to be evicted.
    constant_arrivals: Vec<u64>,
}

impl Fetch {
    pub fn new(plan: &Plan) -> Self {
        let (fetch, code) = (&plan.gpu.fetch, &plan.code);
        let fits = code.lines() <= fetch.instructions.cache.bytes / fetch.instructions.line_bytes;
        let mut constant_arrivals = vec![NEVER; code.constants.len()];
        constant_arrivals[0] = 0;
        Self {
            instructions: Level::cache(&fetch.instructions),
            constants: Level::cache(&fetch.constants),
            second_level: Level::cache(&fetch.l2),
            line_arrivals: vec![NEVER; if fits { code.lines() as usize } else { 0 }],
            constant_arrivals,
        }
    }

    /// Whether an instruction and its constant operand are known to be here by that cycle.
    #[inline]
    pub fn has(&self, op: &Op, cycle: u64) -> bool {
        let line = self.line_arrivals.get(op.line as usize).copied().unwrap_or(NEVER);
        line.max(self.constant_arrivals[op.constant as usize]) <= cycle
    }

    /// Holds a warp until they are.
    pub fn wait_for(
        &mut self,
        plan: &Plan,
        op: &Op,
        warp: &mut Warp,
        chip: &mut ChipCaches,
        observer: &mut impl Observer,
    ) {
        let arrival = match self.line_arrivals.get(op.line as usize) {
            Some(&arrival) if arrival != NEVER => arrival,
            _ if warp.line.replace(op.line) == Some(op.line) => 0,
            _ => self.read_code(plan, op.line, warp.accounted, chip),
        };
        warp.spend(arrival, Reason::NoInstruction, None, observer);
        let index = op.constant as usize;
        if self.constant_arrivals[index] == NEVER {
            let (space, address) = plan.code.constants[index];
            self.constant_arrivals[index] = self.read_constant(plan.gpu, space, address, warp.accounted, chip);
        }
        warp.spend(self.constant_arrivals[index], Reason::ImcMiss, None, observer);
    }

    pub fn read_constant(&mut self, gpu: &Gpu, space: Space, address: u64, now: u64, chip: &mut ChipCaches) -> u64 {
        let region = if space == Space::Param { chip.parameter_region } else { CONSTANTS_REGION };
        let address = region << REGION_SHIFT | address;
        self.constants.read(address, now, || read_beyond(&mut self.second_level, gpu, chip, address, now))
    }

    /// Asks for a line and those that follow it, and gives the arrival of the first.
    fn read_code(&mut self, plan: &Plan, line: u32, now: u64, chip: &mut ChipCaches) -> u64 {
        let mut read = |line: u32| {
            let address = chip.code_region << REGION_SHIFT | u64::from(line) << self.instructions.shift;
            self.instructions.read(address, now, || read_beyond(&mut self.second_level, plan.gpu, chip, address, now))
        };
        let arrival = read(line);
        for ahead in (line + 1..plan.code.lines()).take(plan.gpu.fetch.prefetch_lines as usize) {
            read(ahead);
        }
        if let Some(known) = self.line_arrivals.get_mut(line as usize) {
            *known = arrival;
        }
        arrival
    }
}

fn read_beyond(second_level: &mut Level, gpu: &Gpu, chip: &mut ChipCaches, address: u64, now: u64) -> u64 {
    let is_preloaded = gpu.fetch.preloads && address >> REGION_SHIFT != CONSTANTS_REGION;
    let missed = now + if is_preloaded { 0 } else { u64::from(gpu.fetch.miss_latency) };
    second_level.read(address, now, || chip.fetch.read(address, now, || missed))
}
