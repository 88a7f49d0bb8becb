//! The public API. Its types wrap the crate's own, so that those stay free to change.

mod device;
mod gpu;
mod outcome;
mod program;
mod simulation;

pub use device::{Device, Launch, Module};
pub use gpu::Gpu;
pub use outcome::{Outcome, Report, Scalar};
pub use program::Program;
pub use simulation::Simulation;
