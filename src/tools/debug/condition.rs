//! A breakpoint's condition: comparisons joined by `&&` and `||`.

use std::{cmp::Ordering, fmt, str::FromStr};

use super::names;
use crate::{
    diagnostic::Diagnostic,
    emu::WarpView,
    trace::{LaneMask, lanes_of},
};

/// With the orderings that satisfy each; a NaN has none. Longer spellings come first.
const OPERATORS: [(&str, &[Option<Ordering>]); 6] = {
    use Ordering::*;
    [
        ("==", &[Some(Equal)]),
        ("!=", &[Some(Less), Some(Greater), None]),
        ("<=", &[Some(Less), Some(Equal)]),
        (">=", &[Some(Greater), Some(Equal)]),
        ("<", &[Some(Less)]),
        (">", &[Some(Greater)]),
    ]
};

struct Comparison {
    sides: [String; 2],
    accepts: &'static [Option<Ordering>],
}

pub struct Condition {
    text: String,
    /// It holds if all of any one list do.
    alternatives: Vec<Vec<Comparison>>,
}

impl FromStr for Condition {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let all = |text: &str| text.split("&&").map(Comparison::parse).collect();
        Ok(Self { text: text.trim().into(), alternatives: text.split("||").map(all).collect::<Result<_, _>>()? })
    }
}

impl Comparison {
    fn parse(text: &str) -> Result<Self, Diagnostic> {
        let text = text.trim();
        if text.is_empty() {
            return Err(Diagnostic::error("a comparison is missing").help("write one like `%r1 >= 5`"));
        }
        let written = OPERATORS.iter().find_map(|&(operator, accepts)| Some((text.split_once(operator)?, accepts)));
        let ((left, right), accepts) = written.unwrap_or_else(|| match text.strip_prefix('!') {
            Some(name) => ((name, "0"), OPERATORS[0].1),
            None => ((text, "0"), OPERATORS[1].1),
        });
        let sides = [left, right].map(|side| side.trim().to_owned());
        if sides.iter().any(|side| side.is_empty() || side.contains([' ', '='])) {
            return Err(Diagnostic::error(format!("`{text}` is not a comparison")).help("write one like `%r1 >= 5`"));
        }
        Ok(Self { sides, accepts })
    }

    fn holds(&self, view: &WarpView, lane: usize) -> Result<bool, Diagnostic> {
        let [left, right] = self.sides.each_ref().map(|side| names::value(view, side, lane));
        Ok(self.accepts.contains(&left?.compare(right?)))
    }
}

impl Condition {
    /// Refuses a name that means nothing in this kernel.
    pub fn check(&self, view: &WarpView) -> Result<(), Diagnostic> {
        let mut sides = self.alternatives.iter().flatten().flat_map(|comparison| &comparison.sides);
        sides.try_for_each(|side| if side.contains('[') { Ok(()) } else { names::value(view, side, 0).map(drop) })
    }

    /// The active lanes in which it holds. Where it cannot be worked out, it does not.
    pub fn lanes(&self, view: &WarpView) -> LaneMask {
        let holds =
            |lane| self.alternatives.iter().any(|all| all.iter().all(|each| each.holds(view, lane).unwrap_or(false)));
        lanes_of(view.active()).filter(|&lane| holds(lane)).fold(0, |lanes, lane| lanes | 1 << lane)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
