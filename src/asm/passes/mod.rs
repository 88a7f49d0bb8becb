//! A file for each pass. `pipeline.rs` puts them in order.

pub mod coalesce;
pub mod constants;
pub mod dead;
pub mod fuse;
pub mod hints;
pub mod hoist;
pub mod narrow;
pub mod offsets;
pub mod predicate;
pub mod preserve;
pub mod reconverge;
pub mod schedule;
pub mod select;
pub mod simplify;
pub mod ssa;
pub mod strength;
pub mod tidy;
pub mod unroll;
pub mod vectors;
