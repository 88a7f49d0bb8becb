//! The floats of 32 bits and fewer. Each widens exactly to a double, in which the work is done, and is rounded back once.
//!
//! Nothing here branches, so that it all runs on vector instructions with formats and modifiers as plain data.

use crate::isa::{Instruction, Modifier, Rounding, Type};

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub fraction_bits: u32,
    pub bias: i32,
    pub sign: u32,
    /// The bits of the greatest finite value.
    pub greatest: u32,
    /// The bits of infinity; a format without one has a value here that no magnitude reaches.
    infinity: u32,
}

impl Format {
    pub const F32: Self = Self::ieee(8, 23);
    pub const F16: Self = Self::ieee(5, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    /// As 19 bits; in a register they are the top ones.
    pub const TF32: Self = Self::ieee(8, 10);
    const E5M2: Self = Self::ieee(5, 2);
    const E4M3: Self = Self { greatest: 0x7e, infinity: u32::MAX, ..Self::ieee(4, 3) };

    const fn ieee(exponent_bits: u32, fraction_bits: u32) -> Self {
        let sign = 1 << (exponent_bits + fraction_bits);
        let infinity = sign - (1 << fraction_bits);
        Self { fraction_bits, bias: (1 << (exponent_bits - 1)) - 1, sign, greatest: infinity - 1, infinity }
    }

    /// The format of a type, or of each half of a packed one.
    pub fn of(ty: Type) -> Option<Self> {
        Some(match ty {
            Type::F32 => Self::F32,
            Type::Tf32 => Self::TF32,
            Type::F16 | Type::F16x2 => Self::F16,
            Type::Bf16 | Type::Bf16x2 => Self::BF16,
            Type::E4m3 | Type::E4m3x2 => Self::E4M3,
            Type::E5m2 | Type::E5m2x2 => Self::E5M2,
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.sign.trailing_zeros() + 1
    }

    /// The only NaN that arithmetic gives, whichever NaNs went in.
    #[inline(always)]
    pub fn nan(self) -> u32 {
        self.sign - 1
    }

    #[inline(always)]
    pub fn magnitude(self, bits: u32) -> u32 {
        bits & (self.sign - 1)
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u32) -> bool {
        (self.magnitude(bits) > self.greatest) & (self.magnitude(bits) != self.infinity)
    }

    /// The value's own bits, those of a subnormal replaced by a zero of its sign if `flush`.
    #[inline(always)]
    pub fn flushed(self, bits: u32, flush: bool) -> u32 {
        let magnitude = self.magnitude(bits);
        bits & self.sign | if flush & (magnitude >> self.fraction_bits == 0) { 0 } else { magnitude }
    }

    /// The value in the low bits of a word.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f64 {
        let magnitude = self.magnitude(bits);
        let field = magnitude >> self.fraction_bits;
        // A normal value's exponent field becomes the 1 that stands before its fraction.
        let units = magnitude - ((field.max(1) - 1) << self.fraction_bits);
        let finite =
            f64::from(units as i32) * power_of_two(field.max(1) as i32 - self.bias - self.fraction_bits as i32);
        let beyond = if magnitude == self.infinity { f64::INFINITY } else { f64::NAN };
        let value = if magnitude > self.greatest { beyond } else { finite };
        if bits & self.sign == 0 { value } else { -value }
    }
}

/// For an exponent in the range of normal doubles.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}

/// A rounding mode, as what it does to magnitudes.
#[derive(Clone, Copy, Debug)]
pub struct Direction {
    nearest: bool,
    ties_away: bool,
    positive_grows: bool,
    negative_grows: bool,
}

impl Direction {
    pub const fn of(rounding: Rounding) -> Self {
        Self {
            nearest: matches!(rounding, Rounding::NearestEven | Rounding::NearestAway),
            ties_away: matches!(rounding, Rounding::NearestAway),
            positive_grows: matches!(rounding, Rounding::Up),
            negative_grows: matches!(rounding, Rounding::Down),
        }
    }

    /// Whether any inexact value of this sign is rounded away from zero.
    #[inline(always)]
    fn grows(self, negative: bool) -> bool {
        negative & self.negative_grows | !negative & self.positive_grows
    }

    /// Rounds to a whole number.
    #[inline(always)]
    pub fn whole(self, x: f64) -> f64 {
        let directed = if self.grows(x < 0.0) { x.abs().ceil() } else { x.abs().floor() };
        if self.nearest { x.round_ties_even() } else { directed.copysign(x) }
    }

    /// Rounds to a float, in any direction but to nearest.
    #[inline(always)]
    pub fn single(self, x: f64) -> f32 {
        let nearest = x as f32;
        let grows = self.grows(x < 0.0);
        let size = f64::from(nearest.abs());
        let wanted = x.abs();
        let step = i32::from(grows & (size < wanted)) - i32::from(!grows & (size > wanted));
        f32::from_bits(nearest.to_bits().wrapping_add_signed(step))
    }

    /// `a + b`, rounded to odd: an inexact sum has its last bit set, so rounding it again gives the right answer.
    #[inline(always)]
    pub fn sum(self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        let b_part = sum - a;
        let error = (a - (sum - b_part)) + (b - b_part);
        let truncated = sum.to_bits().wrapping_sub(u64::from((error < 0.0) != (sum < 0.0)));
        let odd = if error.abs() > 0.0 { f64::from_bits(truncated | 1) } else { sum };
        // Terms that cancel give -0 when rounding down.
        if self.negative_grows & (sum == 0.0) { -(-a - b) } else { odd }
    }
}

/// A format, with what an instruction's modifiers say of its sources and results.
#[derive(Clone, Copy, Debug)]
pub struct Precision {
    pub format: Format,
    pub direction: Direction,
    pub flush: bool,
    pub saturate: bool,
    pub relu: bool,
    pub finite: bool,
}

impl Precision {
    pub const fn plain(format: Format, rounding: Rounding) -> Self {
        Self { format, direction: Direction::of(rounding), flush: false, saturate: false, relu: false, finite: false }
    }

    pub fn of(instruction: &Instruction, ty: Type) -> Option<Self> {
        let format = Format::of(ty)?;
        Some(Self {
            flush: instruction.has(Modifier::Ftz),
            saturate: instruction.has(Modifier::Sat),
            relu: instruction.has(Modifier::Relu),
            finite: instruction.has(Modifier::Satfinite) || format == Format::E4M3,
            ..Self::plain(format, instruction.modifiers.rounding())
        })
    }

    #[inline(always)]
    pub fn read(self, bits: u32) -> f64 {
        self.format.widen(self.format.flushed(bits, self.flush))
    }

    /// The bits of a result that is exact, or rounded to odd.
    #[inline(always)]
    pub fn round(self, x: f64) -> u32 {
        let x = if self.saturate { saturate(x) } else { x };
        let x = if self.relu & (x <= 0.0) { 0.0 } else { x };
        let format = self.format;
        let negative = x.is_sign_negative();
        let overflows = self.direction.nearest | self.direction.grows(negative) | x.is_infinite();
        let ceiling = if overflows & !self.finite { format.infinity } else { format.greatest };
        let magnitude = self.round_magnitude(x).min(ceiling.into()) as u32;
        if x.is_nan() { format.nan() } else { magnitude | if negative { format.sign } else { 0 } }
    }

    /// Flushing judges a result after rounding it as if exponents had no floor; one more binade shows the same.
    #[inline(always)]
    fn round_magnitude(self, x: f64) -> u64 {
        let Self { format, direction, .. } = self;
        let field = x.abs().to_bits() >> 52;
        let significand = x.to_bits() & ((1 << 52) - 1) | u64::from(field != 0) << 52;
        let least_field = (1024 - format.bias - i32::from(self.flush)) as u64;
        let dropped = (u64::from(52 - format.fraction_bits) + least_field.saturating_sub(field)).min(63);
        let almost_one = (1 << dropped) - 1;
        let to_nearest = (almost_one >> 1) + (significand >> dropped & 1 | u64::from(direction.ties_away));
        let directed = if direction.grows(x.is_sign_negative()) { almost_one } else { 0 };
        let units = (significand + if direction.nearest { to_nearest } else { directed }) >> dropped;
        let magnitude = (field.saturating_sub(least_field) << format.fraction_bits) + units;
        let binade = u64::from(self.flush) << format.fraction_bits;
        if magnitude < 2 * binade { 0 } else { magnitude - binade }
    }
}

/// `.SAT`: clamps to [0, 1], and makes +0 of NaN.
#[inline(always)]
pub fn saturate(x: f64) -> f64 {
    let at_most_one = if x > 1.0 { 1.0 } else { x };
    if x > 0.0 { at_most_one } else { 0.0 }
}
