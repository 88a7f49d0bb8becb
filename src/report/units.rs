//! The hardware that can limit a launch: what each unit is called, how busy it was, and which keys would widen it.

use super::{Bound, UnitReport, relief::scaled};
use crate::{
    gpu::{Gpu, Pipeline},
    timing::{Timing, Unit},
};

/// The fractions of a launch, after its overhead, for which a unit's copies were at work.
#[derive(Clone, Copy)]
pub struct Load {
    pub unit: Unit,
    pub mean: f64,
    pub busiest: f64,
}

/// Every unit's load, the greatest mean first.
pub fn loads(timing: &Timing) -> Vec<Load> {
    let share = |cycles: f64| (cycles / (timing.cycles - timing.overhead_cycles).max(1) as f64).min(1.0);
    let loads = timing.busy.iter().map(|busy| Load {
        unit: busy.unit,
        mean: share(busy.mean_cycles),
        busiest: share(busy.max_cycles),
    });
    let mut loads: Vec<_> = loads.collect();
    loads.sort_by(|a, b| b.mean.total_cmp(&a.mean));
    loads
}

/// Leaves the load/store pipeline out where it would only repeat one of its parts.
pub fn distinct(loads: &[Load]) -> impl DoubleEndedIterator<Item = &Load> {
    loads.iter().filter(|load| !loads.iter().any(|part| part.is_within(load) && part.mean > 0.9 * load.mean))
}

impl Load {
    pub fn report(&self, gpu: &Gpu) -> UnitReport {
        UnitReport { unit: self.name(), busy: self.mean, busiest: self.busiest, relief: self.relief(gpu) }
    }

    pub fn name(&self) -> String {
        match self.unit {
            Unit::Pipeline(pipeline) => return format!("{pipeline} pipeline"),
            Unit::Issue => "instruction issue",
            Unit::SharedBanks => "shared-memory banks",
            Unit::L1 => "L1 transactions",
            Unit::SmPorts => "SM ports",
            Unit::PartitionPorts => "partition ports",
            Unit::L2 => "L2 bandwidth",
            Unit::DramBus => "DRAM bandwidth",
            Unit::DramActivates => "DRAM row activation",
            Unit::BlockDispatch => "block dispatch",
        }
        .to_owned()
    }

    pub fn bound(&self) -> Bound {
        match self.unit {
            Unit::Issue => Bound::Issue,
            Unit::Pipeline(_) => Bound::Pipeline,
            Unit::SharedBanks => Bound::SharedBanks,
            Unit::L1 => Bound::L1,
            Unit::SmPorts | Unit::PartitionPorts => Bound::Interconnect,
            Unit::L2 => Bound::L2,
            Unit::DramBus | Unit::DramActivates => Bound::Dram,
            Unit::BlockDispatch => Bound::BlockDispatch,
        }
    }

    /// Whether its copies are in the memory partitions, so that addresses decide which of them is busy.
    pub fn is_in_partitions(&self) -> bool {
        matches!(self.unit, Unit::PartitionPorts | Unit::L2 | Unit::DramBus | Unit::DramActivates)
    }

    /// Whether it is a part of the load/store pipeline's work.
    pub fn is_within(&self, other: &Self) -> bool {
        other.unit == Unit::Pipeline(Pipeline::Lsu) && matches!(self.unit, Unit::SharedBanks | Unit::L1)
    }

    /// Settings that make it twice as fast.
    pub fn relief(&self, gpu: &Gpu) -> Vec<String> {
        let (doubled, halved): (&[&str], &[&str]) = match self.unit {
            Unit::Pipeline(Pipeline::Lsu) => (
                &["pipeline.lsu.lanes", "l1.bytes_per_cycle"],
                &["shared.pass_cycles", "shared.atomic_cycles", "memory.transaction_cycles", "memory.replay_cycles"],
            ),
            Unit::Pipeline(pipeline) => return scaled(gpu, &[&format!("pipeline.{pipeline}.lanes")], &[]),
            Unit::Issue if gpu.sm.issue_interval > 1 => (&[], &["sm.issue_interval"]),
            Unit::Issue => (&["sm.schedulers"], &[]),
            // A request holds the load/store pipeline for no less than its lanes take.
            Unit::SharedBanks => {
                (&["pipeline.lsu.lanes"], &["shared.pass_cycles", "shared.atomic_cycles", "memory.replay_cycles"])
            }
            Unit::L1 => (
                &["pipeline.lsu.lanes", "l1.bytes_per_cycle"],
                &["shared.pass_cycles", "memory.transaction_cycles", "memory.replay_cycles"],
            ),
            Unit::SmPorts => (&["interconnect.sm_request_width", "interconnect.sm_reply_width"], &[]),
            Unit::PartitionPorts => {
                (&["interconnect.partition_request_width", "interconnect.partition_reply_width"], &[])
            }
            Unit::L2 => (&["l2.bytes_per_cycle"], &["l2.request_cycles", "l2.write_cycles", "l2.atomic_cycles"]),
            Unit::DramBus | Unit::DramActivates => (&["dram.clock_mhz", "dram.timing.clock_mhz"], &[]),
            Unit::BlockDispatch => (&[], &["launch.block_interval", "launch.warp_interval"]),
        };
        scaled(gpu, doubled, halved)
    }
}
