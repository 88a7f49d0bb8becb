//! Coalescing: from a warp's addresses to transactions, by each generation's rule.

use super::addresses::Addresses;
use crate::{
    gpu::{Coalescing, SECTOR_BYTES},
    timing::cache::Sectors,
    trace::{LaneMask, lanes_of},
};

const HALF_WARP: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transaction {
    pub line: u64,
    pub sectors: Sectors,
}

pub struct Coalescer {
    pub rule: Coalescing,
    pub line_bytes: u64,
}

impl Coalescer {
    /// Adds the transactions of an access of `bytes` a lane to `out`.
    pub fn coalesce(&self, addresses: &Addresses, bytes: u32, out: &mut Vec<Transaction>) {
        let lanes_at_once = match self.rule {
            Coalescing::InOrder | Coalescing::Segments => HALF_WARP,
            Coalescing::SplitLines => 128 / bytes.max(4),
            Coalescing::Lines => LaneMask::BITS,
        };
        for lanes in addresses.groups(lanes_at_once) {
            match self.rule {
                Coalescing::InOrder => self.in_order(addresses, lanes, bytes.into(), out),
                Coalescing::Segments => self.segments(addresses, lanes, bytes.into(), out),
                Coalescing::SplitLines | Coalescing::Lines => self.lines(addresses, lanes, out),
            }
        }
    }

    /// The fewest transactions that could serve `bytes`, at `lane_bytes` a lane.
    pub fn fewest(&self, bytes: u32, lane_bytes: u32) -> u32 {
        let largest = match self.rule {
            Coalescing::InOrder | Coalescing::Segments => (self.line_bytes as u32).min(HALF_WARP * lane_bytes),
            Coalescing::SplitLines | Coalescing::Lines => self.line_bytes as u32,
        };
        (bytes + largest - 1) >> largest.ilog2()
    }

    fn in_order(&self, addresses: &Addresses, lanes: LaneMask, bytes: u64, out: &mut Vec<Transaction>) {
        let segment_bytes = bytes * u64::from(HALF_WARP);
        let segment = addresses.of(lanes.trailing_zeros() as usize) & !(segment_bytes - 1);
        let is_in_place = |lane| addresses.of(lane) == segment + lane as u64 % u64::from(HALF_WARP) * bytes;
        if bytes >= 4 && lanes_of(lanes).all(is_in_place) {
            let piece = segment_bytes.min(self.line_bytes);
            out.extend((0..segment_bytes / piece).map(|nth| self.covering(segment + nth * piece, piece)));
        } else {
            out.extend(lanes_of(lanes).map(|lane| self.covering(addresses.of(lane), SECTOR_BYTES.into())));
        }
    }

    fn segments(&self, addresses: &Addresses, mut lanes: LaneMask, bytes: u64, out: &mut Vec<Transaction>) {
        let segment_bytes = (32 * bytes).min(128).min(self.line_bytes);
        while lanes != 0 {
            let first = addresses.of(lanes.trailing_zeros() as usize);
            // The highest bit in which the segment's addresses differ gives the smallest half that holds them all.
            let mut differing = u64::from(SECTOR_BYTES) - 1;
            for lane in lanes_of(lanes).filter(|&lane| addresses.of(lane) ^ first < segment_bytes) {
                differing |= addresses.of(lane) ^ first;
                lanes &= !(1 << lane);
            }
            out.push(self.covering(first, (differing + 1).next_power_of_two()));
        }
    }

    fn lines(&self, addresses: &Addresses, lanes: LaneMask, out: &mut Vec<Transaction>) {
        let start = out.len();
        // A bit for each line seen, by its low bits; where it is clear, there is no need to search.
        let mut seen = 0_u128;
        for lane in lanes_of(lanes) {
            let own = self.covering(addresses.of(lane), SECTOR_BYTES.into());
            let bit = 1 << (own.line % 128);
            let earlier = if seen & bit == 0 { &mut [] } else { &mut out[start..] };
            match earlier.iter_mut().rev().find(|transaction| transaction.line == own.line) {
                Some(transaction) => transaction.sectors |= own.sectors,
                None => out.push(own),
            }
            seen |= bit;
        }
    }

    /// The aligned piece of `bytes`, from a sector to a line, that holds an address.
    fn covering(&self, address: u64, bytes: u64) -> Transaction {
        let sector = u64::from(SECTOR_BYTES);
        let first = (address & (self.line_bytes - 1) & !(bytes - 1)) / sector;
        let sectors = (((1_u32 << (bytes / sector)) - 1) << first) as Sectors;
        Transaction { line: address >> self.line_bytes.ilog2(), sectors }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Pattern;

    /// The bytes of each transaction of a full warp of 32.
    fn sizes(rule: Coalescing, base: u64, stride: i32, bytes: u32) -> Vec<u32> {
        let addresses = Addresses::of_pattern(Pattern::linear(base, stride), u32::MAX.into());
        let mut out = Vec::new();
        Coalescer { rule, line_bytes: 128 }.coalesce(&addresses, bytes, &mut out);
        out.iter().map(|transaction| transaction.sectors.count_ones() * SECTOR_BYTES).collect()
    }

    /// The programming guide's example: consecutive words from byte 132.
    #[test]
    fn a_misaligned_warp_costs_what_the_guide_says() {
        assert_eq!(sizes(Coalescing::InOrder, 132, 4, 4), [32; 32]);
        assert_eq!(sizes(Coalescing::Segments, 132, 4, 4), [128, 64, 32]);
        assert_eq!(sizes(Coalescing::SplitLines, 132, 4, 4), [128, 32]);
    }

    #[test]
    fn aligned_words_of_each_size_coalesce() {
        assert_eq!(sizes(Coalescing::InOrder, 512, 4, 4), [64; 2]);
        assert_eq!(sizes(Coalescing::InOrder, 512, 16, 16), [128; 4]);
        assert_eq!(sizes(Coalescing::InOrder, 512, 2, 2), [32; 32]);
        assert_eq!(sizes(Coalescing::Segments, 512, 1, 1), [32; 2]);
    }

    #[test]
    fn wide_broadcasts_are_split_only_where_the_rule_says() {
        assert_eq!(sizes(Coalescing::SplitLines, 512, 0, 16), [32; 4]);
        assert_eq!(sizes(Coalescing::Lines, 512, 0, 16), [32]);
    }
}
