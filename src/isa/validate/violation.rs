//! A rule that some code breaks, and where.

use std::fmt;

use crate::isa::Pc;

/// The part of an instruction that a [`Violation`] is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionPart {
    Whole,
    Mnemonic,
    /// Counting the results and then the sources.
    Operand(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub message: String,
    /// The instruction at fault, when a kernel was checked.
    pub pc: Option<Pc>,
    pub part: InstructionPart,
}

impl Violation {
    pub(super) fn new(part: InstructionPart, message: impl Into<String>) -> Self {
        Self { message: message.into(), pc: None, part }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.pc {
            Some(pc) => write!(f, "instruction {pc}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
