//! Halves by way of floats, rounded to nearest: what [`super::format`] does in general, at several times its speed.

use super::format::Format;

/// What the exponent fields of a float and a half of the same value differ by, in a float's bits.
const REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL: f32 = 1.0 / 16384.0;

/// The half in the low bits of a word.
#[inline(always)]
pub fn widen(bits: u32) -> f32 {
    let shifted = (bits & 0x7fff) << 13;
    let subnormal = f32::from_bits(shifted | LEAST_NORMAL.to_bits()) - LEAST_NORMAL;
    let normal = shifted + if bits & 0x7c00 == 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(if bits & 0x7c00 == 0 { subnormal.to_bits() } else { normal } | (bits & 0x8000) << 16)
}

#[inline(always)]
pub fn narrow(x: f32) -> u32 {
    let bits = x.abs().to_bits();
    // Beside 0.5, a float's last place is that of a subnormal half.
    let subnormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits());
    let normal = (bits.wrapping_sub(REBIAS).wrapping_add(0xfff + (bits >> 13 & 1)) >> 13).min(0x7c00);
    let magnitude = if x.abs() < LEAST_NORMAL { subnormal } else { normal };
    if x.is_nan() { Format::F16.nan() } else { x.to_bits() >> 16 & 0x8000 | magnitude }
}

/// Rounds to bf16.
#[inline(always)]
pub fn narrow_to_bf16(x: f32) -> u32 {
    if x.is_nan() { Format::BF16.nan() } else { x.to_bits().wrapping_add(0x7fff + (x.to_bits() >> 16 & 1)) >> 16 }
}

/// [`super::format::Direction::sum`], on floats.
#[inline(always)]
pub fn odd_sum(a: f32, b: f32) -> f32 {
    let sum = a + b;
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    let truncated = sum.to_bits().wrapping_sub(u32::from((error < 0.0) != (sum < 0.0)));
    if error.abs() > 0.0 { f32::from_bits(truncated | 1) } else { sum }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::{Rounding, semantics::format::Precision};

    #[test]
    fn every_half_widens_as_the_general_rule_says() {
        for bits in 0..=0xffff {
            let quick = f64::from(widen(bits));
            let general = Format::F16.widen(bits);
            assert!(quick.to_bits() == general.to_bits() || quick.is_nan() && general.is_nan(), "{bits:#x}");
        }
    }

    #[test]
    fn every_tie_and_its_neighbours_narrow_as_the_general_rule_says() {
        let general = |format, x: f32| Precision::plain(format, Rounding::NearestEven).round(x.into());
        for bits in (0..=u32::MAX).step_by(1 << 12).flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]) {
            let x = f32::from_bits(bits);
            assert_eq!([narrow(x), narrow_to_bf16(x)], [Format::F16, Format::BF16].map(|to| general(to, x)), "{x:e}");
        }
    }
}
