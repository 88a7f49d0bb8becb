//! Evicts any line. The choice is pseudo-random, so that a simulation repeats exactly.

use super::policy::ReplacementPolicy;
use crate::timing::interleave::hash;

pub struct Random;

impl ReplacementPolicy for Random {
    fn promote(&self, position: usize) -> usize {
        position
    }

    fn victim(&self, ways: usize, misses: u64) -> usize {
        hash(misses) as usize % ways
    }
}
