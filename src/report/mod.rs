//! Views of what the timing model announces. They change nothing.

mod advice;
mod annotate;
mod blame;
mod case;
mod counter;
mod counts;
pub mod csv;
mod flow;
mod loops;
pub mod metrics;
mod model;
mod picture;
mod profile;
mod relief;
mod summary;
mod text;
mod units;
mod verdict;
mod waits;
pub mod words;

pub use annotate::{Listing, annotate, compiled_source};
pub use counter::Counter;
pub use counts::Requests;
pub use flow::FlowGraph;
pub use model::*;
pub use picture::{Pictures, Timelines, Window};
pub use profile::Profile;
pub use text::Style;
pub use waits::Wait;
