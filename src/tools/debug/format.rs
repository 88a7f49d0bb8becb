//! Values, and how the debugger shows them.

use std::cmp::Ordering;

use crate::{diagnostic::Diagnostic, isa::Type};

/// What follows the `/` of `print` and `x`.
#[derive(Clone, Copy)]
pub enum Style {
    Hexadecimal,
    Signed,
    Unsigned,
    Float,
    As(Type),
}

impl Style {
    pub fn parse(text: &str) -> Result<Option<Self>, Diagnostic> {
        Ok(Some(match (text, Type::named(text)) {
            ("", _) => return Ok(None),
            ("x", _) => Self::Hexadecimal,
            ("d", _) => Self::Signed,
            ("u", _) => Self::Unsigned,
            ("f", _) => Self::Float,
            (_, Some(ty)) if ty.bits() >= 8 => Self::As(ty),
            _ => {
                return Err(
                    Diagnostic::error(format!("unknown style `/{text}`")).help("use x, d, u, f or a type such as f16")
                );
            }
        }))
    }
}

#[derive(Clone, Copy)]
pub struct Typed {
    pub ty: Type,
    pub bits: u128,
}

impl Typed {
    pub fn new(ty: Type, bits: u128) -> Self {
        Self { ty, bits: bits & u128::MAX >> (128 - ty.bits()) }
    }

    fn signed(self) -> i128 {
        let spare_bits = 128 - self.ty.bits();
        (self.bits << spare_bits) as i128 >> spare_bits
    }

    /// Compilers keep signed and unsigned values alike in `.b32` registers, and small negative ones are the more common.
    pub fn integer(self) -> i128 {
        if self.ty.is_unsigned() || self.ty == Type::Pred { self.bits as i128 } else { self.signed() }
    }

    fn float(self) -> f64 {
        match self.ty.bits() {
            _ if self.ty == Type::Bf16 => half::bf16::from_bits(self.bits as u16).into(),
            16 => half::f16::from_bits(self.bits as u16).into(),
            32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits as u64),
        }
    }

    /// Floats are compared at the narrower precision, so that `%f1 == 0.1` can hold; integers of different widths by the
    /// bits of the narrower if those are equal, so that `%r1 == 0xffffffff` can.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        let real = |value: Self| if value.ty.is_float() { value.float() } else { value.integer() as f64 };
        match (self.ty, other.ty) {
            (Type::F32, _) | (_, Type::F32) => (real(self) as f32).partial_cmp(&(real(other) as f32)),
            (a, b) if a.is_float() || b.is_float() => real(self).partial_cmp(&real(other)),
            _ if self.bits == other.bits => Some(Ordering::Equal),
            _ => Some(self.integer().cmp(&other.integer())),
        }
    }

    pub fn show(self, style: Option<Style>) -> String {
        let is_packed = self.ty.name().contains('x') || self.ty.name().starts_with('e');
        match style {
            Some(Style::As(ty)) => Self::new(ty, self.bits).show(None),
            Some(Style::Hexadecimal) => format!("{:#x}", self.bits),
            Some(Style::Signed) => self.signed().to_string(),
            Some(Style::Unsigned) => self.bits.to_string(),
            Some(Style::Float) if self.ty.bits() < 64 => format!("{:?}", self.float() as f32),
            Some(Style::Float) => format!("{:?}", self.float()),
            None if is_packed || self.ty.is_untyped() && self.ty.bits() > 32 => self.show(Some(Style::Hexadecimal)),
            None if self.ty.is_float() => self.show(Some(Style::Float)),
            None => self.integer().to_string(),
        }
    }
}
