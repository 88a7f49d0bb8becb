//! A real NVIDIA GPU, to hold the simulator against and to describe.

mod calibrate;
mod card;
mod driver;
mod measurements;
mod probes;
mod simulated;
mod unfused;
mod verify;

pub use calibrate::{Calibration, Comparison};
pub use card::Card;
pub use driver::Optimiser;
pub use measurements::Measurements;
pub use verify::{BufferOutcome, Difference, LaunchOutcome, Verification};
