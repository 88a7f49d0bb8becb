//! One piece of advice.

use std::fmt;

use crate::report::{resources::Utilisation, verdict::facts::Facts};

/// A symptom is worth a mention from this share of the whole on.
pub const NOTABLE: f64 = 0.2;

/// Gives a tip if the launch shows its symptom. The utilisation is that of the resource which is the limit, if one is.
pub type Rule = fn(&Facts, Option<Utilisation>) -> Option<Tip>;

pub struct Tip {
    pub text: String,
    /// Those that the text names.
    pub lines: Vec<u32>,
    /// What would follow the tip. The text names it only once a trial has shown that it helps.
    pub flag: Option<Flag>,
}

impl Tip {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), lines: Vec::new(), flag: None }
    }

    pub fn at(mut self, line: u32) -> Self {
        self.lines.push(line);
        self
    }

    pub fn with(self, flag: Flag) -> Self {
        Self { flag: Some(flag), ..self }
    }
}

/// An option of the assembler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    Unroll { line: u32, factor: u32 },
    MaxRegisters(u32),
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unroll { line, factor } => write!(f, "--unroll {line}={factor}"),
            Self::MaxRegisters(count) => write!(f, "--max-registers {count}"),
        }
    }
}
