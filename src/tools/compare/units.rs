//! The units that NVIDIA's profilers print.

/// What a quantity measures, as far as it matters to matching it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Seconds,
    BytesPerSecond,
    Percent,
    /// A count, or a ratio of counts.
    Plain,
}

#[derive(Debug, PartialEq)]
pub struct ProfilerUnit {
    /// In seconds, bytes or whole things.
    pub size: f64,
    pub dimension: Dimension,
}

/// The things that are counted, which may take a prefix and a plural.
const COUNTED: [&str; 11] =
    ["byte", "cycle", "inst", "sector", "request", "warp", "block", "thread", "register", "branche", "branch"];

const NANOSECOND: f64 = 1e-9;

/// A value's digits, and the unit that nvprof puts after them.
pub fn split(value: &str) -> (&str, &str) {
    let (digits, unit) =
        value.split_at(value.rfind(|character: char| character.is_ascii_digit()).map_or(0, |last| last + 1));
    (digits, unit.trim())
}

impl ProfilerUnit {
    pub fn named(name: &str) -> Option<Self> {
        let (size, dimension) = match name.split_once('/') {
            None if name == "%" => (1.0, Dimension::Percent),
            None => match seconds(name) {
                Some(size) => (size, Dimension::Seconds),
                None => (count(name)?, Dimension::Plain),
            },
            Some((above, below)) => match seconds(below) {
                Some(time) if above.ends_with('B') || above.ends_with("byte") => {
                    (count(above)? / time, Dimension::BytesPerSecond)
                }
                Some(_) => return None,
                None => (count(above)? / count(below)?, Dimension::Plain),
            },
        };
        Some(Self { size, dimension })
    }

    /// Whether profilers count in whole numbers of it.
    pub fn is_smallest(&self) -> bool {
        self.size == if self.dimension == Dimension::Seconds { NANOSECOND } else { 1.0 }
    }
}

fn seconds(unit: &str) -> Option<f64> {
    match unit.strip_suffix("second").or(unit.strip_suffix('s'))? {
        "" => Some(1.0),
        "m" => Some(1e-3),
        "u" | "µ" => Some(1e-6),
        "n" => Some(NANOSECOND),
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
        for (name, size, dimension) in [
            ("ns", 1e-9, Seconds),
            ("msecond", 1e-3, Seconds),
            ("Mbyte", 1e6, Plain),
            ("Tbyte/second", 1e12, BytesPerSecond),
            ("GB/s", 1024f64.powi(3), BytesPerSecond),
            ("%", 1.0, Percent),
            ("register/thread", 1.0, Plain),
            ("sectors", 1.0, Plain),
        ] {
            assert_eq!(ProfilerUnit::named(name), Some(ProfilerUnit { size, dimension }), "{name}");
        }
        assert_eq!(["furlong", "cycle/nsecond"].map(ProfilerUnit::named), [None, None]);
    }
}
