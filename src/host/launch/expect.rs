//! What a buffer must hold after the last launch, and how it differs from that.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{contents::Array, element::Element, npy::NpyFile};
use crate::{
    diagnostic::Diagnostic,
    files::{Number, TomlNode},
};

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
    Values(Arc<TomlNode>),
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

impl Listed {
    /// For a buffer of `element`.
    fn array(&self, element: Element) -> Result<Array, Diagnostic> {
        match self {
            Self::Values(values) => Array::listed(element, values),
            Self::File(file) if file.can_hold(element) => Ok(Array { element, ..Array::from_file(file.clone()) }),
            Self::File(file) => Ok(Array::from_file(file.clone())),
        }
    }
}

impl Expectation {
    pub fn file(&self) -> Option<&NpyFile> {
        if let Self::Elements { listed: Listed::File(file), .. } = self { Some(file) } else { None }
    }

    /// What is expected of an array of bytes says more of its type than the kernels' accesses do.
    pub fn refine(&self, guess: Element) -> Element {
        let is_float = |item: &TomlNode| matches!(item.number(), Ok(Number::Float(_)));
        match self {
            Self::Elements { listed: Listed::File(file), .. } if file.element.bytes() == guess.bytes() => file.element,
            Self::Elements { listed: Listed::Values(values), .. }
                if !guess.is_float() && values.items().is_ok_and(|items| items.iter().any(is_float)) =>
            {
                Element::named(&format!("f{}", 8 * guess.bytes())).unwrap_or(guess)
            }
            _ => guess,
        }
    }

    /// Checks that the buffer `name`, of `count` elements, has the size and the type to meet it.
    pub fn check_fit(&self, name: &str, element: Element, count: u64) -> Result<(), Diagnostic> {
        let Self::Elements { listed, every, tolerance } = self else { return Ok(()) };
        let listed = listed.array(element)?;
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
        Err(Diagnostic::error(problem))
    }

    /// How the final bytes of the buffer `name` differ from it, if they do.
    pub fn difference(&self, name: &str, element: Element, bytes: &[u8]) -> Result<Option<Diagnostic>, Diagnostic> {
        let unmet = |summary: &str| Diagnostic::error(format!("buffer `{name}` is not as expected: {summary}"));
        let (listed, every, tolerance) = match self {
            Self::Elements { listed, every, tolerance } => (listed.array(element)?, *every as usize, *tolerance),
            Self::Digest(expected) => {
                let digest = sha256(bytes);
                return Ok((digest != *expected).then(|| unmet("its digest differs").help(format!("it is {digest}"))));
            }
        };
        let expected = listed.to_vec()?;
        let pairs = (0..listed.count as usize).map(|nth| Pair {
            index: nth * every,
            got: (element, element.load(bytes, nth * every)),
            want: (listed.element, listed.element.load(&expected, nth)),
        });
        let wrong = pairs.filter(|pair| !pair.agrees(tolerance));
        let farther = |worst: Pair, pair: Pair| if pair.distance() > worst.distance() { pair } else { worst };
        let Some(worst) = wrong.clone().reduce(farther) else { return Ok(None) };
        let mut lines: Vec<_> = wrong.clone().take(SHOWN).map(|pair| pair.describe(name)).collect();
        if !lines.contains(&worst.describe(name)) {
            lines.push(format!("the worst: {}", worst.describe(name)));
        }
        Ok(Some(unmet(&format!("{} of {} elements differ", wrong.count(), listed.count)).help(lines.join("\n"))))
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One element of a buffer and what is expected of it, each as a type and bits.
struct Pair {
    index: usize,
    got: (Element, u64),
    want: (Element, u64),
}

fn value((element, bits): (Element, u64)) -> f64 {
    element.decode(bits).float()
}

impl Pair {
    fn agrees(&self, tolerance: Option<Tolerance>) -> bool {
        match tolerance {
            Some(tolerance) => tolerance.accepts(value(self.got), value(self.want)),
            None => self.got.1 == self.want.1,
        }
    }

    fn distance(&self) -> f64 {
        (value(self.got) - value(self.want)).abs()
    }

    fn describe(&self, name: &str) -> String {
        let Self { index, got: (element, got), want: (expected_element, want) } = *self;
        let distance = self.distance();
        let detail = match value(self.want).abs() {
            _ if distance == 0.0 || distance.is_nan() => format!("bits {got:#x}, expected {want:#x}"),
            size if size > 0.0 && element.is_float() => {
                format!("off by {distance:.2e}, relatively {:.2e}", distance / size)
            }
            _ => format!("off by {distance}"),
        };
        format!("{name}[{index}] is {}, expected {} ({detail})", element.show(got), expected_element.show(want))
    }
}
