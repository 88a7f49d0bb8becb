//! `warpsim metrics`

use super::terminal;
use crate::{
    diagnostic::Result,
    report::{
        metrics::{METRICS, Metric, Needs},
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

impl Arguments {
    pub fn run(self) -> Result<()> {
        let Some(name) = &self.name else { return terminal::print(list()) };
        let is_meant =
            |reason: &&Reason| [reason.name(), &nsight_name(**reason)].iter().any(|it| it.eq_ignore_ascii_case(name));
        terminal::print(match Reason::ALL.iter().find(is_meant) {
            Some(&reason) => explain_reason(reason),
            None => explain(Metric::named(name)?),
        })
    }
}

fn list() -> String {
    let metrics = METRICS.iter().map(|it| [it.name, it.unit, it.level, it.nvprof, it.nsight].map(String::from));
    let reasons = Reason::ALL.iter().map(|reason| [reason.name(), reason.meaning()].map(String::from));
    table(&["metric", "unit", "level", "nvprof", "Nsight Compute"], metrics)
        + "\n"
        + &table(&["stall reason", "the warp is"], reasons)
}

fn explain(metric: &Metric) -> String {
    let Metric { name, unit, level, meaning, .. } = metric;
    let [nvprof, nsight] = [metric.nvprof, metric.nsight].map(|name| if name.is_empty() { "(none)" } else { name });
    let commands = if metric.needs == Needs::Timing { "run, replay" } else { "emu, run, replay" };
    format!(
        "{name}\n  {meaning}\n\n  unit            {unit}\n  counted by      {level}\n  nvprof          {nvprof}\n  \
         Nsight Compute  {nsight}\n  reported by     {commands}\n"
    )
}

fn explain_reason(reason: Reason) -> String {
    format!(
        "{}\n  A stall reason: cycles in which a warp is {}.\n\n  unit            cycles\n  counted by      warp\n  \
         Nsight Compute  {}, which divides them by the instructions issued\n",
        reason.name(),
        reason.meaning(),
        nsight_name(reason)
    )
}

fn nsight_name(reason: Reason) -> String {
    format!("smsp__average_warps_issue_stalled_{}_per_issue_active.ratio", reason.name())
}
