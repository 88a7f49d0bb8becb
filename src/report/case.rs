//! The facts about a timed launch from which its verdict and its advice are drawn.

use std::collections::BTreeMap;

use super::{Blame, LaunchReport, LoopReport, Site, Stalls, counts::ratio, metrics::Metrics, units::Load};
use crate::{
    gpu::Gpu,
    isa::{Instruction, Kernel},
    timing::{Reason, Timing, Unit},
};

pub struct Case<'a> {
    pub gpu: &'a Gpu,
    pub kernel: &'a Kernel,
    pub launch: &'a LaunchReport,
    pub timing: &'a Timing,
    pub sms: &'a [Metrics],
    /// The greatest first, as are the next three.
    pub loads: &'a [Load],
    pub stalls: &'a Stalls,
    pub blame: &'a [Blame],
    pub loops: &'a [LoopReport],
}

impl Case<'_> {
    /// The fraction of all warp cycles that so many are.
    pub fn share(&self, warp_cycles: u64) -> f64 {
        ratio(warp_cycles, self.launch.metrics.warp_cycles() as u64)
    }

    pub fn stall_share(&self, reason: Reason) -> f64 {
        self.share(self.stalls.get(&reason).copied().unwrap_or(0))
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
        let active = self.launch.metrics.sm_active_cycles() * ratio(self.sms(), self.sms().min(self.blocks()));
        (active / (self.timing.cycles - self.timing.overhead_cycles).max(1) as f64).min(1.0)
    }

    /// The fraction of the time after the overhead in which every SM is done, and only stores are still on their way.
    pub fn drain(&self) -> f64 {
        let longest = self.sms.iter().map(|sm| sm.sm_active_cycles()).fold(0.0, f64::max);
        1.0 - longest / (self.timing.cycles - self.timing.overhead_cycles).max(1) as f64
    }

    /// Whether the number of blocks, rather than their differences, leaves SMs idle at the end.
    pub fn has_partial_wave(&self) -> bool {
        let evenness = |unit: u64| ratio(self.blocks(), self.blocks().next_multiple_of(unit));
        let waves = if self.blocks() > self.wave() { evenness(self.wave()) } else { 1.0 };
        self.blocks() > self.sms() && 1.0 - waves.min(evenness(self.sms())) > (1.0 - self.activity()) / 2.0
    }

    pub fn instruction(&self, site: &Site) -> &Instruction {
        &self.kernel.code[site.pc as usize]
    }

    /// Shares a pipeline's work, or else the issue slots, out among groups of instructions; the greatest first.
    pub fn shares_of<K: Ord>(&self, unit: Unit, group: impl Fn(&Site) -> K) -> Vec<(K, f64)> {
        let mut work = BTreeMap::<K, f64>::new();
        for site in &self.launch.instructions {
            let each = self.gpu.cost(self.instruction(site)).micro_ops.groups.into_iter().map(|part| match unit {
                Unit::Pipeline(pipeline) if pipeline == part.pipeline => f64::from(part.count) * part.slowdown,
                Unit::Pipeline(_) => 0.0,
                _ => part.count.into(),
            });
            *work.entry(group(site)).or_default() += each.sum::<f64>() * site.executions as f64;
        }
        let total = work.values().sum::<f64>().max(1.0);
        let mut shares: Vec<_> = work.into_iter().map(|(key, work)| (key, work / total)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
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
