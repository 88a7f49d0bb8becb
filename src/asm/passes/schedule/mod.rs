//! A list scheduler: of the instructions whose sources are ready, the one on the longest path goes first, so that loads
//! rise and chains interleave. Nothing crosses an ordered instruction or a call.
//!
//! An instruction may only go early if the rest could still follow in their old order within the register budget.

mod dependences;

use std::{cmp::Reverse, mem::take};

use dependences::{Node, Tracker};

use crate::{
    asm::{
        allocate::{self, PREDICATES},
        analysis::LiveRanges,
        cfg::{Cfg, words::Class},
        pipeline::Context,
    },
    gpu::{Gpu, Pipeline},
    isa::{Effect, Instruction},
};

/// The most instructions that are scheduled together, and how many of them are considered at each step.
const REGION: usize = 1024;
const WINDOW: usize = 160;
/// Alignment leaves gaps, so allocation may need more registers than are ever live. These allowances are tried in turn.
const SLACKS: [u32; 6] = [0, 1, 2, 4, 8, 16];
/// The allowance for a routine that is too long for trials, or spills in all of them.
const USUAL_SLACK: u32 = 2;

/// Live words, indexed by [`Class`].
type Pressure = [i32; 2];

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let ranges = LiveRanges::new(cfg);
    let pressures = pressures(cfg, &ranges);
    let peak = pressures.iter().map(|pressure| pressure[Class::Register as usize]).max().unwrap_or(0) as u32;
    let reorder = |cfg: &mut Cfg, words: u32| {
        reorder(cfg, &ranges, pressures.clone(), [words as i32, PREDICATES as i32], context.gpu)
    };
    let (wanted, mut trials) = (budget(peak, context), Vec::new());
    for slack in SLACKS.into_iter().filter(|_| cfg.is_short()) {
        let mut trial = cfg.clone();
        reorder(&mut trial, wanted.saturating_sub(slack));
        match allocate::registers_needed(&trial, context.register_limit) {
            Some(needed) if needed <= wanted => return *cfg = trial,
            needed => trials.extend(needed.map(|needed| (needed, trial))),
        }
    }
    let granted = trials.iter().map(|&(needed, _)| budget(needed, context)).min();
    match trials.into_iter().find(|&(needed, _)| Some(needed) <= granted) {
        Some((_, trial)) => *cfg = trial,
        None => reorder(cfg, budget(peak + USUAL_SLACK, context).saturating_sub(USUAL_SLACK)),
    }
}

fn reorder(cfg: &mut Cfg, ranges: &LiveRanges, mut pressures: Vec<Pressure>, budget: Pressure, gpu: &Gpu) {
    let mut tracker = Tracker::new(cfg.words);
    for (block, &block_start) in cfg.blocks.iter_mut().zip(&ranges.block_starts) {
        let mut start = block_start as usize / 2;
        for stretch in block.code.split_mut(|it| ends_region(it, gpu)) {
            for region in stretch.chunks_mut(REGION) {
                let nodes = tracker.nodes(region, 2 * start as u32, ranges, gpu);
                let order = schedule(nodes, &mut pressures[start..][..region.len()], budget);
                permute(region, order);
                start += region.len();
            }
            start += 1;
        }
    }
}

/// A division whose micro-op sequence branches round a slow path ends a block in the GPU's own code.
fn ends_region(it: &Instruction, gpu: &Gpu) -> bool {
    let branches = || gpu.cost(it).micro_ops.groups.iter().any(|part| part.pipeline == Pipeline::Branch);
    it.is_ordered() || it.opcode.effect() == Effect::Control || branches()
}

/// What is live just before each instruction.
fn pressures(cfg: &Cfg, ranges: &LiveRanges) -> Vec<Pressure> {
    let mut classes = vec![Class::Register; cfg.words as usize];
    cfg.mentions().for_each(|(reg, class)| classes[reg.index as usize] = class);
    let mut pressures = vec![[0; 2]; ranges.block_starts[cfg.blocks.len()] as usize / 2 + 1];
    for (word, class) in classes.into_iter().enumerate() {
        for segment in &ranges.segments[word] {
            pressures[segment.start.div_ceil(2) as usize][class as usize] += 1;
            pressures[segment.end.div_ceil(2) as usize][class as usize] -= 1;
        }
    }
    for index in 1..pressures.len() {
        pressures[index] = [0, 1].map(|class| pressures[index][class] + pressures[index - 1][class]);
    }
    pressures
}

/// The registers that code may name: the GPU's target; or, if its live words need more, the next multiple of eight.
fn budget(words: u32, context: &Context) -> u32 {
    let compiler = &context.gpu.compiler;
    let needed = words + compiler.reserved_registers;
    let total = if needed <= compiler.register_target { compiler.register_target } else { needed.next_multiple_of(8) };
    (total - compiler.reserved_registers).min(context.register_limit)
}

/// The nodes' indices in their new order.
fn schedule(mut nodes: Vec<Node>, pressures: &mut [Pressure], budget: Pressure) -> Vec<usize> {
    let mut waiting: Vec<usize> = (0..nodes.len()).rev().collect();
    let (mut order, mut clock) = (Vec::with_capacity(nodes.len()), 0);
    while !waiting.is_empty() {
        let mut highest = [0; 2];
        let allowed = waiting.iter().enumerate().rev().take(WINDOW).filter(|&(place, &index)| {
            let node = &nodes[index];
            highest = [0, 1].map(|class| highest[class].max(pressures[index][class]));
            let fits = |class: usize| node.growth[class] <= 0 || highest[class] + node.growth[class] <= budget[class];
            node.unmet == 0 && (place + 1 == waiting.len() || fits(0) && fits(1))
        });
        let urgency = |&(_, &index): &(usize, &usize)| (nodes[index].ready.max(clock), Reverse(nodes[index].height));
        let (place, &index) = allowed.min_by_key(urgency).expect("the first that waits is always allowed");
        for &passed in &waiting[place + 1..] {
            nodes[index].shift(passed, &mut pressures[passed]);
        }
        waiting.remove(place);
        order.push(index);

        let issue = clock.max(nodes[index].ready);
        clock = issue + nodes[index].issue_cycles;
        for (follower, delay) in take(&mut nodes[index].followers) {
            let follower = &mut nodes[follower as usize];
            (follower.unmet, follower.ready) = (follower.unmet - 1, follower.ready.max(issue + delay));
        }
    }
    order
}

/// Puts the instruction from `order[n]` at `n`.
fn permute(code: &mut [Instruction], mut order: Vec<usize>) {
    for start in 0..order.len() {
        let mut place = start;
        while order[place] != start {
            let from = std::mem::replace(&mut order[place], place);
            code.swap(place, from);
            place = from;
        }
        order[place] = place;
    }
}
