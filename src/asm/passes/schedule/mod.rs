//! Reorders each block within a budget of registers: first to fit the budget, if the code as written does not, and then
//! to hide latency. Nothing crosses an ordered instruction or a call.

mod dag;
mod for_latency;
mod for_pressure;
mod region;

use region::ScheduleRegion;

use crate::{
    asm::{
        allocate::{self, PREDICATES},
        analysis::{Groups, LiveRanges, Loops, Pressure, pressures},
        cfg::Cfg,
        context::PassContext,
    },
    gpu::{Gpu, Pipeline},
    isa::{Effect, Instruction},
};

/// The most instructions that are scheduled together.
const LONGEST_REGION: usize = 1024;
/// Alignment leaves gaps, so allocation may need more registers than are ever live. These allowances are tried in turn.
const SLACKS: [u32; 6] = [0, 1, 2, 4, 8, 16];
/// The allowance for a routine that is too long for trials, or spills in all of them.
const USUAL_SLACK: u32 = 2;

pub fn run(cfg: &mut Cfg, context: &mut PassContext) {
    let mut scheduler = Scheduler::new(cfg, context.gpu);
    let ceiling = context.register_limit - context.register_limit / 8;
    if scheduler.peak > ceiling {
        scheduler.lower_pressure(cfg, ceiling);
        scheduler = Scheduler::new(cfg, context.gpu);
    }
    if let Some(trial) = first_fitting_trial(cfg, &scheduler, context) {
        *cfg = trial;
    } else {
        let budget = context.register_budget(scheduler.peak + USUAL_SLACK);
        scheduler.hide_latency(cfg, budget.saturating_sub(USUAL_SLACK));
    }
}

/// The routine, scheduled for its budget, in an order that is known to fit that or else the next larger one.
fn first_fitting_trial(cfg: &Cfg, scheduler: &Scheduler, context: &PassContext) -> Option<Cfg> {
    if !cfg.is_short() {
        return None;
    }
    let loops = Loops::new(cfg);
    let budget = context.register_budget(scheduler.peak);
    for allowed in [budget, context.register_budget(budget + 1)] {
        for slack in SLACKS {
            let mut trial = Cfg { register_budget: Some(allowed), ..cfg.clone() };
            scheduler.hide_latency(&mut trial, budget.saturating_sub(slack));
            if allocate::fits(&trial, &loops, allowed) {
                return Some(trial);
            }
        }
    }
    None
}

/// What is known of a routine in one order, from which others can be tried.
struct Scheduler<'a> {
    gpu: &'a Gpu,
    ranges: LiveRanges,
    pressures: Vec<Pressure>,
    /// The most registers that are live at once.
    peak: u32,
}

impl<'a> Scheduler<'a> {
    fn new(cfg: &Cfg, gpu: &'a Gpu) -> Self {
        let ranges = LiveRanges::new(cfg);
        let pressures = pressures(cfg, &ranges);
        let peak = peak(&pressures);
        Self { gpu, ranges, pressures, peak }
    }

    /// Reorders the regions in which more than `ceiling` registers are live.
    fn lower_pressure(&self, cfg: &mut Cfg, ceiling: u32) {
        let groups = Groups::new(cfg);
        self.reorder(cfg, |region| {
            if peak(&self.pressures[region.numbers()]) <= ceiling {
                return None;
            }
            for_pressure::schedule(region, &self.ranges, &groups, self.gpu)
        });
    }

    fn hide_latency(&self, cfg: &mut Cfg, registers: u32) {
        let budget = Pressure { registers: registers as i32, predicates: PREDICATES as i32 };
        self.reorder(cfg, |region| {
            Some(for_latency::schedule(region, &self.ranges, &self.pressures[region.numbers()], budget, self.gpu))
        });
    }

    fn reorder(&self, cfg: &mut Cfg, mut new_order: impl FnMut(&ScheduleRegion) -> Option<Vec<usize>>) {
        for id in cfg.ids() {
            let mut first = self.ranges.block_starts[id] as usize / 2;
            for between_fences in cfg[id].code.split_mut(|it| ends_region(it, self.gpu)) {
                for code in between_fences.chunks_mut(LONGEST_REGION) {
                    if let Some(order) = new_order(&ScheduleRegion { code, first }) {
                        let reordered: Vec<_> = order.into_iter().map(|index| code[index].clone()).collect();
                        code.clone_from_slice(&reordered);
                    }
                    first += code.len();
                }
                first += 1;
            }
        }
    }
}

fn peak(pressures: &[Pressure]) -> u32 {
    pressures.iter().map(|pressure| pressure.registers as u32).max().unwrap_or(0)
}

/// A division whose micro-op sequence branches round a slow path ends a block in the GPU's own code.
fn ends_region(instruction: &Instruction, gpu: &Gpu) -> bool {
    let branches = || gpu.cost(instruction).micro_ops.groups.iter().any(|group| group.pipeline == Pipeline::Branch);
    instruction.is_ordered() || instruction.opcode.effect() == Effect::Control || branches()
}
