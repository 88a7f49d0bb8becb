//! Measures a real GPU with microbenchmarks, and fits a description to the readings.

mod fit;
mod measurements;
mod probes;

pub use fit::{Calibration, ProbeComparison};
pub use measurements::Measurements;
