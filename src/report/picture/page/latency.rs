//! How long global loads took.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{
    Scene,
    axis::{Chart, ChartAxis, SIZE},
    markup::card,
};
use crate::report::words::{counted, figure, grouped};

/// No more than the report's buckets have to an octave, so that each of those falls in one bar.
const MOST_BARS: u64 = 64;

pub fn histogram(scene: &Scene) -> Markup {
    let latencies = &scene.timing.load_latencies;
    let metrics = &scene.launch.metrics;
    let Some(&(longest, _)) = latencies.last() else { return html! {} };
    let mean = metrics.global_load_latency_cycles();
    let median = metrics.global_load_latency_p50_cycles();
    let late = metrics.global_load_latency_p95_cycles();
    let latest = metrics.global_load_latency_p99_cycles();
    // A few stragglers would squeeze the rest, so the last bar takes them all.
    let reach = longest.min(2 * latest as u64);
    let width = (reach + 1).div_ceil(MOST_BARS).next_power_of_two();
    let mut bars = BTreeMap::<u64, u64>::new();
    for &(latency, count) in latencies {
        *bars.entry(latency.min(reach) / width * width).or_default() += count;
    }
    let tallest = 1.15 * bars.values().copied().max().unwrap_or(0) as f64;
    let x = ChartAxis::linear("cycles from issue to the last lane's data", 1.05 * (reach + width) as f64);
    let chart = Chart { x, y: ChartAxis::linear("requests", tallest) };
    let marks = html! {
        @for (&least, &count) in &bars {
            @let (x, y) = chart.at(least as f64, count as f64);
            @let (right, _) = chart.at((least + width) as f64, 0.0);
            @let most = if least + width > reach { longest.max(least + width - 1) } else { least + width - 1 };
            rect.accent x=(x) y=(y.min(SIZE - 5.0)) width=(format!("{:.1}", 0.88 * (right - x))) height=(SIZE) {
                title { (counted(count, "request")) " took " (grouped(least)) " to " (grouped(most)) " cycles" }
            }
        }
        line.rule x1=(chart.at(mean, 0.0).0) x2=(chart.at(mean, 0.0).0) y1="0" y2=(SIZE) {}
    };
    let labels = html! { span.label.before[chart.x.fraction(mean) > 0.5] style=(chart.pin(mean, 0.9 * tallest)) { "mean " (figure(mean)) } };
    let note =
        format!("Half of the global loads take at most {} cycles, and 95% at most {}.", figure(median), figure(late));
    card("Load latency", &note, chart.draw(marks, labels))
}
