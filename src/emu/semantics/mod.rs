//! What each instruction computes, written once: the emulator runs it and the assembler folds constants with it.

pub mod lanewise;

use super::rows::{Rows, Slots};

/// An instruction, ready to run on the enabled lanes. Its sources are already negated or made absolute.
pub type Operation = Box<dyn Fn(&mut Rows, &Slots, u32) + Send + Sync>;
