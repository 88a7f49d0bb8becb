//! What changed between two runs, and which stalls account for it. Either may have been measured by a profiler.

mod explain;
mod profiler;
mod side;
mod tables;
mod text;
mod units;

use std::collections::{HashMap, VecDeque};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
pub use side::Side;

use self::side::{CYCLES, Launch, SECONDS};
use crate::diagnostic::Diagnostic;

const SCHEMA: u32 = 1;

/// A relative change below this counts as none.
const NOISE: f64 = 0.01;

/// Stands among the stall reasons for the time in which no warp has started yet.
const OVERHEAD: &str = "launch_overhead";

#[derive(Serialize)]
pub struct Comparison {
    schema: u32,
    a: Origin,
    b: Origin,
    launches: Vec<Difference>,
}

#[derive(Serialize)]
struct Origin {
    file: String,
    gpu: Option<String>,
    /// The kernels of the launches that have no partner on the other side.
    unmatched: Vec<String>,
}

#[derive(Serialize)]
struct Difference {
    kernel: String,
    /// In sentences: what happened to the time, and why.
    findings: Vec<String>,
    /// The figures that both sides have.
    figures: IndexMap<&'static str, Pair>,
    /// What `stalls` are in: `cycles`, `seconds` or `percent`.
    stall_unit: &'static str,
    /// The launch's time, shared out as the warps' time was. The greatest change comes first.
    stalls: IndexMap<String, Pair>,
}

#[derive(Clone, Copy, Serialize)]
struct Pair {
    a: f64,
    b: f64,
}

impl Pair {
    fn change(self) -> f64 {
        self.b - self.a
    }

    fn has_changed(self) -> bool {
        self.change().abs() > NOISE * self.a.abs()
    }
}

impl Comparison {
    /// Pairs each kernel's launches in order; where no kernel is on both sides, it pairs all launches in order.
    pub fn new(a: &Side, b: &Side) -> Result<Self, Diagnostic> {
        let mut partners = by_name(a, b);
        if partners.iter().all(Option::is_none) {
            if a.launches.len() != b.launches.len() {
                return Err(Diagnostic::error(format!("`{}` and `{}` have no kernel in common", a.name, b.name)));
            }
            partners = (0..b.launches.len()).map(Some).collect();
        }
        let pairs =
            a.launches.iter().zip(&partners).filter_map(|(launch, &partner)| Some((launch, &b.launches[partner?])));
        let launches: Vec<_> = pairs.map(|(a, b)| Difference::new(a, b)).collect();
        if launches.iter().all(|launch| launch.figures.is_empty() && launch.stalls.is_empty()) {
            return Err(Diagnostic::error(format!("`{}` and `{}` have no figure in common", a.name, b.name))
                .help("`warpsim metrics` lists the profilers' metrics that have a counterpart"));
        }
        let taken: IndexSet<usize> = partners.iter().flatten().copied().collect();
        Ok(Self {
            schema: SCHEMA,
            a: Origin::of(a, |index| partners[index].is_none()),
            b: Origin::of(b, |index| !taken.contains(&index)),
            launches,
        })
    }
}

/// For each launch of `a`, the index of its partner in `b`.
fn by_name(a: &Side, b: &Side) -> Vec<Option<usize>> {
    let mut free: HashMap<&str, VecDeque<usize>> = HashMap::new();
    b.launches.iter().enumerate().for_each(|(index, launch)| free.entry(&launch.kernel).or_default().push_back(index));
    a.launches.iter().map(|launch| free.get_mut(launch.kernel.as_str())?.pop_front()).collect()
}

impl Origin {
    fn of(side: &Side, is_unmatched: impl Fn(usize) -> bool) -> Self {
        let unmatched = (0..side.launches.len()).filter(|&index| is_unmatched(index));
        let unmatched = unmatched.map(|index| side.launches[index].kernel.clone()).collect();
        Self { file: side.name.clone(), gpu: side.gpu.clone(), unmatched }
    }
}

impl Difference {
    fn new(a: &Launch, b: &Launch) -> Self {
        let both = a.figures.iter().filter_map(|(&name, &a)| Some((name, Pair { a, b: b.figure(name)? })));
        let figures: IndexMap<_, _> = both.collect();
        let stall_unit = time_unit(&figures);
        let kernel = if a.kernel == b.kernel { a.kernel.clone() } else { format!("{} against {}", a.kernel, b.kernel) };
        let stalls = share_out(a, b, figures.get(stall_unit).copied().unwrap_or(Pair { a: 100.0, b: 100.0 }));
        let mut difference = Self { kernel, findings: Vec::new(), figures, stall_unit, stalls };
        difference.findings = difference.explain(a, b);
        difference
    }
}

/// Cycles are the plainer measure, but only while both sides have the same clock.
fn time_unit(figures: &IndexMap<&str, Pair>) -> &'static str {
    match (figures.get(CYCLES), figures.get(SECONDS)) {
        (Some(cycles), Some(seconds)) if (Pair { a: cycles.a / seconds.a, b: cycles.b / seconds.b }).has_changed() => {
            SECONDS
        }
        (Some(_), _) => CYCLES,
        (None, Some(_)) => SECONDS,
        (None, None) => "percent",
    }
}

/// Each side's parts sum to its `total`, so their changes sum to the whole change.
fn share_out(a: &Launch, b: &Launch, total: Pair) -> IndexMap<String, Pair> {
    let weight = |launch: &Launch| launch.stalls.values().sum::<f64>();
    if weight(a) == 0.0 || weight(b) == 0.0 {
        return IndexMap::new();
    }
    // A profiler does not tell the overhead apart, so against one it is shared out with the rest.
    let overhead = |launch: &Launch| match &launch.timing {
        Some(it) if a.timing.is_some() && b.timing.is_some() => it.overhead_cycles as f64 / it.cycles.max(1) as f64,
        _ => 0.0,
    };
    let share = |launch: &Launch, reason: &str| match reason {
        OVERHEAD => overhead(launch),
        _ => (1.0 - overhead(launch)) * launch.stalls.get(reason).unwrap_or(&0.0) / weight(launch),
    };
    let reasons = a.stalls.keys().chain(b.stalls.keys()).map(String::as_str).chain([OVERHEAD]);
    let parts = reasons
        .map(|reason| (reason.to_owned(), Pair { a: total.a * share(a, reason), b: total.b * share(b, reason) }));
    let mut parts: IndexMap<_, _> = parts.filter(|(_, part)| part.a + part.b > 0.0).collect();
    parts.sort_by(|_, x, _, y| y.change().abs().total_cmp(&x.change().abs()));
    parts
}
