//! A profiler's metrics under our names and in our units.

use std::path::Path;

use indexmap::IndexMap;

use super::{
    launch::{
        CYCLES, ComparedLaunch, DRAM_READ_RATE, DRAM_WRITE_RATE, OCCUPANCY, REGISTERS, SECONDS, STALLS, StallWeights,
    },
    numbers::{self, DecimalMark, NumberError},
    tables::{self, MetricCell, ProfiledLaunch, TableError},
    units::{self, Dimension},
};
use crate::{
    diagnostic::Diagnostic,
    files::FileKind,
    isa::names::plain_name,
    report::metrics::{METRICS, NVPROF_STALLS},
};

/// A figure of ours, the profiler's metrics whose sum gives it, and a factor.
type Formula<'a> = (&'static str, &'a [&'static str], f64);

/// Where a figure can be found, besides under the names in [`METRICS`].
const FORMULAS: &[Formula] = &[
    (SECONDS, &["gpu__time_duration.sum"], 1.0),
    (SECONDS, &["Duration"], 1.0),
    (SECONDS, &["Avg"], 1.0),
    (CYCLES, &["gpc__cycles_elapsed.max"], 1.0),
    (CYCLES, &["sm__cycles_elapsed.max"], 1.0),
    (CYCLES, &["Elapsed Cycles"], 1.0),
    (REGISTERS, &["launch__registers_per_thread"], 1.0),
    (REGISTERS, &["Registers Per Thread"], 1.0),
    (OCCUPANCY, &["sm__maximum_warps_per_active_cycle_pct"], 1.0),
    (OCCUPANCY, &["Theoretical Occupancy"], 1.0),
    ("warp_instructions", &["Executed Instructions"], 1.0),
    ("lane_efficiency_percent", &["smsp__thread_inst_executed_per_inst_executed.ratio"], 1.0 / 32.0),
    ("lane_efficiency_percent", &["Avg. Active Threads Per Warp"], 1.0 / 32.0),
    ("blocks", &["launch__grid_size"], 1.0),
    ("sm_active_cycles", &["SM Active Cycles"], 1.0),
    ("ipc", &["Executed Ipc Elapsed"], 1.0),
    ("active_ipc", &["Executed Ipc Active"], 1.0),
    ("achieved_occupancy_percent", &["Achieved Occupancy"], 1.0),
    ("l2_hit_percent", &["L2 Hit Rate"], 1.0),
    ("dram_read_bytes", &["dram_read_transactions"], 32.0),
    ("dram_write_bytes", &["dram_write_transactions"], 32.0),
    ("dram_bytes_per_second", &["Memory Throughput"], 1.0),
    ("dram_bytes_per_second", &["dram_read_throughput", "dram_write_throughput"], 1.0),
    (DRAM_READ_RATE, &["dram_read_throughput"], 1.0),
    (DRAM_READ_RATE, &["dram__bytes_read.sum.per_second"], 1.0),
    (DRAM_WRITE_RATE, &["dram_write_throughput"], 1.0),
    (DRAM_WRITE_RATE, &["dram__bytes_write.sum.per_second"], 1.0),
];

/// The metrics that give one of our percentages as a fraction. Any other needs its `%`.
const FRACTIONS: &[&str] =
    &["achieved_occupancy", "smsp__thread_inst_executed_per_inst_executed.ratio", "Avg. Active Threads Per Warp"];

/// What profilers print in place of a value.
const NO_VALUE: &[&str] = &["n/a", "nan", "<OVERFLOW>", "<INVALID>"];

/// The stall reasons that Nsight Compute has for every GPU.
const NSIGHT_STALLS: &[&str] = &[
    "barrier",
    "dispatch_stall",
    "drain",
    "lg_throttle",
    "long_scoreboard",
    "math_pipe_throttle",
    "membar",
    "mio_throttle",
    "misc",
    "no_instruction",
    "not_selected",
    "selected",
    "short_scoreboard",
    "sleeping",
    "tex_throttle",
    "wait",
];

/// Percentages of stalls are a whole set if they sum to this much.
const WHOLE_PERCENT: f64 = 98.0;

/// The launches in the text of the file `name`.
pub fn read(name: &str, text: &str) -> Result<Vec<ComparedLaunch>, Diagnostic> {
    let launches = tables::read(text).map_err(|error| match error {
        TableError::CutShort { line } => Diagnostic::error(format!("{name}:{line}: this row is cut short")),
        TableError::Semicolons { line } => {
            Diagnostic::error(format!("{name}:{line}: the columns are separated by semicolons"))
                .help("a spreadsheet may have changed the numbers too, so give the profiler's own file")
        }
        TableError::Ours => FileKind::ReportOrProfile.mismatch(Path::new(name), "warpsim's own CSV"),
    })?;
    let profile = Profile { name, mark: decimal_mark(name, &launches)? };
    launches.iter().map(|launch| profile.convert(launch)).collect()
}

/// The one that the file's numbers show, if any does.
fn decimal_mark(name: &str, launches: &[ProfiledLaunch]) -> Result<Option<DecimalMark>, Diagnostic> {
    let cells = launches.iter().flat_map(|launch| launch.cells.values().flatten());
    let mut shown = cells.filter_map(|cell| Some((DecimalMark::shown_by(units::split(&cell.value).0)?, cell)));
    let Some((mark, first)) = shown.next() else { return Ok(None) };
    match shown.find(|&(other, _)| other != mark) {
        None => Ok(Some(mark)),
        Some((_, cell)) => Err(Diagnostic::error(format!(
            "{name}:{}: `{}` has another decimal mark than `{}` at line {}",
            cell.line, cell.value, first.value, first.line
        ))),
    }
}

struct Profile<'a> {
    name: &'a str,
    mark: Option<DecimalMark>,
}

impl Profile<'_> {
    fn convert(&self, profiled: &ProfiledLaunch) -> Result<ComparedLaunch, Diagnostic> {
        let mut launch = ComparedLaunch {
            symbol: profiled.kernel.clone(),
            kernel: display_name(&profiled.kernel),
            ..Default::default()
        };
        // By the keys of `profiled.cells`.
        let mut uses: IndexMap<String, Vec<&'static str>> = IndexMap::new();
        let own_names = METRICS.iter().flat_map(|metric| {
            [&metric.nsight, &metric.nvprof].map(|name| (metric.name, std::slice::from_ref(name), 1.0))
        });
        for (figure, metrics, factor) in own_names.chain(FORMULAS.iter().copied()) {
            let terms = metrics.iter().map(|metric| self.value(profiled, metric, figure));
            if let Some(sum) = terms.sum::<Result<Option<f64>, _>>()? {
                launch.figures.entry(figure).or_insert(factor * sum);
                metrics.iter().for_each(|metric| uses.entry(metric.to_lowercase()).or_default().push(figure));
            }
        }
        launch.stalls = self.stalls(profiled)?;
        for (key, cells) in &profiled.cells {
            let figures = if stall_reason(key).is_some() { Some(vec![STALLS]) } else { uses.swap_remove(key) };
            launch.metrics.insert(cells[0].metric.clone(), figures.unwrap_or_default());
        }
        Ok(launch)
    }

    /// A metric in the unit of one of our figures, if the launch has it.
    fn value(&self, launch: &ProfiledLaunch, metric: &str, figure: &str) -> Result<Option<f64>, Diagnostic> {
        let definition = METRICS.iter().find(|definition| definition.name == figure);
        let is_count = definition.map_or([CYCLES, REGISTERS].contains(&figure), |definition| definition.is_whole());
        match figure {
            _ if FRACTIONS.contains(&metric) => {
                Ok(self.read(launch, metric, Dimension::Plain, false)?.map(|fraction| 100.0 * fraction))
            }
            _ if figure.ends_with("_percent") => self.read(launch, metric, Dimension::Percent, false),
            _ if figure.ends_with("bytes_per_second") => self.read(launch, metric, Dimension::BytesPerSecond, false),
            SECONDS => self.read(launch, metric, Dimension::Seconds, true),
            _ => self.read(launch, metric, Dimension::Plain, is_count),
        }
    }

    /// `is_count` says that the metric is a whole number of its smallest unit.
    fn read(
        &self,
        launch: &ProfiledLaunch,
        metric: &str,
        wanted: Dimension,
        is_count: bool,
    ) -> Result<Option<f64>, Diagnostic> {
        let cells = launch.cells.get(&metric.to_lowercase()).into_iter().flatten();
        for cell in cells.filter(|cell| !NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(&cell.value))) {
            let (digits, suffix) = units::split(&cell.value);
            match units::ProfilerUnit::named(if suffix.is_empty() { &cell.unit } else { suffix }) {
                Some(unit) if unit.dimension == wanted => {
                    let number = numbers::parse(digits, self.mark, is_count && unit.is_smallest());
                    return Ok(Some(unit.size * number.map_err(|error| self.unreadable(cell, error))?));
                }
                // A throughput is given both as a rate and as a share of the peak, under one name.
                Some(unit) if unit.dimension == Dimension::Percent && wanted == Dimension::BytesPerSecond => {}
                _ => return Err(self.unreadable(cell, NumberError::Malformed)),
            }
        }
        Ok(None)
    }

    fn unreadable(&self, cell: &MetricCell, error: NumberError) -> Diagnostic {
        let MetricCell { metric, value, unit, line } = cell;
        let written = format!("{value} {unit}");
        let message = format!("{}:{line}: cannot read `{}` as `{metric}`", self.name, written.trim_end());
        match error {
            NumberError::Malformed => Diagnostic::error(message).help("give the profiler's own file, with its units"),
            NumberError::Ambiguous => {
                Diagnostic::error(format!("{message}: it is ambiguous, since no number shows the decimal mark"))
                    .help("profile with `--print-units base`, or write the number with another count of decimals")
            }
        }
    }

    /// Shares of a part of the reasons would make them look like the whole.
    fn stalls(&self, launch: &ProfiledLaunch) -> Result<StallWeights, Diagnostic> {
        let mut ratios = IndexMap::new();
        let mut percentages = IndexMap::new();
        for metric in launch.cells.keys() {
            let Some((reason, dimension)) = stall_reason(metric) else { continue };
            let weights = if dimension == Dimension::Percent { &mut percentages } else { &mut ratios };
            weights.extend(self.read(launch, metric, dimension, false)?.map(|weight| (reason.to_owned(), weight)));
        }
        ratios.sort_keys();
        percentages.sort_keys();
        Ok(if NSIGHT_STALLS.iter().all(|&reason| ratios.contains_key(reason)) {
            StallWeights::Whole(ratios)
        } else if percentages.values().sum::<f64>() >= WHOLE_PERCENT {
            StallWeights::Whole(percentages)
        } else if ratios.is_empty() && percentages.is_empty() {
            StallWeights::Absent
        } else {
            StallWeights::Partial
        })
    }
}

/// The reason that a metric measures, under Nsight Compute's name.
fn stall_reason(metric: &str) -> Option<(&str, Dimension)> {
    let between = |prefix, suffix| metric.strip_prefix(prefix)?.strip_suffix(suffix);
    if let Some(reason) = between("smsp__average_warps_issue_stalled_", "_per_issue_active.ratio") {
        return Some((reason, Dimension::Plain));
    }
    let nvprof = NVPROF_STALLS.iter().find(|&&(name, _)| name == metric).map(|&(_, reason)| reason);
    Some((nvprof.or(between("smsp__warp_issue_stalled_", "_per_warp_active.pct"))?, Dimension::Percent))
}

/// `void scale<float>(float*, int)` is `scale<float>`.
fn display_name(printed: &str) -> String {
    let mut name = printed.strip_prefix("void ").unwrap_or(printed);
    if name.ends_with(')') {
        let mut depth = 0;
        let parameters = name.rfind(|character| {
            depth += i32::from(character == ')') - i32::from(character == '(');
            depth == 0
        });
        name = &name[..parameters.unwrap_or(name.len())];
    }
    plain_name(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_result_and_parameters() {
        let printed = ["saxpy", "void k<(int)4>(float (*)[4], int)", "(anonymous namespace)::f(void)"];
        assert_eq!(printed.map(display_name), ["saxpy", "k<(int)4>", "(anonymous namespace)::f"]);
    }
}
