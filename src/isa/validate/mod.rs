//! What makes machine code well formed. After these checks, no index in a program is out of range.

mod instruction;
mod program;

use std::fmt;

pub use program::limits;

use super::Pc;

/// The part of an instruction that a [`Flaw`] is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Mnemonic,
    /// Counting the results and then the sources.
    Operand(usize),
}

/// A rule that some code breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub message: String,
    /// The instruction at fault, when a kernel was checked.
    pub pc: Option<Pc>,
    pub part: Part,
}

impl Flaw {
    fn new(part: Part, message: impl Into<String>) -> Self {
        Self { message: message.into(), pc: None, part }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.pc {
            Some(pc) => write!(f, "instruction {pc}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
