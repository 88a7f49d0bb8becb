//! The figures that show a limit, in words.

use super::{
    case::Case,
    latency::{InFlight, Latencies, Latency},
    limit::{Limit, instructions_per_turn, measure_for},
};
use crate::{
    gpu::{Limiter, SECTOR_BYTES},
    report::{
        counts::ratio,
        resources::{Resource, Utilisation},
        words::{counted, duration, figure, grouped, listed, percent},
    },
    timing::Unit,
};

/// The first line can stand alone.
pub fn evidence(case: &Case, limit: Limit) -> Vec<String> {
    let mut lines = match limit {
        Limit::LaunchOverhead => vec![overhead(case)],
        Limit::Resource(utilisation) => vec![busy(case, utilisation)],
        Limit::UnevenSplit(utilisation) => vec![split(case), named_busy(case, utilisation)],
        Limit::NoDualIssue(utilisation) => {
            let each = figure(instructions_per_turn(case));
            let pairs = format!("a turn issues {each} instructions where it could issue 2: each needs the one before");
            vec![pairs, named_busy(case, utilisation)]
        }
        Limit::Tail => tail(case),
        Limit::Occupancy => vec![occupancy(case), in_flight(case, Latencies::of(case).greatest())],
        Limit::Latency(latency) => {
            let share = percent(case.share(Latencies::of(case).warp_cycles(latency)));
            vec![in_flight(case, latency), format!("warps wait on this latency for {share} of their time")]
        }
    };
    let rivals = limit.rivals(case);
    if let Some(own) = limit.utilisation().filter(|_| !rivals.is_empty()) {
        let each = rivals.iter().map(|it| format!("{} ({})", it.resource.name(), percent(measure_for(own)(it))));
        lines.push(format!("about as busy: {}", listed(each)));
    }
    lines
}

fn overhead(case: &Case) -> String {
    let overhead = case.timing.overhead_cycles;
    let share = percent(ratio(overhead, case.timing.cycles));
    let time = duration(overhead as f64 / case.gpu.cycles_per_second());
    format!("{share} of the time ({time}) passes with no block running")
}

fn named_busy(case: &Case, utilisation: Utilisation) -> String {
    format!("{}: {}", utilisation.resource.name(), busy(case, utilisation))
}

fn busy(case: &Case, utilisation: Utilisation) -> String {
    let Utilisation { resource, mean, busiest } = utilisation;
    let mut text = format!("busy for {} of the time", percent(measure_for(utilisation)(&utilisation)));
    if measure_for(utilisation)(&utilisation) > mean && busiest > mean {
        let place = if resource.is_in_partitions() { "partition of the moment" } else { "SM" };
        text += &format!(" in the busiest {place} ({} on average)", percent(mean));
    }
    match work_done(case, resource) {
        Some(work) => format!("{text}: {work}"),
        None => text,
    }
}

fn work_done(case: &Case, resource: Resource) -> Option<String> {
    let metrics = &case.launch.metrics;
    let megabytes = |bytes: f64| figure(bytes / 1e6);
    let row_hits = percent(metrics.dram_row_hit_percent() / 100.0);
    let entries = resource.entries(case.gpu).unwrap_or(0).into();
    Some(match resource {
        Resource::L1Mshrs => format!("an SM can have only {} in flight (`l1.mshrs`)", counted(entries, "read")),
        Resource::WriteCredits => {
            format!("an SM can have only {} in flight (`interconnect.write_credits`)", counted(entries, "write"))
        }
        Resource::L2Mshrs => format!("a partition can have only {} in DRAM (`l2.mshrs`)", counted(entries, "request")),
        Resource::DramQueue => format!(
            "the controller picks among only {} (`dram.queue`), and {row_hits} of the bursts find their row open",
            counted(entries, "request")
        ),
        Resource::Unit(Unit::DramBus | Unit::DramActivates) => {
            let moved = megabytes(metrics.dram_read_bytes() + metrics.dram_write_bytes());
            format!("{moved} MB move, and {row_hits} of the bursts find their row open")
        }
        Resource::Unit(Unit::L2) if metrics.global_atomic_requests() > 0.2 * metrics.global_load_requests() => {
            counted(metrics.global_atomic_requests() as u64, "atomic request")
        }
        Resource::Unit(Unit::L2 | Unit::SmPorts | Unit::PartitionPorts) => {
            let sectors = metrics.l2_read_sectors() + metrics.l2_write_sectors();
            format!("{} MB move between the SMs and the partitions", megabytes(sectors * f64::from(SECTOR_BYTES)))
        }
        Resource::Unit(Unit::SharedBanks) => {
            let passes = case.total(|site| site.shared.passes);
            let conflicts = percent(ratio(case.total(|site| site.shared.excess()), passes));
            format!("{} wavefronts, {conflicts} of them from conflicts", grouped(passes))
        }
        Resource::Unit(unit @ (Unit::Issue | Unit::Pipeline(_))) => {
            let opcodes = case.shares_of(unit, |site| case.instruction(site).opcode.name());
            let most = opcodes.iter().take(3).filter(|&&(_, share)| share >= 0.1);
            let most = listed(most.map(|(opcode, share)| format!("{opcode} takes {}", percent(*share))));
            return (!most.is_empty()).then_some(most);
        }
        Resource::Unit(Unit::L1 | Unit::BlockDispatch) => return None,
    })
}

fn split(case: &Case) -> String {
    let warps = case.resident_warps();
    let schedulers = case.gpu.sm.schedulers;
    let each: Vec<_> = (0..schedulers).map(|nth| (warps - nth).div_ceil(schedulers).to_string()).collect();
    format!(
        "{warps} warps split {} between an SM's {schedulers} schedulers, and the fullest sets the time",
        each.join(" to ")
    )
}

fn tail(case: &Case) -> Vec<String> {
    let blocks = counted(case.blocks(), "block");
    let sms = counted(case.sms(), "SM");
    vec![
        format!("the average SM has work for {} of the time, and then waits for the others", percent(case.activity())),
        format!("{blocks} go to {sms}, which hold {} at once", grouped(case.wave())),
    ]
}

fn occupancy(case: &Case) -> String {
    let launch = case.launch;
    let need = match launch.occupancy.limiter {
        Limiter::Registers => format!("{} registers a thread", launch.registers),
        Limiter::SharedMemory => format!("{} bytes of shared memory a block", grouped(launch.shared_bytes.into())),
        Limiter::Barriers => "the named barriers that a block uses".into(),
        Limiter::Blocks | Limiter::Warps => format!("blocks of {}", counted(launch.block.count(), "thread")),
    };
    format!("with {need}, an SM holds {} of its {} warps", launch.occupancy.warps_per_sm, case.gpu.sm.warps)
}

/// The work in flight, against the work that would hide the latency.
fn in_flight(case: &Case, latency: Latency) -> String {
    let (work, what) = match latency {
        Latency::Memory | Latency::L1 if case.total(|site| site.global.loads) > 0 => (InFlight::loads(case), "loads"),
        Latency::Instruction | Latency::Shared => (InFlight::instructions(case), "independent chains"),
        _ => (InFlight::instructions(case), "instructions"),
    };
    let rough = |count: f64| figure(if count >= 5.0 { count.round() } else { (10.0 * count).round() / 10.0 });
    // A loop's branch takes a little from a whole number of chains.
    let each =
        if (work.per_warp / work.per_warp.round() - 1.0).abs() < 0.07 { work.per_warp.round() } else { work.per_warp };
    let [total, warps, each, needed] = [each * work.warps, work.warps, each, work.needed].map(rough);
    let holders = if warps == "1" { "in one warp".to_owned() } else { format!("{each} in each of {warps} warps") };
    let busiest = case.busiest();
    let goal = format!("{} ({} busy)", busiest.resource.name(), percent(busiest.busiest));
    format!("{what} in flight on an SM: {total} ({holders}), where {needed} are needed to saturate {goal}")
}
