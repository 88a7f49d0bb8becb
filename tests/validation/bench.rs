//! Running a kernel, and turning its time into a rate.

use warpsim::{Error, Gpu, Program, Report, Simulation};

use crate::page::Board;

pub const G80: Board = Board("8800gtx", &[]);
pub const GT200: Board = Board("gtx280", &[]);
pub const GF100: Board = Board("gtx480", &[]);

/// A template with each `$NAME` replaced.
pub fn fill(template: &str, values: &[(&str, &dyn ToString)]) -> String {
    values.iter().fold(template.into(), |text, (name, value)| text.replace(&format!("${name}"), &value.to_string()))
}

/// The lines of a launch file that declare buffers, each with its count of words.
pub fn buffers(counts: &[(&str, u32)]) -> String {
    counts.iter().map(|(name, count)| format!("buffers.{name} = {{ type = 'u32', count = {count} }}\n")).collect()
}

/// Times a launch file's text, and checks what it expects.
pub fn run(gpu: &Gpu, ptx: &str, launch_file: &str) -> Result<Report, Error> {
    let outcome = Simulation::new(&Program::assemble(ptx, gpu)?, launch_file)?.run()?;
    outcome.check()?;
    Ok(outcome.report().clone())
}

/// Of all launches together, with their overhead.
pub fn seconds(report: &Report) -> f64 {
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).expect("a report is JSON");
    (0..).map_while(|launch| json["launches"][launch]["seconds"].as_f64()).sum()
}

pub fn cycles(report: &Report) -> f64 {
    report.cycles().expect("it was timed") as f64
}

/// The slope between `trips` and twice as many, so that launch overhead and cold misses cancel.
pub fn per_trip(trips: u32, time: impl Fn(u32) -> Result<f64, Error>) -> Result<f64, Error> {
    Ok((time(2 * trips)? - time(trips)?) / f64::from(trips))
}

/// Billions of bytes or operations a second.
pub fn giga(amount: u32, seconds: f64) -> f64 {
    f64::from(amount) / seconds / 1e9
}
