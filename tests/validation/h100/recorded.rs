//! A launch file's figures, from the profiler's record or from the simulator's report.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;
use serde_json::Value;
use warpsim::Report;

use crate::Result;

/// Summed over the launches.
#[derive(Default)]
pub struct Totals {
    pub launches: u32,
    pub cycles: f64,
    pub metrics: BTreeMap<String, f64>,
    /// In warp-cycles.
    stalls: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
struct Launch<Cycles> {
    cycles: Cycles,
    metrics: BTreeMap<String, Value>,
    stalls: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
struct Spread {
    median: f64,
}

impl Totals {
    /// Each launch file's, by its name.
    pub fn measured(path: &Path) -> Result<BTreeMap<String, Self>> {
        #[derive(Deserialize)]
        struct Record {
            workloads: BTreeMap<String, Vec<Launch<Spread>>>,
        }
        // The profiler gives stalls for each instruction.
        let add = |totals: Self, launch: &Launch<Spread>| {
            let instructions = launch.metrics["warp_instructions"].as_f64().unwrap_or(0.0);
            totals.and(launch, launch.cycles.median, instructions)
        };
        let Record { workloads } = serde_json::from_str(&fs::read_to_string(path)?)?;
        Ok(workloads.into_iter().map(|(name, launches)| (name, launches.iter().fold(Self::default(), add))).collect())
    }

    pub fn simulated(report: &Report) -> Result<Self> {
        #[derive(Deserialize)]
        struct Run {
            launches: Vec<Launch<f64>>,
        }
        let Run { launches } = serde_json::from_str(&report.to_json())?;
        Ok(launches.iter().fold(Self::default(), |totals, launch| totals.and(launch, launch.cycles, 1.0)))
    }

    fn and<Cycles>(mut self, launch: &Launch<Cycles>, cycles: f64, stall_scale: f64) -> Self {
        self.launches += 1;
        self.cycles += cycles;
        for (name, value) in &launch.metrics {
            *self.metrics.entry(name.clone()).or_default() += value.as_f64().unwrap_or(0.0);
        }
        for (name, value) in &launch.stalls {
            *self.stalls.entry(name.clone()).or_default() += value * stall_scale;
        }
        self
    }

    pub fn leading_stall(&self) -> &str {
        let stalls = self.stalls.iter().filter(|(name, _)| *name != "selected");
        stalls.max_by(|a, b| a.1.total_cmp(b.1)).map_or("", |(name, _)| name)
    }
}
