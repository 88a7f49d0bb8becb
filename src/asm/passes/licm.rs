//! `hoist`, or loop-invariant code motion. A loop that holds a call or an ordered instruction is left alone.

use index_vec::IndexVec;

use crate::{
    asm::{
        analysis::{Definitions, LoopId, Loops},
        cfg::{
            BlockId, Cfg,
            words::{words_read, words_written},
        },
    },
    isa::{Effect, Instruction, Opcode, Value},
};

/// The most words that are hoisted from one loop, since each may hold a register all through it.
const MAX_WORDS: u32 = 32;
/// What a predicate counts as, being scarcer than a register.
const PREDICATE_WORDS: u32 = 8;

pub fn run(cfg: &mut Cfg, register_limit: u32) {
    let loops = Loops::new(cfg);
    let definitions = Definitions::new(cfg);
    let mut defined_in: Vec<_> = (0..cfg.words as usize).map(|word| Some(definitions.position(word)?.block)).collect();
    let mut is_fenced: IndexVec<LoopId, bool> = loops.all.iter().map(|_| false).collect();
    for (id, this) in loops.all.iter_enumerated() {
        let mut code = this.blocks.iter().flat_map(|&block| &cfg[block].code);
        is_fenced[id] |= code.any(|it| it.is_ordered() || it.opcode == Opcode::Call);
        if let Some(parent) = this.parent {
            is_fenced[parent] |= is_fenced[id];
        }
        let Some(preheader) = this.preheader.filter(|_| !is_fenced[id]) else { continue };

        // What runs in only some trips stays. A block dominates all latches if it does the first and last in preorder.
        let preorder = |&&latch: &&BlockId| loops.dominators.tree.preorder_number(latch);
        let outer_latches = [this.latches.iter().min_by_key(preorder), this.latches.iter().max_by_key(preorder)];
        let mut room = MAX_WORDS.min(register_limit / 2);
        for &block in &this.blocks {
            if !outer_latches.into_iter().flatten().all(|&latch| loops.dominators.dominates(block, latch)) {
                continue;
            }
            for instruction in std::mem::take(&mut cfg[block].code) {
                let is_outside = |word: usize| defined_in[word].is_none_or(|block| !loops.contains(id, block));
                let is_invariant =
                    definitions.is_only_definition(&instruction) && words_read(&instruction).all(is_outside);
                if is_invariant && is_movable(&instruction) && cost(&instruction) <= room {
                    room -= cost(&instruction);
                    words_written(&instruction).for_each(|word| defined_in[word] = Some(preheader));
                    cfg[preheader].code.push(instruction);
                } else {
                    cfg[block].code.push(instruction);
                }
            }
        }
    }
}

fn cost(it: &Instruction) -> u32 {
    it.regs_written().map(|reg| u32::from(reg.words)).chain(it.preds_written().map(|_| PREDICATE_WORDS)).sum()
}

/// The copies that are left gather an operand, and belong next to its use.
fn is_movable(it: &Instruction) -> bool {
    match it.opcode {
        Opcode::Mov => matches!(it.sources[0].value, Value::Const(..)),
        opcode => opcode.effect() == Effect::Pure,
    }
}
