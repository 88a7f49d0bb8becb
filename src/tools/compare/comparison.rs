//! Two sides, launch by launch.

use indexmap::IndexSet;
use serde::Serialize;

use super::{difference::LaunchDifference, explain, pairing, side::Side};
use crate::diagnostic::Diagnostic;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct RunComparison {
    schema: u32,
    pub(super) a: SideSummary,
    pub(super) b: SideSummary,
    pub(super) launches: Vec<LaunchDifference>,
}

#[derive(Serialize)]
pub struct SideSummary {
    pub file: String,
    pub gpu: Option<String>,
    /// The kernels of the launches that have no partner on the other side.
    pub unmatched: Vec<String>,
    /// The metrics that have no counterpart there.
    pub uncompared: IndexSet<String>,
}

impl RunComparison {
    /// Where no kernel is on both sides, it pairs all launches in order.
    pub fn new(a: &Side, b: &Side) -> Result<Self, Diagnostic> {
        let mut partners = pairing::by_name(&a.launches, &b.launches);
        let is_by_position = partners.iter().all(Option::is_none);
        if is_by_position {
            if a.launches.len() != b.launches.len() {
                return Err(Diagnostic::error(format!("`{}` and `{}` have no kernel in common", a.name, b.name)));
            }
            partners = (0..b.launches.len()).map(Some).collect();
        }
        let mut launches = Vec::new();
        // For each launch of a side, its index in `launches`.
        let mut indices_a = vec![None; a.launches.len()];
        let mut indices_b = vec![None; b.launches.len()];
        for (index, partner) in partners.into_iter().enumerate() {
            let Some(partner) = partner else { continue };
            let before = &a.launches[index];
            let after = &b.launches[partner];
            let mut kernel = before.kernel.clone();
            if is_by_position {
                kernel += &format!(" against {}", after.kernel);
            }
            let mut difference = LaunchDifference::new(kernel, before, after);
            difference.findings = explain::findings(&difference, before, after);
            indices_a[index] = Some(launches.len());
            indices_b[partner] = Some(launches.len());
            launches.push(difference);
        }
        if launches.iter().all(|launch| launch.figures.is_empty() && launch.stalls.is_empty()) {
            return Err(Diagnostic::error(format!("`{}` and `{}` have no figure in common", a.name, b.name)).help(
                "`warpsim metrics` lists the profilers' metrics that have a counterpart; stalls need every reason",
            ));
        }
        let a = SideSummary::new(a, &indices_a, &launches);
        let b = SideSummary::new(b, &indices_b, &launches);
        Ok(Self { schema: SCHEMA, a, b, launches })
    }
}

impl SideSummary {
    fn new(side: &Side, indices: &[Option<usize>], differences: &[LaunchDifference]) -> Self {
        let mut unmatched = Vec::new();
        let mut uncompared = IndexSet::new();
        for (launch, index) in side.launches.iter().zip(indices) {
            let Some(index) = *index else {
                unmatched.push(launch.kernel.clone());
                continue;
            };
            for (metric, figures) in &launch.metrics {
                if !figures.iter().any(|figure| differences[index].compares(figure)) {
                    uncompared.insert(metric.clone());
                }
            }
        }
        Self { file: side.name.clone(), gpu: side.gpu.clone(), unmatched, uncompared }
    }
}
