//! The numbers and units that NVIDIA's profilers print.

/// What a quantity measures, as far as it matters to matching it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Seconds,
    BytesPerSecond,
    Percent,
    /// A count, or a ratio of counts.
    Plain,
}

/// The things that are counted, which may take a prefix and a plural.
const COUNTED: [&str; 11] =
    ["byte", "cycle", "inst", "sector", "request", "warp", "block", "thread", "register", "branche", "branch"];

/// A value in seconds, bytes and whole things. The unit may stand in a column of its own or follow the digits.
pub fn quantity(value: &str, unit: &str) -> Option<(f64, Dimension)> {
    let end = value.rfind(|c: char| c.is_ascii_digit())? + 1;
    let (digits, suffix) = value.split_at(end);
    let (factor, dimension) = scale(if suffix.is_empty() { unit } else { suffix })?;
    Some((number(digits)? * factor, dimension))
}

/// Commas must separate thousands, so that a decimal comma is refused rather than misread.
fn number(digits: &str) -> Option<f64> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3) && !fraction.contains(',');
    digits.replace(',', "").parse().ok().filter(|value: &f64| is_grouped && value.is_finite() && *value >= 0.0)
}

fn scale(unit: &str) -> Option<(f64, Dimension)> {
    match unit.split_once('/') {
        _ if unit == "%" => Some((1.0, Dimension::Percent)),
        None => seconds(unit).map(|it| (it, Dimension::Seconds)).or(count(unit).map(|it| (it, Dimension::Plain))),
        Some((above, below)) => match seconds(below) {
            Some(time) if above.ends_with('B') || above.ends_with("byte") => {
                Some((count(above)? / time, Dimension::BytesPerSecond))
            }
            Some(_) => None,
            None => Some((count(above)? / count(below)?, Dimension::Plain)),
        },
    }
}

fn seconds(unit: &str) -> Option<f64> {
    match unit.strip_suffix("second").or(unit.strip_suffix('s'))? {
        "" => Some(1.0),
        "m" => Some(1e-3),
        "u" | "µ" => Some(1e-6),
        "n" => Some(1e-9),
        _ => None,
    }
}

/// Nsight Compute's `Kbyte` is 1000 bytes; nvprof's `KB` is 1024.
fn count(unit: &str) -> Option<f64> {
    let singular = unit.strip_suffix('s').unwrap_or(unit);
    let (prefix, base) = match unit.strip_suffix('B') {
        Some(prefix) => (prefix, 1024f64),
        None => (COUNTED.iter().find_map(|thing| singular.strip_suffix(thing)).unwrap_or(unit), 1000f64),
    };
    ["", "K", "M", "G", "T"].iter().position(|&known| known == prefix).map(|power| base.powi(power as i32))
}

#[cfg(test)]
mod tests {
    use super::{Dimension::*, *};

    #[test]
    fn reads_both_profilers_units() {
        assert_eq!(quantity("5,952", "ns"), Some((5952.0 * 1e-9, Seconds)));
        assert_eq!(quantity("2", "msecond"), Some((2e-3, Seconds)));
        assert_eq!(quantity("8.5", "Mbyte"), Some((8.5e6, Plain)));
        assert_eq!(quantity("1.5", "Tbyte/second"), Some((1.5e12, BytesPerSecond)));
        assert_eq!(quantity("2.000000GB/s", ""), Some((2.0 * 1024f64.powi(3), BytesPerSecond)));
        assert_eq!(quantity("98.5%", ""), Some((98.5, Percent)));
        assert_eq!(quantity("16", "register/thread"), Some((16.0, Plain)));
        assert_eq!(quantity("1.2e+03", "sectors"), Some((1200.0, Plain)));
    }

    #[test]
    fn refuses_what_it_would_misread() {
        for (value, unit) in [("1.234,5", "us"), ("0,61", ""), ("3", "furlong"), ("1", "cycle/nsecond"), ("", "")] {
            assert_eq!(quantity(value, unit), None, "{value} {unit}");
        }
    }
}
