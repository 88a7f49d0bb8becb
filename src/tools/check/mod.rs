//! Finds bugs that a kernel's results may not show: data races, values that nothing wrote, and lanes that miss a
//! barrier or a shuffle.

mod convergence;
mod findings;
mod order;
mod races;
mod shadow;
mod unwritten;
mod watch;

use self::{findings::Findings, unwritten::HeapWords, watch::Watch};
use crate::{
    diagnostic::{Diagnostic, Result},
    emu::{Controls, Launch, Machine, Memory, Session},
};

/// Checks a file's launches in turn. They must be assembled without register allocation.
#[derive(Default)]
pub struct Checker {
    findings: Findings,
    unwritten_heap: HeapWords,
}

impl Checker {
    /// A fault ends the launch, and leaves what was found before it.
    pub fn check(
        &mut self,
        launch: &Launch,
        machine: &Machine,
        controls: &Controls,
        memory: &mut Memory,
    ) -> Result<()> {
        let threads = launch
            .shape
            .grid
            .count()
            .saturating_mul(u64::from(launch.shape.warps_per_block(machine.warp_width) * machine.warp_width));
        if threads >= u32::MAX.into() {
            return Err(Diagnostic::error(format!(
                "{threads} threads are too many to check; the limit is {}",
                u32::MAX - 1
            ))
            .into());
        }
        let mut session = Session::new(launch, machine, controls, memory)?;
        Watch::new(launch, machine, &mut self.findings, &mut self.unwritten_heap).follow(&mut session)?;
        session.finish();
        Ok(())
    }

    /// One diagnostic for each kind of bug at each line, or pair of lines.
    pub fn findings(self) -> Vec<Diagnostic> {
        self.findings.into_diagnostics()
    }
}
