//! What a launch warns of as it runs.

use std::collections::BTreeMap;

use crate::{diagnostic::Diagnostic, isa::Pc};

/// One warning for each instruction: that of the lowest block, so that it is the same on any number of threads.
#[derive(Default)]
pub struct Warnings(BTreeMap<Pc, (u64, Diagnostic)>);

impl Warnings {
    pub fn would_keep(&self, pc: Pc, block: u64) -> bool {
        self.0.get(&pc).is_none_or(|&(lowest, _)| block < lowest)
    }

    pub fn add(&mut self, pc: Pc, block: u64, warning: impl FnOnce() -> Diagnostic) {
        if self.would_keep(pc, block) {
            self.0.insert(pc, (block, warning()));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (&pc, (block, warning)) in &other.0 {
            self.add(pc, *block, || warning.clone());
        }
    }

    pub fn into_vec(self) -> Vec<Diagnostic> {
        self.0.into_values().map(|(_, warning)| warning).collect()
    }
}
