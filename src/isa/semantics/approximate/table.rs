//! A function as a table of quadratics, evaluated as the special-function unit does.

use crate::isa::semantics::format::power_of_two;

/// The width of a position within a segment.
pub const POSITION_BITS: u32 = 17;

/// A function over `N` segments.
pub struct QuadraticTable<const N: usize> {
    offset: i32,
    /// Coefficients of 27, 20 and 17 bits, packed because fetching them is most of the cost.
    segments: [i64; N],
}

impl<const N: usize> QuadraticTable<N> {
    /// The constant, linear and quadratic coefficients are in units of 2^-26, 2^-23 and 2^-24. Every sum also gets
    /// `offset`, in units of 2^-40.
    pub const fn new(offset: i32, coefficients: [[i64; 3]; N]) -> Self {
        let mut segments = [0; N];
        let mut at = 0;
        while at < N {
            let [constant, linear, quadratic] = coefficients[at];
            segments[at] = quadratic << 47 | (linear & 0xf_ffff) << 27 | constant;
            at = at + 1;
        }
        Self { offset, segments }
    }

    /// `argument` is a segment's number, followed by a position in it.
    #[inline(always)]
    pub fn at(&self, argument: u32) -> f64 {
        self.in_steps(argument, 1.0)
    }

    #[inline(always)]
    pub fn in_steps(&self, argument: u32, step: f64) -> f64 {
        let packed = self.segments[((argument >> POSITION_BITS) as usize).min(N - 1)];
        let constant = packed & 0x7ff_ffff;
        let linear = packed << 17 >> 44;
        let quadratic = packed >> 47;
        let position = argument as i32 & ((1 << POSITION_BITS) - 1);
        let change = linear * i64::from(position) + quadratic * i64::from(2 * rough_square(position));
        (((constant << 14) + i64::from(self.offset)) as f64 + change as f64 * step) * power_of_two(-40)
    }
}

/// The top 15 bits of a position's square, from a squarer that leaves out every partial product below them.
#[inline(always)]
fn rough_square(position: i32) -> i32 {
    let high = position >> 10;
    let low = position & 1023;
    let mut square = 2 * high * high;
    for bit in 0..7 {
        square += if high >> bit & 1 != 0 { low >> (8 - bit) } else { 0 };
    }
    square
}
