//! What makes machine code well formed. After these checks, no index in a program is out of range.

mod instruction;
mod program;
mod violation;

pub use program::limits;
pub use violation::{InstructionPart, Violation};
