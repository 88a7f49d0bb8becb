//! `warpsim metrics`

use super::terminal;
use crate::{
    diagnostic::Result,
    report::{
        metrics::{METRICS, Metric, NVPROF_STALLS, Needs},
        words::table,
    },
    timing::Reason,
};

/// List the counters and stall reasons, or explain one
#[derive(clap::Args)]
pub struct Arguments {
    /// Its name here, in nvprof or in Nsight Compute
    name: Option<String>,
}

/// A metric, a stall reason or a figure of a launch.
struct Entry {
    /// Here, in nvprof and in Nsight Compute; empty where there is none.
    names: [String; 3],
    unit: &'static str,
    level: &'static str,
    meaning: String,
    needs: Needs,
}

/// The figures that stand beside a launch's `metrics`: names, unit, what it needs, and meaning.
const OF_LAUNCH: [([&str; 3], &str, Needs, &str); 3] = [
    (
        ["cycles", "", "gpc__cycles_elapsed.max"],
        "cycles",
        Needs::Timing,
        "The kernel's time in cycles of the SM's clock, from the launch to its last store's arrival, overhead included.",
    ),
    (["seconds", "", "gpu__time_duration.sum"], "s", Needs::Timing, "`cycles` over the SM's clock rate."),
    (
        ["registers", "", "launch__registers_per_thread"],
        "registers",
        Needs::Steps,
        "The 32-bit registers of a thread, as warpsim's assembler allocates them. `ptxas` may take more or fewer.",
    ),
];

impl Arguments {
    pub fn run(self) -> Result<()> {
        let Some(name) = &self.name else { return terminal::print(list()) };
        let is_meant = |entry: &Entry| entry.names.iter().any(|it| !it.is_empty() && it.eq_ignore_ascii_case(name));
        terminal::print(match of_launch().chain(reasons()).find(is_meant) {
            Some(entry) => entry.explain(),
            None => Entry::from(Metric::named(name)?).explain(),
        })
    }
}

fn of_launch() -> impl Iterator<Item = Entry> {
    OF_LAUNCH.into_iter().map(|(names, unit, needs, meaning)| Entry {
        names: names.map(String::from),
        unit,
        level: "launch",
        meaning: meaning.into(),
        needs,
    })
}

fn reasons() -> impl Iterator<Item = Entry> {
    Reason::ALL.iter().map(|reason| {
        let name = reason.name();
        let nvprof = NVPROF_STALLS.iter().find(|(_, nearest)| *nearest == name).map_or("", |(nvprof, _)| nvprof);
        Entry {
            names: [
                name.into(),
                nvprof.into(),
                format!("smsp__average_warps_issue_stalled_{name}_per_issue_active.ratio"),
            ],
            unit: "cycles",
            level: "warp",
            meaning: format!("A stall reason: cycles in which a warp is {}.", reason.meaning()),
            needs: Needs::Timing,
        }
    })
}

fn list() -> String {
    let figures = of_launch().chain(METRICS.iter().map(Entry::from)).map(|Entry { names, unit, level, .. }| {
        let [name, nvprof, nsight] = names;
        [name, unit.into(), level.into(), nvprof, nsight]
    });
    let reasons = Reason::ALL.iter().map(|reason| [reason.name(), reason.meaning()].map(String::from));
    table(&["metric", "unit", "level", "nvprof", "Nsight Compute"], figures)
        + "\n"
        + &table(&["stall reason", "the warp is"], reasons)
}

impl From<&Metric> for Entry {
    fn from(metric: &Metric) -> Self {
        let Metric { unit, level, needs, meaning, .. } = *metric;
        Self { names: metric.names().map(String::from), unit, level, meaning: meaning.into(), needs }
    }
}

impl Entry {
    fn explain(&self) -> String {
        let Self { unit, level, meaning, .. } = self;
        let [name, nvprof, nsight] = self.names.each_ref().map(|name| if name.is_empty() { "(none)" } else { name });
        let commands = if self.needs == Needs::Timing { "run, replay" } else { "emu, run, replay" };
        format!(
            "{name}\n  {meaning}\n\n  unit            {unit}\n  counted by      {level}\n  nvprof          {nvprof}\n  \
             Nsight Compute  {nsight}\n  reported by     {commands}\n"
        )
    }
}
