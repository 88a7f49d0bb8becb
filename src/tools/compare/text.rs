//! A comparison for the terminal.

use indexmap::IndexMap;

use super::{
    Comparison, Difference, NOISE, Origin, Pair,
    side::{CYCLES, SECONDS},
};
use crate::{
    isa::printable,
    report::words::{counted, duration, figure, table},
};

/// Without `all`, launches past these are left out.
const LAUNCHES_SHOWN: usize = 5;

impl Comparison {
    /// With `all`, every launch, and the figures that did not change too.
    pub fn text(&self, all: bool) -> String {
        let mut text = format!("A  {}\nB  {}\n", self.a.title(), self.b.title());
        let times: Option<Vec<Pair>> =
            self.launches.iter().map(|launch| launch.figures.get(SECONDS).copied()).collect();
        if let Some(times) = times.filter(|times| times.len() > 1) {
            let total = Pair { a: times.iter().map(|it| it.a).sum(), b: times.iter().map(|it| it.b).sum() };
            let (a, b, change) = (duration(total.a), duration(total.b), relative(total));
            text += &format!("\nAll {} launches: {a} in A, {b} in B ({change})\n", times.len());
        }
        let shown = if all { self.launches.len() } else { LAUNCHES_SHOWN };
        // Against a profiler, the figures that agree are as much the news as those that do not.
        let is_measured = self.a.gpu.is_none() != self.b.gpu.is_none();
        text.extend(self.launches.iter().take(shown).map(|launch| launch.text(all || is_measured)));
        if self.launches.len() > shown {
            text += &format!("\n`--all` shows {} more.\n", self.launches.len() - shown);
        }
        text.extend([("A", &self.a), ("B", &self.b)].map(|(side, origin)| origin.leftovers(side)));
        text.lines().map(|line| printable(line) + "\n").collect()
    }
}

impl Origin {
    fn title(&self) -> String {
        format!("{} ({})", self.file, self.gpu.as_ref().map_or("measured".into(), |gpu| format!("simulated {gpu}")))
    }

    fn leftovers(&self, side: &str) -> String {
        let mut counts: IndexMap<&str, u64> = IndexMap::new();
        self.unmatched.iter().for_each(|kernel| *counts.entry(kernel).or_default() += 1);
        let list: Vec<_> =
            counts.iter().map(|(kernel, &count)| format!("{kernel} ({})", counted(count, "time"))).collect();
        if list.is_empty() { String::new() } else { format!("\nLaunched only in {side}: {}\n", list.join(", ")) }
    }
}

impl Difference {
    fn text(&self, all: bool) -> String {
        let findings: String = self.findings.iter().map(|finding| format!("  {finding}\n")).collect();
        format!("\n{}\n{findings}{}{}", self.kernel, self.stall_table(), self.figure_table(all))
    }

    fn stall_table(&self) -> String {
        let total: f64 = self.stalls.values().map(|part| part.a.max(part.b)).sum();
        let notable = self.stalls.iter().filter(|(_, part)| part.a.max(part.b) >= NOISE * total);
        let heading = if self.stall_unit == CYCLES { "cycles by stall" } else { "time by stall" };
        let cell = |time| self.amount(time).trim_end_matches(" cycles").to_owned();
        let rows = notable.map(|(reason, part)| {
            let change = format!("{}{}", if part.change() < 0.0 { "-" } else { "+" }, cell(part.change().abs()));
            [reason.clone(), cell(part.a), cell(part.b), change]
        });
        if self.stalls.is_empty() { String::new() } else { indented(&table(&[heading, ">A", ">B", ">change"], rows)) }
    }

    fn figure_table(&self, all: bool) -> String {
        let shown: Vec<_> =
            self.figures.iter().filter(|(_, pair)| pair.has_changed() || all && pair.a != 0.0).collect();
        if shown.is_empty() {
            return "\n  No figure changed by more than 1%.\n".into();
        }
        let rows = shown.into_iter().map(|(&name, &pair)| {
            let (name, show): (_, fn(f64) -> String) =
                if name == SECONDS { ("time", duration) } else { (name, figure) };
            [name.to_owned(), show(pair.a), show(pair.b), relative(pair)]
        });
        indented(&table(&["figure", ">A", ">B", ">change"], rows))
    }
}

fn relative(pair: Pair) -> String {
    match pair.change() / pair.a {
        _ if pair.a == pair.b => "same".into(),
        _ if pair.a == 0.0 => "new".into(),
        change => format!("{:+.1}%", 100.0 * change),
    }
}

fn indented(table: &str) -> String {
    table.lines().fold("\n".to_owned(), |text, line| text + "  " + line + "\n")
}
