//! Microbenchmarks that run unchanged on a real GPU and on the simulator.
//!
//! A probe times itself with the SM's clock, so its reading owes nothing to the host or to a profiler.

mod chain;
mod chase;
mod instructions;
mod stream;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Result};

/// The name of every probe's kernel. Its parameters are the addresses of the data and of the stamps.
pub const KERNEL: &str = "probe";

/// What probes are sized by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// 90 for compute capability 9.0.
    pub capability: u32,
    pub sm_count: u32,
    pub l2_bytes: u32,
    pub shared_bytes_per_block: u32,
}

/// Something that runs probes: a real GPU, or a simulated one.
pub trait Subject {
    /// Launches the probe on zeroed data.
    fn run(&self, probe: &Probe) -> Result<Run>;
}

pub struct Run {
    /// The whole launch, as seen from outside.
    pub cycles: f64,
    /// One for each block.
    pub stamps: Vec<Stamp>,
}

/// What a block reports.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Stamp {
    sm: u32,
    start: u32,
    end: u32,
    kept: u32,
}

/// How a probe's span of cycles becomes its reading.
#[derive(Clone, Copy, Debug)]
enum Reading {
    /// Cycles for each of so many things.
    CyclesEach(u32),
    /// So many bytes, for each cycle.
    BytesPerCycle(u64),
    /// Not the span, but the cycles of the whole launch.
    WholeLaunch,
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub name: String,
    pub ptx: String,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    pub data_bytes: u32,
    /// The caches are emptied first; then comes this launch alone, or if warm an unmeasured one before it.
    pub warm: bool,
    reading: Reading,
}

impl Probe {
    /// A cold launch of one warp.
    fn new(name: impl Into<String>, outline: &Outline, body: &str, reading: Reading) -> Self {
        let target = outline.capability.min(80);
        let ptx = fill(include_str!("frame.ptx"), &[("TARGET", &target), ("BODY", &body)]);
        Self {
            name: name.into(),
            ptx,
            blocks: 1,
            threads: 32,
            shared_bytes: 0,
            data_bytes: 1 << 16,
            warm: false,
            reading,
        }
    }

    pub fn unit(&self) -> &'static str {
        match self.reading {
            Reading::CyclesEach(_) | Reading::WholeLaunch => "cycles",
            Reading::BytesPerCycle(_) => "bytes/cycle",
        }
    }

    pub fn measure(&self, subject: &dyn Subject) -> Result<f64> {
        let run = subject.run(self)?;
        let cycles = f64::from(longest_span(&run.stamps).max(1));
        Ok(match self.reading {
            Reading::CyclesEach(count) => cycles / f64::from(count),
            Reading::BytesPerCycle(bytes) => bytes as f64 / cycles,
            Reading::WholeLaunch => run.cycles,
        })
    }
}

/// The most cycles that any SM took from its first start to its last end. SMs' clocks need not agree, and they wrap.
fn longest_span(stamps: &[Stamp]) -> u32 {
    let mut spans = BTreeMap::new();
    for stamp in stamps.iter().filter(|stamp| stamp.start != stamp.end) {
        let (origin, first, last) = spans.entry(stamp.sm).or_insert((stamp.start, 0, 0));
        *first = (stamp.start.wrapping_sub(*origin) as i32).min(*first);
        *last = (stamp.end.wrapping_sub(*origin) as i32).max(*last);
    }
    spans.values().map(|(_, first, last)| last.abs_diff(*first)).max().unwrap_or(0)
}

fn fill(template: &str, values: &[(&str, &dyn ToString)]) -> String {
    values
        .iter()
        .fold(template.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), &value.to_string()))
}

/// Blocks that do nothing but stamp.
fn launches(outline: &Outline) -> [Probe; 4] {
    const WAVES: u32 = 128;
    let body = "    mov.u32 %start, %clock;\n    add.u32 %end, %start, 1;";
    let probe = |name, reading| Probe { warm: true, ..Probe::new(name, outline, body, reading) };
    // Each reads as the cycles between two blocks of one SM.
    let blocks = |name, threads, shared_bytes| Probe {
        blocks: WAVES * outline.sm_count,
        threads,
        shared_bytes,
        ..probe(name, Reading::CyclesEach(WAVES))
    };
    [
        probe("launch.overhead", Reading::WholeLaunch),
        blocks("launch.blocks_of_256", 256, 0),
        blocks("launch.blocks_of_1024", 1024, 0),
        blocks("launch.one_block_at_a_time", 32, outline.shared_bytes_per_block),
    ]
}

/// The probes that such a GPU can run: those whose names start with any of `starts`, or if there are none, all.
pub fn chosen(outline: &Outline, starts: &[String]) -> Result<Vec<Probe>> {
    let mut probes = instructions::probes(outline);
    probes.extend(chase::probes(outline));
    probes.extend(stream::probes(outline));
    probes.extend(launches(outline));
    if let Some(start) = starts.iter().find(|start| !probes.iter().any(|probe| probe.name.starts_with(*start))) {
        let families = probes.iter().filter_map(|probe| probe.name.split('.').next());
        return Err(Diagnostic::error(format!("no probe's name starts with `{start}`"))
            .suggest(start, families)
            .into());
    }
    probes.retain(|probe| starts.is_empty() || starts.iter().any(|start| probe.name.starts_with(start)));
    Ok(probes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_covers_one_sm_and_survives_the_clock_wrapping() {
        let stamp = |sm, start, end| Stamp { sm, start, end, kept: 0 };
        let stamps = [stamp(0, 10, 50), stamp(1, 9000, 9090), stamp(0, u32::MAX - 49, 5), stamp(1, 0, 0)];
        assert_eq!(longest_span(&stamps), 100);
    }
}
