//! A file for each pass. `pipeline.rs` puts them in order.

pub mod narrow;
pub mod reconverge;
pub mod ssa;
