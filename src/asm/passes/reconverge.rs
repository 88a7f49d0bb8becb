//! Puts a `BSSY` before each branch that can diverge and a `BSYNC` at its join.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::{
    asm::{
        analysis::{Loops, Uniformity},
        cfg::{BlockId, Cfg},
        pipeline::Context,
    },
    isa::{Instruction, Opcode, Pc, Value},
};

/// A `BSSY` rises out of no more loops than this. Inside one it does the same, only in every trip.
const MOST_LOOPS_LEFT: usize = 64;

pub fn run(cfg: &mut Cfg, _: &mut Context) {
    if cfg.blocks.iter().all(|block| block.end.guard().is_none()) {
        return;
    }
    let loops = Loops::with_preheaders(cfg);
    let uniformity = Uniformity::new(cfg);
    let mut announcements = vec![None; cfg.blocks.len()];
    for branch in cfg.ids() {
        if let Some(join) = uniformity.meeting(branch) {
            announcements[hoisted(&loops, branch, join)] = Some(join);
        }
    }

    let mut joins = BTreeSet::new();
    let mut latest: FxHashMap<BlockId, BlockId> = FxHashMap::default();
    for block in loops.dominators.preorder() {
        let Some(join) = announcements[block] else { continue };
        if latest.get(&join).is_some_and(|&earlier| always_precedes(&loops, earlier, block)) {
            continue;
        }
        latest.insert(join, block);
        joins.insert(join);
        let announce = Instruction::new(Opcode::Bssy, &[], &[], &[Value::Label(join as Pc).into()]);
        let origin = cfg[block].end_origin;
        cfg[block].code.push(Instruction { origin, ..announce });
    }
    for join in joins {
        let origin = cfg[join].first_origin();
        cfg[join].code.insert(0, Instruction { origin, ..Instruction::new(Opcode::Bsync, &[], &[], &[]) });
    }
}

/// The block at whose end to announce the join: the branch's own, or the one before the loops that the join is not in.
fn hoisted(loops: &Loops, branch: BlockId, join: BlockId) -> BlockId {
    let left = loops.around(branch).take(MOST_LOOPS_LEFT).take_while(|&id| !loops.contains(id, join));
    left.last().and_then(|id| loops.all[id].preheader).unwrap_or(branch)
}

/// Whether every way to `later` passes `earlier`, in the same trip of any loop.
fn always_precedes(loops: &Loops, earlier: BlockId, later: BlockId) -> bool {
    loops.irreducible.is_empty()
        && loops.innermost(earlier) == loops.innermost(later)
        && loops.dominators.dominates(earlier, later)
}
