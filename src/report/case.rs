//! The facts about a timed launch from which its verdict and its advice are drawn.

use super::{Blame, LaunchReport, LoopReport, Site, Stalls, counts::ratio, units::Load};
use crate::{
    gpu::Gpu,
    isa::Kernel,
    timing::{Reason, Timing},
};

pub struct Case<'a> {
    pub gpu: &'a Gpu,
    pub kernel: &'a Kernel,
    pub launch: &'a LaunchReport,
    pub timing: &'a Timing,
    /// The greatest first, as are the next three.
    pub loads: &'a [Load],
    pub stalls: &'a Stalls,
    pub blame: &'a [Blame],
    pub loops: &'a [LoopReport],
}

impl Case<'_> {
    pub fn metric(&self, name: &str) -> f64 {
        self.launch.metrics[name]
    }

    /// The fraction of all warp cycles that so many are.
    pub fn share(&self, warp_cycles: u64) -> f64 {
        ratio(warp_cycles, self.metric("warp_cycles") as u64)
    }

    pub fn stall_share(&self, reason: Reason) -> f64 {
        self.share(self.stalls.get(reason.name()).copied().unwrap_or(0))
    }

    pub fn blocks(&self) -> u64 {
        self.launch.grid.count()
    }

    pub fn sms(&self) -> u64 {
        self.gpu.sm.count.into()
    }

    /// How many blocks the GPU holds at once.
    pub fn wave(&self) -> u64 {
        self.sms() * u64::from(self.launch.occupancy.blocks_per_sm)
    }

    /// The fraction of the time after the overhead for which the mean SM that gets a block has work.
    pub fn activity(&self) -> f64 {
        let active = self.metric("sm_active_cycles") * ratio(self.sms(), self.sms().min(self.blocks()));
        (active / (self.timing.cycles - self.timing.overhead_cycles).max(1) as f64).min(1.0)
    }

    pub fn leading_wait(&self) -> Option<&Blame> {
        self.blame.iter().find(|blame| blame.is_wait())
    }

    /// The line with the most of something, and its share of all lines' together.
    pub fn worst_line(&self, measure: impl Fn(&Site) -> u64) -> Option<(&Site, f64)> {
        let lines = &self.launch.lines;
        let worst = lines.iter().rev().max_by_key(|site| measure(site)).filter(|site| measure(site) > 0)?;
        Some((worst, ratio(measure(worst), lines.iter().map(&measure).sum())))
    }
}
