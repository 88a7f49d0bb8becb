//! What warps did, as timing needs to know it, and the file that stores it.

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

pub use layout::{Header, LaunchHeader};
pub use reader::Trace;
pub use step::{Detail, LaneMask, Next, Pattern, Recorder, Step, StepSource, Steps, lane_count, lanes_of};
pub use writer::{LaunchWriter, Writer};
