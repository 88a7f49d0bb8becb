//! A timing wheel of sleeping warps: a mask for each of the next cycles, and a list for those further off.

use super::WarpMask;
use crate::{timing::NEVER, trace::lanes_of};

const HORIZON: u64 = u64::BITS as u64;

pub struct Wheel {
    now: u64,
    /// Bit `n` says that some warp wakes at `now + n`.
    occupied: u64,
    buckets: [WarpMask; HORIZON as usize],
    far: WarpMask,
    far_cycles: [u64; WarpMask::BITS as usize],
    next_far: u64,
}

impl Wheel {
    pub fn new() -> Self {
        Self { now: 0, occupied: 0, buckets: [0; _], far: 0, far_cycles: [0; _], next_far: NEVER }
    }

    /// No warp may be due before `now`.
    pub fn turn_to(&mut self, now: u64) {
        self.occupied >>= (now - self.now).min(HORIZON - 1);
        self.now = now;
        if self.next_far <= now {
            self.bring_near();
        }
    }

    pub fn insert(&mut self, warp: usize, cycle: u64) {
        let ahead = cycle.saturating_sub(self.now);
        if ahead < HORIZON {
            self.occupied |= 1 << ahead;
            self.buckets[((self.now + ahead) % HORIZON) as usize] |= 1 << warp;
        } else {
            self.far |= 1 << warp;
            self.far_cycles[warp] = cycle;
            self.next_far = self.next_far.min(cycle);
        }
    }

    /// The warps that wake now.
    pub fn take(&mut self) -> WarpMask {
        self.occupied &= !1;
        std::mem::take(&mut self.buckets[(self.now % HORIZON) as usize])
    }

    pub fn next_cycle(&self) -> u64 {
        let near = if self.occupied == 0 { NEVER } else { self.now + u64::from(self.occupied.trailing_zeros()) };
        near.min(self.next_far)
    }

    fn bring_near(&mut self) {
        self.next_far = NEVER;
        for warp in lanes_of(std::mem::take(&mut self.far)) {
            self.insert(warp, self.far_cycles[warp]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warps_wake_at_their_cycles_near_and_far() {
        let (mut wheel, mut woken) = (Wheel::new(), Vec::new());
        for (warp, cycle) in [63, 64, 5, 1000, 5, 100].into_iter().enumerate() {
            wheel.insert(warp, cycle);
        }
        while wheel.next_cycle() != NEVER {
            wheel.turn_to(wheel.next_cycle());
            woken.push((wheel.now, wheel.take()));
        }
        assert_eq!(woken, [(5, 0b10100), (63, 1), (64, 0b10), (100, 0b10_0000), (1000, 0b1000)]);
    }
}
