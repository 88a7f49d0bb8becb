//! Every register is caller-saved: those that are live across a call are kept in the frame.

use std::{mem::take, ops::Range};

use super::spill::{frame_accesses, from_predicate, grow_frame, to_predicate};
use crate::{
    asm::{
        analysis::{Lists, LiveRanges},
        cfg::{Cfg, words::RegClass},
        context::PassContext,
    },
    isa::{Instruction, Opcode, Origin, Pred, Reg},
};

/// The point at which each call reads its operand, in order.
pub fn points(cfg: &Cfg, ranges: &LiveRanges) -> Vec<u32> {
    let calls = cfg.positions().filter(|(_, instruction)| instruction.opcode == Opcode::Call);
    calls.map(|(position, _)| ranges.block_starts[position.block] + 2 * position.index).collect()
}

/// The indices of the calls across which a word is live.
pub fn crossed(calls: &[u32], ranges: &LiveRanges, word: usize) -> impl Iterator<Item = Range<usize>> {
    ranges.segments[word].iter().map(|segment| Range {
        start: calls.partition_point(|&call| call < segment.start),
        end: calls.partition_point(|&call| call + 1 < segment.end),
    })
}

/// For each call, the assigned registers that are live across it, unless the module has no room to save them.
pub fn live_across(
    cfg: &Cfg,
    ranges: &LiveRanges,
    assignment: &[Option<u32>],
    context: &mut PassContext,
) -> Option<Lists<usize, u32>> {
    let calls = points(cfg, ranges);
    let mut crossings = Vec::new();
    for (word, register) in assignment.iter().enumerate().filter_map(|(word, &it)| Some((word, it?))) {
        crossings
            .extend(crossed(&calls, ranges, word).filter(|calls| !calls.is_empty()).map(|calls| (calls, register)));
    }
    if !context.reserve_saves(crossings.iter().map(|(calls, _)| calls.len()).sum(), cfg) {
        return None;
    }
    let pairs = crossings.into_iter().flat_map(|(calls, register)| calls.map(move |call| (call, register)));
    Some(Lists::new(calls.len(), pairs))
}

/// Stores physical registers before each call and loads them after it.
pub fn save(cfg: &mut Cfg, live: &Lists<usize, u32>) {
    let calls = cfg.instructions().filter(|instruction| instruction.opcode == Opcode::Call).count();
    let Some(&highest) = (0..calls).flat_map(|call| &live[call]).max() else { return };
    let area = grow_frame(cfg, 4);
    cfg.frame_bytes += highest / 4 * 16;
    surround_calls(cfg, |call, origin| {
        let runs = aligned_runs(&live[call]);
        let accesses =
            |opcode| runs.iter().flat_map(move |&it| frame_accesses(opcode, it, area + 4 * it.index, origin));
        [accesses(Opcode::Stl).collect(), accesses(Opcode::Ldl).collect()]
    });
}

/// `preserve`, for code that is not allocated. There each function has virtual registers of its own, which only a
/// recursive call could overwrite, so a kernel saves nothing.
pub fn save_virtual(cfg: &mut Cfg, context: &mut PassContext) {
    if cfg.is_kernel || cfg.instructions().all(|it| it.opcode != Opcode::Call) {
        return;
    }
    let identity: Vec<_> = (0..cfg.words).map(Some).collect();
    let Some(live) = live_across(cfg, &LiveRanges::new(cfg), &identity, context) else { return };
    let Cfg { frame_bytes: area, spare_register: spare, .. } = *cfg;
    let numbering = cfg.numbering.clone();
    let mut most_words = 0;
    surround_calls(cfg, |call, origin| {
        most_words = most_words.max(live[call].len() as u32);
        let [mut before, mut after] = [Vec::new(), Vec::new()];
        for (&word, offset) in live[call].iter().zip((area..).step_by(4)) {
            let predicate = (numbering.class_of(word) == RegClass::Predicate).then_some(Pred(word));
            let reg = if predicate.is_some() { spare } else { Reg::new(word, 1) };
            before.extend(predicate.map(|predicate| from_predicate(reg, predicate, origin)));
            before.extend(frame_accesses(Opcode::Stl, reg, offset, origin));
            after.extend(frame_accesses(Opcode::Ldl, reg, offset, origin));
            after.extend(predicate.map(|predicate| to_predicate(predicate, reg, origin)));
        }
        [before, after]
    });
    cfg.frame_bytes += (4 * most_words).next_multiple_of(16);
}

/// `code_for` gives, for a call's index, what goes before it and what after.
fn surround_calls(cfg: &mut Cfg, mut code_for: impl FnMut(usize, Origin) -> [Vec<Instruction>; 2]) {
    let mut calls = 0;
    for block in &mut cfg.blocks {
        for instruction in take(&mut block.code) {
            if instruction.opcode == Opcode::Call {
                let [before, after] = code_for(calls, instruction.origin);
                block.code.extend(before.into_iter().chain([instruction]).chain(after));
                calls += 1;
            } else {
                block.code.push(instruction);
            }
        }
    }
}

/// The fewest aligned quads, pairs and single registers that make up the set.
fn aligned_runs(registers: &[u32]) -> Vec<Reg> {
    let mut sorted = registers.to_vec();
    sorted.sort_unstable();
    let mut rest = &sorted[..];
    let mut runs = Vec::new();
    while let [first, ..] = *rest {
        let is_whole = |&words: &u32| first % words == 0 && rest.get(words as usize - 1) == Some(&(first + words - 1));
        let words = [4, 2].into_iter().find(is_whole).unwrap_or(1);
        runs.push(Reg::new(first, words as u8));
        rest = &rest[words as usize..];
    }
    runs
}
