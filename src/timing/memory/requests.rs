//! The requests that are in the memory system, and who waits for each.

use std::ops::Index;

use super::map::{Home, SliceId};
use crate::timing::{
    launch::LaunchId,
    mailbox::{Request, RequestId},
    pool::{Pool, pool_id},
};

pool_id! {
    /// The memory system's own number for a request.
    InFlightId
}

#[derive(Clone, Copy, Debug)]
pub enum Requester {
    Sm(RequestId),
    /// A slice, to fill one of its lines.
    Fill(SliceId),
    /// A slice, for a request that its cache had no room for.
    Bypass(SliceId, InFlightId),
    /// A slice's write to DRAM, or the read that completes a partly written line.
    Nobody,
}

#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    pub request: Request,
    pub home: Home,
    pub requester: Requester,
}

#[derive(Clone, Copy, Default)]
struct LaunchTally {
    in_flight: u32,
    last_done: u64,
}

#[derive(Default)]
pub struct RequestTable {
    pool: Pool<InFlightId, InFlight>,
    /// By launch.
    tallies: Vec<LaunchTally>,
}

impl RequestTable {
    pub fn add_launch(&mut self, launch: LaunchId) {
        self.tallies.resize(self.tallies.len().max(launch.index() + 1), LaunchTally::default());
    }

    pub fn insert(&mut self, request: Request, home: Home, requester: Requester) -> InFlightId {
        self.tallies[request.launch.index()].in_flight += 1;
        self.pool.insert(InFlight { request, home, requester })
    }

    /// `done` is when the request's answer arrives.
    pub fn remove(&mut self, id: InFlightId, done: u64) -> InFlight {
        let removed = self.pool.remove(id);
        let tally = &mut self.tallies[removed.request.launch.index()];
        tally.in_flight -= 1;
        tally.last_done = tally.last_done.max(done);
        removed
    }

    /// When the launch's last answer arrives, if it has no request in flight.
    pub fn finished_at(&self, launch: LaunchId) -> Option<u64> {
        let tally = self.tallies[launch.index()];
        (tally.in_flight == 0).then_some(tally.last_done)
    }
}

impl Index<InFlightId> for RequestTable {
    type Output = InFlight;

    fn index(&self, id: InFlightId) -> &InFlight {
        &self.pool[id]
    }
}
