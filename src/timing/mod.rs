//! The timing model: when each of a launch's steps issues, and why not sooner.

mod observer;

pub use observer::*;
