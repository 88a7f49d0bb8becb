//! Conversions among integers and floats.

use super::{
    double::{QUIET, from_integer, pass_nan},
    float::canonical,
    format::{Direction, Format, Precision, saturate},
    half,
    integer::{low_word, part},
    lanewise::{Lane, Operation, by_type, inlined, limits, scalar, vector},
};
use crate::isa::{Instruction, Modifier, Opcode, Rounding, Type};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    let to = instruction.ty();
    let from = *instruction.types.last()?;
    let is_integer = |ty: Type| !ty.is_float() && !matches!(ty, Type::Pred | Type::B128 | Type::U16x2 | Type::S16x2);
    let is_single = |ty: Type| matches!(ty, Type::F16 | Type::Bf16 | Type::F32 | Type::F64);
    match instruction.opcode {
        Opcode::I2i if is_integer(to) && is_integer(from) => Some(integer_to_integer(instruction, to, from)),
        Opcode::I2f if is_single(to) && is_integer(from) => Some(integer_to_float(instruction, to, from)),
        Opcode::F2i if is_integer(to) && is_single(from) => Some(float_to_integer(instruction, to, from)),
        Opcode::F2f if to.is_packed_float() => to_packed(instruction, to, from),
        Opcode::F2f if instruction.sources.len() > 1 || !is_single(from) => None,
        Opcode::F2f if to == Type::Tf32 && from == Type::F32 => to_tensor_float(instruction),
        Opcode::F2f if to == Type::F64 => Some(to_double(instruction, from)),
        Opcode::F2f if is_single(to) && from == Type::F64 => from_double(instruction, to),
        Opcode::F2f if is_single(to) => between_narrow(instruction, to, from),
        Opcode::I2ip if is_integer(to) && to.bits() <= 16 => Some(pack_integers(instruction, to)),
        _ => None,
    }
}

fn integer_to_integer(instruction: &Instruction, to: Type, from: Type) -> Operation {
    if instruction.has(Modifier::Sat) {
        let (least, greatest) = limits(to);
        return scalar(instruction, move |[a, ..]| a.clamp(least, greatest));
    }
    let [(to_bits, to_signed), (from_bits, from_signed)] = [to, from].map(|ty| (ty.bits().min(32), ty.is_signed()));
    let common = match to.bits() {
        64 => by_type!(from, [i8 u8 i16 u16 i32 u32], |T| vector(<T as Lane>::to_bits)),
        _ => Some(vector(move |a: u32| part(part(a, 0, from_bits, from_signed) as u32, 0, to_bits, to_signed))),
    };
    common.unwrap_or_else(|| scalar(instruction, |[a, ..]| a))
}

fn integer_to_float(instruction: &Instruction, to: Type, from: Type) -> Operation {
    let rounding = instruction.modifiers.rounding();
    let saturates = instruction.has(Modifier::Sat);
    let common = match to {
        _ if saturates || rounding != Rounding::NearestEven => None,
        Type::F32 => by_type!(from, [i8 u8 i16 u16 i32 u32 i64 u64], |T| vector(|a: T| a as f32)),
        Type::F64 => by_type!(from, [i32 u32 i64 u64], |T| vector(|a: T| a as f64)),
        _ => None,
    };
    common.unwrap_or_else(|| match Precision::of(instruction, to) {
        Some(p) => scalar(instruction, move |[a, ..]| {
            let high = (a >> 32) as i64 as f64 * (1_u64 << 32) as f64;
            let low = f64::from(a as u32);
            p.round(Direction::of(Rounding::NearestEven).sum(high, low)).into()
        }),
        None => scalar(instruction, move |[a, ..]| {
            let x = from_integer(a, rounding);
            if saturates { saturate(x) } else { x }.to_bits().into()
        }),
    })
}

/// A source's precision. `.FTZ` speaks only of floats of 32 bits.
fn source_precision(instruction: &Instruction, from: Type) -> Option<Precision> {
    Precision::of(instruction, from).map(|p| Precision { flush: p.flush && from == Type::F32, ..p })
}

/// NaN gives 0, or the top bit alone where either type has 64 bits.
fn float_to_integer(instruction: &Instruction, to: Type, from: Type) -> Operation {
    let direction = Direction::of(instruction.modifiers.rounding());
    let (least, greatest) = limits(to);
    let top_bit = if to.is_signed() { least } else { greatest / 2 + 1 };
    let for_nan = if from == Type::F64 { top_bit } else { 0 };
    let bounds = (least as f64, greatest as f64, for_nan as u32);
    let signed = to.is_signed();
    match source_precision(instruction, from) {
        None if to.bits() == 64 => inlined!(|a: f64| to_pair(direction.whole(a), signed)),
        Some(p) if to.bits() == 64 => inlined!(|a: u32| to_pair(direction.whole(p.read(a)), signed)),
        Some(p) if from == Type::F32 && !p.flush => inlined!(|a: f32| to_word(direction.whole(a.into()), bounds)),
        Some(p) => inlined!(|a: u32| to_word(direction.whole(p.read(a)), bounds)),
        None => inlined!(|a: f64| to_word(direction.whole(a), bounds)),
    }
}

#[inline(always)]
fn to_pair(whole: f64, signed: bool) -> u64 {
    let pair = if signed { whole as i64 as u64 } else { whole as u64 };
    if whole.is_nan() { 1 << 63 } else { pair }
}

#[inline(always)]
fn to_word(whole: f64, (least, greatest, for_nan): (f64, f64, u32)) -> u32 {
    let at_least = if whole < least { least } else { whole };
    let word = low_word(if whole > greatest { greatest } else { at_least });
    if whole.is_nan() { for_nan } else { word }
}

/// A NaN keeps its sign and payload.
fn to_double(instruction: &Instruction, from: Type) -> Operation {
    let direction = Direction::of(instruction.modifiers.rounding());
    let [whole, saturates] = [Modifier::Rint, Modifier::Sat].map(|modifier| instruction.has(modifier));
    let Some(p) = source_precision(instruction, from) else {
        return inlined!(|a: f64| {
            let x = if whole { direction.whole(a) } else { a };
            let result = if whole { pass_nan(x, [a]) } else { a.to_bits() };
            if saturates { saturate(x).to_bits() } else { result }
        });
    };
    if from == Type::F32 && !(p.flush || saturates) {
        return inlined!(|a: f32| if a.is_nan() {
            widen_nan(Format::F32, a.to_bits())
        } else {
            f64::from(a).to_bits()
        });
    }
    scalar(instruction, move |[a, ..]| {
        let x = p.read(a as u32);
        let bits = match (saturates, x.is_nan()) {
            (true, _) => saturate(x).to_bits(),
            (false, true) => widen_nan(p.format, if p.flush { p.format.nan() } else { a as u32 }),
            (false, false) => x.to_bits(),
        };
        bits.into()
    })
}

#[inline(always)]
fn widen_nan(format: Format, bits: u32) -> u64 {
    let payload = u64::from(format.magnitude(bits)) << (52 - format.fraction_bits);
    u64::from(bits & format.sign != 0) << 63 | f64::INFINITY.to_bits() | QUIET | payload
}

/// A NaN keeps its sign and the top of its payload.
fn from_double(instruction: &Instruction, to: Type) -> Option<Operation> {
    let p = source_precision(instruction, to)?;
    if to == Type::F32 && instruction.modifiers.rounding() == Rounding::NearestEven && !(p.flush || p.saturate) {
        return Some(inlined!(|a: f64| if a.is_nan() { narrow_nan(Format::F32, a) } else { (a as f32).to_bits() }));
    }
    Some(scalar(instruction, move |[a, ..]| {
        let x = f64::from_bits(a as u64);
        if x.is_nan() && !p.saturate { narrow_nan(p.format, x) } else { p.round(x) }.into()
    }))
}

#[inline(always)]
fn narrow_nan(format: Format, x: f64) -> u32 {
    let magnitude = format.magnitude(((x.to_bits() | QUIET) >> (52 - format.fraction_bits)) as u32);
    magnitude | if x.is_sign_negative() { format.sign } else { 0 }
}

/// Whether a conversion between floats does no more than round to nearest.
fn is_plain(instruction: &Instruction) -> bool {
    use Modifier::*;
    instruction.modifiers.which(&[Rz, Rm, Rp, Rna, Rint, Ftz, Sat, Relu, Satfinite]).is_none()
}

fn between_narrow(instruction: &Instruction, to: Type, from: Type) -> Option<Operation> {
    let mut source = source_precision(instruction, from)?;
    let result = source_precision(instruction, to)?;
    // The H100 converts to f16 without flushing, which shows when a subnormal is rounded away from zero.
    source.flush &= to != Type::F16;
    let direction = result.direction;
    let whole = instruction.has(Modifier::Rint);
    let is_plain = is_plain(instruction);
    Some(match (to, from) {
        (Type::F32, Type::F32) if is_plain => vector(|a: u32| a),
        (Type::F32, Type::Bf16) if is_plain => vector(|a: u32| a << 16),
        (Type::F32, Type::F16) if is_plain => inlined!(|a: u32| canonical(half::widen(a))),
        (Type::F16, Type::F32) if is_plain => vector(half::narrow),
        (Type::Bf16, Type::F32) if is_plain => vector(half::narrow_to_bf16),
        (Type::F32, Type::F32) if result.saturate && !(whole || result.flush) => {
            inlined!(|a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 })
        }
        (Type::F32, Type::F32) if whole && !(result.flush || result.saturate) => {
            inlined!(|a: f32| canonical(direction.whole(a.into()) as f32))
        }
        _ if whole => inlined!(|a: u32| result.round(direction.whole(source.read(a)))),
        _ => inlined!(|a: u32| result.round(source.read(a))),
    })
}

/// From two floats, or from the halves of one packed value.
fn to_packed(instruction: &Instruction, to: Type, from: Type) -> Option<Operation> {
    let source = source_precision(instruction, from)?;
    let result = source_precision(instruction, to)?;
    let source_bits = source.format.bits();
    let result_bits = result.format.bits();
    match (from.is_packed_float(), instruction.sources.len()) {
        (false, 2) if from == Type::F32 => Some(match (to, is_plain(instruction)) {
            (Type::F16x2, true) => inlined!(|a: f32, b: f32| half::narrow(a) << 16 | half::narrow(b)),
            (Type::Bf16x2, true) => inlined!(|a: f32, b: f32| half::narrow_to_bf16(a) << 16 | half::narrow_to_bf16(b)),
            _ => inlined!(|a: u32, b: u32| result.round(source.read(a)) << result_bits | result.round(source.read(b))),
        }),
        (true, 1) => Some(inlined!(|a: u32| {
            result.round(source.read(a >> source_bits)) << result_bits | result.round(source.read(a))
        })),
        _ => None,
    }
}

/// `.RNA` is done with integers: it truncates a NaN, perhaps to infinity, and `.SATFINITE` then steps down from that.
fn to_tensor_float(instruction: &Instruction) -> Option<Operation> {
    const UNIT: u32 = 1 << 13;
    let p = Precision::of(instruction, Type::Tf32)?;
    if !instruction.has(Modifier::Rna) {
        return Some(inlined!(|a: f32| p.round(a.into()) * UNIT));
    }
    Some(inlined!(|a: f32| {
        let rounded = a.to_bits().wrapping_add(if a.is_finite() { UNIT / 2 } else { 0 }) & !(UNIT - 1);
        if p.finite & !f32::from_bits(rounded).is_finite() { rounded - UNIT } else { rounded }
    }))
}

fn pack_integers(instruction: &Instruction, to: Type) -> Operation {
    let (least, greatest) = limits(to);
    let bits = to.bits();
    let field = move |word: i128| i128::from(word as i32).clamp(least, greatest) & ((1 << bits) - 1);
    scalar(instruction, move |[a, b, c, _]| (c << bits | field(a)) << bits | field(b))
}
