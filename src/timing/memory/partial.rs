//! The lines of a slice whose sectors are written only in part.
//!
//! A cache with error correction can keep such a sector only beside a mask of its bytes, and has room for few masks.
//! The oldest line that is still not whole must then be read from DRAM, completed and written back.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{gpu::SECTOR_BYTES, timing::cache::Sectors};

#[derive(Default)]
pub struct PartialLines {
    /// Each line's unfinished sectors, and how many of their bytes are written.
    written: FxHashMap<u64, (Sectors, u32)>,
    /// Oldest first. Some may have become whole since.
    order: VecDeque<u64>,
}

impl PartialLines {
    /// Notes a store of so many bytes to each of its `sectors`, of which the cache had those that are `valid`.
    pub fn write(&mut self, line: u64, sectors: Sectors, valid: Sectors, bytes_each: u32) {
        let (known, bytes) = self.written.remove(&line).unwrap_or_default();
        let unfinished = known | sectors & !valid;
        let bytes = bytes + (sectors & unfinished).count_ones() * bytes_each;
        if bytes < unfinished.count_ones() * SECTOR_BYTES {
            self.written.insert(line, (unfinished, bytes));
            self.order.extend((known == 0).then_some(line));
        }
    }

    /// A line that must go, if it is more than `room` lines old, with its unfinished sectors.
    pub fn overflow(&mut self, room: u32) -> Option<(u64, Sectors)> {
        let line = (self.order.len() > room as usize).then(|| self.order.pop_front())??;
        Some((line, self.written.remove(&line)?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_never_became_whole_overflows() {
        let mut lines = PartialLines::default();
        lines.write(1, 0b01, 0b00, 16);
        lines.write(2, 0b11, 0b10, 4);
        lines.write(3, 0b01, 0b01, 4);
        lines.write(1, 0b01, 0b01, 16);
        assert_eq!(lines.overflow(2), None);
        assert_eq!([(); 3].map(|()| lines.overflow(0)), [None, Some((2, 0b01)), None]);
    }
}
