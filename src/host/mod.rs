//! What drives a device on a user's behalf.

pub mod launch;
pub mod simulation;
