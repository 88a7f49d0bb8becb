//! What changed between two launches.

use indexmap::IndexMap;
use serde::Serialize;

use super::launch::{CYCLES, ComparedLaunch, SECONDS, STALLS, StallWeights};
use crate::report::words::{duration, figure};

/// A relative change below this counts as none.
pub const NOISE: f64 = 0.01;

/// Stands among the stall reasons for the time in which no warp has started yet.
const OVERHEAD: &str = "launch_overhead";

#[derive(Serialize)]
pub struct LaunchDifference {
    pub kernel: String,
    /// In sentences: what happened to the time, and why.
    pub findings: Vec<String>,
    /// The figures that both sides have.
    pub figures: IndexMap<&'static str, Pair>,
    /// What `stalls` are in: `cycles`, `seconds` or `percent`.
    pub stall_unit: &'static str,
    /// The launch's time, divided as the warps' time was. The greatest change comes first.
    pub stalls: IndexMap<String, Pair>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Pair {
    pub a: f64,
    pub b: f64,
}

impl Pair {
    pub fn change(self) -> f64 {
        self.b - self.a
    }

    pub fn has_changed(self) -> bool {
        self.change().abs() > NOISE * self.a.abs()
    }
}

impl LaunchDifference {
    /// With no findings yet.
    pub fn new(kernel: String, a: &ComparedLaunch, b: &ComparedLaunch) -> Self {
        let common = a.figures.iter().filter_map(|(&name, &a)| Some((name, Pair { a, b: *b.figures.get(name)? })));
        let figures: IndexMap<_, _> = common.collect();
        let stall_unit = time_unit(&figures);
        let total = figures.get(stall_unit).copied().unwrap_or(Pair { a: 100.0, b: 100.0 });
        Self { kernel, findings: Vec::new(), figures, stall_unit, stalls: time_by_stall(a, b, total) }
    }

    pub fn compares(&self, figure: &str) -> bool {
        if figure == STALLS { !self.stalls.is_empty() } else { self.figures.contains_key(figure) }
    }

    /// A time in the unit of the stalls.
    pub fn amount(&self, time: f64) -> String {
        match self.stall_unit {
            CYCLES => format!("{} cycles", figure(time.round())),
            SECONDS => duration(time),
            _ => format!("{}%", figure(time)),
        }
    }
}

/// Cycles are the plainer measure, but only while both sides have the same clock.
fn time_unit(figures: &IndexMap<&str, Pair>) -> &'static str {
    match (figures.get(CYCLES), figures.get(SECONDS)) {
        (Some(cycles), Some(seconds)) => {
            let clock = Pair { a: cycles.a / seconds.a, b: cycles.b / seconds.b };
            if clock.has_changed() { SECONDS } else { CYCLES }
        }
        (Some(_), None) => CYCLES,
        (None, Some(_)) => SECONDS,
        (None, None) => "percent",
    }
}

/// Each side's parts sum to its `total`, so their changes sum to the whole change.
fn time_by_stall(a: &ComparedLaunch, b: &ComparedLaunch, total: Pair) -> IndexMap<String, Pair> {
    // A profiler does not tell the overhead apart, so against one it is divided with the rest.
    let with_overhead = a.timing.is_some() && b.timing.is_some();
    let (Some(shares_a), Some(shares_b)) = (shares(a, with_overhead), shares(b, with_overhead)) else {
        return IndexMap::new();
    };
    let mut parts = IndexMap::new();
    for &reason in shares_a.keys().chain(shares_b.keys()) {
        let share = |shares: &IndexMap<&str, f64>| shares.get(reason).copied().unwrap_or(0.0);
        parts.insert(reason.to_owned(), Pair { a: total.a * share(&shares_a), b: total.b * share(&shares_b) });
    }
    parts.retain(|_, part| part.a + part.b > 0.0);
    parts.sort_by(|_, first, _, second| second.change().abs().total_cmp(&first.change().abs()));
    parts
}

/// Each reason's fraction of the launch's time.
fn shares(launch: &ComparedLaunch, with_overhead: bool) -> Option<IndexMap<&str, f64>> {
    let StallWeights::Whole(weights) = &launch.stalls else { return None };
    let sum: f64 = weights.values().sum();
    if sum == 0.0 {
        return None;
    }
    let overhead = match &launch.timing {
        Some(timing) if with_overhead => timing.overhead_cycles as f64 / timing.cycles.max(1) as f64,
        _ => 0.0,
    };
    let stalled = weights.iter().map(|(reason, weight)| (reason.as_str(), (1.0 - overhead) * weight / sum));
    Some(stalled.chain([(OVERHEAD, overhead)]).collect())
}
