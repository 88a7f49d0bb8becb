//! Finds where a sweep's curve flattens, and says why.

use indexmap::IndexMap;

use super::{
    axis::{AxisValue, ParameterSpace},
    outcome::{Measurement, PointResult},
};
use crate::report::words::{counted, percent};

/// Times within this fraction of each other count as the same.
const SAME: f64 = 0.05;
const MOST_SHOWN: usize = 4;

/// A sentence for each of the first few curves that end flat; the assembler's axes first.
pub fn plateaus(space: &ParameterSpace, outcomes: &[PointResult]) -> Vec<String> {
    let mut sentences = IndexMap::new();
    for axis in space.varied().into_iter().rev().filter(|&axis| space.companions(axis)[0] == axis) {
        let setting = &space.axes[axis].values[0].1;
        if matches!(setting, AxisValue::Gpu(_)) || setting.changes_problem() {
            continue;
        }
        for curve in space.curves(axis) {
            let measured: Vec<_> = curve.filter_map(|point| Some((point, outcomes[point].as_ref().ok()?))).collect();
            let Some(knee) = knee(&measured, setting) else { continue };
            let (point, at_knee) = measured[knee];
            let reason = reason(setting, at_knee, measured[measured.len() - 1].1);
            let assignment = |axis: usize| format!("{} = {}", space.axes[axis].name, space.values(point)[axis]);
            let others = space.varied().into_iter().filter(|other| !space.companions(axis).contains(other));
            let context: String = others.map(|other| format!(", with {}", assignment(other))).collect();
            let sentence = format!("No gain beyond {}{context}: {reason}.", assignment(axis));
            sentences.entry((axis, reason)).or_insert(sentence);
        }
    }
    sentences.into_values().take(MOST_SHOWN).collect()
}

/// The first point that no later one improves on, unless it is the last.
fn knee(curve: &[(usize, &Measurement)], setting: &AxisValue) -> Option<usize> {
    let mut fastest_after = f64::INFINITY;
    let mut slowest_after = 0.0_f64;
    let mut knee = None;
    for position in (0..curve.len().saturating_sub(1)).rev() {
        let [seconds, next] = [position, position + 1].map(|it| curve[it].1.seconds);
        fastest_after = fastest_after.min(next);
        slowest_after = slowest_after.max(next);
        // Along the other axes the work may grow, and then a rising time needs no explaining.
        let may_rise = matches!(setting, AxisValue::Unroll(_) | AxisValue::MaxRegisters(_));
        if fastest_after < (1.0 - SAME) * seconds || !may_rise && slowest_after > (1.0 + SAME) * seconds {
            continue;
        }
        knee = Some(position);
    }
    knee
}

fn reason(setting: &AxisValue, knee: &Measurement, last: &Measurement) -> String {
    let is_slower = last.seconds > (1.0 + SAME) * knee.seconds;
    let registers = counted(last.registers.into(), "register");
    match &last.load_obstacle {
        _ if is_slower && last.spill_bytes > knee.spill_bytes => {
            format!("{registers} are too few, and {} a thread are spilled", counted(last.spill_bytes.into(), "byte"))
        }
        _ if is_slower && last.occupancy < knee.occupancy => {
            format!("{registers} a thread cut the occupancy to {}", percent(last.occupancy))
        }
        Some(obstacle) if matches!(setting, AxisValue::Unroll(_) | AxisValue::MaxRegisters(_)) => obstacle.clone(),
        _ => format!("the limit is {}; {}", last.limit, last.evidence),
    }
}
