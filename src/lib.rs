//! A GPU simulator: assembles, emulates and times PTX kernels.
#![allow(dead_code, unused_imports)]

mod diagnostic;

mod isa;
mod syntax;

mod gpu;

mod trace;

mod emu;

mod asm;

mod timing;

mod files;
mod launch;
mod report;
mod simulation;
mod vectors;

mod cli;

/// The binary's entry point, and no part of the API.
#[doc(hidden)]
pub use cli::main as command_line;
