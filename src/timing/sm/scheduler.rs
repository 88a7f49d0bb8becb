//! A warp scheduler: which of its ready warps goes next.

use super::WarpMask;
use crate::{
    gpu::{self, Scheduling},
    timing::port::Port,
};

pub struct Scheduler {
    /// Those that it owns.
    pub warps: WarpMask,
    policy: Scheduling,
    /// Under two-level scheduling, the span of warp numbers that holds one group.
    group_span: u32,
    last: u32,
    free_at: u64,
    pub busy_cycles: u64,
    /// Works out the addresses of its warps' loads and stores.
    pub address_unit: Port,
}

impl Scheduler {
    pub fn new(sm: &gpu::Sm, index: u32) -> Self {
        let warps = (index..WarpMask::BITS).step_by(sm.schedulers as usize).fold(0, |mask, warp| mask | 1 << warp);
        let group_span = (sm.group_warps * sm.schedulers).min(WarpMask::BITS);
        Self {
            warps,
            policy: sm.scheduling,
            group_span,
            last: WarpMask::BITS - 1,
            free_at: 0,
            busy_cycles: 0,
            address_unit: Port::default(),
        }
    }

    pub fn free_at(&self) -> u64 {
        self.free_at
    }

    /// There must be a candidate.
    #[inline]
    pub fn pick(&self, candidates: WarpMask, blocks_by_age: &[WarpMask]) -> usize {
        let after_last =
            |warps: WarpMask| (self.last + 1 + warps.rotate_right(self.last + 1).trailing_zeros()) % WarpMask::BITS;
        let oldest = || blocks_by_age.iter().map(|block| block & candidates).find(|&warps| warps != 0);
        let warp = match self.policy {
            Scheduling::LooseRoundRobin => after_last(candidates),
            Scheduling::GreedyThenOldest if candidates >> self.last & 1 != 0 => self.last,
            Scheduling::GreedyThenOldest | Scheduling::Oldest => oldest().unwrap_or(candidates).trailing_zeros(),
            Scheduling::TwoLevel => {
                let group =
                    (WarpMask::MAX >> (WarpMask::BITS - self.group_span)) << (self.last - self.last % self.group_span);
                after_last(if candidates & group != 0 { candidates & group } else { candidates })
            }
        };
        warp as usize
    }

    pub fn start_turn(&mut self, warp: usize, now: u64, cycles: u64) {
        (self.last, self.free_at) = (warp as u32, now);
        self.extend_turn(cycles);
    }

    pub fn extend_turn(&mut self, cycles: u64) {
        self.free_at += cycles;
        self.busy_cycles += cycles;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Gpu;

    /// The picks from warps 0 to 3, of which 2 and 3 are older, where the warp just picked is ready again if `again`.
    fn picks(policy: &str, again: bool) -> [usize; 5] {
        let settings = [format!("sm.scheduling={policy}"), "sm.group_warps=2".into()];
        let mut scheduler = Scheduler::new(&Gpu::load("8800gtx", &settings).unwrap().sm, 0);
        std::array::from_fn(|_| {
            let resting = if again { 0 } else { 1 << scheduler.last };
            let warp = scheduler.pick(0b1111 & !resting, &[0b1100, 0b0011]);
            scheduler.start_turn(warp, 0, 1);
            warp
        })
    }

    #[test]
    fn each_policy_has_its_order() {
        assert_eq!(picks("loose_round_robin", true), [0, 1, 2, 3, 0]);
        assert_eq!(picks("greedy_then_oldest", true), [2; 5]);
        assert_eq!(picks("greedy_then_oldest", false), [2, 3, 2, 3, 2]);
        assert_eq!(picks("two_level", true), [0, 1, 0, 1, 0]);
    }
}
