//! Evicts the line that has gone longest without a hit.

use super::policy::ReplacementPolicy;

pub struct LeastRecentlyUsed;

impl ReplacementPolicy for LeastRecentlyUsed {
    fn promote(&self, _position: usize) -> usize {
        0
    }

    fn victim(&self, ways: usize, _misses: u64) -> usize {
        ways - 1
    }
}
