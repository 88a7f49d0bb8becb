//! A profiler's figures under our names and in our units.

use indexmap::IndexMap;

use super::{
    side::{CYCLES, Launch, OCCUPANCY, REGISTERS, SECONDS},
    tables::{Cell, Row},
    units::{Dimension, quantity},
};
use crate::{
    isa::names::plain_name,
    report::metrics::{METRICS, NVPROF_STALLS},
};

/// Where else a figure can be found, when not under the names in [`METRICS`]: as the sum of some cells, times a factor.
const ELSEWHERE: &[(&str, &[&str], f64)] = &[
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
];

/// A cell that is needed and cannot be read.
pub type Unreadable<'a> = (&'a str, &'a Cell);

pub fn launch(row: &Row) -> Result<Launch, Unreadable<'_>> {
    let own =
        METRICS.iter().flat_map(|metric| [metric.nsight, metric.nvprof].map(|name| (metric.name, vec![name], 1.0)));
    let mut figures = IndexMap::new();
    for (figure, cells, factor) in
        own.chain(ELSEWHERE.iter().map(|&(figure, cells, factor)| (figure, cells.into(), factor)))
    {
        let parts =
            cells.into_iter().filter(|_| !figures.contains_key(figure)).map(|name| read(row, name, dimension(figure)));
        let parts: Option<Vec<f64>> = parts.collect::<Result<_, _>>()?;
        if let Some(parts) = parts {
            figures.entry(figure).or_insert(factor * parts.iter().sum::<f64>());
        }
    }
    Ok(Launch { kernel: plain_name(&row.kernel), figures, stalls: stalls(row)?, timing: None, waits: Vec::new() })
}

fn dimension(figure: &str) -> Dimension {
    match figure {
        SECONDS => Dimension::Seconds,
        "dram_bytes_per_second" => Dimension::BytesPerSecond,
        _ if figure.ends_with("_percent") => Dimension::Percent,
        _ => Dimension::Plain,
    }
}

fn read<'a>(row: &'a Row, name: &'a str, wanted: Dimension) -> Result<Option<f64>, Unreadable<'a>> {
    let Some(cells) = row.cells.get(&name.to_lowercase()).filter(|_| !name.is_empty()) else { return Ok(None) };
    for cell in cells.iter().filter(|cell| !["", "n/a", "<OVERFLOW>", "<INVALID>"].contains(&cell.value.as_str())) {
        match (quantity(&cell.value, &cell.unit), wanted) {
            (Some((value, found)), _) if found == wanted => return Ok(Some(value)),
            (Some((fraction, Dimension::Plain)), Dimension::Percent) => return Ok(Some(100.0 * fraction)),
            // A throughput is given both as a rate and as a share of the peak, under one name.
            (Some((_, Dimension::Percent)), Dimension::BytesPerSecond) => {}
            _ => return Err((name, cell)),
        }
    }
    Ok(None)
}

/// Each reason's weight, in any one unit.
fn stalls(row: &Row) -> Result<IndexMap<String, f64>, Unreadable<'_>> {
    let nsight = row.cells.keys().filter_map(|name| {
        let reason =
            name.strip_prefix("smsp__average_warps_issue_stalled_")?.strip_suffix("_per_issue_active.ratio")?;
        Some((name.as_str(), reason, Dimension::Plain))
    });
    let mut stalls = IndexMap::new();
    for (name, reason, dimension) in
        nsight.chain(NVPROF_STALLS.map(|(name, reason)| (name, reason, Dimension::Percent)))
    {
        stalls.extend(read(row, name, dimension)?.map(|weight| (reason.to_owned(), weight)));
    }
    stalls.sort_keys();
    Ok(stalls)
}
