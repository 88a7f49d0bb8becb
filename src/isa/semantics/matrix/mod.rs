//! `MMA`: products of matrices that are spread over a warp.

mod fragment;
mod tensor_core;

use self::{
    fragment::{COLUMNS, MAX_SUMS, Product},
    tensor_core::across,
};
use super::{
    double::{fused, fused_toward},
    format::{Format, Precision},
    half,
    integer::part,
    lanewise::{Operation, widest},
};
use crate::isa::{Instruction, Modifier, Rounding, Type, registers::Vector};

/// The deepest product of integers. Single bits are taken by words.
const MAX_DEPTH: usize = 64;

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    use Type::*;
    let (rows, depth) = instruction.modifiers.iter().find_map(shape)?;
    let types: [Type; 4] = instruction.types[..].try_into().ok()?;
    let product = |depth, types| Product::over_warp(rows, depth, types).filter(|product| product.fits(instruction));
    match types {
        [F16 | F32, F16, F16, F16 | F32] if (rows, depth) == (8, 4) => by_quad_pairs(instruction, types),
        [F16 | F32, F16, F16, F16 | F32]
        | [F32, Bf16, Bf16, F32]
        | [F32, Tf32, Tf32, F32]
        | [F16 | F32, E4m3 | E5m2, E4m3 | E5m2, F16 | F32]
            if depth <= tensor_core::MAX_DEPTH =>
        {
            tensor_core::operation(product(depth, types)?)
        }
        [F64, F64, F64, F64] if depth <= 16 => {
            Some(on_doubles(product(depth, types)?, instruction.modifiers.rounding()))
        }
        [S32, U8 | S8, U8 | S8, S32] | [S32, U4 | S4, U4 | S4, S32] if depth <= MAX_DEPTH => {
            Some(on_integers(product(depth, types)?, instruction.has(Modifier::Satfinite), |a, b| a * b))
        }
        [S32, B1, B1, S32] if depth >= 128 => {
            let words = product(depth / 32, [S32; 4])?;
            Some(match instruction.modifiers.which(&[Modifier::And, Modifier::Xor])? {
                Modifier::And => on_integers(words, false, |a, b| (a & b).count_ones() as i32),
                _ => on_integers(words, false, |a, b| (a ^ b).count_ones() as i32),
            })
        }
        _ => None,
    }
}

/// The rows and the depth.
fn shape(modifier: Modifier) -> Option<(usize, usize)> {
    use Modifier::*;
    Some(match modifier {
        M8n8k4 => (8, 4),
        M8n8k16 => (8, 16),
        M8n8k32 => (8, 32),
        M8n8k128 => (8, 128),
        M16n8k4 => (16, 4),
        M16n8k8 => (16, 8),
        M16n8k16 => (16, 16),
        M16n8k32 => (16, 32),
        M16n8k64 => (16, 64),
        M16n8k128 => (16, 128),
        M16n8k256 => (16, 256),
        _ => return None,
    })
}

fn on_integers(product: Product, saturates: bool, term: impl Fn(i32, i32) -> i32 + Send + Sync + 'static) -> Operation {
    let add =
        move |sum: u32, dot: i32| if saturates { dot.saturating_add(sum as i32) } else { dot.wrapping_add(sum as i32) };
    widest(
        #[inline(always)]
        move |registers, operands, enabled| {
            let Product { depth, ref d, ref a, ref b, ref c, .. } = product;
            let mut left = a.elements::<{ 16 * MAX_DEPTH }>(registers, operands.sources[0]);
            let mut right = b.elements::<{ MAX_DEPTH * COLUMNS }>(registers, operands.sources[1]);
            for (elements, ty) in [(&mut left[..], a.ty), (&mut right[..], b.ty)] {
                let bits = ty.bits();
                let signed = ty.is_signed();
                elements.iter_mut().for_each(|element| *element = part(*element, 0, bits, signed) as u32);
            }
            let mut sums = c.elements::<MAX_SUMS>(registers, operands.sources[2]);
            for (sums, left) in sums.as_chunks_mut::<COLUMNS>().0.iter_mut().zip(left.chunks(depth)) {
                let mut dots = [0; COLUMNS];
                for (&a, b) in left.iter().zip(right.as_chunks::<COLUMNS>().0) {
                    dots = across(|j| dots[j] + term(a as i32, b[j] as i32));
                }
                *sums = across(|j| add(sums[j], dots[j]) as u32);
            }
            d.store(&sums, registers, operands, enabled);
        },
    )
}

/// A chain of fused multiply-adds, in the order of the depth.
fn on_doubles(product: Product, rounding: Rounding) -> Operation {
    widest(
        #[inline(always)]
        move |registers, operands, enabled| {
            let Product { depth, ref d, ref a, ref b, ref c, .. } = product;
            let left = a.doubles(registers, operands.sources[0]);
            let right = b.doubles(registers, operands.sources[1]);
            let mut sums = c.doubles(registers, operands.sources[2]);
            for (sums, left) in sums.as_chunks_mut::<COLUMNS>().0[..product.rows].iter_mut().zip(left.chunks(depth)) {
                for (&a, b) in left.iter().zip(right.as_chunks::<COLUMNS>().0) {
                    for (sum, &b) in sums.iter_mut().zip(b) {
                        *sum = f64::from_bits(match rounding {
                            Rounding::NearestEven => fused(a, b, *sum),
                            _ => fused_toward(a, b, *sum, rounding),
                        });
                    }
                }
            }
            let mut results = [Vector::ZERO; _];
            for word in 0..2 {
                d.scatter(&sums.map(|sum| (sum.to_bits() >> (32 * word)) as u32), word, &mut results);
            }
            d.write(&results, registers, operands, enabled);
        },
    )
}

/// The H100 has no unit for this shape, and adds its products up as floats, in an order that depends on `d`'s type.
fn by_quad_pairs(instruction: &Instruction, types: [Type; 4]) -> Option<Operation> {
    let products = [0, 1, 2, 3].map(|pair| Product::over_quad_pair(pair, types));
    let result = Precision::plain(Format::of(types[0])?, Rounding::NearestEven);
    let addend = Format::of(types[3])?;
    let total: fn([f32; 4], f32) -> f32 = match types[0] {
        Type::F16 => |terms, c| c + (terms[0] + terms[1]) + (terms[2] + terms[3]),
        _ => |terms, c| 0.0 + terms[0] + terms[1] + terms[2] + terms[3] + c,
    };
    products[0].fits(instruction).then_some(Box::new(move |registers, operands, enabled| {
        let mut results = [Vector::ZERO; _];
        for Product { d, a, b, c, .. } in &products {
            let left = a.elements::<32>(registers, operands.sources[0]).map(half::widen);
            let right = b.elements::<32>(registers, operands.sources[1]).map(half::widen);
            let mut sums = c.elements::<64>(registers, operands.sources[2]);
            for (at, sum) in sums.iter_mut().enumerate() {
                let terms = [0, 1, 2, 3].map(|k| left[at / COLUMNS * 4 + k] * right[k * COLUMNS + at % COLUMNS]);
                *sum = result.round(total(terms, addend.widen(*sum) as f32).into());
            }
            d.scatter(&sums, 0, &mut results);
        }
        products[0].d.write(&results, registers, operands, enabled);
    }))
}
