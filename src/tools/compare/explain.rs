//! Puts a difference into words: what became of the time, which stalls account for it, or which limit hid a change.

use super::{
    difference::{LaunchDifference, NOISE, Pair},
    launch::{ComparedLaunch, StallWeights},
};
use crate::report::{
    TimingReport,
    words::{figure, listed, percent},
};

/// The stalls that are named are the fewest that together make up this much of the change.
const EXPLAINED: f64 = 0.8;

pub fn findings(difference: &LaunchDifference, a: &ComparedLaunch, b: &ComparedLaunch) -> Vec<String> {
    let mut findings = match difference.figures.get(difference.stall_unit) {
        Some(&time) if time.a > 0.0 && time.b > 0.0 => about_time(difference, time, a, b),
        _ => vec!["The sides have no time in common, so only their counters are compared.".into()],
    };
    for (side, launch) in [("A", a), ("B", b)] {
        if launch.stalls == StallWeights::Partial {
            findings.push(format!("{side} has only some of the stall reasons, so its time is not divided among them."));
        }
    }
    findings
}

fn about_time(difference: &LaunchDifference, time: Pair, a: &ComparedLaunch, b: &ComparedLaunch) -> Vec<String> {
    let timings = a.timing.as_ref().zip(b.timing.as_ref());
    let times = format!("{} against {}", difference.amount(time.b), difference.amount(time.a));
    if !time.has_changed() {
        let mut findings = vec![format!("The time is the same within 1%: {times}.")];
        if let Some((a, b)) = timings {
            findings.extend(why_unchanged(difference, time, a, b));
        }
        return findings;
    }
    let (ratio, way) = if time.b < time.a { (time.a / time.b, "fast") } else { (time.b / time.a, "slow") };
    let mut findings = vec![format!("B is {} times as {way} as A: {times}.", figure(ratio))];
    let causes = causes(difference, time);
    if let Some(&(main_reason, _)) = causes.first() {
        let named = listed(causes.iter().map(|(reason, share)| format!("{reason} ({})", percent(*share))));
        findings.push(format!("The difference of {} is mostly in {named}.", difference.amount(time.change().abs())));
        let (side, slower) = if time.b < time.a { ("A", a) } else { ("B", b) };
        if let Some(wait) = slower.waits.iter().find(|wait| wait.reason.name() == main_reason) {
            findings.push(format!("In {side}, {}.", wait.sentence));
        }
    }
    findings.extend(timings.map(|(a, b)| limits(a, b)));
    findings
}

/// The reasons that moved the same way as the time, the greatest first, each with its share of the change.
fn causes(difference: &LaunchDifference, time: Pair) -> Vec<(&str, f64)> {
    let mut causes = Vec::new();
    let mut explained = 0.0;
    for (reason, part) in &difference.stalls {
        let share = part.change() / time.change();
        if share > 0.0 && explained < EXPLAINED {
            explained += share;
            causes.push((reason.as_str(), share));
        }
    }
    causes
}

fn why_unchanged(difference: &LaunchDifference, time: Pair, a: &TimingReport, b: &TimingReport) -> Vec<String> {
    if a == b {
        let limit = &a.verdict.limit;
        return vec![format!(
            "The runs are identical: whatever differs between them is not in use. Both are bound by {limit}."
        )];
    }
    let mut findings = vec![limits(a, b)];
    if a.verdict.limit == b.verdict.limit {
        findings[0] += " That limit hides any change that does not raise it.";
        findings
            .extend(b.verdict.evidence.first().map(|evidence| format!("In B: {}.", evidence.trim_end_matches('.'))));
    }
    let moved = |sign: f64| difference.stalls.iter().find(|(_, part)| sign * part.change() > NOISE * time.a);
    if let (Some((fell, part)), Some((rose, _))) = (moved(-1.0), moved(1.0)) {
        findings.push(format!("The {} saved in {fell} went to {rose} instead.", difference.amount(-part.change())));
    }
    findings.push("`warpsim run --what-if` shows what would make a difference.".into());
    findings
}

fn limits(a: &TimingReport, b: &TimingReport) -> String {
    match (&a.verdict.limit, &b.verdict.limit) {
        (a, b) if a == b => format!("Both are bound by {a}."),
        (a, b) => format!("A is bound by {a}, and B by {b}."),
    }
}
