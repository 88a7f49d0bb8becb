//! The lines of a slice whose sectors are written only in part.
//!
//! A cache with error correction can keep such a sector only beside a mask of its bytes, and has room for few masks.
//! The oldest line that is still not whole must then be read from DRAM, completed and written back.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{gpu::SECTOR_BYTES, timing::cache::Sectors};

#[derive(Default)]
struct PartialLine {
    incomplete: Sectors,
    bytes: u32,
    /// Whether it is in `order`, which it joins when a store to it arrives.
    takes_room: bool,
}

/// A store to a part of each of `sectors`. Those that were `valid` in the cache are whole anyway.
pub struct PartialStore {
    pub sectors: Sectors,
    pub valid: Sectors,
    pub bytes_per_sector: u32,
    /// It travels within another store, and is noted before that one arrives.
    pub is_merged: bool,
}

#[derive(Default)]
pub struct PartialLines {
    written: FxHashMap<u64, PartialLine>,
    /// Oldest first. Some may have become whole since.
    order: VecDeque<u64>,
}

impl PartialLines {
    pub fn write(&mut self, line: u64, store: PartialStore) {
        let known = self.written.remove(&line).unwrap_or_default();
        let incomplete = known.incomplete | store.sectors & !store.valid;
        let bytes = known.bytes + (store.sectors & incomplete).count_ones() * store.bytes_per_sector;
        if bytes < incomplete.count_ones() * SECTOR_BYTES {
            let takes_room = known.takes_room || !store.is_merged;
            self.written.insert(line, PartialLine { incomplete, bytes, takes_room });
            if takes_room && !known.takes_room {
                self.order.push_back(line);
            }
        }
    }

    /// A line that must go, if it is more than `room` lines old, with its incomplete sectors.
    pub fn overflow(&mut self, room: u32) -> Option<(u64, Sectors)> {
        if self.order.len() <= room as usize {
            return None;
        }
        let line = self.order.pop_front()?;
        Some((line, self.written.remove(&line)?.incomplete))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_never_became_whole_overflows() {
        let mut lines = PartialLines::default();
        for (line, sectors, valid, bytes_per_sector) in [(1, 1, 0, 16), (2, 0b11, 0b10, 4), (3, 1, 1, 4), (1, 1, 1, 16)]
        {
            lines.write(line, PartialStore { sectors, valid, bytes_per_sector, is_merged: false });
        }
        assert_eq!(lines.overflow(2), None);
        assert_eq!([(); 3].map(|()| lines.overflow(0)), [None, Some((2, 0b01)), None]);
    }
}
