//! Address translation between an SM's port and the crossbar: a TLB for each SM, and one for the chip.

use crate::{
    gpu::Gpu,
    timing::{cache::TimedCache, mailbox::SmId},
};

pub struct Tlbs {
    /// By SM.
    first_level: Vec<TimedCache>,
    first_miss_latency: u64,
    second_level: TimedCache,
    second_miss_latency: u64,
}

impl Tlbs {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            first_level: (0..gpu.sm.count).map(|_| TimedCache::for_tlb(&gpu.tlb.l1)).collect(),
            first_miss_latency: gpu.tlb.l1.miss_latency.into(),
            second_level: TimedCache::for_tlb(&gpu.tlb.l2),
            second_miss_latency: gpu.tlb.l2.miss_latency.into(),
        }
    }

    pub fn flush_first_level(&mut self) {
        self.first_level.iter_mut().for_each(TimedCache::clear);
    }

    /// When a request that leaves its SM `now` has its translation. An absent level costs nothing.
    pub fn translate(&mut self, sm: SmId, address: u64, now: u64) -> u64 {
        let mut ask_second_level = |asked: u64| {
            if !self.second_level.exists() {
                return asked;
            }
            self.second_level.read(address, asked, || asked + self.second_miss_latency)
        };
        let first_level = &mut self.first_level[sm.index()];
        if !first_level.exists() {
            return ask_second_level(now);
        }
        first_level.read(address, now, || ask_second_level(now + self.first_miss_latency))
    }
}
