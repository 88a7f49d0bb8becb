//! GPU descriptions: what a GPU has, what fits on it, and what each instruction costs there.

mod catalogue;
mod cost;
mod description;
mod layers;
mod occupancy;
mod peaks;
mod reader;
mod recipe;
mod rules;
mod show;
mod size;
#[cfg(test)]
mod tests;

pub use cost::{Class, Cost};
pub use description::*;
pub use layers::Origin;
pub use occupancy::{Limiter, Occupancy};
pub use reader::Entry;
pub use recipe::Recipe;
pub use size::parse_size;
