//! Puts a difference into words: what became of the time, which stalls account for it, or which limit hid a change.

use super::{
    Difference, Pair,
    side::{CYCLES, Launch, SECONDS},
};
use crate::report::{
    TimingReport,
    words::{duration, figure, listed, percent},
};

/// The stalls that are named are the fewest that together make up this much of the change.
const EXPLAINED: f64 = 0.8;

impl Difference {
    pub(super) fn explain(&self, a: &Launch, b: &Launch) -> Vec<String> {
        let timings = a.timing.as_ref().zip(b.timing.as_ref());
        let Some(&time) = self.figures.get(self.stall_unit).filter(|time| time.a > 0.0 && time.b > 0.0) else {
            return vec!["The sides have no time in common, so only their counters are compared.".into()];
        };
        let times = format!("{} against {}", self.amount(time.b), self.amount(time.a));
        let mut findings = Vec::new();
        if time.has_changed() {
            let (ratio, way) = if time.b < time.a { (time.a / time.b, "fast") } else { (time.b / time.a, "slow") };
            findings.push(format!("B is {} times as {way} as A: {times}.", figure(ratio)));
            findings.extend(self.accounting(time));
            findings.extend(self.culprit(time, a, b));
            findings.extend(timings.map(|(a, b)| limits(a, b)));
        } else {
            findings.push(format!("The time is the same within 1%: {times}."));
            findings.extend(timings.into_iter().flat_map(|(a, b)| self.hiding(time, a, b)));
        }
        findings
    }

    /// A time in the unit of the stalls.
    pub(super) fn amount(&self, time: f64) -> String {
        match self.stall_unit {
            CYCLES => format!("{} cycles", figure(time.round())),
            SECONDS => duration(time),
            _ => format!("{}%", figure(time)),
        }
    }

    /// The reasons that moved the same way as the time, the greatest first.
    fn drivers(&self, time: Pair) -> impl Iterator<Item = (&String, f64)> {
        let shares = self.stalls.iter().map(move |(reason, part)| (reason, part.change() / time.change()));
        shares.filter(|&(_, share)| share > 0.0)
    }

    fn accounting(&self, time: Pair) -> Option<String> {
        let mut explained = 0.0;
        let named = self.drivers(time).map_while(|(reason, share)| {
            let is_needed = explained < EXPLAINED;
            explained += share;
            is_needed.then(|| format!("{reason} ({})", percent(share)))
        });
        let named: Vec<String> = named.collect();
        let whole = self.amount(time.change().abs());
        (!named.is_empty()).then(|| format!("The difference of {whole} is mostly in {}.", listed(named)))
    }

    /// Where the slower side waited most for the reason that changed most.
    fn culprit(&self, time: Pair, a: &Launch, b: &Launch) -> Option<String> {
        let (side, slower) = if time.b < time.a { ("A", a) } else { ("B", b) };
        let (reason, _) = self.drivers(time).next()?;
        let wait = slower.waits.iter().find(|wait| wait.reason == *reason)?;
        Some(format!("In {side}, {}.", wait.sentence))
    }

    fn hiding(&self, time: Pair, a: &TimingReport, b: &TimingReport) -> Vec<String> {
        if a == b {
            let limit = &a.verdict.limit;
            return vec![format!(
                "The runs are identical: whatever differs between them is not in use. Both are bound by {limit}."
            )];
        }
        let mut findings = vec![limits(a, b)];
        if a.verdict.limit == b.verdict.limit {
            findings[0] += " That limit hides any change that does not ease it.";
            findings.extend(
                b.verdict.evidence.first().map(|evidence| format!("In B: {}.", evidence.trim_end_matches('.'))),
            );
        }
        let moved = |sign: f64| self.stalls.iter().find(|(_, part)| sign * part.change() > super::NOISE * time.a);
        if let Some(((fell, part), (rose, _))) = moved(-1.0).zip(moved(1.0)) {
            findings.push(format!("The {} saved in {fell} went to {rose} instead.", self.amount(-part.change())));
        }
        findings.push("`warpsim run --what-if` shows what would make a difference.".into());
        findings
    }
}

fn limits(a: &TimingReport, b: &TimingReport) -> String {
    match (&a.verdict.limit, &b.verdict.limit) {
        (a, b) if a == b => format!("Both are bound by {a}."),
        (a, b) => format!("A is bound by {a}, and B by {b}."),
    }
}
