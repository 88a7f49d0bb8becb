//! What warps did, as timing needs to know it, and the file that stores it.

mod step;

pub use step::{Detail, LaneMask, Next, Pattern, Recorder, Step, StepSource, Steps, lanes_of};
