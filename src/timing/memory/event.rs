//! What the memory system puts on its calendar.

use super::{map::SliceId, requests::InFlightId};
use crate::timing::observer::Level;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A request reaches a slice's queue.
    Arrive { slice: SliceId, request: InFlightId },
    /// A slice's ports are free for the next in its queue.
    Serve { slice: SliceId },
    /// A DRAM controller must catch up, or its next result would be late.
    CatchUp { partition: SliceId },
    /// DRAM has transferred a request's data.
    DramDone { partition: SliceId, request: InFlightId, is_row_miss: bool },
    /// A far slice's answer reaches the near slice that asked.
    FarReply { request: InFlightId, level: Level },
}
