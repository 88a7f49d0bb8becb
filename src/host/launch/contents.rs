//! What a buffer starts with, generated in place.

use std::sync::Arc;

use super::{element::Element, npy::NpyFile};
use crate::{
    diagnostic::Diagnostic,
    files::{Number, TomlNode},
    simd::with_widest,
};

/// The most that a file's buffers may hold together.
pub const MAX_BUFFER_BYTES: u64 = 16 << 30;

/// A description of `count` elements.
#[derive(Clone, Debug)]
pub struct Array {
    pub element: Element,
    pub count: u64,
    pub contents: Contents,
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// These bits throughout.
    Fill(u64),
    Bytes(Arc<Vec<u8>>),
    Iota {
        start: Number,
        step: Number,
        modulo: Option<Number>,
    },
    RandomFloats {
        seed: u64,
        min: f64,
        max: f64,
    },
    /// `min` plus a draw below `choices`, which is 2^64 if none.
    RandomIntegers {
        seed: u64,
        min: u64,
        choices: Option<u64>,
    },
    File(NpyFile),
}

impl Array {
    pub fn of(element: Element, bytes: Vec<u8>) -> Self {
        Self { element, count: (bytes.len() / element.bytes()) as u64, contents: Contents::Bytes(Arc::new(bytes)) }
    }

    /// From a launch file's list of numbers.
    pub fn listed(element: Element, values: &TomlNode) -> Result<Self, Diagnostic> {
        let mut bytes = Vec::new();
        for item in values.items()? {
            element.store(element.read(item)?, &mut bytes);
        }
        Ok(Self::of(element, bytes))
    }

    pub fn from_file(file: NpyFile) -> Self {
        Self { element: file.element, count: file.count, contents: Contents::File(file) }
    }

    /// Refuses an `iota` whose elements would not be the numbers that it describes. One of integers may wrap.
    pub fn check_range(&self) -> Result<(), String> {
        let Contents::Iota { start, step, modulo } = self.contents else { return Ok(()) };
        let steps = self.count.saturating_sub(1);
        let last = match (start, step) {
            (Number::Integer(start), Number::Integer(step)) => {
                Number::Integer(step.saturating_mul(steps.into()).saturating_add(start))
            }
            _ => Number::Float(start.float() + step.float() * steps as f64),
        };
        let is_below = |modulo: Number| [start, last].iter().all(|end| (0.0..modulo.float()).contains(&end.float()));
        let extremes = match modulo {
            Some(Number::Integer(modulo)) if !is_below(Number::Integer(modulo)) => [Number::Integer(modulo - 1); 2],
            Some(modulo) if !is_below(modulo) => [modulo; 2],
            _ => [start, last],
        };
        for extreme in extremes {
            let fits = match extreme {
                _ if !last.float().is_finite() => false,
                _ if self.element.is_float() && self.element.encode(extreme).is_err() => false,
                Number::Integer(value) => !self.element.is_float() || i64::try_from(value).is_ok(),
                Number::Float(value) => self.element.is_float() || value.abs() < u64::MAX as f64,
            };
            if !fits {
                return Err(format!("this `iota` reaches {extreme}, which is out of range for `{}`", self.element));
            }
        }
        Ok(())
    }

    pub fn file(&self) -> Option<&NpyFile> {
        if let Contents::File(file) = &self.contents { Some(file) } else { None }
    }

    pub fn bytes(&self) -> u64 {
        self.count.saturating_mul(self.element.bytes() as u64)
    }

    /// Whether its contents come from a rule, so that any `count` will do.
    pub fn is_generated(&self) -> bool {
        !matches!(self.contents, Contents::Bytes(_) | Contents::File(_))
    }

    pub fn to_vec(&self) -> Result<Vec<u8>, Diagnostic> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.bytes() as usize).map_err(|error| Diagnostic::error(error.to_string()))?;
        bytes.resize(self.bytes() as usize, 0);
        self.write_over_zeros(&mut bytes)?;
        Ok(bytes)
    }

    /// Fills `out`, which has [`Self::bytes`] zeros. Leaving zeros alone keeps their pages unmapped.
    pub fn write_over_zeros(&self, out: &mut [u8]) -> Result<(), Diagnostic> {
        let element = self.element;
        match self.contents {
            Contents::Fill(0) => {}
            Contents::Fill(bits) => write_bits(out, element, move |_| bits),
            Contents::Bytes(ref bytes) => out.copy_from_slice(bytes),
            Contents::Iota { start, step, modulo } => write_iota(out, element, start, step, modulo),
            Contents::RandomFloats { seed, min, max } => {
                write_floats(out, element, move |index| min + (max - min) * fraction(split_mix(seed, index)))
            }
            Contents::RandomIntegers { seed, min, choices } => write_random_integers(out, element, seed, min, choices),
            Contents::File(ref file) => file.read_into(out)?,
        }
        Ok(())
    }
}

/// Output `index`, from 0, of SplitMix64.
#[inline(always)]
fn split_mix(seed: u64, index: u64) -> u64 {
    let z = seed.wrapping_add((index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

/// Adding this to a smaller float leaves the nearest integer in the sum's low bits.
const ROUNDER: f64 = (1u64 << 52) as f64;

/// A number below 2^52 as a float. Most vector units cannot convert 64-bit integers, but they can do this.
#[inline(always)]
fn exactly(small: u64) -> f64 {
    f64::from_bits(ROUNDER.to_bits() | small) - ROUNDER
}

/// The top 53 bits, as a number below 1.
#[inline(always)]
fn fraction(bits: u64) -> f64 {
    exactly(bits >> 32) * 2f64.powi(-32) + exactly(bits >> 11 & 0x1F_FFFF) * 2f64.powi(-53)
}

fn write_random_integers(out: &mut [u8], element: Element, seed: u64, min: u64, choices: Option<u64>) {
    let draw = move |index| split_mix(seed, index);
    match choices {
        Some(choices) if choices.is_power_of_two() => {
            write_bits(out, element, move |index| min.wrapping_add(draw(index) & (choices - 1)));
        }
        Some(choices @ ..SmallDivisor::LIMIT) => {
            let divisor = SmallDivisor::new(choices);
            write_bits(out, element, move |index| min.wrapping_add(divisor.remainder(draw(index))));
        }
        Some(choices) => write_bits(out, element, move |index| min.wrapping_add(draw(index) % choices)),
        None => write_bits(out, element, move |index| min.wrapping_add(draw(index))),
    }
}

/// Takes remainders by multiplying, which vectors can do; they cannot divide integers.
#[derive(Clone, Copy)]
struct SmallDivisor {
    divisor: u64,
    /// 2^32 modulo the divisor.
    wrap: u64,
    reciprocal: f64,
}

impl SmallDivisor {
    const LIMIT: u64 = 1 << 19;
    fn new(divisor: u64) -> Self {
        Self { divisor, wrap: (1 << 32) % divisor, reciprocal: 1.0 / divisor as f64 }
    }

    #[inline(always)]
    fn remainder(self, dividend: u64) -> u64 {
        // It has the same remainder, and a quotient of 33 bits at most, which rounding can only leave one too high.
        let folded = (dividend >> 32) * (self.wrap & 0xFFFF_FFFF) + (dividend & 0xFFFF_FFFF);
        let quotient = (exactly(folded) * self.reciprocal + ROUNDER).to_bits() - ROUNDER.to_bits();
        let rest = (folded as u32).wrapping_sub((quotient as u32).wrapping_mul(self.divisor as u32));
        rest.min(rest.wrapping_add(self.divisor as u32)).into()
    }
}

fn write_iota(out: &mut [u8], element: Element, start: Number, step: Number, modulo: Option<Number>) {
    use Number::Integer;
    match (start, step, modulo) {
        (Integer(start), Integer(step), None) => {
            write_integers(out, element, move |index| (start as u64).wrapping_add(index.wrapping_mul(step as u64)));
        }
        (Integer(start), Integer(step), Some(Integer(modulo))) => {
            let mut next = start.rem_euclid(modulo) as u64;
            let step = step.rem_euclid(modulo) as u64;
            let until_wrap = modulo as u64 - step;
            write_integers(out, element, move |_| {
                let after = if next >= until_wrap { next - until_wrap } else { next + step };
                std::mem::replace(&mut next, after)
            });
        }
        _ => write_floats(out, element, move |index| {
            let value = start.float() + index as f64 * step.float();
            modulo.map_or(value, |modulo| value.rem_euclid(modulo.float()))
        }),
    }
}

/// Writes signed integers, wrapped or rounded to the element's type.
fn write_integers(out: &mut [u8], element: Element, mut value: impl FnMut(u64) -> u64) {
    if element.is_float() {
        write_floats(out, element, move |index| value(index) as i64 as f64);
    } else {
        write_bits(out, element, value);
    }
}

fn write_floats(out: &mut [u8], element: Element, mut value: impl FnMut(u64) -> f64) {
    match element {
        Element::F32 => tabulate::<4>(out, move |index| Element::F32.round(value(index))),
        _ => write_bits(out, element, move |index| element.round(value(index))),
    }
}

fn write_bits(out: &mut [u8], element: Element, bits: impl FnMut(u64) -> u64) {
    match element.bytes() {
        1 => tabulate::<1>(out, bits),
        2 => tabulate::<2>(out, bits),
        4 => tabulate::<4>(out, bits),
        _ => tabulate::<8>(out, bits),
    }
}

/// Sets each element, in order, to the low bytes of `bits(index)`.
fn tabulate<const BYTES: usize>(out: &mut [u8], mut bits: impl FnMut(u64) -> u64) {
    with_widest(
        #[inline(always)]
        move || {
            for (index, element) in out.as_chunks_mut::<BYTES>().0.iter_mut().enumerate() {
                element.copy_from_slice(&bits(index as u64).to_le_bytes()[..BYTES]);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn multiplying_gives_the_remainder(dividend: u64, divisor in 1..SmallDivisor::LIMIT) {
            let multiple = dividend - dividend % divisor;
            for dividend in [dividend, multiple, multiple.wrapping_sub(1), u64::MAX, 0] {
                prop_assert_eq!(SmallDivisor::new(divisor).remainder(dividend), dividend % divisor);
            }
        }
    }
}
