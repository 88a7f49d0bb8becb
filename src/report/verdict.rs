//! Says what bounds a launch. In order: its overhead, a saturated unit, an uneven end, too few warps, or else latency.

use std::{cmp::Reverse, collections::BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::{
    Blame, Bound, Verdict,
    case::Case,
    counts::ratio,
    relief::{MEMORY_LATENCY, scaled},
    units::{Load, distinct},
    words::{counted, duration, figure, grouped, listed, percent},
};
use crate::{
    gpu::{Limiter, SECTOR_BYTES},
    timing::{Level, Reason},
};

/// A unit that is busy for this much of the time is the limit: the rest goes on ramping up and down.
const SATURATED: f64 = 0.7;
/// Refresh, row changes and turning the bus round keep DRAM's buses further from their peak.
const DRAM_SATURATED: f64 = 0.6;
/// The banks, or a unit in the memory partitions, are the limit at this load too, if warps queue for them.
const CONGESTED: f64 = 0.4;
/// Warps queue for a unit if they spend this much of their time waiting on it.
const QUEUEING: f64 = 0.3;
/// A unit within this fraction of the busiest would take over at once.
const CLOSE_BEHIND: f64 = 0.8;
/// SMs that have work for less of the time than this are waiting for the last blocks.
const UNEVEN: f64 = 0.7;
/// More resident warps would help where an SM may hold no more than this fraction of its room.
const SPARSE: f64 = 0.67;
/// What has less than this share of the greatest is not worth easing or naming.
const MINOR: f64 = 0.2;
const AT_BARRIERS: &str = "latency at barriers";

/// Which of a unit's copies are judged.
#[derive(Clone, Copy)]
enum Copies {
    Mean,
    Busiest,
}

impl Copies {
    fn of(self, load: &Load) -> f64 {
        match self {
            Self::Mean => load.mean,
            Self::Busiest => load.busiest,
        }
    }
}

/// Whether a unit is the limit, given how busy it is.
type Test<Case> = fn(&Case, &Load, f64) -> bool;

impl Case<'_> {
    pub fn verdict(&self) -> Verdict {
        let judged = (self.overhead())
            .or_else(|| self.saturation(Copies::Mean, Self::is_saturated))
            .or_else(|| self.tail())
            .or_else(|| self.saturation(Copies::Busiest, Self::is_saturated))
            .or_else(|| self.saturation(Copies::Mean, Self::is_congested))
            .or_else(|| self.saturation(Copies::Busiest, Self::is_congested));
        let verdict = judged.or_else(|| self.occupancy()).unwrap_or_else(|| self.latency());
        let tips = self.advice(verdict.bound);
        let lines = tips.iter().filter_map(|tip| tip.line).collect();
        Verdict { lines, advice: tips.into_iter().map(|tip| tip.text).collect(), ..verdict }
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
        busy >= if load.bound() == Bound::Dram { DRAM_SATURATED } else { SATURATED }
    }

    fn is_congested(&self, load: &Load, busy: f64) -> bool {
        let is_much = |reasons: [Reason; 2]| reasons.map(|it| self.stall_share(it)).iter().sum::<f64>() > QUEUEING;
        let is_queueing = if load.is_in_partitions() {
            self.launch.metrics.global_load_latency_cycles() > 2.0 * f64::from(self.gpu.dram_latency())
                || is_much([Reason::LgThrottle, Reason::Drain])
                || self.drain() > MINOR
        } else {
            load.bound() == Bound::SharedBanks
                && self.stall_share(Reason::MioThrottle) > MINOR * QUEUEING
                && is_much([Reason::MioThrottle, Reason::ShortScoreboard])
        };
        busy >= CONGESTED && is_queueing
    }

    /// The busiest unit that passes the test; of the load/store pipeline, the part that takes most of it.
    fn busiest(&self, copies: Copies, test: Test<Self>) -> Option<&Load> {
        let passing = self.loads.iter().rev().filter(|load| test(self, load, copies.of(load)));
        let top = passing.max_by(|a, b| copies.of(a).total_cmp(&copies.of(b)))?;
        let is_most = |part: &&Load| part.is_within(top) && copies.of(part) > 0.6 * copies.of(top);
        Some(self.loads.iter().find(is_most).unwrap_or(top))
    }

    /// The unit whose rate is the limit, if one's is.
    pub fn saturated(&self) -> Option<&Load> {
        let mut tests = [Self::is_saturated, Self::is_congested].into_iter();
        tests.find_map(|test| self.busiest(Copies::Mean, test).or_else(|| self.busiest(Copies::Busiest, test)))
    }

    fn saturation(&self, copies: Copies, test: Test<Self>) -> Option<Verdict> {
        let load = self.busiest(copies, test)?;
        let (busiest, mean) = (percent(load.busiest), percent(load.mean));
        let place = if load.is_in_partitions() { "partition of the moment" } else { "SM" };
        let how_busy = match copies {
            Copies::Mean => format!("busy for {mean} of the time"),
            Copies::Busiest => format!("busy for {busiest} of the time in the busiest {place} ({mean} in the mean)"),
        };
        Some(self.bound_by(load, |load| copies.of(load), how_busy))
    }

    fn bound_by(&self, load: &Load, busy: impl Fn(&Load) -> f64, how_busy: String) -> Verdict {
        let mut evidence = vec![self.rate(load).map_or(how_busy.clone(), |rate| format!("{how_busy}: {rate}"))];
        let is_rival = |other: &&Load| {
            let is_same = other.name() == load.name() || other.bound() == Bound::Dram && load.bound() == Bound::Dram;
            !is_same && !load.is_within(other) && !other.is_within(load) && busy(other) > CLOSE_BEHIND * busy(load)
        };
        let rivals: Vec<_> = distinct(self.loads).filter(is_rival).collect();
        if !rivals.is_empty() {
            let each = rivals.iter().map(|rival| format!("{} ({})", rival.name(), percent(busy(rival))));
            evidence.push(format!("about as busy: {}", listed(each)));
        }
        let relief: IndexSet<_> = [&load].into_iter().chain(&rivals).flat_map(|it| it.relief(self.gpu)).collect();
        Verdict {
            rivals: rivals.iter().map(|rival| rival.name()).collect(),
            ..verdict(load.bound(), load.name(), evidence, relief.into_iter().collect())
        }
    }

    /// What the unit got through.
    fn rate(&self, load: &Load) -> Option<String> {
        let metrics = &self.launch.metrics;
        let megabytes = |bytes: f64| figure(bytes / 1e6);
        Some(match load.bound() {
            Bound::Dram => format!(
                "{} MB move, and {} of the bursts find their row open",
                megabytes(metrics.dram_read_bytes() + metrics.dram_write_bytes()),
                percent(self.launch.metrics.dram_row_hit_percent() / 100.0)
            ),
            Bound::L2
                if self.launch.metrics.global_atomic_requests()
                    > MINOR * self.launch.metrics.global_load_requests() =>
            {
                counted(self.launch.metrics.global_atomic_requests() as u64, "atomic request")
            }
            Bound::L2 | Bound::Interconnect => format!(
                "{} MB move between the SMs and the partitions",
                megabytes((metrics.l2_read_sectors() + metrics.l2_write_sectors()) * f64::from(SECTOR_BYTES))
            ),
            Bound::SharedBanks => {
                let total =
                    |count: fn(&super::Requests) -> u64| self.launch.lines.iter().map(|site| count(&site.shared)).sum();
                let (passes, conflicts) = (total(|shared| shared.passes), total(|shared| shared.excess()));
                format!("{} wavefronts, {} of them from conflicts", grouped(passes), percent(ratio(conflicts, passes)))
            }
            Bound::Issue | Bound::Pipeline => {
                let opcodes = self.shares_of(load.unit, |site| self.instruction(site).opcode.name());
                let most = opcodes.iter().take(3).filter(|&&(_, share)| share >= MINOR / 2.0);
                let most = listed(most.map(|(opcode, share)| format!("{opcode} takes {}", percent(*share))));
                return (!most.is_empty()).then_some(most);
            }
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
        // More SMs do nothing for a block that is simply longer than the rest.
        let relief = if self.has_partial_wave() { scaled(self.gpu, &["sm.count"], &[]) } else { self.latency().relief };
        (blocks > 1 && self.activity() < UNEVEN && self.saturated().is_none_or(|load| !load.is_in_partitions()))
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
            Limiter::Barriers => ("sm.barriers", "the named barriers that a block uses".into()),
            Limiter::Warps => ("sm.warps", format!("blocks of {}", counted(self.launch.block.count(), "thread"))),
        };
        let held = format!("with {need}, an SM holds {} of its {} warps", occupancy.warps_per_sm, self.gpu.sm.warps);
        let evidence = vec![held, format!("they are too few to cover the waits; {}", self.idleness())];
        let limit = format!("occupancy ({})", occupancy.limiter.name());
        Some(verdict(Bound::Occupancy, limit, evidence, scaled(self.gpu, &[key], &[])))
    }

    fn idleness(&self) -> String {
        let busiest = distinct(self.loads).rev().max_by(|a, b| a.busiest.total_cmp(&b.busiest));
        busiest.map_or_else(String::new, |load| {
            format!("no unit is busy for more than {} of the time ({})", percent(load.busiest), load.name())
        })
    }

    fn latency(&self) -> Verdict {
        let mut kinds = IndexMap::<_, (u64, BTreeSet<String>)>::new();
        for blame in self.blame.iter().filter(|blame| blame.is_wait()) {
            let (name, keys) = self.latency_of(blame);
            let kind = kinds.entry(name).or_default();
            kind.0 += blame.cycles;
            kind.1.extend(keys);
        }
        kinds.sort_by_key(|_, (cycles, _)| Reverse(*cycles));
        let (limit, most) = kinds.first().map_or(("latency", 0), |(&name, &(cycles, _))| (name, cycles));
        // Warps at a barrier wait for whatever holds the others up.
        let others = kinds.iter().find(|(name, _)| **name != AT_BARRIERS).map_or(0, |(_, kind)| kind.0);
        let notable = kinds.values().filter(|(cycles, _)| ratio(*cycles, others) >= MINOR);
        let keys: IndexSet<_> = notable.flat_map(|(_, keys)| keys).map(String::as_str).collect();
        let waiting =
            format!("it takes {} of the warps' time, with too few others ready to fill in", percent(self.share(most)));
        verdict(Bound::Latency, limit, vec![waiting, self.idleness()], scaled(self.gpu, &[], &Vec::from_iter(keys)))
    }

    /// What to call the latency behind a wait, and the keys that set it.
    fn latency_of(&self, blame: &Blame) -> (&'static str, Vec<String>) {
        let (name, keys): (_, &[&str]) = match (blame.cause.as_ref().map(|cause| cause.level), blame.reason) {
            (Some(Level::Dram | Level::L2), _)
            | (None, Reason::LongScoreboard | Reason::LgThrottle | Reason::Drain) => ("memory latency", MEMORY_LATENCY),
            (Some(Level::L1), _) => ("L1 latency", &["l1.latency"]),
            (Some(Level::Shared), _) => ("shared-memory latency", &["shared.latency", "shared.conflict_latency"]),
            (Some(Level::Constant), _) | (_, Reason::ImcMiss) => {
                ("constant-cache latency", &["fetch.constants.latency", "fetch.l2.latency", "fetch.miss_latency"])
            }
            (_, Reason::Barrier) => (AT_BARRIERS, &["sm.barrier_latency"]),
            (_, Reason::Membar) => ("latency at fences", &["sm.device_fence_latency", "interconnect.latency"]),
            (_, Reason::BranchResolving) => {
                ("branch latency", &["sm.taken_branch_latency", "sm.untaken_branch_latency", "sm.divergence_latency"])
            }
            (_, Reason::NoInstruction) => {
                ("instruction-cache latency", &["fetch.l2.latency", "fetch.l3.latency", "fetch.miss_latency"])
            }
            (_, Reason::Sleeping) => ("sleep", &[]),
            _ => {
                return (
                    "instruction latency",
                    self.result_keys(blame.cause.as_ref().map_or(blame.line, |it| it.line)),
                );
            }
        };
        (name, keys.iter().map(|&key| key.to_owned()).collect())
    }

    /// The keys that say how soon a line's result is ready.
    fn result_keys(&self, line: u32) -> Vec<String> {
        let Some(site) = self.launch.line(line) else { return Vec::new() };
        let instruction = self.instruction(site);
        let cost = self.gpu.cost(instruction);
        let own = match cost.micro_ops.groups.last() {
            Some(last) if cost.micro_ops.latency.is_none() => format!("pipeline.{}.latency", last.pipeline),
            _ => cost.class.key(),
        };
        [own].into_iter().chain(instruction.preds_written().map(|_| "sm.guard_latency".into())).collect()
    }
}

fn verdict(bound: Bound, limit: impl Into<String>, evidence: Vec<String>, relief: Vec<String>) -> Verdict {
    Verdict { bound, limit: limit.into(), evidence, advice: Vec::new(), lines: Vec::new(), rivals: Vec::new(), relief }
}
