//! Says what bounds a launch. In order: its overhead, a saturated unit, an uneven end, too few warps, or else latency.

use super::{
    Bound, Supplier, Verdict,
    case::Case,
    counts::ratio,
    units::{Load, scaled},
    words::{counted, duration, figure, grouped, percent},
};
use crate::{
    gpu::Limiter,
    timing::{Reason, Unit},
};

/// A unit that is busy for this much of the time is the limit: the rest goes on ramping up and down.
const SATURATED: f64 = 0.7;
/// Refresh, row changes and turning the bus round keep DRAM's buses further from their peak.
const DRAM_SATURATED: f64 = 0.6;
/// A unit in the memory partitions is the limit at this load too, if queues have doubled the latency.
const CONGESTED: f64 = 0.4;
/// A unit within this fraction of the busiest would take over at once.
const CLOSE_BEHIND: f64 = 0.8;
/// SMs that have work for less of the time than this are waiting for the last blocks.
const UNEVEN: f64 = 0.7;
/// More resident warps would help where an SM may hold no more than this fraction of its room.
const SPARSE: f64 = 0.67;

impl Case<'_> {
    pub fn verdict(&self) -> Verdict {
        let judged = self.overhead().or_else(|| self.saturation()).or_else(|| self.tail()).or_else(|| self.hot_spot());
        let verdict = judged.or_else(|| self.occupancy()).unwrap_or_else(|| self.latency());
        Verdict { advice: self.advice(verdict.bound), ..verdict }
    }

    fn overhead(&self) -> Option<Verdict> {
        let (overhead, cycles) = (self.timing.overhead_cycles, self.timing.cycles);
        let evidence = format!(
            "{} of the time ({}) passes before the first block starts",
            percent(ratio(overhead, cycles)),
            duration(overhead as f64 / self.gpu.cycles_per_second())
        );
        let relief = scaled(self.gpu, &[], &["launch.overhead_ns"]);
        (2 * overhead >= cycles).then(|| verdict(Bound::LaunchOverhead, "launch overhead", vec![evidence], relief))
    }

    fn is_saturated(&self, load: &Load, busy: f64) -> bool {
        let is_queueing = self.metric("global_load_latency_cycles") > 2.0 * f64::from(self.gpu.dram_latency())
            || self.stall_share(Reason::LgThrottle) + self.stall_share(Reason::Drain) > 0.3;
        busy >= if load.bound() == Bound::Dram { DRAM_SATURATED } else { SATURATED }
            || busy >= CONGESTED && load.is_in_partitions() && is_queueing
    }

    /// The unit that `busy` finds saturated; of the load/store pipeline, the part that takes most of it.
    pub fn saturated(&self, busy: fn(&Load) -> f64) -> Option<&Load> {
        let saturated = self.loads.iter().rev().filter(|load| self.is_saturated(load, busy(load)));
        let top = saturated.max_by(|a, b| busy(a).total_cmp(&busy(b)))?;
        Some(self.loads.iter().find(|part| part.is_within(top) && busy(part) > 0.6 * busy(top)).unwrap_or(top))
    }

    fn saturation(&self) -> Option<Verdict> {
        let load = self.saturated(|load| load.mean)?;
        Some(self.bound_by(load, |load| load.mean, format!("busy for {} of the time", percent(load.mean))))
    }

    /// One copy of a unit is saturated while the others are not.
    fn hot_spot(&self) -> Option<Verdict> {
        let load = self.saturated(|load| load.busiest)?;
        let (busiest, mean) = (percent(load.busiest), percent(load.mean));
        let place = if load.is_in_partitions() { "memory partition" } else { "SM" };
        let evidence = format!("busy for {busiest} of the time in the busiest {place}, and {mean} in the mean");
        Some(self.bound_by(load, |load| load.busiest, evidence))
    }

    fn bound_by(&self, load: &Load, busy: fn(&Load) -> f64, how_busy: String) -> Verdict {
        let mut evidence = vec![self.rate(load).map_or(how_busy.clone(), |rate| format!("{how_busy}: {rate}"))];
        let mut relief = load.relief(self.gpu);
        let is_rival =
            |other: &&Load| other.bound() != load.bound() && !load.is_within(other) && !other.is_within(load);
        for rival in self.loads.iter().filter(is_rival).filter(|rival| busy(rival) > CLOSE_BEHIND * busy(load)) {
            evidence.push(format!("close behind: {}, at {}", rival.name(), percent(busy(rival))));
            relief.extend(rival.relief(self.gpu).into_iter().filter(|new| !relief.contains(new)).collect::<Vec<_>>());
        }
        verdict(load.bound(), load.name(), evidence, relief)
    }

    /// What the unit got through.
    fn rate(&self, load: &Load) -> Option<String> {
        let sum = |names: [&str; 2]| names.iter().map(|name| self.metric(name)).sum::<f64>();
        let megabytes = |bytes: f64| figure(bytes / 1e6);
        Some(match load.bound() {
            Bound::Dram => format!(
                "{} MB move, and {} of the bursts find their row open",
                megabytes(sum(["dram_read_bytes", "dram_write_bytes"])),
                percent(self.metric("dram_row_hit_percent") / 100.0)
            ),
            Bound::L2 | Bound::Interconnect => format!(
                "{} MB move between the SMs and the partitions",
                megabytes(sum(["l2_read_sectors", "l2_write_sectors"]) * f64::from(crate::gpu::SECTOR_BYTES))
            ),
            Bound::SharedBanks => {
                let total =
                    |count: fn(&super::Requests) -> u64| self.launch.lines.iter().map(|site| count(&site.shared)).sum();
                let (passes, conflicts) = (total(|shared| shared.passes), total(|shared| shared.excess()));
                format!("{} wavefronts, {} of them from conflicts", grouped(passes), percent(ratio(conflicts, passes)))
            }
            _ if load.unit == Unit::Issue => counted(self.metric("warp_instructions") as u64, "warp instruction"),
            _ => return None,
        })
    }

    fn tail(&self) -> Option<Verdict> {
        let (blocks, wave) = (self.blocks(), self.wave());
        let evidence = vec![
            format!("the mean SM has work for {} of the time, and then waits for the others", percent(self.activity())),
            format!(
                "{} go to {}, which hold {} at once",
                counted(blocks, "block"),
                counted(self.sms(), "SM"),
                grouped(wave)
            ),
        ];
        let relief = if blocks > self.sms() { scaled(self.gpu, &["sm.count"], &[]) } else { Vec::new() };
        (blocks > 1
            && self.activity() < UNEVEN
            && self.saturated(|load| load.busiest).is_none_or(|load| !load.is_in_partitions()))
        .then(|| verdict(Bound::Tail, "the tail", evidence, relief))
    }

    fn occupancy(&self) -> Option<Verdict> {
        let occupancy = &self.timing.occupancy;
        if occupancy.fraction > SPARSE || self.blocks() <= self.wave() {
            return None;
        }
        let (key, need) = match occupancy.limiter {
            Limiter::Registers => ("registers.per_sm", format!("{} registers a thread", self.launch.registers)),
            Limiter::SharedMemory => {
                ("shared.bytes", format!("{} bytes of shared memory a block", grouped(self.launch.shared_bytes.into())))
            }
            Limiter::Blocks => ("sm.blocks", format!("blocks of {}", counted(self.launch.block.count(), "thread"))),
            Limiter::Warps => ("sm.warps", format!("blocks of {}", counted(self.launch.block.count(), "thread"))),
        };
        let held = format!("with {need}, an SM holds {} of its {} warps", occupancy.warps_per_sm, self.gpu.sm.warps);
        let evidence = vec![held, format!("they are too few to cover the waits; {}", self.idleness())];
        let limit = format!("occupancy ({})", occupancy.limiter.name());
        Some(verdict(Bound::Occupancy, limit, evidence, scaled(self.gpu, &[key], &[])))
    }

    fn idleness(&self) -> String {
        let busiest = self.loads.iter().rev().max_by(|a, b| a.busiest.total_cmp(&b.busiest));
        busiest.map_or_else(String::new, |load| {
            format!("no unit is busy for more than {} of the time ({})", percent(load.busiest), load.name())
        })
    }

    fn latency(&self) -> Verdict {
        let waits = Reason::ALL.iter().filter(|reason| !matches!(reason, Reason::Selected | Reason::NotSelected));
        let reason = waits.rev().max_by(|a, b| self.stall_share(**a).total_cmp(&self.stall_share(**b)));
        let reason = *reason.unwrap_or(&Reason::Wait);
        let (limit, keys) = self.latency_of(reason);
        let waiting = format!("warps spend {} of their time {}", percent(self.stall_share(reason)), reason.meaning());
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        verdict(Bound::Latency, limit, vec![waiting, self.idleness()], scaled(self.gpu, &[], &keys))
    }

    /// What to call the latency behind a reason, and the keys that set it.
    fn latency_of(&self, reason: Reason) -> (&'static str, Vec<String>) {
        let cause =
            self.blame.iter().find(|blame| blame.reason == reason.name()).and_then(|blame| blame.cause.as_ref());
        let (limit, keys): (_, &[&str]) = match (cause.map(|cause| cause.level), reason) {
            (Some(Supplier::Dram), _) => {
                ("memory latency (DRAM)", &["interconnect.latency", "l2.latency", "dram.latency"])
            }
            (Some(Supplier::L2), _) => ("memory latency (L2)", &["interconnect.latency", "l2.latency"]),
            (Some(Supplier::L1), _) => ("memory latency (L1)", &["l1.latency"]),
            (Some(Supplier::Shared), _) => ("shared-memory latency", &["shared.latency", "shared.conflict_latency"]),
            (Some(Supplier::Constant), _) | (_, Reason::ImcMiss) => {
                ("constant-cache latency", &["fetch.constants.latency", "fetch.l2.latency", "fetch.miss_latency"])
            }
            (Some(Supplier::Pipeline), _) => {
                let awaited =
                    self.launch.instructions.iter().filter(|site| cause.is_some_and(|it| it.line == site.line));
                let parts =
                    awaited.filter_map(|site| self.gpu.cost(&self.kernel.code[site.pc as usize]).recipe.parts.pop());
                return (
                    "instruction latency",
                    parts.take(1).map(|part| format!("pipeline.{}.latency", part.pipeline)).collect(),
                );
            }
            (None, Reason::Barrier) => ("latency at barriers", &[]),
            (None, Reason::Membar) => ("latency at fences", &["sm.device_fence_latency", "interconnect.latency"]),
            (None, Reason::BranchResolving) => {
                ("branch latency", &["sm.taken_branch_latency", "sm.divergence_latency"])
            }
            (None, Reason::NoInstruction) => ("instruction-cache latency", &["fetch.l2.latency", "fetch.miss_latency"]),
            (None, _) => ("latency", &[]),
        };
        (limit, keys.iter().map(|&key| key.to_owned()).collect())
    }
}

fn verdict(bound: Bound, limit: impl Into<String>, evidence: Vec<String>, relief: Vec<String>) -> Verdict {
    Verdict { bound, limit: limit.into(), evidence, advice: Vec::new(), relief }
}
