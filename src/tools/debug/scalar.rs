//! Single numbers: C's arithmetic on them, and how they are shown.

use std::{cmp::Ordering, str::FromStr};

use half::{bf16, f16};

use crate::{diagnostic::Diagnostic, isa::Type};

/// What follows the `/` of `print` and `x`.
#[derive(Clone, Copy)]
pub enum PrintFormat {
    Natural,
    Hexadecimal,
    Signed,
    Unsigned,
    Float,
    As(Type),
}

impl FromStr for PrintFormat {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        match (text, Type::named(text)) {
            ("", _) => Ok(Self::Natural),
            ("x", _) => Ok(Self::Hexadecimal),
            ("d", _) => Ok(Self::Signed),
            ("u", _) => Ok(Self::Unsigned),
            ("f", _) => Ok(Self::Float),
            (_, Some(ty)) if ty.bits() >= 8 => Ok(Self::As(ty)),
            _ => {
                Err(Diagnostic::error(format!("unknown format `/{text}`")).help("use x, d, u, f or a type such as f16"))
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy)]
pub struct ScalarValue {
    pub ty: Type,
    pub bits: u128,
}

impl ScalarValue {
    pub fn new(ty: Type, bits: u128) -> Self {
        Self { ty, bits: bits & u128::MAX >> (128 - ty.bits()) }
    }

    pub fn int(value: i32) -> Self {
        Self::new(Type::S32, value as u128)
    }

    /// An integer of the first type that holds it, as in C.
    pub fn from_integer(value: i128) -> Self {
        let types = [Type::S32, Type::S64, Type::U64].map(|ty| Self::new(ty, value as u128));
        types.into_iter().find(|scalar| scalar.integer() == value).unwrap_or(Self::new(Type::B128, value as u128))
    }

    fn from_float(ty: Type, value: f64) -> Self {
        let bits = match ty {
            Type::F16 => f16::from_f64(value).to_bits().into(),
            Type::Bf16 => bf16::from_f64(value).to_bits().into(),
            Type::F64 => value.to_bits(),
            _ => (value as f32).to_bits().into(),
        };
        Self::new(ty, bits.into())
    }

    /// A C literal.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
        let hexadecimal = digits.strip_prefix("0x");
        if let Ok(value) = hexadecimal.map_or_else(|| digits.parse(), |digits| i128::from_str_radix(digits, 16)) {
            let is_unsigned = text.contains(['u', 'U']) || hexadecimal.is_some() && value > i32::MAX.into();
            let is_long = text.contains(['l', 'L']) || value > u32::MAX.into();
            return Some(match (is_unsigned, is_long) {
                (true, false) => Self::new(Type::U32, value as u128),
                (true, true) => Self::new(Type::U64, value as u128),
                (false, true) if value <= i64::MAX.into() => Self::new(Type::S64, value as u128),
                (false, _) => Self::from_integer(value),
            });
        }
        let (digits, ty) = text.strip_suffix('f').map_or((text, Type::F64), |digits| (digits, Type::F32));
        Some(Self::from_float(ty, digits.parse().ok()?))
    }

    fn signed(self) -> i128 {
        let spare_bits = 128 - self.ty.bits();
        (self.bits << spare_bits) as i128 >> spare_bits
    }

    /// Compilers keep signed and unsigned values alike in `.b32` registers, and small negative ones are the more common.
    pub fn integer(self) -> i128 {
        match self.ty {
            ty if ty.is_float() => self.bits_as_float() as i128,
            ty if ty.is_unsigned() || ty == Type::Pred => self.bits as i128,
            _ => self.signed(),
        }
    }

    fn float(self) -> f64 {
        if self.ty.is_float() { self.bits_as_float() } else { self.integer() as f64 }
    }

    fn bits_as_float(self) -> f64 {
        match self.ty.bits() {
            _ if self.ty == Type::Bf16 => bf16::from_bits(self.bits as u16).into(),
            16 => f16::from_bits(self.bits as u16).into(),
            32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits as u64),
        }
    }

    pub fn is_true(self) -> bool {
        self.float() != 0.0
    }

    /// As C converts, except that untyped bits take a float as a float of their width.
    pub fn convert(self, ty: Type) -> Self {
        match ty {
            _ if ty == self.ty => self,
            Type::Pred => Self::new(ty, self.is_true().into()),
            Type::B32 if self.ty.is_float() => Self { ty, ..self.convert(Type::F32) },
            Type::B64 if self.ty.is_float() => Self { ty, ..self.convert(Type::F64) },
            _ if ty.is_float() => Self::from_float(ty, self.float()),
            _ => Self::new(ty, self.integer() as u128),
        }
    }

    /// The type that C computes in.
    fn common_type(self, other: Self) -> Type {
        let rank = |ty: &Type| (ty.is_float(), ty.bits(), ty.is_unsigned(), ty.is_untyped());
        let widest = [self.ty, other.ty, Type::S32].into_iter().max_by_key(rank).unwrap_or(Type::S32);
        if widest.is_float() && widest != Type::F64 { Type::F32 } else { widest }
    }

    pub fn negate(self) -> Self {
        match self.common_type(self) {
            ty if ty.is_float() => Self::from_float(ty, -self.float()),
            ty => Self::new(ty, self.integer().wrapping_neg() as u128),
        }
    }

    pub fn apply(self, operator: Operator, other: Self) -> Result<Self, Diagnostic> {
        let order = self.compare(other);
        let holds = match operator {
            Operator::Equal => order.is_some_and(Ordering::is_eq),
            Operator::NotEqual => !order.is_some_and(Ordering::is_eq),
            Operator::Less => order.is_some_and(Ordering::is_lt),
            Operator::LessOrEqual => order.is_some_and(Ordering::is_le),
            Operator::Greater => order.is_some_and(Ordering::is_gt),
            Operator::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
            _ if self.ty.is_float() || other.ty.is_float() => return self.apply_to_floats(operator, other),
            _ => return self.apply_to_integers(operator, other),
        };
        Ok(Self::int(holds.into()))
    }

    fn apply_to_floats(self, operator: Operator, other: Self) -> Result<Self, Diagnostic> {
        let ty = self.common_type(other);
        let [a, b] = [self, other].map(|operand| operand.convert(ty).float());
        let result = match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            _ => return Err(Diagnostic::error("this operator takes integers, not floats")),
        };
        Ok(Self::from_float(ty, result))
    }

    fn apply_to_integers(self, operator: Operator, other: Self) -> Result<Self, Diagnostic> {
        let is_shift = matches!(operator, Operator::ShiftLeft | Operator::ShiftRight);
        let ty = self.common_type(if is_shift { self } else { other });
        let [a, b] = [self, other].map(|operand| operand.convert(ty).integer());
        let result = match operator {
            Operator::Divide | Operator::Remainder if b == 0 => return Err(Diagnostic::error("division by zero")),
            Operator::Add => a.wrapping_add(b),
            Operator::Subtract => a.wrapping_sub(b),
            Operator::Multiply => a.wrapping_mul(b),
            Operator::Divide => a.wrapping_div(b),
            Operator::Remainder => a.wrapping_rem(b),
            Operator::ShiftLeft => a << b.clamp(0, 127),
            Operator::ShiftRight => a >> b.clamp(0, 127),
            Operator::And => a & b,
            Operator::Or => a | b,
            _ => a ^ b,
        };
        Ok(Self::new(ty, result as u128))
    }

    /// Unlike in C, floats are compared at the narrower precision, so that `x == 0.1` can hold, and integers by their
    /// values, unless they have the same bits, so that `%r1 == 0xffffffff` can.
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self.ty, other.ty) {
            (Type::F32, _) | (_, Type::F32) => (self.float() as f32).partial_cmp(&(other.float() as f32)),
            (a, b) if a.is_float() || b.is_float() => self.float().partial_cmp(&other.float()),
            (a, b) if a.bits() == b.bits() && self.bits == other.bits => Some(Ordering::Equal),
            _ => Some(self.integer().cmp(&other.integer())),
        }
    }

    pub fn show(self, format: PrintFormat) -> String {
        let is_packed = self.ty.name().contains('x') || self.ty.name().starts_with('e');
        match format {
            PrintFormat::As(ty) => Self::new(ty, self.bits).show(PrintFormat::Natural),
            PrintFormat::Hexadecimal => format!("{:#x}", self.bits),
            PrintFormat::Signed => self.signed().to_string(),
            PrintFormat::Unsigned => self.bits.to_string(),
            PrintFormat::Float if self.ty.bits() < 64 => format!("{:?}", self.bits_as_float() as f32),
            PrintFormat::Float => format!("{:?}", self.bits_as_float()),
            PrintFormat::Natural if is_packed || self.ty.is_untyped() && self.ty.bits() > 32 => {
                self.show(PrintFormat::Hexadecimal)
            }
            PrintFormat::Natural if self.ty.is_float() => self.show(PrintFormat::Float),
            PrintFormat::Natural => self.integer().to_string(),
        }
    }
}
