//! Time in fractions of a cycle, so that a unit's rate need not divide the clock.

use std::ops::{Add, AddAssign, Mul};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(u64);

/// Halves and thirds of a cycle are exact.
const TICKS_PER_CYCLE: u64 = 3 << 8;

impl Ticks {
    pub const ZERO: Self = Self(0);

    pub fn from_cycles(cycles: f64) -> Self {
        Self((cycles * TICKS_PER_CYCLE as f64).round() as u64)
    }

    pub fn from_whole_cycles(cycles: u64) -> Self {
        Self(cycles * TICKS_PER_CYCLE)
    }

    pub fn to_move(bytes: u32, bytes_per_cycle: f64) -> Self {
        Self::from_cycles(f64::from(bytes) / bytes_per_cycle)
    }

    pub fn cycles(self) -> f64 {
        self.0 as f64 / TICKS_PER_CYCLE as f64
    }

    /// Rounded down.
    pub fn whole_cycles(self) -> u64 {
        self.0 / TICKS_PER_CYCLE
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Ticks {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Ticks {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Mul<u32> for Ticks {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self(self.0 * u64::from(times))
    }
}
