//! What a buffer must hold after the last launch, and how it fell short.

use sha2::{Digest, Sha256};

use super::{Array, Element, LaunchFile, Located, Number, npy::NpyFile};
use crate::diagnostic::Diagnostic;

/// How many differing elements a message lists.
const SHOWN: usize = 4;

#[derive(Clone, Debug)]
pub enum Expectation {
    /// SHA-256, in lower-case hexadecimal.
    Digest(String),
    /// Elements 0, `every`, twice that and so on; with no tolerance, bit for bit.
    Elements { listed: Listed, every: u64, tolerance: Option<Tolerance> },
}

#[derive(Clone, Debug)]
pub enum Listed {
    /// They take the buffer's type, which for a variable is not known until the module is read.
    Numbers(Vec<Located<Number>>),
    File(NpyFile),
}

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    fn accepts(self, got: f64, want: f64) -> bool {
        let near = want.is_finite() && (got - want).abs() <= self.absolute + self.relative * want.abs();
        near || got == want || got.is_nan() && want.is_nan()
    }
}

impl Expectation {
    pub fn file(&self) -> Option<&NpyFile> {
        match self {
            Self::Elements { listed: Listed::File(file), .. } => Some(file),
            _ => None,
        }
    }

    pub fn lists_floats(&self) -> bool {
        matches!(self, Self::Elements { listed: Listed::Numbers(numbers), .. }
            if numbers.iter().any(|number| matches!(number.value, Number::Float(_))))
    }
}

impl LaunchFile {
    /// The listed values, for a buffer of `element`.
    fn expected_array(&self, listed: &Listed, element: Element) -> Result<Array, Diagnostic> {
        match listed {
            Listed::Numbers(numbers) => {
                let mut bytes = Vec::new();
                for number in numbers {
                    let bits = element.encode(number.value).map_err(|message| self.error(number.span, message))?;
                    element.store(bits, &mut bytes);
                }
                Ok(Array::of(element, bytes))
            }
            Listed::File(file) => {
                // NumPy has no bf16.
                let element =
                    if (element, file.element) == (Element::Bf16, Element::U16) { element } else { file.element };
                Ok(Array { element, ..Array::from_file(file.clone()) })
            }
        }
    }

    /// Checks that a buffer has the size and the type to meet its expectation.
    pub(super) fn check_expectation(&self, name: &str) -> Result<(), Diagnostic> {
        let expectation = &self.expectations[name];
        let Expectation::Elements { listed, every, tolerance } = &expectation.value else { return Ok(()) };
        let Some((element, count)) = self.layout(name) else { return Ok(()) };
        let listed = self.expected_array(listed, element)?;
        let compared = count.div_ceil(*every);
        let problem = if listed.count != compared {
            let which = if *every == 1 { String::new() } else { format!(" at `every = {every}`") };
            format!("`{name}` has {compared} elements{which}, but {} are expected", listed.count)
        } else if tolerance.is_none() && listed.element.bytes() != element.bytes() {
            format!(
                "`{name}` holds `{element}`, which is never `{}` bit for bit; give `rtol` or `atol`",
                listed.element
            )
        } else {
            return Ok(());
        };
        let error = self.error(expectation.span, problem);
        if self.buffers.contains_key(name) {
            return Err(error);
        }
        Err(error.help(format!("the variable is read as `{element}`; `[symbols]` can give it another `type`")))
    }

    /// Compares a buffer's final bytes with its expectation, and says how they miss it if they do.
    pub fn unmet(&self, name: &str, got: &[u8]) -> Result<Option<Diagnostic>, Diagnostic> {
        let expectation = &self.expectations[name];
        let (element, _) = self.layout(name).expect("binding refuses unknown names");
        let miss = match &expectation.value {
            Expectation::Digest(want) => {
                let digest = sha256(got);
                (digest != *want).then(|| ("its digest differs".to_owned(), format!("it is {digest}")))
            }
            Expectation::Elements { listed, every, tolerance } => {
                let listed = self.expected_array(listed, element)?;
                let want = listed.to_vec().map_err(|error| self.place(expectation.span, error))?;
                let (got, want) = ((element, got), (listed.element, want.as_slice()));
                Comparison { got, want, every: *every as usize, tolerance: *tolerance }.describe(name)
            }
        };
        Ok(miss.map(|(summary, detail)| {
            let message = format!("buffer `{name}` is not as expected: {summary}");
            Diagnostic::error(message).at(&self.text, expectation.span, "not met").help(detail)
        }))
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Comparison<'a> {
    got: (Element, &'a [u8]),
    want: (Element, &'a [u8]),
    every: usize,
    tolerance: Option<Tolerance>,
}

impl Comparison<'_> {
    fn bits(&self, nth: usize) -> (u64, u64) {
        (self.got.0.load(self.got.1, nth * self.every), self.want.0.load(self.want.1, nth))
    }

    fn values(&self, nth: usize) -> (f64, f64) {
        let (got, want) = self.bits(nth);
        (self.got.0.decode(got).float(), self.want.0.decode(want).float())
    }

    fn differs(&self, nth: usize) -> bool {
        match self.tolerance {
            Some(tolerance) => {
                let (got, want) = self.values(nth);
                !tolerance.accepts(got, want)
            }
            None => self.bits(nth).0 != self.bits(nth).1,
        }
    }

    fn distance(&self, nth: usize) -> f64 {
        let (got, want) = self.values(nth);
        (got - want).abs()
    }

    /// A summary and the first few differences, if there are any.
    fn describe(&self, name: &str) -> Option<(String, String)> {
        let compared = self.want.1.len() / self.want.0.bytes();
        let wrong = || (0..compared).filter(|&nth| self.differs(nth));
        let worst = wrong().reduce(|worst, nth| if self.distance(nth) > self.distance(worst) { nth } else { worst })?;
        let mut lines: Vec<_> = wrong().take(SHOWN).map(|nth| self.difference(name, nth)).collect();
        if wrong().take(SHOWN).all(|nth| nth != worst) {
            lines.push(format!("the worst: {}", self.difference(name, worst)));
        }
        Some((format!("{} of {compared} elements differ", wrong().count()), lines.join("\n")))
    }

    fn difference(&self, name: &str, nth: usize) -> String {
        let ((got, want), distance) = (self.bits(nth), self.distance(nth));
        let detail = match self.values(nth).1.abs() {
            _ if distance == 0.0 || distance.is_nan() => format!("bits {got:#x}, expected {want:#x}"),
            size if size > 0.0 && self.got.0.is_float() => {
                format!("off by {distance:.2e}, relatively {:.2e}", distance / size)
            }
            _ => format!("off by {distance}"),
        };
        format!(
            "{name}[{}] is {}, expected {} ({detail})",
            nth * self.every,
            self.got.0.show(got),
            self.want.0.show(want)
        )
    }
}
