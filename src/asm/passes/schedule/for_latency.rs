//! A top-down list scheduler: of the instructions whose sources are ready, the one on the longest path goes first, so
//! that loads rise and chains interleave.
//!
//! An instruction may only go early if the rest could still follow in their old order within the register budget.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{dag::Dag, region::ScheduleRegion};
use crate::{
    asm::{
        analysis::{LiveRanges, Pressure},
        cfg::words::{RegClass, classed_words},
    },
    gpu::Gpu,
};

/// How many of the waiting instructions are considered at each step.
const WINDOW: usize = 160;

/// The region's indices in their new order. `pressures` has what is live before each instruction of the region.
pub fn schedule(
    region: &ScheduleRegion,
    ranges: &LiveRanges,
    pressures: &[Pressure],
    budget: Pressure,
    gpu: &Gpu,
) -> Vec<usize> {
    let mut dag = Dag::new(region.code, gpu);
    dag.chain_loads(region.code);
    dag.measure_heights();
    let changes = pressure_changes(region, ranges);
    let mut pressures = pressures.to_vec();

    let mut unscheduled_predecessors = vec![0; dag.nodes.len()];
    dag.edges().for_each(|(_, to)| unscheduled_predecessors[to] += 1);
    let mut ready_at = vec![0; dag.nodes.len()];
    // The last is the first in the old order.
    let mut waiting: Vec<usize> = (0..dag.nodes.len()).rev().collect();
    let mut order = Vec::with_capacity(dag.nodes.len());
    let mut clock = 0;
    while let Some(&oldest) = waiting.last() {
        let urgency = |index: usize| (ready_at[index].max(clock), Reverse(dag.nodes[index].height));
        let mut best = waiting.len() - 1;
        let mut peak = pressures[oldest];
        for (position, &index) in waiting.iter().enumerate().rev().take(WINDOW) {
            peak = peak.max(pressures[index]);
            let can_go = unscheduled_predecessors[index] == 0 && changes[index].fits(peak, budget);
            if can_go && urgency(index) < urgency(waiting[best]) {
                best = position;
            }
        }
        let index = waiting.remove(best);
        for &passed in &waiting[best..] {
            changes[index].apply(passed, &mut pressures[passed]);
        }
        order.push(index);

        let issued_at = clock.max(ready_at[index]);
        clock = issued_at + dag.nodes[index].issue_cycles;
        for edge in &dag.nodes[index].successors {
            unscheduled_predecessors[edge.to] -= 1;
            ready_at[edge.to] = ready_at[edge.to].max(issued_at + edge.delay);
        }
    }
    order
}

/// What raising an instruction does to the pressure at those that it passes.
#[derive(Default)]
struct PressureChange {
    /// The words whose lives it starts.
    born: Pressure,
    /// The words that it is the last to read, each with the index from which no other instruction needs it.
    freed: SmallVec<[(RegClass, usize); 4]>,
    /// The most that it adds at any instruction.
    growth: Pressure,
}

impl PressureChange {
    fn fits(&self, peak: Pressure, budget: Pressure) -> bool {
        RegClass::ALL
            .into_iter()
            .all(|class| self.growth[class] <= 0 || peak[class] + self.growth[class] <= budget[class])
    }

    fn apply(&self, passed: usize, pressure: &mut Pressure) {
        *pressure += self.born;
        for &(class, unneeded_from) in &self.freed {
            pressure[class] -= i32::from(unneeded_from <= passed);
        }
    }
}

fn pressure_changes(region: &ScheduleRegion, ranges: &LiveRanges) -> Vec<PressureChange> {
    let mut changes = Vec::with_capacity(region.code.len());
    // For each word, the index after that of the latest instruction to read its present value.
    let mut read_until: FxHashMap<usize, usize> = FxHashMap::default();
    for (index, instruction) in region.code.iter().enumerate() {
        let point = region.point(index);
        let mut change = PressureChange::default();
        for (class, word) in classed_words(&instruction.results) {
            let segment = ranges.segment_at(word, point + 1);
            change.born[class] += i32::from(segment.start == point + 1 && segment.end > point + 2);
        }
        change.growth = change.born;
        for (class, word) in classed_words(&instruction.sources) {
            let unneeded_from = read_until.insert(word, index + 1).unwrap_or(0);
            if unneeded_from <= index && ranges.segment_at(word, point).end == point + 1 {
                change.freed.push((class, unneeded_from));
                change.growth[class] -= i32::from(unneeded_from == 0);
            }
        }
        read_until.extend(instruction.guard.map(|guard| (guard.pred.0 as usize, index + 1)));
        for (_, word) in classed_words(&instruction.results) {
            read_until.remove(&word);
        }
        changes.push(change);
    }
    changes
}
