//! Evicts the line that entered first, however often it has been hit.

use super::policy::ReplacementPolicy;

pub struct FirstInFirstOut;

impl ReplacementPolicy for FirstInFirstOut {
    fn promote(&self, position: usize) -> usize {
        position
    }

    fn victim(&self, ways: usize, _misses: u64) -> usize {
        ways - 1
    }
}
