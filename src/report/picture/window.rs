//! The part of a launch that a timeline covers.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// Counted from each launch's start.
    pub cycles: Range<u64>,
    pub sms: Range<u64>,
}

impl Window {
    /// `FROM..TO` without TO itself, where either may be left out.
    pub fn parse_cycles(text: &str) -> Result<Range<u64>, String> {
        let (from, to) = text.split_once("..").ok_or("write a range, such as 2000..2500, 2000.. or ..2500")?;
        let range = end(from, 0)?..end(to, u64::MAX)?;
        if range.is_empty() { Err("the range is empty; its end is not part of it".into()) } else { Ok(range) }
    }

    /// The same, or one number.
    pub fn parse_sms(text: &str) -> Result<Range<u64>, String> {
        match text.parse::<u32>() {
            Ok(sm) => Ok(sm.into()..u64::from(sm) + 1),
            Err(_) if text.contains("..") => Self::parse_cycles(text),
            Err(_) => Err("write a number or a range, such as 3 or 0..4".into()),
        }
    }
}

/// Reports group a number's digits, and people paste it.
fn end(text: &str, open: u64) -> Result<u64, String> {
    match text.trim() {
        "" => Ok(open),
        number => number.replace([',', '_'], "").parse().map_err(|_| format!("`{number}` is not a whole number")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_may_be_open_or_grouped() {
        assert_eq!(["1,200..1_300", "7..", "..7"].map(Window::parse_cycles), [1200..1300, 7..u64::MAX, 0..7].map(Ok));
        assert_eq!(["3", "0..4"].map(Window::parse_sms), [3..4, 0..4].map(Ok));
        assert!(["5", "5..5", "a..b", "-1..4"].iter().all(|text| Window::parse_cycles(text).is_err()));
    }
}
