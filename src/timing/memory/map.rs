//! Where a line lives, and which way an SM's request for it goes.
//!
//! Slice `n` belongs to partition `n`. A private L2 adds a slice for each SM after those, and leaves them no cache.

use super::Request;
use crate::{
    gpu::{Gpu, Sharing},
    timing::{AccessKind, cache::deal},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    pub partition: usize,
    /// Counted within the partition.
    pub line: u64,
}

#[derive(Clone, Copy)]
pub struct Map {
    pub partitions: u32,
    /// The logarithm of the lines that go to one partition at a time.
    piece_shift: u32,
    hashed: bool,
    pub sharing: Sharing,
}

impl Map {
    pub fn new(gpu: &Gpu) -> Self {
        let memory = &gpu.memory;
        Self {
            partitions: memory.partitions,
            piece_shift: (memory.interleave_bytes / memory.line_bytes).ilog2(),
            hashed: memory.hashed,
            sharing: if gpu.l2.cache.bytes == 0 { Sharing::Shared } else { gpu.l2.sharing },
        }
    }

    pub fn home(&self, line: u64) -> Home {
        let (partition, piece) = deal(line >> self.piece_shift, self.partitions, self.hashed);
        Home { partition, line: piece << self.piece_shift | line & ((1 << self.piece_shift) - 1) }
    }

    /// The slice that keeps this SM's copies of a partition's lines; the partition's own where that is near.
    pub fn near_slice(&self, sm: u16, partition: usize) -> usize {
        match self.sharing {
            Sharing::Shared => partition,
            Sharing::Split => partition & !1 | usize::from(sm) & 1,
            Sharing::Private => self.partitions as usize + usize::from(sm),
        }
    }

    /// The slice that a request from an SM goes to, and whether that is a far one.
    pub fn route(&self, request: &Request) -> (usize, bool) {
        let home = self.home(request.line).partition;
        let near = self.near_slice(request.sm, home);
        if request.kind == AccessKind::Load && !request.is_coherent { (near, false) } else { (home, home != near) }
    }

    /// In a split L2, the near slice that a write for a far one passes through.
    pub fn slice_on_the_way(&self, request: &Request, slice: usize) -> Option<usize> {
        let may_pass = self.sharing == Sharing::Split && request.kind != AccessKind::Load;
        may_pass.then(|| self.near_slice(request.sm, slice)).filter(|&near| near != slice)
    }

    /// A slice that may hold a copy of what this SM writes to a partition.
    pub fn stale_slice(&self, sm: u16, partition: usize) -> Option<usize> {
        match self.sharing {
            Sharing::Shared => None,
            Sharing::Split => Some(partition ^ 1),
            Sharing::Private => Some(self.near_slice(sm, partition)),
        }
    }

    /// What slices' caches call a line: dense numbers, so that all sets are used.
    pub fn tag(&self, line: u64, home: Home) -> u64 {
        match self.sharing {
            Sharing::Shared => home.line,
            Sharing::Split => home.line << 1 | home.partition as u64 & 1,
            Sharing::Private => line,
        }
    }

    /// The line within its partition of a dirty tag; only a partition's own slice has those.
    pub fn line_of_tag(&self, tag: u64) -> u64 {
        tag >> u32::from(self.sharing == Sharing::Split)
    }
}
