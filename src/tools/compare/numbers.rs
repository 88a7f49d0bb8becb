//! Numbers as Nsight Compute prints them, in the user's locale: `1,234.5`, `1.234,5` or `1 234,5`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// Why a number cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub enum NumberError {
    Malformed,
    /// As `3.552` is, where nothing shows which mark is the decimal one.
    Ambiguous,
}

impl DecimalMark {
    /// The mark, if these digits are a number with only one of the two.
    pub fn shown_by(digits: &str) -> Option<Self> {
        match (Self::Point.parse(digits), Self::Comma.parse(digits)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    fn parse(self, digits: &str) -> Option<f64> {
        let [mark, separator] = if self == Self::Point { ['.', ','] } else { [',', '.'] };
        let (whole, fraction) = digits.split_at(digits.find(mark).unwrap_or(digits.len()));
        let groups: Vec<_> = whole.split([separator, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        if let [first, middle @ .., last] = groups.as_slice() {
            // Indian locales group by two, but for the last group.
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3;
            if !is_grouped {
                return None;
            }
        }
        let value: f64 = (groups.concat() + &fraction.replacen(mark, ".", 1)).parse().ok()?;
        (value.is_finite() && value >= 0.0).then_some(value)
    }
}

/// `mark` is the file's, if any of its numbers shows it. `is_whole` says that the quantity has no fractions.
pub fn parse(digits: &str, mark: Option<DecimalMark>, is_whole: bool) -> Result<f64, NumberError> {
    let read = |mark: DecimalMark| mark.parse(digits).ok_or(NumberError::Malformed);
    if let Some(mark) = mark {
        return read(mark);
    }
    let with_point = read(DecimalMark::Point)?;
    let with_comma = read(DecimalMark::Comma)?;
    if with_point == with_comma || is_whole { Ok(with_point.max(with_comma)) } else { Err(NumberError::Ambiguous) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_shows_its_mark_reads_the_same_in_any_locale() {
        for digits in ["123,456.5", "123.456,5", "123\u{202f}456,5", "123'456.5", "1,23,456.5", "1.234565e+05"] {
            assert_eq!(parse(digits, DecimalMark::shown_by(digits), false), Ok(123_456.5), "{digits}");
        }
        assert_eq!(
            ["0.610", "1234,567"].map(DecimalMark::shown_by),
            [DecimalMark::Point, DecimalMark::Comma].map(Some)
        );
    }

    #[test]
    fn three_digits_after_a_mark_need_more_evidence() {
        assert_eq!(parse("3.552", Some(DecimalMark::Comma), false), Ok(3552.0));
        assert_eq!(parse("3.552", Some(DecimalMark::Point), false), Ok(3.552));
        assert_eq!(parse("3.552", None, true), Ok(3552.0));
        assert_eq!(parse("3,552", None, false), Err(NumberError::Ambiguous));
    }
}
