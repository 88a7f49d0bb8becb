//! Bounds that many keys have.

use std::ops::RangeInclusive;

pub const CYCLES: RangeInclusive<u32> = 0..=100_000;
pub const POSITIVE_CYCLES: RangeInclusive<u32> = 1..=100_000;
pub const FRACTIONAL_CYCLES: RangeInclusive<f64> = 0.0..=10_000.0;
pub const MEGAHERTZ: RangeInclusive<u32> = 10..=20_000;
pub const MIB: u32 = 1 << 20;
