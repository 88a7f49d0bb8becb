//! The emulator: runs a launch to its results, and to the steps that timing needs.

mod rows;
pub mod semantics;
