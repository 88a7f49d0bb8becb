//! What changed between two runs, and which stalls account for it. Either may have been measured by a profiler.

mod comparison;
mod difference;
mod explain;
mod launch;
mod numbers;
mod pairing;
mod profiler;
mod side;
mod tables;
mod text;
mod units;

pub use comparison::RunComparison;
pub use side::Side;
pub use text::text;
