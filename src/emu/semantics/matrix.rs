//! `MMA`: products of matrices that are spread over a warp, summed as a tensor core sums them.

use super::{
    Operation,
    double::{fused, fused_toward},
    format::{Format, Precision, power_of_two},
    integer::part,
    lanewise::widest,
};
use crate::{
    emu::rows::{LANES, Row, Rows, Slot, Slots},
    isa::{Instruction, Modifier, Rounding, Type},
};

/// Every shape has 8 columns, and at most 16 rows.
const COLUMNS: usize = 8;
const MOST_SUMS: usize = 16 * COLUMNS;

/// The deepest product of floats, and of elements of any other kind but single bits, which are taken by words.
const MOST_FLOATS: usize = 32;
const MOST_DEPTH: usize = 64;

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    use Modifier::*;
    use Type::*;
    let (rows, depth) = instruction.modifiers.iter().find_map(|modifier| match modifier {
        M8n8k4 => Some((8, 4)),
        M8n8k16 => Some((8, 16)),
        M8n8k32 => Some((8, 32)),
        M8n8k128 => Some((8, 128)),
        M16n8k4 => Some((16, 4)),
        M16n8k8 => Some((16, 8)),
        M16n8k16 => Some((16, 16)),
        M16n8k32 => Some((16, 32)),
        M16n8k64 => Some((16, 64)),
        M16n8k128 => Some((16, 128)),
        M16n8k256 => Some((16, 256)),
        _ => None,
    })?;
    let types: [Type; 4] = instruction.types[..].try_into().ok()?;
    let product = |depth, types| Product::over_warp(rows, depth, types).filter(|product| product.fits(instruction));
    match types {
        [F16 | F32, F16, F16, F16 | F32] if (rows, depth) == (8, 4) => by_quad_pairs(instruction, types),
        [F16 | F32, F16, F16, F16 | F32]
        | [F32, Bf16, Bf16, F32]
        | [F32, Tf32, Tf32, F32]
        | [F16 | F32, E4m3 | E5m2, E4m3 | E5m2, F16 | F32]
            if depth <= MOST_FLOATS =>
        {
            on_floats(product(depth, types)?, types)
        }
        [F64, F64, F64, F64] if depth <= 16 => {
            Some(on_doubles(product(depth, types)?, instruction.modifiers.rounding()))
        }
        [S32, U8 | S8, U8 | S8, S32] | [S32, U4 | S4, U4 | S4, S32] if depth <= MOST_DEPTH => {
            Some(on_integers(product(depth, types)?, instruction.has(Satfinite), |a, b| a * b))
        }
        [S32, B1, B1, S32] if depth >= 128 => {
            let words = product(depth / 32, [S32; 4])?;
            Some(match instruction.modifiers.which(&[And, Xor])? {
                And => on_integers(words, false, |a, b| (a & b).count_ones() as i32),
                _ => on_integers(words, false, |a, b| (a ^ b).count_ones() as i32),
            })
        }
        _ => None,
    }
}

/// Where a matrix's elements lie in the warp's registers.
struct Fragment {
    ty: Type,
    words: usize,
    /// Row by row: the index of each element's word among all lanes' words, and its first bit there.
    places: Vec<(u16, u8)>,
}

/// The registers of one operand: at most eight doubles a lane.
type Registers = [u32; 16 * LANES];

impl Fragment {
    /// `place` gives the lane that holds an element, and the element's number in that lane.
    fn new(ty: Type, rows: usize, columns: usize, place: impl Fn(usize, usize) -> (usize, usize)) -> Self {
        let places: Vec<_> = (0..rows * columns)
            .map(|at| place(at / columns, at % columns))
            .map(|(lane, number)| (lane, number * ty.bits() as usize))
            .map(|(lane, bit)| ((bit / 32 * LANES + lane) as u16, (bit % 32) as u8))
            .collect();
        let last_word = places.iter().map(|&(word, _)| usize::from(word) / LANES).max().unwrap_or(0);
        Self { ty, words: last_word + usize::from(ty.words()), places }
    }

    /// Each element in the low bits of a word, with whatever lies above it; `word` 1 gives the upper words of doubles.
    #[inline(always)]
    fn gather<const N: usize>(&self, rows: &Rows, slot: Slot, word: u32) -> [u32; N] {
        let mut elements = [0; N];
        for (element, &(at, bit)) in elements.iter_mut().zip(&self.places) {
            let at = usize::from(at);
            *element = rows.get(slot.word((at / LANES) as u32 + word)).0[at % LANES] >> bit;
        }
        elements
    }

    fn gather_doubles(&self, rows: &Rows, slot: Slot) -> [f64; 2 * MOST_SUMS] {
        let [low, high] = [0, 1].map(|word| self.gather::<{ 2 * MOST_SUMS }>(rows, slot, word));
        std::array::from_fn(|at| f64::from_bits(u64::from(high[at]) << 32 | u64::from(low[at])))
    }

    #[inline(always)]
    fn scatter(&self, elements: &[u32], word: usize, registers: &mut Registers) {
        for (element, &(at, bit)) in elements.iter().zip(&self.places) {
            registers[usize::from(at) + word * LANES] |= element << bit;
        }
    }

    #[inline(always)]
    fn write(&self, registers: &Registers, rows: &mut Rows, slots: &Slots, enabled: u32) {
        for word in 0..self.words {
            let row = Row::from_fn(|lane| registers[word * LANES + lane]);
            rows.set(slots.results[0].word(word as u32), enabled, &row);
        }
    }
}

/// `d = a * b + c`.
struct Product {
    rows: usize,
    depth: usize,
    d: Fragment,
    a: Fragment,
    b: Fragment,
    c: Fragment,
}

impl Product {
    /// Four lanes share a row of `a` or a column of `b`, and take turns along it, a register's worth at a time.
    fn over_warp(rows: usize, depth: usize, [d, a, b, c]: [Type; 4]) -> Option<Self> {
        let run = (32 / a.bits() as usize).max(1);
        let factor = |outer: usize, k: usize, halves: usize| {
            (outer % 8 * 4 + k / run % 4, (k / run / 4 * halves + outer / 8) * run + k % run)
        };
        let sums = |ty| Fragment::new(ty, rows, COLUMNS, |i, j| (i % 8 * 4 + j / 2, i / 8 * 2 + j % 2));
        depth.is_multiple_of(4 * run).then(|| Self {
            rows,
            depth,
            d: sums(d),
            a: Fragment::new(a, rows, depth, |i, k| factor(i, k, rows / 8)),
            b: Fragment::new(b, depth, COLUMNS, |k, j| factor(j, k, 1)),
            c: sums(c),
        })
    }

    /// One of the four products of `m8n8k4` on halves, which a quad of lanes shares with the quad 16 lanes on.
    fn over_quad_pair(pair: usize, [d, a, b, c]: [Type; 4]) -> Self {
        let lane = |index: usize| 4 * pair + index % 4 + index / 4 * 16;
        let sums = |ty| {
            Fragment::new(ty, 8, COLUMNS, |i, j| match ty {
                Type::F16 => (lane(i), j),
                _ => (lane(i & 5 | j & 2), j & 5 | i & 2),
            })
        };
        let (a, b) = (Fragment::new(a, 8, 4, |i, k| (lane(i), k)), Fragment::new(b, 4, COLUMNS, |k, j| (lane(j), k)));
        Self { rows: 8, depth: 4, d: sums(d), a, b, c: sums(c) }
    }

    /// Whether the operands are as many registers as the matrices need.
    fn fits(&self, instruction: &Instruction) -> bool {
        let operands = instruction.results.iter().chain(&instruction.sources);
        let words = operands.map(|operand| operand.reg().map_or(0, |reg| usize::from(reg.words)));
        words.eq([&self.d, &self.a, &self.b, &self.c].map(|fragment| fragment.words))
    }
}

fn on_integers(product: Product, saturates: bool, term: impl Fn(i32, i32) -> i32 + Send + Sync + 'static) -> Operation {
    widest(
        #[inline(always)]
        move |rows, slots, enabled| {
            let Product { depth, ref d, ref a, ref b, ref c, .. } = product;
            let number = |element: u32, ty: Type| part(element, 0, ty.bits(), ty.is_signed());
            let left = a.gather::<{ 16 * MOST_DEPTH }>(rows, slots.sources[0], 0).map(|x| number(x, a.ty));
            let right = b.gather::<{ MOST_DEPTH * COLUMNS }>(rows, slots.sources[1], 0).map(|x| number(x, b.ty));
            let mut sums = c.gather::<MOST_SUMS>(rows, slots.sources[2], 0);
            for (sums, left) in sums.as_chunks_mut::<COLUMNS>().0.iter_mut().zip(left.chunks(depth)) {
                let mut dots = [0; COLUMNS];
                for (&a, right) in left.iter().zip(right.as_chunks::<COLUMNS>().0) {
                    (0..COLUMNS).for_each(|j| dots[j] += term(a, right[j]));
                }
                for (sum, dot) in sums.iter_mut().zip(dots) {
                    *sum =
                        if saturates { dot.saturating_add(*sum as i32) } else { dot.wrapping_add(*sum as i32) } as u32;
                }
            }
            let mut registers = [0; _];
            d.scatter(&sums, 0, &mut registers);
            d.write(&registers, rows, slots, enabled);
        },
    )
}

/// A chain of fused multiply-adds, in the order of the depth.
fn on_doubles(product: Product, rounding: Rounding) -> Operation {
    widest(
        #[inline(always)]
        move |rows, slots, enabled| {
            let Product { depth, ref d, ref a, ref b, ref c, .. } = product;
            let (left, right) = (a.gather_doubles(rows, slots.sources[0]), b.gather_doubles(rows, slots.sources[1]));
            let mut sums = c.gather_doubles(rows, slots.sources[2]);
            for (at, sum) in sums.iter_mut().enumerate().take(product.rows * COLUMNS) {
                for k in 0..depth {
                    let (a, b) = (left[at / COLUMNS * depth + k], right[k * COLUMNS + at % COLUMNS]);
                    *sum = f64::from_bits(match rounding {
                        Rounding::NearestEven => fused(a, b, *sum),
                        _ => fused_toward(a, b, *sum, rounding),
                    });
                }
            }
            let mut registers = [0; _];
            for word in 0..2 {
                d.scatter(&sums.map(|sum| (sum.to_bits() >> (32 * word)) as u32), word, &mut registers);
            }
            d.write(&registers, rows, slots, enabled);
        },
    )
}

/// A matrix of floats, each with the exponent by which the tensor core aligns it.
struct Aligned<const N: usize> {
    values: [f64; N],
    exponents: [i32; N],
}

impl<const N: usize> Aligned<N> {
    /// A zero takes no part in the alignment.
    const NO_EXPONENT: i32 = -400;

    #[inline(always)]
    fn new(elements: &[u32; N], count: usize, format: Format, least_exponent: i32) -> Self {
        // The 13 low bits of a tf32 register are ignored.
        let unused = if format == Format::TF32 { 13 } else { 0 };
        let mut aligned = Self { values: [0.0; N], exponents: [0; N] };
        for at in 0..count.min(N) {
            let value = format.widen(elements[at] >> unused);
            let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(least_exponent).min(128);
            (aligned.values[at], aligned.exponents[at]) =
                (value, if value == 0.0 { Self::NO_EXPONENT } else { exponent });
        }
        aligned
    }
}

/// The bits that each term keeps below the greatest exponent among the terms.
const ALIGNED_BITS: i32 = 25;

/// Up to 16 exact products and the addend are aligned, truncated, summed exactly and rounded once.
fn on_floats(product: Product, types: [Type; 4]) -> Option<Operation> {
    let [Some(to), Some(a_format), Some(b_format), Some(c_format)] = types.map(Format::of) else { return None };
    let result = Precision::plain(to, if to == Format::F16 { Rounding::NearestEven } else { Rounding::Zero });
    // Floats of 8 bits are widened to halves first.
    let least_exponent = 1 - a_format.bias.max(Format::F16.bias);
    Some(widest(
        #[inline(always)]
        move |rows, slots, enabled| {
            let Product { depth, ref d, ref a, ref b, ref c, .. } = product;
            let left = a.gather::<{ 16 * MOST_FLOATS }>(rows, slots.sources[0], 0);
            let left = Aligned::new(&left, a.places.len(), a_format, least_exponent);
            let right = b.gather::<{ MOST_FLOATS * COLUMNS }>(rows, slots.sources[1], 0);
            let right = Aligned::new(&right, b.places.len(), b_format, least_exponent);
            let (mut sums, mut format) = (c.gather::<MOST_SUMS>(rows, slots.sources[2], 0), c_format);
            for first in (0..depth).step_by(16) {
                let mut totals = Aligned::new(&sums, MOST_SUMS, format, 1 - format.bias);
                for i in 0..product.rows {
                    accumulate_row(&mut totals, i, &left, i * depth, &right, first..depth.min(first + 16));
                }
                (0..MOST_SUMS).for_each(|at| sums[at] = result.round(totals.values[at]));
                format = to;
            }
            let mut registers = [0; _];
            d.scatter(&sums, 0, &mut registers);
            d.write(&registers, rows, slots, enabled);
        },
    ))
}

#[inline(always)]
fn accumulate_row(
    totals: &mut Aligned<MOST_SUMS>,
    row: usize,
    left: &Aligned<{ 16 * MOST_FLOATS }>,
    row_start: usize,
    right: &Aligned<{ MOST_FLOATS * COLUMNS }>,
    depths: std::ops::Range<usize>,
) {
    let mut greatest = totals.exponents.as_chunks::<COLUMNS>().0[row];
    for k in depths.clone() {
        let (a, b) = (left.exponents[row_start + k], right.exponents.as_chunks::<COLUMNS>().0[k]);
        (0..COLUMNS).for_each(|j| greatest[j] = greatest[j].max(a + b[j]));
    }
    let totals = &mut totals.values.as_chunks_mut::<COLUMNS>().0[row];
    let (mut scales, mut sums) = ([0.0; COLUMNS], [0.0; COLUMNS]);
    for j in 0..COLUMNS {
        scales[j] = power_of_two(ALIGNED_BITS - greatest[j]);
        sums[j] += (totals[j] * scales[j]).trunc();
    }
    for k in depths {
        let (a, b) = (left.values[row_start + k], right.values.as_chunks::<COLUMNS>().0[k]);
        (0..COLUMNS).for_each(|j| sums[j] += (a * b[j] * scales[j]).trunc());
    }
    (0..COLUMNS).for_each(|j| totals[j] = sums[j] / scales[j]);
}

/// The H100 has no unit for this shape, and works it out with fused multiply-adds on floats.
fn by_quad_pairs(instruction: &Instruction, types: [Type; 4]) -> Option<Operation> {
    let products = [0, 1, 2, 3].map(|pair| Product::over_quad_pair(pair, types));
    let (result, addend) = (Precision::plain(Format::of(types[0])?, Rounding::NearestEven), Format::of(types[3])?);
    products[0].fits(instruction).then_some(Box::new(move |rows, slots, enabled| {
        let mut registers = [0; _];
        for Product { d, a, b, c, .. } in &products {
            let half = |bits| Format::F16.widen(bits) as f32;
            let left = a.gather::<32>(rows, slots.sources[0], 0).map(half);
            let right = b.gather::<32>(rows, slots.sources[1], 0).map(half);
            let mut sums = c.gather::<64>(rows, slots.sources[2], 0);
            for (at, sum) in sums.iter_mut().enumerate() {
                let step = |sum, k| left[at / COLUMNS * 4 + k as usize].mul_add(right[k * COLUMNS + at % COLUMNS], sum);
                *sum = result.round((0..4).fold(addend.widen(*sum) as f32, step).into());
            }
            d.scatter(&sums, 0, &mut registers);
        }
        products[0].d.write(&registers, rows, slots, enabled);
    }))
}
