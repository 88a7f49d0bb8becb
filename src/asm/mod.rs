//! The assembler.

pub mod sass;
