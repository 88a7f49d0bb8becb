//! A comparison for the terminal.

use indexmap::IndexMap;

use super::{
    comparison::{RunComparison, SideSummary},
    difference::{LaunchDifference, NOISE, Pair},
    launch::{CYCLES, SECONDS},
};
use crate::{
    isa::printable,
    report::words::{counted, duration, figure, signed_percent, table},
};

/// Without `all`, launches and metrics past these are only counted.
const LAUNCHES_SHOWN: usize = 5;
const METRICS_SHOWN: usize = 12;

/// With `all`, every launch and metric, and the figures that did not change too.
pub fn text(comparison: &RunComparison, all: bool) -> String {
    let RunComparison { a, b, launches, .. } = comparison;
    let mut text = format!("A  {}\nB  {}\n", title(a), title(b));
    let times: Option<Vec<&Pair>> = launches.iter().map(|launch| launch.figures.get(SECONDS)).collect();
    if let Some(times) = times.filter(|times| times.len() > 1) {
        let total = Pair { a: times.iter().map(|time| time.a).sum(), b: times.iter().map(|time| time.b).sum() };
        let [in_a, in_b] = [total.a, total.b].map(duration);
        text += &format!("\nAll {} launches: {in_a} in A, {in_b} in B ({})\n", times.len(), relative(total));
    }
    let shown = if all { launches.len() } else { LAUNCHES_SHOWN };
    // Against a profiler, the figures that agree are as much the news as those that do not.
    let is_mixed = a.gpu.is_none() != b.gpu.is_none();
    for launch in launches.iter().take(shown) {
        text += &format!("\n{}\n", launch.kernel);
        text.extend(launch.findings.iter().map(|finding| format!("  {finding}\n")));
        text += &stall_table(launch);
        text += &figure_table(launch, all || is_mixed);
    }
    if launches.len() > shown {
        text += &format!("\n`--all` shows {} more.\n", launches.len() - shown);
    }
    for (letter, side) in [("A", a), ("B", b)] {
        text += &unmatched_launches(letter, side);
        // A simulation has every metric, so those that a profile lacks are no news.
        if all || !is_mixed || side.gpu.is_none() {
            text += &uncompared_metrics(letter, side, all);
        }
    }
    text.lines().map(|line| printable(line) + "\n").collect()
}

fn title(side: &SideSummary) -> String {
    match &side.gpu {
        Some(gpu) => format!("{} (simulated {gpu})", side.file),
        None => format!("{} (measured)", side.file),
    }
}

fn unmatched_launches(letter: &str, side: &SideSummary) -> String {
    let mut counts: IndexMap<&str, u64> = IndexMap::new();
    for kernel in &side.unmatched {
        *counts.entry(kernel).or_default() += 1;
    }
    let list: Vec<_> = counts.iter().map(|(kernel, &count)| format!("{kernel} ({})", counted(count, "time"))).collect();
    if list.is_empty() { String::new() } else { format!("\nLaunched only in {letter}: {}\n", list.join(", ")) }
}

fn uncompared_metrics(letter: &str, side: &SideSummary, all: bool) -> String {
    let mut list: Vec<_> = side.uncompared.iter().cloned().collect();
    if !all && list.len() > METRICS_SHOWN {
        let more = list.split_off(METRICS_SHOWN).len();
        list.push(format!("and {more} more, which `--all` shows"));
    }
    if list.is_empty() { String::new() } else { format!("\nNot compared, from {letter}: {}\n", list.join(", ")) }
}

fn stall_table(launch: &LaunchDifference) -> String {
    if launch.stalls.is_empty() {
        return String::new();
    }
    let total: f64 = launch.stalls.values().map(|part| part.a.max(part.b)).sum();
    let notable = launch.stalls.iter().filter(|(_, part)| part.a.max(part.b) >= NOISE * total);
    let heading = if launch.stall_unit == CYCLES { "cycles by stall" } else { "time by stall" };
    let cell = |time| launch.amount(time).trim_end_matches(" cycles").to_owned();
    let rows = notable.map(|(reason, part)| {
        let sign = if part.change() < 0.0 { "-" } else { "+" };
        [reason.clone(), cell(part.a), cell(part.b), format!("{sign}{}", cell(part.change().abs()))]
    });
    indented(&table(&[heading, ">A", ">B", ">change"], rows))
}

fn figure_table(launch: &LaunchDifference, all: bool) -> String {
    let shown: Vec<_> = launch.figures.iter().filter(|(_, pair)| all || pair.has_changed()).collect();
    if shown.is_empty() {
        return "\n  No figure changed by more than 1%.\n".into();
    }
    let rows = shown.into_iter().map(|(&name, &pair)| match name {
        SECONDS => ["time".to_owned(), duration(pair.a), duration(pair.b), relative(pair)],
        _ => [name.to_owned(), figure(pair.a), figure(pair.b), relative(pair)],
    });
    indented(&table(&["figure", ">A", ">B", ">change"], rows))
}

fn relative(pair: Pair) -> String {
    if pair.a == pair.b {
        "same".into()
    } else if pair.a == 0.0 {
        "new".into()
    } else {
        signed_percent(pair.change() / pair.a)
    }
}

fn indented(table: &str) -> String {
    table.lines().fold("\n".to_owned(), |text, line| text + "  " + line + "\n")
}
