//! What is known of one launch, whether it was simulated or measured.

use indexmap::IndexMap;

use crate::{
    isa::names::plain_name,
    report::{LaunchReport, TimingReport, Wait},
};

// The figures that are not among the metrics.
pub const SECONDS: &str = "seconds";
pub const CYCLES: &str = "cycles";
pub const REGISTERS: &str = "registers";
pub const OCCUPANCY: &str = "occupancy_percent";
pub const DRAM_READ_RATE: &str = "dram_read_bytes_per_second";
pub const DRAM_WRITE_RATE: &str = "dram_write_bytes_per_second";

/// Stands for the stall reasons among the figures that a metric gives.
pub const STALLS: &str = "stalls";

#[derive(Default)]
pub struct ComparedLaunch {
    /// The kernel's name as the file has it.
    pub symbol: String,
    /// The same without its mangling and its parameters.
    pub kernel: String,
    pub figures: IndexMap<&'static str, f64>,
    /// Every metric in the file, with the figures that it gives.
    pub metrics: IndexMap<String, Vec<&'static str>>,
    pub stalls: StallWeights,
    /// What only a simulation knows.
    pub timing: Option<TimingReport>,
    pub waits: Vec<Wait>,
}

#[derive(Default, PartialEq)]
pub enum StallWeights {
    #[default]
    Absent,
    /// The profiler was asked for only some of the reasons.
    Partial,
    /// Each reason's part of the warps' time, in any one unit.
    Whole(IndexMap<String, f64>),
}

impl From<LaunchReport> for ComparedLaunch {
    fn from(report: LaunchReport) -> Self {
        let timing = report.timing.as_ref();
        let mut figures = IndexMap::new();
        if let Some(timing) = timing {
            figures.insert(SECONDS, timing.seconds);
            figures.insert(CYCLES, timing.cycles as f64);
        }
        figures.insert(REGISTERS, report.registers.into());
        figures.insert("spill_bytes", report.spill_bytes.into());
        figures.insert(OCCUPANCY, 100.0 * report.occupancy.fraction);
        figures.extend(report.metrics.iter().filter_map(|(metric, value)| Some((metric.name, value.as_f64()?))));
        let mut stalls = StallWeights::Absent;
        if let Some(timing) = timing {
            figures.insert(DRAM_READ_RATE, report.metrics.dram_read_bytes() / timing.seconds);
            figures.insert(DRAM_WRITE_RATE, report.metrics.dram_write_bytes() / timing.seconds);
            let busiest = timing.sms.iter().map(|sm| sm.warp_instructions()).reduce(f64::max);
            figures.extend(busiest.map(|count| ("warp_instructions_on_busiest_sm", count)));
            stalls = StallWeights::Whole(
                timing.stalls.iter().map(|(reason, &cycles)| (reason.name().to_owned(), cycles as f64)).collect(),
            );
        }
        Self {
            kernel: plain_name(&report.kernel),
            metrics: figures.keys().map(|&figure| (figure.to_owned(), vec![figure])).collect(),
            figures,
            stalls,
            waits: report.waits(),
            symbol: report.kernel,
            timing: report.timing,
        }
    }
}
