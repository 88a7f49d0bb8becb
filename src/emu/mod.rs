//! The emulator: runs a launch to its results, and to the steps that timing needs.

mod barrier;
mod block;
mod cosimulation;
mod decode;
mod divergence;
mod execute;
mod fault;
mod grid;
mod launch;
mod memory;
mod printf;
mod session;
mod spin;
mod view;
mod whereabouts;

pub use barrier::BarrierObject;
pub use cosimulation::Cosimulation;
pub use fault::quoted;
pub use grid::run;
pub use launch::{Controls, Divergence, HostWrite, Launch, Machine};
pub use memory::Memory;
pub use session::{Session, WarpId};
pub use view::WarpView;
pub use whereabouts::numbered;
