//! C's format strings, for a kernel's `printf`.

use crate::diagnostic::Diagnostic;

/// Widths and precisions are cut to this.
const WIDEST_FIELD: usize = 4096;

pub trait Arguments {
    type Error;

    fn next(&mut self, bytes: u32) -> Result<u64, Self::Error>;

    fn string(&mut self, address: u64) -> Result<Vec<u8>, Self::Error>;
}

/// What stands between a `%` and its conversion letter.
struct Field {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    integer_bytes: u32,
    support: Support,
}

/// What a GPU makes of a conversion, as seen on an H100.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Support {
    Full,
    /// It prints the conversion as it is written.
    Verbatim,
    /// It garbles what follows. C's output is given instead.
    Garbled,
}

pub struct Formatted {
    pub text: Vec<u8>,
    /// About the first conversion that a GPU does not support.
    pub warning: Option<Diagnostic>,
}

pub fn format<A: Arguments>(mut format: &[u8], pointer_bytes: u32, arguments: &mut A) -> Result<Formatted, A::Error> {
    let mut text = Vec::new();
    let mut warning = None;
    loop {
        text.extend(take(&mut format, |byte| byte != b'%'));
        let start = format;
        if format.split_off_first().is_none() {
            return Ok(Formatted { text, warning });
        }
        let field = Field::parse(&mut format, pointer_bytes, arguments)?;
        let letter = format.split_off_first().copied().unwrap_or_default();
        let written = &start[..start.len() - format.len()];
        let converted = match letter {
            b'%' => b"%".to_vec(),
            b'c' => field.pad("", &[arguments.next(4)? as u8], false),
            b's' => {
                let string = match arguments.next(pointer_bytes)? {
                    0 => b"(null)".to_vec(),
                    address => arguments.string(address)?,
                };
                field.pad("", &string[..string.len().min(field.precision.unwrap_or(usize::MAX))], false)
            }
            b'p' => match arguments.next(pointer_bytes)? {
                0 => field.pad("", b"(nil)", false),
                address => field.pad("0x", format!("{address:x}").as_bytes(), true),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                field.integer(letter, arguments.next(field.integer_bytes.max(4))?)
            }
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                field.float(letter, f64::from_bits(arguments.next(8)?))
            }
            _ => written.to_vec(),
        };
        text.extend(if field.support == Support::Verbatim { written } else { &converted });
        warning = warning.or_else(|| warn(field.support, written));
    }
}

fn warn(support: Support, conversion: &[u8]) -> Option<Diagnostic> {
    let help = match support {
        Support::Full => return None,
        Support::Verbatim => {
            "it is printed as it is written; use a fixed precision, and `%f` for any floating-point value"
        }
        Support::Garbled => {
            "C's output is shown, but a GPU garbles what follows; cast the value, and use `%d`, `%u` or `%llu`"
        }
    };
    Some(Diagnostic::warning(format!("a GPU's `printf` does not support `{}`", conversion.escape_ascii())).help(help))
}

fn take<'a>(text: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let length = text.iter().take_while(|&&byte| wanted(byte)).count();
    text.split_off(..length).unwrap_or_default()
}

/// Digits, or `*` for an argument.
fn number<A: Arguments>(format: &mut &[u8], arguments: &mut A) -> Result<isize, A::Error> {
    const WIDEST: isize = WIDEST_FIELD as isize;
    if let Some(rest) = format.strip_prefix(b"*") {
        *format = rest;
        return Ok((arguments.next(4)? as i32 as isize).clamp(-WIDEST, WIDEST));
    }
    let digits = take(format, |byte| byte.is_ascii_digit());
    Ok(digits.iter().fold(0, |number, digit| (10 * number + isize::from(digit - b'0')).min(WIDEST)))
}

impl Field {
    fn parse<A: Arguments>(format: &mut &[u8], pointer_bytes: u32, arguments: &mut A) -> Result<Self, A::Error> {
        let mut flags = take(format, |byte| b"-+ #0".contains(&byte)).to_vec();
        let width = number(format, arguments)?;
        if width < 0 {
            flags.push(b'-');
        }
        let has_precision = !take(format, |byte| byte == b'.').is_empty();
        let is_precision_an_argument = format.starts_with(b"*");
        let precision = if has_precision { usize::try_from(number(format, arguments)?).ok() } else { None };
        let (integer_bytes, support) = match take(format, |byte| b"hljztL".contains(&byte)) {
            b"" => (4, Support::Full),
            b"h" => (2, Support::Full),
            b"l" => (pointer_bytes, Support::Full),
            b"ll" => (8, Support::Full),
            b"L" => (8, Support::Verbatim),
            b"hh" => (1, Support::Garbled),
            b"z" | b"t" => (pointer_bytes, Support::Garbled),
            _ => (8, Support::Garbled),
        };
        let support = if is_precision_an_argument { Support::Verbatim } else { support };
        Ok(Self { flags, width: width.unsigned_abs(), precision, integer_bytes, support })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match is_negative {
            true => "-",
            false if self.has(b'+') => "+",
            false if self.has(b' ') => " ",
            false => "",
        }
    }

    fn pad(&self, prefix: &str, body: &[u8], takes_zeros: bool) -> Vec<u8> {
        let fill = |byte| vec![byte; self.width.saturating_sub(prefix.len() + body.len())];
        if self.has(b'-') {
            [prefix.as_bytes(), body, &fill(b' ')].concat()
        } else if self.has(b'0') && takes_zeros {
            [prefix.as_bytes(), &fill(b'0'), body].concat()
        } else {
            [&fill(b' '), prefix.as_bytes(), body].concat()
        }
    }

    fn integer(&self, letter: u8, bits: u64) -> Vec<u8> {
        let spare_bits = 64 - 8 * self.integer_bytes;
        let signed = (bits << spare_bits) as i64 >> spare_bits;
        let unsigned = bits << spare_bits >> spare_bits;
        let marked = |prefix| if self.has(b'#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match letter {
            b'u' => ("", unsigned.to_string()),
            b'o' => ("", format!("{}{unsigned:o}", marked("0"))),
            b'x' => (marked("0x"), format!("{unsigned:x}")),
            b'X' => (marked("0X"), format!("{unsigned:X}")),
            _ => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
        };
        let digits = match self.precision {
            Some(0) if unsigned == 0 => String::new(),
            least => format!("{digits:0>0$}", least.unwrap_or(0)),
        };
        self.pad(prefix, digits.as_bytes(), self.precision.is_none())
    }

    fn float(&self, letter: u8, value: f64) -> Vec<u8> {
        let magnitude = value.abs();
        let precision = self.precision.unwrap_or(6);
        let mut prefix = self.sign(value.is_sign_negative()).to_owned();
        let mut body = match letter.to_ascii_lowercase() {
            _ if value.is_nan() => "nan".into(),
            _ if value.is_infinite() => "inf".into(),
            b'f' => self.with_point(format!("{magnitude:.precision$}")),
            b'e' => {
                let (digits, exponent) = scientific(magnitude, precision);
                format!("{}e{exponent:+03}", self.with_point(digits))
            }
            b'g' => self.shortest(magnitude, precision.max(1)),
            _ => {
                prefix += "0x";
                self.hexadecimal(magnitude)
            }
        };
        if letter.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            body.make_ascii_uppercase();
        }
        self.pad(&prefix, body.as_bytes(), value.is_finite())
    }

    fn with_point(&self, digits: String) -> String {
        if self.has(b'#') && !digits.contains('.') { digits + "." } else { digits }
    }

    /// `%g`.
    fn shortest(&self, magnitude: f64, significant: usize) -> String {
        let trimmed = |digits: String| match digits.contains('.') && !self.has(b'#') {
            true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => self.with_point(digits),
        };
        let (digits, exponent) = scientific(magnitude, significant - 1);
        match usize::try_from(significant as i32 - 1 - exponent) {
            Ok(decimals) if exponent >= -4 => trimmed(format!("{magnitude:.decimals$}")),
            _ => format!("{}e{exponent:+03}", trimmed(digits)),
        }
    }

    /// `%a`, without its `0x`.
    fn hexadecimal(&self, magnitude: f64) -> String {
        const DIGITS: usize = 13;
        let biased = (magnitude.to_bits() >> 52) as i32;
        let fraction = magnitude.to_bits() & ((1 << 52) - 1);
        let exponent = if magnitude == 0.0 { 0 } else { biased.max(1) - 1023 };
        let unit = (1_u64 << (4 * DIGITS.saturating_sub(self.precision.unwrap_or(DIGITS)))) as f64;
        let significand = (((u64::from(biased != 0) << 52 | fraction) as f64 / unit).round_ties_even() * unit) as u64;
        let fraction = format!("{:013x}", significand & ((1 << 52) - 1));
        let fraction = format!("{:0<1$}", fraction.trim_end_matches('0'), self.precision.unwrap_or(0));
        let point = if fraction.is_empty() && !self.has(b'#') { "" } else { "." };
        format!("{}{point}{fraction}p{exponent:+}", significand >> 52)
    }
}

fn scientific(magnitude: f64, precision: usize) -> (String, i32) {
    let text = format!("{magnitude:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Arguments for std::slice::Iter<'_, u64> {
        type Error = ();

        fn next(&mut self, bytes: u32) -> Result<u64, ()> {
            Iterator::next(self).map(|bits| bits & u64::MAX >> (64 - 8 * bytes)).ok_or(())
        }

        fn string(&mut self, _: u64) -> Result<Vec<u8>, ()> {
            Ok(b"warp".to_vec())
        }
    }

    fn printed(text: &str, arguments: &[u64]) -> String {
        String::from_utf8(format(text.as_bytes(), 8, &mut arguments.iter()).unwrap().text).unwrap()
    }

    #[test]
    fn integers() {
        let minus_one = u64::MAX;
        assert_eq!(printed("%d %u %lld %hx", &[minus_one; 4]), "-1 4294967295 -1 ffff");
        assert_eq!(
            printed("[%-4d][%+05d][%#x][%#o][%6.3d][%.0d]", &[7, 7, 255, 8, 7, 0]),
            "[7   ][+0007][0xff][010][   007][]"
        );
        assert_eq!(printed("[%*d]", &[-3_i64 as u64, 5]), "[5  ]");
    }

    #[test]
    fn floats() {
        let floats =
            |text, values: &[f64]| printed(text, &values.iter().map(|value| value.to_bits()).collect::<Vec<_>>());
        assert_eq!(floats("%f %.0f %08.2f %E", &[1.5, 2.5, -3.256, 1234.5]), "1.500000 2 -0003.26 1.234500E+03");
        assert_eq!(floats("%g %g %g %g %g", &[100000.0, 1e6, 0.0001, 1.5e-5, 0.0]), "100000 1e+06 0.0001 1.5e-05 0");
        assert_eq!(floats("%a %.1a %05f %F", &[3.0, 1.99, f64::INFINITY, f64::NAN]), "0x1.8p+1 0x2.0p+0   inf NAN");
    }

    #[test]
    fn text_and_what_is_not_a_directive() {
        assert_eq!(printed("%6s|%.2s|%s|%c|100%%|%q|%", &[1, 1, 0, 65]), "  warp|wa|(null)|A|100%|%q|%");
    }
}
