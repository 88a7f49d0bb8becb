//! Snapshot tests of launch files: finding them, running them, and holding what they leave against a stored record.

mod buffer;
mod case;
mod discover;
mod file;
mod junit;

pub use case::{Case, Options, Verdict};
pub use discover::discover;
pub use junit::junit;
