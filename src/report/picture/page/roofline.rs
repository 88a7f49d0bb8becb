//! The launch's rate of work against the most that arithmetic and DRAM allow.

use maud::{Markup, html};

use super::{
    Scene,
    axis::{Chart, ChartAxis, short},
    markup::{card, share},
};
use crate::{gpu::Gpu, report::words::figure};

/// A kind of operation.
struct Work {
    name: &'static str,
    count: f64,
    /// A second.
    peak: f64,
}

/// Floating point where there is any, and otherwise every thread's instructions.
fn works(Scene { launch, timing, .. }: &Scene, gpu: &Gpu) -> Vec<Work> {
    let metrics = &launch.metrics;
    let peaks = &timing.peaks;
    let mut works = vec![
        Work { name: "f32", count: metrics.f32_operations(), peak: peaks.f32_flops_per_second },
        Work { name: "f64", count: metrics.f64_operations(), peak: peaks.f64_flops_per_second },
    ];
    works.retain(|work| work.count > 0.0 && work.peak.is_normal());
    if works.is_empty() {
        let peak = peaks.ipc * f64::from(gpu.sm.count) * f64::from(gpu.sm.warp_width) * gpu.cycles_per_second();
        works.push(Work { name: "Instructions", count: metrics.thread_instructions().max(1.0), peak });
    }
    works
}

pub fn roofline(scene: &Scene, gpu: &Gpu) -> Markup {
    let works = works(scene, gpu);
    let metrics = &scene.launch.metrics;
    let bandwidth = scene.timing.peaks.dram_bytes_per_second;
    let bytes = metrics.dram_read_bytes() + metrics.dram_write_bytes();
    // With no bytes the intensity is infinite, which is drawn at the right edge.
    let point = |work: &Work| (work.count / bytes, work.count / scene.timing.seconds);
    let ridge = |work: &Work| work.peak / bandwidth;
    let intensities = works.iter().flat_map(|work| [point(work).0, ridge(work) / 10.0, 3.0 * ridge(work)]);
    let x = ChartAxis::logarithmic("operations for each byte of DRAM traffic", intensities.filter(|it| it.is_finite()));
    let foot = (x.least(), x.least() * bandwidth);
    let rates = works.iter().flat_map(|work| [point(work).1, work.peak]).chain([foot.1]);
    let chart = Chart { x, y: ChartAxis::logarithmic("operations a second", rates) };
    let marks = html! {
        @for work in &works { polyline.roof points=(chart.points([foot, (ridge(work), work.peak), (f64::MAX, work.peak)])) {} }
    };
    let labels = html! {
        @for work in &works {
            @let (intensity, rate) = point(work);
            span.label.before style=(chart.pin(f64::MAX, work.peak)) { (work.name) " peak " (short(work.peak)) }
            span.dot style=(chart.pin(intensity, rate)) {}
            span.label.below.before[chart.x.fraction(intensity) > 0.5] style=(chart.pin(intensity, rate)) {
                b { (work.name) " " (short(rate)) }
            }
        }
    };
    let sentence = |work: &Work| {
        let (intensity, rate) = point(work);
        let (roof, side) =
            if intensity < ridge(work) { (intensity * bandwidth, "DRAM") } else { (work.peak, "the SMs") };
        let each =
            if bytes > 0.0 { format!("{} for each byte", figure(intensity)) } else { "no DRAM traffic".to_owned() };
        format!(
            "{}: {each}, where the roof is set by {side}. The launch reaches {} of it.",
            work.name,
            share(rate / roof)
        )
    };
    card("Roofline", &works.iter().map(sentence).collect::<Vec<_>>().join(" "), chart.draw(marks, labels))
}
