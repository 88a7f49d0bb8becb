//! The lines of a slice whose sectors are written only in part.
//!
//! A cache with error correction can keep such a sector only beside a mask of its bytes, and has room for few masks.
//! The oldest line that is still not whole must then be read from DRAM, completed and written back.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{gpu::SECTOR_BYTES, timing::cache::Sectors};

#[derive(Default)]
struct Progress {
    unfinished: Sectors,
    bytes: u32,
    takes_room: bool,
}

/// So many bytes to each of `sectors`, of which the cache had those that are `valid`.
pub struct PartialStore {
    pub sectors: Sectors,
    pub valid: Sectors,
    pub bytes_each: u32,
    /// It travels within another store, and is noted before that one arrives.
    pub is_merged: bool,
}

#[derive(Default)]
pub struct PartialLines {
    written: FxHashMap<u64, Progress>,
    /// Oldest first. Some may have become whole since.
    order: VecDeque<u64>,
}

impl PartialLines {
    pub fn write(&mut self, line: u64, store: PartialStore) {
        let known = self.written.remove(&line).unwrap_or_default();
        let unfinished = known.unfinished | store.sectors & !store.valid;
        let bytes = known.bytes + (store.sectors & unfinished).count_ones() * store.bytes_each;
        if bytes < unfinished.count_ones() * SECTOR_BYTES {
            let takes_room = known.takes_room || !store.is_merged;
            self.written.insert(line, Progress { unfinished, bytes, takes_room });
            self.order.extend((takes_room && !known.takes_room).then_some(line));
        }
    }

    /// A line that must go, if it is more than `room` lines old, with its unfinished sectors.
    pub fn overflow(&mut self, room: u32) -> Option<(u64, Sectors)> {
        let line = (self.order.len() > room as usize).then(|| self.order.pop_front())??;
        Some((line, self.written.remove(&line)?.unfinished))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_never_became_whole_overflows() {
        let mut lines = PartialLines::default();
        for (line, sectors, valid, bytes_each) in [(1, 1, 0, 16), (2, 0b11, 0b10, 4), (3, 1, 1, 4), (1, 1, 1, 16)] {
            lines.write(line, PartialStore { sectors, valid, bytes_each, is_merged: false });
        }
        assert_eq!(lines.overflow(2), None);
        assert_eq!([(); 3].map(|()| lines.overflow(0)), [None, Some((2, 0b01)), None]);
    }
}
