//! Literals and the arithmetic of constant expressions, which is C's on 64-bit integers and doubles.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    /// The exact bits of a `0f` literal.
    Single(u32),
    Double(f64),
}

use Constant::*;

type Folded = Result<Constant, &'static str>;

impl Constant {
    pub fn parse(text: &str) -> Folded {
        const MALFORMED: &str = "this is not a number that PTX knows";
        let (prefix, rest) = text.split_at(text.len().min(2));
        let bits = |digits| u64::from_str_radix(rest, 16).ok().filter(|_| rest.len() == digits);
        let (digits, radix) = match prefix {
            "0f" | "0F" => return bits(8).map(|bits| Single(bits as u32)).ok_or("`0f` takes 8 hexadecimal digits"),
            "0d" | "0D" => {
                return bits(16).map(|bits| Double(f64::from_bits(bits))).ok_or("`0d` takes 16 hexadecimal digits");
            }
            "0x" | "0X" => (rest, 16),
            "0b" | "0B" => (rest, 2),
            _ if text.contains(['.', 'e', 'E']) => {
                let value: f64 = text.parse().map_err(|_| MALFORMED)?;
                return if value.is_finite() { Ok(Double(value)) } else { Err("this number does not fit in a double") };
            }
            _ => (text, if text.starts_with('0') { 8 } else { 10 }),
        };
        let unsigned = digits.strip_suffix('U');
        let value = u64::from_str_radix(unsigned.unwrap_or(digits), radix).map_err(|error| match error.kind() {
            std::num::IntErrorKind::PosOverflow => "this number does not fit in 64 bits",
            _ => MALFORMED,
        })?;
        Ok(if unsigned.is_none() && value <= i64::MAX as u64 { Signed(value as i64) } else { Unsigned(value) })
    }

    pub fn integer(self) -> Option<u64> {
        match self {
            Signed(value) => Some(value as u64),
            Unsigned(value) => Some(value),
            Single(_) | Double(_) => None,
        }
    }

    pub fn float(self) -> Option<f64> {
        match self {
            Single(bits) => Some(f32::from_bits(bits).into()),
            Double(value) => Some(value),
            Signed(_) | Unsigned(_) => None,
        }
    }

    /// Applies a prefix operator, or a cast such as `u64`.
    pub fn unary(self, operator: &str) -> Folded {
        let integer = self.integer().ok_or("this operator takes an integer");
        Ok(match (operator, self) {
            ("+", _) => self,
            ("-", Signed(value)) => Signed(value.wrapping_neg()),
            ("-", Unsigned(value)) => Unsigned(value.wrapping_neg()),
            ("-", Single(bits)) => Single(bits ^ 1 << 31),
            ("-", Double(value)) => Double(-value),
            ("!", _) => truth(integer? == 0),
            ("~", _) => Unsigned(!integer?),
            ("u64", _) => Unsigned(integer?),
            ("s64", _) => Signed(integer? as i64),
            _ => return Err("a constant can be cast only to `.s64` or `.u64`"),
        })
    }

    pub fn binary(self, operator: &str, right: Self) -> Folded {
        if let (Some(a), Some(b)) = (self.float(), right.float()) {
            return Ok(match operator {
                "+" => Double(a + b),
                "-" => Double(a - b),
                "*" => Double(a * b),
                "/" if b == 0.0 => return Err("this constant divides by zero"),
                "/" => Double(a / b),
                _ => compare(operator, a.partial_cmp(&b)).ok_or("this operator takes integers")?,
            });
        }
        let (a, b) = self.integer().zip(right.integer()).ok_or("an integer and a float do not mix in a constant")?;
        let signed = matches!((self, right), (Signed(_), Signed(_)));
        let common = |bits: u64| if signed { Signed(bits as i64) } else { Unsigned(bits) };
        Ok(match (operator, self) {
            ("+", _) => common(a.wrapping_add(b)),
            ("-", _) => common(a.wrapping_sub(b)),
            ("*", _) => common(a.wrapping_mul(b)),
            ("/" | "%", _) if b == 0 => return Err("this constant divides by zero"),
            ("/", _) if signed => Signed((a as i64).wrapping_div(b as i64)),
            ("/", _) => Unsigned(a / b),
            // Unlike C, PTX takes a remainder's operands as unsigned.
            ("%", _) => Unsigned(a % b),
            ("<<", Signed(a)) => Signed(a.wrapping_shl(b as u32)),
            ("<<", _) => Unsigned(a.wrapping_shl(b as u32)),
            (">>", Signed(a)) => Signed(a.wrapping_shr(b as u32)),
            (">>", _) => Unsigned(a.wrapping_shr(b as u32)),
            ("&", _) => common(a & b),
            ("|", _) => common(a | b),
            ("^", _) => common(a ^ b),
            ("&&", _) => truth(a != 0 && b != 0),
            ("||", _) => truth(a != 0 || b != 0),
            _ => compare(operator, Some(if signed { (a as i64).cmp(&(b as i64)) } else { a.cmp(&b) }))
                .ok_or("this is not an operator")?,
        })
    }

    /// `self ? yes : no`
    pub fn choose(self, yes: Self, no: Self) -> Folded {
        let chosen = if self.integer().ok_or("a condition is an integer")? != 0 { yes } else { no };
        match (yes, no) {
            (Signed(_), Signed(_)) | (Single(_) | Double(_), Single(_) | Double(_)) => Ok(chosen),
            (Signed(_) | Unsigned(_), Signed(_) | Unsigned(_)) => chosen.unary("u64"),
            _ => Err("an integer and a float do not mix in a constant"),
        }
    }
}

fn truth(holds: bool) -> Constant {
    Signed(holds.into())
}

fn compare(operator: &str, order: Option<Ordering>) -> Option<Constant> {
    Some(truth(match operator {
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => !order.is_some_and(Ordering::is_eq),
        "<" => order.is_some_and(Ordering::is_lt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">" => order.is_some_and(Ordering::is_gt),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    }))
}
