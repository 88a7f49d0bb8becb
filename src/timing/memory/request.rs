//! What travels between SMs, slices of the L2 and DRAM: a request for sectors of one line.

use crate::{
    gpu::SECTOR_BYTES,
    isa::Pc,
    timing::{AccessKind, Level, cache::Sectors},
};

/// What is done with a request's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// In the SM: fills a line of the L1.
    FillL1,
    /// In the SM: goes straight to this load.
    Load(u32),
    /// In the SM: confirms a store or a reduction of this warp, or with none a write-back.
    Confirm(Option<u8>),
    /// None comes: it is a store that has joined an earlier request.
    Merged,
    /// In a slice: fills one of its lines.
    FillSlice(u16),
    /// In a slice: answers a request that its cache had no room for.
    Relay { slice: u16, request: u32 },
    /// A slice's write to DRAM, or the read that it needs.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The address over the size of a line.
    pub line: u64,
    pub sectors: Sectors,
    pub kind: AccessKind,
    /// Of an atomic: the most lanes on one address.
    pub rounds: u8,
    pub is_float: bool,
    /// Of a store: how much of each sector it covers.
    pub bytes_a_sector: u8,
    /// Whether a copy near the SM will not do.
    pub is_coherent: bool,
    pub purpose: Purpose,
    /// What answered it.
    pub level: Level,
    /// Who caused it.
    pub sm: u16,
    pub pc: Pc,
}

impl Request {
    pub fn is_partial(&self) -> bool {
        u32::from(self.bytes_a_sector) < SECTOR_BYTES
    }

    pub fn sectors_out(&self) -> u32 {
        if self.kind == AccessKind::Load { 0 } else { self.sectors.count_ones() }
    }

    pub fn sectors_back(&self) -> u32 {
        if matches!(self.purpose, Purpose::Confirm(_)) { 0 } else { self.sectors.count_ones() }
    }
}

/// An answer on its way to an SM.
#[derive(Clone, Copy, Debug)]
pub struct Reply {
    pub request: u32,
    pub sm: u16,
    pub arrival: u64,
}
