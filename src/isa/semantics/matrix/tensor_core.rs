//! Sums of products of floats, as a tensor core makes them: exact products and the addend are aligned to the greatest
//! of their exponents, truncated, summed exactly and rounded once.

use std::ops::Range;

use super::fragment::{COLUMNS, MAX_SUMS, Product};
use crate::isa::{
    Rounding,
    semantics::{
        format::{Format, Precision, power_of_two},
        lanewise::{Operation, widest},
    },
};

pub const MAX_DEPTH: usize = 32;

/// The bits that each term keeps below the greatest exponent.
const ALIGNED_BITS: i32 = 25;

/// Terms are never aligned to less than this.
const LEAST_ALIGNMENT: i32 = -133;

/// A matrix of floats, each with the exponent by which it is aligned.
struct Aligned<const N: usize> {
    values: [f64; N],
    exponents: [i32; N],
}

impl<const N: usize> Aligned<N> {
    const ZERO: Self = Self { values: [0.0; N], exponents: [0; N] };

    /// A subnormal is not normalised, and a zero takes no part in the alignment.
    #[inline(always)]
    fn fill(&mut self, elements: &[u32], format: Format) {
        // The 13 low bits of a tf32 register are ignored, and floats of 8 bits are widened to halves first.
        let unused = if format == Format::TF32 { 13 } else { 0 };
        let least = 1 - format.bias.max(Format::F16.bias);
        for ((value, exponent), element) in self.values.iter_mut().zip(&mut self.exponents).zip(elements) {
            *value = format.widen(element >> unused);
            let own = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(least, 128);
            *exponent = if *value == 0.0 { -400 } else { own };
        }
    }
}

pub fn operation(product: Product) -> Option<Operation> {
    let formats = [&product.d, &product.a, &product.b, &product.c].map(|fragment| Format::of(fragment.ty));
    let [Some(to), Some(a_format), Some(b_format), Some(c_format)] = formats else { return None };
    let nearest = Precision::plain(to, Rounding::NearestEven);
    let result = if to == Format::F16 { nearest } else { Precision::plain(to, Rounding::Zero) };
    // Floats of 8 bits take two passes, and `c` joins their sum by an ordinary addition.
    let is_emulated = a_format.bits() == 8;
    let pass_depth = if is_emulated { product.depth / 2 } else { product.depth };
    Some(widest(
        #[inline(always)]
        move |registers, operands, enabled| {
            let Product { depth, ref d, ref a, ref b, ref c, .. } = product;
            let mut left = Aligned::ZERO;
            let mut right = Aligned::ZERO;
            let mut totals = Aligned::ZERO;
            left.fill(
                &a.elements::<{ 16 * MAX_DEPTH }>(registers, operands.sources[0])[..product.rows * depth],
                a_format,
            );
            right.fill(
                &b.elements::<{ MAX_DEPTH * COLUMNS }>(registers, operands.sources[1])[..depth * COLUMNS],
                b_format,
            );
            let addends = c.elements::<MAX_SUMS>(registers, operands.sources[2]);
            let mut sums = if is_emulated { [0; MAX_SUMS] } else { addends };
            let mut format = c_format;
            for first in (0..depth).step_by(pass_depth) {
                totals.fill(&sums, format);
                for row in 0..product.rows {
                    accumulate(&mut totals, row, &left, row * depth, &right, first..first + pass_depth);
                }
                for (sum, &total) in sums.iter_mut().zip(&totals.values) {
                    *sum = round(result, total);
                }
                format = to;
            }
            if is_emulated {
                for (sum, addend) in sums.iter_mut().zip(addends) {
                    *sum = nearest.round(nearest.direction.sum(to.widen(*sum), c_format.widen(addend)));
                }
            }
            d.store(&sums, registers, operands, enabled);
        },
    ))
}

/// Even a truncated sum overflows to infinity, and no zero is negative.
#[inline(always)]
fn round(result: Precision, total: f64) -> u32 {
    let overflows = total.abs() >= power_of_two(result.format.bias + 1);
    let bits = result.round(if overflows { f64::INFINITY.copysign(total) } else { total });
    if bits == result.format.sign { 0 } else { bits }
}

/// Adds the products at some depths to one row of totals.
#[inline(always)]
fn accumulate(
    totals: &mut Aligned<MAX_SUMS>,
    row: usize,
    left: &Aligned<{ 16 * MAX_DEPTH }>,
    row_start: usize,
    right: &Aligned<{ MAX_DEPTH * COLUMNS }>,
    depths: Range<usize>,
) {
    let in_row = row_start + depths.start..row_start + depths.end;
    let mut greatest = totals.exponents.as_chunks::<COLUMNS>().0[row];
    for (a, b) in left.exponents[in_row.clone()].iter().zip(&right.exponents.as_chunks::<COLUMNS>().0[depths.start..]) {
        greatest = across(|j| greatest[j].max(a + b[j]));
    }
    let greatest = across(|j| greatest[j].max(LEAST_ALIGNMENT));
    let scales = across(|j| power_of_two(ALIGNED_BITS - greatest[j]));
    let totals = &mut totals.values.as_chunks_mut::<COLUMNS>().0[row];
    let mut sums = across(|j| (totals[j] * scales[j]).trunc());
    for (a, b) in left.values[in_row].iter().zip(&right.values.as_chunks::<COLUMNS>().0[depths.start..]) {
        sums = across(|j| sums[j] + (a * b[j] * scales[j]).trunc());
    }
    *totals = across(|j| sums[j] * power_of_two(greatest[j] - ALIGNED_BITS));
}

/// A row, from the value in each column.
#[inline(always)]
pub fn across<T>(column: impl Fn(usize) -> T) -> [T; COLUMNS] {
    [column(0), column(1), column(2), column(3), column(4), column(5), column(6), column(7)]
}
