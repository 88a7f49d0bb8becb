//! Numbers as launch files, descriptions and flags write them.

use std::{fmt, str::FromStr};

use toml::de::DeValue;

const TOO_LARGE: &str = "this number does not fit in 64 bits";

/// `2` and `2.0` differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }

    pub(super) fn parse_integer(digits: &str, radix: u32) -> Result<Self, String> {
        match i128::from_str_radix(digits, radix) {
            Ok(value) if (i64::MIN.into()..=u64::MAX.into()).contains(&value) => Ok(Self::Integer(value)),
            _ => Err(TOO_LARGE.to_owned()),
        }
    }

    pub(super) fn parse_float(text: &str) -> Result<Self, String> {
        let value: f64 = text.parse().map_err(|_| format!("`{text}` is not a number"))?;
        let overflows = value.is_infinite() && text.contains(|character: char| character.is_ascii_digit());
        if overflows { Err(TOO_LARGE.to_owned()) } else { Ok(Self::Float(value)) }
    }
}

/// As TOML spells numbers, or as C does: `007`, `.5` and `2.` too.
impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match DeValue::parse(text).map(toml::Spanned::into_inner) {
            Ok(DeValue::Integer(integer)) => Self::parse_integer(integer.as_str(), integer.radix()),
            Ok(DeValue::Float(float)) => Self::parse_float(float.as_str()),
            _ => Self::parse_integer(text, 10).or_else(|_| Self::parse_float(text)),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
