//! Integer arithmetic.

use super::lanewise::{
    Lane, Operation, ScalarFn, by_type, by_width, immediate, inlined, lane_by_lane, limits, scalar, vector, wrap,
};
use crate::isa::{Instruction, Modifier, Opcode, Type};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    let ty = instruction.ty();
    if matches!(ty, Type::U16x2 | Type::S16x2) {
        return packed(instruction);
    }
    if ty.is_float() || ty.bits() < 16 {
        return None;
    }
    match instruction.opcode {
        Opcode::Iadd => Some(add(instruction)),
        Opcode::Iaddc => add_with_carry(instruction),
        Opcode::Imul | Opcode::Imad => multiply(instruction),
        Opcode::Imadc => multiply_with_carry(instruction),
        Opcode::Lea => shift_and_add(instruction),
        Opcode::Idiv | Opcode::Irem => divide(instruction),
        Opcode::Iabs => Some(match ty {
            Type::S32 => vector(i32::wrapping_abs),
            _ => scalar(instruction, |[a, ..]| a.abs()),
        }),
        Opcode::Imnmx => min_max(instruction),
        Opcode::Isad => Some(
            by_type!(ty, [i32 u32], |T| vector(|a: T, b: T, c: u32| a.abs_diff(b).wrapping_add(c)))
                .unwrap_or_else(|| scalar(instruction, |[a, b, c, _]| (a - b).abs() + c)),
        ),
        Opcode::Idp => dot_product(instruction),
        _ => None,
    }
}

/// A 64-bit sum, by words: registers hold the words apart, and joining them would cost more than the carry does.
#[inline(always)]
fn add_pairs(a: u64, b: u64) -> u64 {
    let low = (a as u32).wrapping_add(b as u32);
    let high = ((a >> 32) as u32).wrapping_add((b >> 32) as u32);
    u64::from_words(low, high.wrapping_add(u32::from(low < a as u32)))
}

fn add(instruction: &Instruction) -> Operation {
    let ty = instruction.ty();
    if instruction.has(Modifier::Sat) {
        let signs: Vec<i128> = instruction.sources.iter().map(|source| if source.negated { -1 } else { 1 }).collect();
        let (least, greatest) = limits(ty);
        return scalar(instruction, move |terms| {
            terms.iter().zip(&signs).map(|(term, sign)| term * sign).sum::<i128>().clamp(least, greatest)
        });
    }
    match (ty.bits(), instruction.sources.len()) {
        (32, 2) => vector(u32::wrapping_add),
        (32, _) => vector(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        (64, 2) => vector(add_pairs),
        (64, _) => vector(|a, b, c| add_pairs(add_pairs(a, b), c)),
        _ if ty.is_signed() => vector(|a: i16, b: i16, c: i16| a.wrapping_add(b).wrapping_add(c)),
        _ => vector(|a: u16, b: u16, c: u16| a.wrapping_add(b).wrapping_add(c)),
    }
}

/// The sum of two unsigned values and a carry, and the carry out of that sum.
macro_rules! carrying_add {
    ($a:expr, $b:expr, $carry:expr) => {{
        let a = $a;
        let carry = $carry;
        let sum = a.wrapping_add($b).wrapping_add(carry.into());
        (sum, (sum < a) | (sum == a) & carry)
    }};
}

fn add_with_carry(instruction: &Instruction) -> Option<Operation> {
    let subtracts = instruction.has(Modifier::Sub);
    let ty = instruction.ty();
    by_width!(ty, [u32 u64], |T| vector(move |a: T, b: T, carry: bool| {
        carrying_add!(a, if subtracts { !b } else { b }, carry)
    }))
}

fn multiply_with_carry(instruction: &Instruction) -> Option<Operation> {
    let ty = instruction.ty();
    let dropped = if instruction.has(Modifier::Hi) { ty.bits() } else { 0 };
    let words = by_type!(ty, [i32 u32], |T| inlined!(|a: T, b: T, c: u32, carry: bool| {
        carrying_add!((a.to_bits().wrapping_mul(b.to_bits()) >> dropped) as u32, c, carry)
    }));
    words.or_else(|| {
        by_type!(ty, [i64 u64], |T| lane_by_lane(move |a: T, b: T, c: u64, carry: bool| {
            carrying_add!((i128::from(a).wrapping_mul(b.into()) >> dropped) as u64, c, carry)
        }))
    })
}

/// `IMUL` and `IMAD`.
fn multiply(instruction: &Instruction) -> Option<Operation> {
    let ty = instruction.ty();
    let [high, wide, narrow, saturate] =
        [Modifier::Hi, Modifier::Wide, Modifier::M24, Modifier::Sat].map(|modifier| instruction.has(modifier));
    if wide && (high || narrow || ty.widened() == ty) || narrow && ty.bits() != 32 {
        return None;
    }
    let (least, greatest) = if saturate { limits(instruction.result_type(0)?) } else { (i128::MIN, i128::MAX) };
    let factor = move |value: i128| match (narrow, ty.is_signed()) {
        (false, _) => value,
        (true, true) => value << 104 >> 104,
        (true, false) => value & 0xff_ffff,
    };
    let dropped = u32::from(high) * if narrow { 16 } else { ty.bits() };
    let common = if saturate || narrow && high { None } else { common_multiply(instruction) };
    Some(common.unwrap_or_else(|| {
        scalar(instruction, move |[a, b, c, _]| {
            (factor(a).wrapping_mul(factor(b)) >> dropped).wrapping_add(c).clamp(least, greatest)
        })
    }))
}

/// The products that kernels use most. `IMUL` shares some of `IMAD`'s, since an absent source reads as zero.
fn common_multiply(instruction: &Instruction) -> Option<Operation> {
    let ty = instruction.ty();
    let adds = instruction.opcode == Opcode::Imad;
    match instruction.modifiers.which(&[Modifier::Hi, Modifier::Wide, Modifier::M24]) {
        Some(Modifier::Hi) => by_type!(ty, [i32 u32], |T| vector(|a: T, b: T, c: u32| {
            ((a.to_bits().wrapping_mul(b.to_bits()) >> 32) as u32).wrapping_add(c)
        })),
        Some(Modifier::Wide) if ty.bits() == 16 => by_type!(ty, [i16 u16], |T| {
            vector(|a: T, b: T, c: i32| i32::from(a).wrapping_mul(b.into()).wrapping_add(c))
        }),
        Some(Modifier::Wide) => by_type!(ty, [i32 u32], |T| match adds {
            true => vector(|a: T, b: T, c: u64| add_pairs(a.to_bits().wrapping_mul(b.to_bits()), c)),
            false => vector(|a: T, b: T| a.to_bits().wrapping_mul(b.to_bits())),
        }),
        Some(_) => {
            by_type!(ty, [i32 u32], |T| vector(|a: T, b: T, c: T| (a << 8 >> 8).wrapping_mul(b << 8 >> 8).wrapping_add(c)))
        }
        None => match (ty.bits(), adds) {
            (32, false) => Some(vector(u32::wrapping_mul)),
            (32, true) => Some(vector(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c))),
            (64, false) => Some(vector(u64::wrapping_mul)),
            (64, true) => Some(vector(|a: u64, b: u64, c: u64| add_pairs(a.wrapping_mul(b), c))),
            _ => by_type!(ty, [i16 u16], |T| vector(|a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c))),
        },
    }
}

fn shift_and_add(instruction: &Instruction) -> Option<Operation> {
    let ty = instruction.ty();
    let shift = immediate(instruction, 2)?.min(64) as u32;
    let common = match (ty.bits(), instruction.has(Modifier::Wide)) {
        _ if shift >= 32 => None,
        (32, false) => Some(vector(move |a: u32, b: u32| a.wrapping_shl(shift).wrapping_add(b))),
        (32, true) | (64, _) if ty.widened().bits() == 64 => by_type!(ty, [i32 u32 i64 u64], |T| {
            vector(move |a: T, b: u64| add_pairs(shift_pair_left(a.to_bits(), shift), b))
        }),
        _ => None,
    };
    Some(common.unwrap_or_else(|| scalar(instruction, move |[a, b, ..]| (a << shift).wrapping_add(b))))
}

/// `a << count` for a count below 32, by words.
#[inline(always)]
pub fn shift_pair_left(a: u64, count: u32) -> u64 {
    let low = a as u32;
    let high = (a >> 32) as u32;
    u64::from_words(low.wrapping_shl(count), high.wrapping_shl(count) | (low >> 1).wrapping_shr(!count))
}

/// The low word of a whole number below 2^51, by a sum that vector units have, unlike the saturating cast.
#[inline(always)]
pub fn low_word(whole: f64) -> u32 {
    (whole + (3_u64 << 51) as f64).to_bits() as u32
}

/// Both the quotient and the remainder of a division by zero are all ones.
fn divide(instruction: &Instruction) -> Option<Operation> {
    let is_remainder = instruction.opcode == Opcode::Irem;
    // A double holds a quotient of words closely enough that truncating it is exact.
    let words = by_type!(instruction.ty(), [i32 u32], |T| inlined!(|a: T, b: T| {
        let quotient = low_word((f64::from(a) / f64::from(b)).trunc()) as T;
        let result = if is_remainder { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient };
        if b == 0 { !0 } else { result }
    }));
    words.or_else(|| {
        by_type!(instruction.ty(), [i16 u16 i64 u64], |T| lane_by_lane(move |a: T, b: T| match (b, is_remainder) {
            (0, _) => !0,
            (_, true) => a.wrapping_rem(b),
            (_, false) => a.wrapping_div(b),
        }))
    })
}

/// `IMNMX` on numbers of any width.
fn min_max_function(instruction: &Instruction) -> Option<impl Fn(i128, i128) -> i128 + use<>> {
    let is_min = instruction.modifiers.which(&[Modifier::Min, Modifier::Max])? == Modifier::Min;
    let floor = if instruction.has(Modifier::Relu) { 0 } else { i128::MIN };
    Some(move |a: i128, b: i128| if is_min { a.min(b) } else { a.max(b) }.max(floor))
}

fn min_max(instruction: &Instruction) -> Option<Operation> {
    let min_max = min_max_function(instruction)?;
    let is_min = instruction.has(Modifier::Min);
    if instruction.has(Modifier::Relu) {
        return Some(scalar(instruction, move |[a, b, ..]| min_max(a, b)));
    }
    by_type!(instruction.ty(), [i16 u16 i32 u32 i64 u64], |T| {
        vector(move |a: T, b: T| if (a < b) == is_min { a } else { b })
    })
}

/// Sums and extremes of two halves at once.
fn packed(instruction: &Instruction) -> Option<Operation> {
    let half = if instruction.ty().is_signed() { Type::S16 } else { Type::U16 };
    let function: ScalarFn = match instruction.opcode {
        Opcode::Iadd if !instruction.has(Modifier::Sat) => Box::new(|[a, b, c, _]| a + b + c),
        Opcode::Imnmx => {
            min_max_function(instruction).map(|min_max| Box::new(move |[a, b, ..]: [_; 4]| min_max(a, b)))?
        }
        _ => return None,
    };
    Some(scalar(instruction, move |sources| {
        let part = |start: u32| (function(sources.map(|source| wrap(source >> start, half))) & 0xffff) << start;
        part(16) | part(0)
    }))
}

/// Part `index` of a word that holds parts of `bits` bits.
#[inline(always)]
pub fn part(word: u32, index: u32, bits: u32, signed: bool) -> i32 {
    let extended = (word.wrapping_shl(32 - bits * (index + 1)) as i32).wrapping_shr(32 - bits);
    extended & if signed { -1 } else { u32::MAX.wrapping_shr(32 - bits) as i32 }
}

fn dot_product(instruction: &Instruction) -> Option<Operation> {
    let [a_signed, b_signed] = [0, 1].map(|at| instruction.types[at].is_signed());
    let first_byte = if instruction.has(Modifier::Hi) { 2 } else { 0 };
    Some(match instruction.modifiers.which(&[Modifier::X2, Modifier::X4])? {
        Modifier::X4 => inlined!(|a: u32, b: u32, c: i32| {
            let term = |at| part(a, at, 8, a_signed) * part(b, at, 8, b_signed);
            c.wrapping_add(term(0) + term(1) + term(2) + term(3))
        }),
        _ => inlined!(|a: u32, b: u32, c: i32| {
            let term = |at| part(a, at, 16, a_signed) * part(b, first_byte + at, 8, b_signed);
            c.wrapping_add(term(0) + term(1))
        }),
    })
}
