//! Operands as `eval` reads and shows them.

use crate::{
    asm::ptx::syntax::Constant,
    isa::{
        Rounding, Type,
        semantics::{Format, Precision, wrap},
    },
};

/// The type of each part of a packed value, and how many parts there are.
fn parts(ty: Type) -> (Type, u32) {
    match ty {
        Type::U16x2 => (Type::U16, 2),
        Type::S16x2 => (Type::S16, 2),
        Type::F16x2 => (Type::F16, 2),
        Type::Bf16x2 => (Type::Bf16, 2),
        Type::E4m3x2 => (Type::E4m3, 2),
        Type::E5m2x2 => (Type::E5m2, 2),
        Type::Tf32 => (Type::F32, 1),
        _ => (ty, 1),
    }
}

/// The bits of a literal. Hexadecimal gives a float's bits, and a number for a packed float fills both halves.
pub fn encode(constant: Constant, is_hexadecimal: bool, ty: Type) -> Result<u64, String> {
    let integer = match constant {
        Constant::Signed(value) => i128::from(value),
        Constant::Unsigned(value) => value.into(),
        Constant::Single(bits) if matches!(ty, Type::F32 | Type::Tf32 | Type::B32) => return Ok(bits.into()),
        Constant::Single(bits) => return encode_float(f32::from_bits(bits).into(), ty),
        Constant::Double(value) => return encode_float(value, ty),
    };
    match ty {
        Type::Pred => Ok((integer != 0).into()),
        _ if ty.is_float() && !is_hexadecimal => encode_float(integer as f64, ty),
        _ if (-1 << (ty.bits() - 1)..1 << ty.bits()).contains(&integer) => Ok(own_bits(integer as u64, ty)),
        _ => Err(format!("this does not fit in `.{}`", ty.name())),
    }
}

fn encode_float(value: f64, ty: Type) -> Result<u64, String> {
    let (part, count) = parts(if ty == Type::B32 { Type::F32 } else { ty });
    if matches!(ty, Type::F64 | Type::B64) {
        return Ok(value.to_bits());
    }
    let format = Format::of(part).ok_or_else(|| format!("`.{}` takes a whole number here", ty.name()))?;
    let bits = u64::from(Precision::plain(format, Rounding::NearestEven).round(value));
    Ok((0..count).fold(0, |packed, _| packed << part.bits() | bits))
}

/// Clears whatever lies above a type's bits.
pub fn own_bits(bits: u64, ty: Type) -> u64 {
    bits & u64::MAX >> (64 - ty.bits())
}

pub fn hexadecimal(bits: u64, ty: Type) -> String {
    format!("0x{bits:0digits$x}", digits = ty.bits().div_ceil(4) as usize)
}

/// A packed value is shown as PTX packs it, the lower half first.
pub fn decimal(bits: u64, ty: Type) -> String {
    let (part, count) = parts(ty);
    if count == 2 {
        return format!("{{{}, {}}}", decimal(bits, part), decimal(bits >> part.bits(), part));
    }
    match (part, Format::of(part)) {
        (Type::Pred, _) => (bits != 0).to_string(),
        (Type::F64, _) => format!("{:?}", f64::from_bits(bits)),
        (_, Some(format)) => format!("{:?}", format.widen(bits as u32) as f32),
        _ => wrap(bits.into(), part).to_string(),
    }
}
