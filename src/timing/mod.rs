//! The timing model: when each of a launch's steps issues, and why not sooner.
//!
//! Nothing here ticks. Each unit knows the next cycle at which it has work, and a port is the time at which it is next
//! free. `device` advances the SMs, the memory system and the block dispatcher in turn, a window of cycles at a time.

mod cache;
mod code;
mod device;
mod dispatcher;
mod dram;
mod footprint;
mod memory;
mod observer;
mod pool;
mod port;
mod sm;
#[cfg(test)]
mod tests;
mod usage;

pub use device::{Controls, Device, Launch};
pub use footprint::RequestCounter;
pub use observer::*;

/// The time of something that is not going to happen, or not yet known to.
const NEVER: u64 = u64::MAX;

/// Cycles fit in so many bits, which leaves room to pack other things beside them.
const CYCLE_BITS: u32 = 38;
