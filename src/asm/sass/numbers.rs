//! Literals, and the bits that they stand for in each type.

use rustc_apfloat::{
    Float,
    ieee::{BFloat, Half},
};

use super::{
    ast::{Atom, Spanned, Sum, Term, span_of},
    mistake::{Mistake, Result},
    scope::{Scope, digits},
};
use crate::{diagnostic::Span, isa::Type};

/// A size or a number of things.
pub fn count<T: TryFrom<i128>>(sum: &Spanned<Sum>) -> Result<T> {
    let value = Scope::module().evaluate(&sum.it)?.value;
    value.try_into().map_err(|_| Mistake::new(sum.span, format!("{value} is out of range here")))
}

/// The bits of a value of type `ty`, of which there may be at most `width`.
///
/// For a float, a decimal is its value and a hexadecimal its bits.
pub fn immediate(sum: &[Term], ty: Type, width: u32, scope: &Scope) -> Result<u64> {
    let span = span_of(sum);
    if let [Term { minus, atom }] = sum
        && let Some(decimal) = float_literal(atom.it, ty)
    {
        return float(&format!("{}{decimal}", if *minus { "-" } else { "" }), ty, span);
    }
    let value = scope.evaluate(sum)?.value;
    if ty.is_float() && (value < 0 || sum.len() > 1) {
        return Err(Mistake::new(span, "a float is one decimal, or its bits in hexadecimal"));
    }
    if !(-1 << (width - 1)..1 << width).contains(&value) {
        return Err(Mistake::new(span, format!("{value} does not fit in {width} bits")));
    }
    Ok(value as u64 & ty.immediate_mask())
}

fn float_literal(atom: Atom<'_>, ty: Type) -> Option<&str> {
    match atom {
        Atom::Float(decimal) => Some(decimal),
        Atom::Word("INF") => Some("inf"),
        Atom::Word("RZ") if ty.is_float() => Some("0"),
        Atom::Integer(literal) if ty.is_float() && digits(literal).1 == 10 => Some(literal),
        _ => None,
    }
}

fn float(decimal: &str, ty: Type, span: Span) -> Result<u64> {
    fn narrow<F: Float>(decimal: &str) -> Option<(u64, bool)> {
        decimal.parse().ok().map(|value: F| (value.to_bits() as u64, value.is_finite()))
    }
    let parsed = match ty {
        // `MOV` and `STG` have no float types, so a float is taken to be of their width.
        Type::F32 | Type::Tf32 | Type::B32 => decimal.parse().ok().map(|it: f32| (it.to_bits().into(), it.is_finite())),
        Type::F64 | Type::B64 => decimal.parse().ok().map(|it: f64| (it.to_bits(), it.is_finite())),
        Type::F16 => narrow::<Half>(decimal),
        Type::Bf16 => narrow::<BFloat>(decimal),
        _ if decimal == "0" => return Ok(0),
        _ if ty.is_float() => {
            return Err(Mistake::new(span, format!("write a `.{}` as its bits, in hexadecimal", ty.suffix())));
        }
        _ => return Err(Mistake::new(span, format!("a `.{}` is not a float", ty.suffix()))),
    };
    match parsed {
        Some((bits, is_finite)) if is_finite || decimal.ends_with("inf") => Ok(bits),
        _ => {
            Err(Mistake::new(span, format!("this number is too large for a `.{}`", ty.suffix()))
                .help("infinity is `INF`"))
        }
    }
}
