//! One side of a comparison: the launches of a report, or of a profiler's CSV.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    profiler,
    tables::{self, Fault},
};
use crate::{
    diagnostic::Diagnostic,
    isa::names::plain_name,
    report::{LaunchReport, Report, SCHEMA, TimingReport, Wait},
};

// The figures that are not among the metrics.
pub const SECONDS: &str = "seconds";
pub const CYCLES: &str = "cycles";
pub const REGISTERS: &str = "registers";
pub const OCCUPANCY: &str = "occupancy_percent";
const SPILL_BYTES: &str = "spill_bytes";
const BUSIEST_SM: &str = "warp_instructions_on_busiest_sm";

pub struct Side {
    pub name: String,
    /// The GPU of a report.
    pub gpu: Option<String>,
    pub launches: Vec<Launch>,
}

pub struct Launch {
    /// Without its mangling and its parameters.
    pub kernel: String,
    pub figures: IndexMap<&'static str, f64>,
    /// Each reason's part of the warps' time, in any one unit.
    pub stalls: IndexMap<String, f64>,
    /// What only a simulation knows.
    pub timing: Option<TimingReport>,
    pub waits: Vec<Wait>,
}

impl Side {
    /// A report is known by its opening brace.
    pub fn parse(name: &str, text: &str) -> Result<Self, Diagnostic> {
        let side = if text.trim_start().starts_with('{') { from_report(name, text) } else { from_profile(name, text) }?;
        if side.launches.is_empty() {
            let why = "it neither starts with `{`, nor has rows under a header with a column of kernel names";
            return Err(Diagnostic::error(format!("`{name}` describes no launch: {why}"))
                .help("each side is the output of `warpsim run --json`, `ncu --csv` or `nvprof --csv`"));
        }
        Ok(side)
    }
}

fn from_report(name: &str, text: &str) -> Result<Side, Diagnostic> {
    let refuse = |why: String| Diagnostic::error(format!("`{name}` is not a report that this warpsim reads: {why}"));
    let unreadable = |error: serde_json::Error| refuse(error.to_string());
    let document: serde_json::Value = serde_json::from_str(text).map_err(unreadable)?;
    if document.get("points").is_some() {
        return Err(refuse("it is a sweep".into()).help("give each side one `warpsim run --json`"));
    }
    if let Some(schema) = document.get("schema").filter(|&schema| schema != SCHEMA) {
        return Err(refuse(format!("its schema is {schema}, not {SCHEMA}")));
    }
    let report = serde_json::from_str::<Report>(text).map_err(unreadable)?;
    // Timing is optional, so a fault in it would otherwise pass for its absence.
    for (index, _) in report.launches.iter().enumerate().filter(|(_, launch)| launch.timing.is_none()) {
        let written = &document["launches"][index];
        written.get("cycles").map(|_| TimingReport::deserialize(written)).transpose().map_err(unreadable)?;
    }
    Ok(Side {
        name: name.into(),
        gpu: Some(report.gpu),
        launches: report.launches.into_iter().map(Launch::of).collect(),
    })
}

fn from_profile(name: &str, text: &str) -> Result<Side, Diagnostic> {
    let rows = tables::read(text).map_err(|(line, fault)| match fault {
        Fault::CutShort => Diagnostic::error(format!("{name}:{line}: this row is cut short")),
        Fault::Semicolons => Diagnostic::error(format!("{name}:{line}: the columns are separated by semicolons"))
            .help("a spreadsheet may have changed the decimal marks too, so give the profiler's own file"),
    })?;
    let launches = rows.iter().map(profiler::launch).collect::<Result<_, _>>().map_err(|(metric, cell)| {
        let written = format!("{} {}", cell.value, cell.unit);
        Diagnostic::error(format!("{name}:{}: cannot read `{}` as `{metric}`", cell.line, written.trim_end()))
            .help("profile with `LC_ALL=C`, so that the decimal mark is a point")
    })?;
    Ok(Side { name: name.into(), gpu: None, launches })
}

impl Launch {
    fn of(report: LaunchReport) -> Self {
        let timing = report.timing.as_ref();
        let busiest = timing.and_then(|it| it.sms.iter().filter_map(|sm| sm.get("warp_instructions")).reduce(f64::max));
        let own = [
            (SECONDS, timing.map(|it| it.seconds)),
            (CYCLES, timing.map(|it| it.cycles as f64)),
            (REGISTERS, Some(report.registers.into())),
            (SPILL_BYTES, Some(report.spill_bytes.into())),
            (OCCUPANCY, Some(100.0 * report.occupancy.fraction)),
        ];
        let metrics = report.metrics.iter().map(|(metric, value)| (metric.name, value.as_f64()));
        let figures = own.into_iter().chain(metrics).chain([(BUSIEST_SM, busiest)]);
        Self {
            kernel: plain_name(&report.kernel),
            figures: figures.filter_map(|(name, value)| Some((name, value?))).collect(),
            stalls: timing
                .iter()
                .flat_map(|it| &it.stalls)
                .map(|(reason, &cycles)| (reason.clone(), cycles as f64))
                .collect(),
            waits: report.waits(),
            timing: report.timing,
        }
    }

    pub fn figure(&self, name: &str) -> Option<f64> {
        self.figures.get(name).copied()
    }
}
