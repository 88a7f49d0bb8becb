//! A call may overwrite every register, so those that are live across it wait in the frame.

use std::{mem::take, ops::Range};

use super::spill::{frame_accesses, grow_frame};
use crate::{
    asm::{
        analysis::{Lists, LiveRanges},
        cfg::Cfg,
        pipeline::Context,
    },
    isa::{Opcode, Reg},
};

/// The point at which each call reads its operand, in order.
pub fn points(cfg: &Cfg, ranges: &LiveRanges) -> Vec<u32> {
    let calls = cfg.sites().filter(|(_, instruction)| instruction.opcode == Opcode::Call);
    calls.map(|(site, _)| ranges.block_starts[site.block()] + 2 * site.index).collect()
}

/// The indices of the calls that a word must outlast.
pub fn crossed(calls: &[u32], ranges: &LiveRanges, word: usize) -> impl Iterator<Item = Range<usize>> {
    ranges.segments[word].iter().map(|segment| Range {
        start: calls.partition_point(|&call| call < segment.start),
        end: calls.partition_point(|&call| call + 1 < segment.end),
    })
}

/// For each call, the physical registers that are live across it, unless the module has no room to save them.
pub fn live_across(
    cfg: &Cfg,
    ranges: &LiveRanges,
    places: &[Option<u32>],
    context: &mut Context,
) -> Option<Lists<u32>> {
    let calls = points(cfg, ranges);
    let placed = || places.iter().enumerate().filter_map(|(word, place)| Some((word, (*place)?)));
    let saves = placed().flat_map(|(word, _)| crossed(&calls, ranges, word)).map(|calls| calls.len()).sum();
    if !context.reserve_saves(saves, cfg) {
        return None;
    }
    let pairs =
        placed().flat_map(|(word, place)| crossed(&calls, ranges, word).flatten().map(move |call| (call, place)));
    Some(Lists::new(calls.len(), pairs))
}

/// Stores the registers before each call and loads them after it.
pub fn save(cfg: &mut Cfg, live: &Lists<u32>) {
    let calls = cfg.instructions().filter(|instruction| instruction.opcode == Opcode::Call).count();
    let Some(&highest) = (0..calls).flat_map(|call| &live[call]).max() else { return };
    let area = grow_frame(cfg, 4);
    cfg.frame_bytes += highest / 4 * 16;
    let mut each_call = (0..calls).map(|call| runs(&live[call]));
    for block in &mut cfg.blocks {
        for instruction in take(&mut block.code) {
            if instruction.opcode != Opcode::Call {
                block.code.push(instruction);
                continue;
            }
            let (saved, origin) = (each_call.next().expect("every call was counted"), instruction.origin);
            let all =
                |opcode| saved.iter().flat_map(move |&it| frame_accesses(opcode, it, area + 4 * it.index, origin));
            block.code.extend(all(Opcode::Stl).chain([instruction]).chain(all(Opcode::Ldl)));
        }
    }
}

/// The fewest aligned quads, pairs and single registers that make up the set.
fn runs(registers: &[u32]) -> Vec<Reg> {
    let mut sorted = registers.to_vec();
    sorted.sort_unstable();
    let (mut rest, mut runs) = (&sorted[..], Vec::new());
    while let [first, ..] = *rest {
        let is_whole = |&words: &u32| first % words == 0 && rest.get(words as usize - 1) == Some(&(first + words - 1));
        let words = [4, 2].into_iter().find(is_whole).unwrap_or(1);
        runs.push(Reg::new(first, words as u8));
        rest = &rest[words as usize..];
    }
    runs
}
