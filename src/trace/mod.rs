//! Timing's inputs, which are a table of the code and the steps that warps took, and the file that stores the steps.

mod code;
mod codec;
mod frames;
mod index;
mod layout;
mod reader;
mod replay;
mod step;
#[cfg(test)]
mod tests;
mod writer;

pub use code::*;
pub use layout::{Header, LaunchHeader};
pub use reader::Trace;
pub use step::{Detail, LaneMask, Next, Pattern, Recorder, Step, StepSource, Steps, lane_count, lanes_of};
pub use writer::Writer;
