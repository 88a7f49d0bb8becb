//! The special-function unit's datapath: how each function brings its argument to its table of quadratics.
//!
//! Every function takes a subnormal argument for zero, and gives the unit's sum exactly, for its caller to truncate.

use super::{
    coefficients::{LOGARITHM, POWER, RECIPROCAL, RECIPROCAL_ROOT, ROOT, SINE, TANH},
    table::POSITION_BITS,
};
use crate::isa::semantics::{float::flush, format::power_of_two, integer::low_word};

const FRACTION: u32 = (1 << 23) - 1;

#[inline(always)]
fn exponent(x: f32) -> i32 {
    (x.to_bits() >> 23 & 0xff) as i32 - 127
}

/// The fraction, after a bit that says whether the exponent is odd.
#[inline(always)]
fn over_two_binades(x: f32) -> u32 {
    (exponent(x) as u32 & 1) << 23 | x.to_bits() & FRACTION
}

/// For a function of positive numbers: its value at a normal one, or at zero, or at infinity.
#[inline(always)]
fn on_positive(x: f32, value: f64, at_zero: f64, at_infinity: f64) -> f64 {
    let value = if x == f32::INFINITY { at_infinity } else { value };
    let outside = if flush(x) == 0.0 { at_zero } else { f64::NAN };
    if x >= f32::MIN_POSITIVE { value } else { outside }
}

#[inline(always)]
pub fn reciprocal(x: f32) -> f64 {
    let fraction = x.to_bits() & FRACTION;
    let value = if fraction == 0 { 1.0 } else { RECIPROCAL.at(fraction << 1) } * power_of_two(-exponent(x));
    on_positive(x.abs(), value, f64::INFINITY, 0.0).copysign(x.into())
}

#[inline(always)]
pub fn reciprocal_root(x: f32) -> f64 {
    let argument = over_two_binades(x);
    let value = if argument == 0 { 1.0 } else { RECIPROCAL_ROOT.at(argument) } * power_of_two(-(exponent(x) >> 1));
    on_positive(x, value, f64::INFINITY.copysign(x.into()), 0.0)
}

#[inline(always)]
pub fn root(x: f32) -> f64 {
    let value = ROOT.at(over_two_binades(x)) * power_of_two(exponent(x) >> 1);
    on_positive(x, value, 0.0_f64.copysign(x.into()), f64::INFINITY)
}

/// The argument becomes a fixed-point number, whose fraction is negated by inverting its bits.
#[inline(always)]
pub fn power(x: f32) -> f64 {
    let fixed = low_word((f64::from(x.abs().min(255.0)) * power_of_two(23)).floor());
    let negated = if fixed & FRACTION == 0 { fixed.wrapping_neg() } else { !fixed };
    let fixed = if x < 0.0 { negated } else { fixed };
    let value = POWER.at(fixed & FRACTION) * power_of_two(fixed as i32 >> 23);
    if x.is_nan() { f64::NAN } else { value }
}

/// The sum keeps 36 bits after the point, and a negative one is made positive by inverting them.
#[inline(always)]
pub fn logarithm(x: f32) -> f64 {
    let units = ((LOGARITHM.at(x.to_bits() & FRACTION) + f64::from(exponent(x))) * power_of_two(36)).floor();
    let value = if units < 0.0 { units + 1.0 } else { units } * power_of_two(-36);
    on_positive(x, if x == 1.0 { 0.0 } else { value }, f64::NEG_INFINITY, f64::INFINITY)
}

/// The sine of the size of an angle in turns, plus a number of quarter turns.
#[inline(always)]
pub fn sine(turns: f32, quarters: u32) -> f64 {
    let fixed = low_word((f64::from(turns.abs().fract()) * power_of_two(25)).floor()).wrapping_add(quarters << 23);
    let value = SINE.at(if fixed >> 23 & 1 == 0 { fixed } else { !fixed } & FRACTION);
    let signed = if fixed >> 24 & 1 == 0 { value } else { -value };
    if turns.is_finite() { signed } else { f64::NAN }
}

/// Unlike the others it keeps a subnormal argument, which is its own result.
#[inline(always)]
pub fn tanh(x: f32) -> f64 {
    const LEAST_EXPONENT: i32 = -8;
    /// For each binade, its first segment and how many bits of the fraction choose among its segments.
    const BINADES: [[u32; 2]; 11] =
        [[0, 0], [1, 0], [2, 0], [3, 1], [5, 1], [7, 2], [11, 2], [15, 2], [19, 3], [27, 4], [43, 3]];
    let [first, bits] = BINADES[(exponent(x) - LEAST_EXPONENT).clamp(0, 10) as usize];
    let argument = (first << POSITION_BITS) + ((x.to_bits() & FRACTION) >> (23 - POSITION_BITS - bits));
    let scaled = TANH.in_steps(argument, if x.abs() < 1.0 { 16.0 } else { 2.0 });
    let value = if x.abs() < 8.0 { scaled * power_of_two((exponent(x) + 1).min(0)) } else { 1.0 };
    if (exponent(x) < LEAST_EXPONENT) | x.is_nan() { x.into() } else { value.copysign(x.into()) }
}
