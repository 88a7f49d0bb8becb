//! A GPU as a host sees it: modules, memory, and launches on streams.
//!
//! There are two, with one interface: the [`Simulator`], and a real [`Card`].

pub mod card;
mod interface;
mod limits;
mod simulator;
mod timer;

pub use self::{
    card::Card,
    interface::{Device, KernelLaunch, StreamId},
    limits::{LaunchError, LaunchPart},
    simulator::{Simulator, SimulatorMode},
    timer::{Completion, TimerOptions, replay},
};
pub use crate::emu::{Controls, HostBuffer, HostWrite, ModuleId};
