//! The unit of scheduling.

use std::ops::Range;

use crate::isa::Instruction;

/// Instructions of one block that may be reordered among themselves.
pub struct ScheduleRegion<'a> {
    pub code: &'a [Instruction],
    /// The number of its first instruction, as live ranges count.
    pub first: usize,
}

impl ScheduleRegion<'_> {
    /// The point at which an instruction reads its sources.
    pub fn point(&self, index: usize) -> u32 {
        2 * (self.first + index) as u32
    }

    pub fn numbers(&self) -> Range<usize> {
        self.first..self.first + self.code.len()
    }
}
