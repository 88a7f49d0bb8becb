//! Moves work that is the same in every trip out of loops, unless the loop holds something that nothing may cross.

use crate::{
    asm::{
        analysis::{Definitions, Loops},
        cfg::{
            Cfg,
            words::{words_read, words_written},
        },
        pipeline::Context,
    },
    isa::{Effect, Instruction, Opcode, Value},
};

/// The most words that one loop gives up, since each may hold a register all through it.
const MOST_WORDS: u32 = 32;
/// Predicates are so much scarcer than registers.
const PREDICATE_WORDS: u32 = 8;

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let loops = Loops::new(cfg);
    if loops.all.is_empty() {
        return;
    }
    let definitions = Definitions::new(cfg);
    let mut homes: Vec<_> = (0..cfg.words as usize).map(|word| definitions.site(word).map(|it| it.block())).collect();
    let mut is_fenced = vec![false; loops.all.len()];
    for (id, this) in loops.all.iter().enumerate() {
        let mut code = this.blocks.iter().flat_map(|&block| &cfg[block].code);
        is_fenced[id] |= code.any(|it| it.is_ordered() || it.opcode == Opcode::Call);
        if let Some(parent) = this.parent {
            is_fenced[parent] |= is_fenced[id];
        }
        let Some(preheader) = this.preheader.filter(|_| !is_fenced[id]) else { continue };

        let mut room = MOST_WORDS.min(context.register_limit / 2);
        // What runs in only some trips stays, since it may never run.
        let position = |latch: &&usize| loops.dominators.tree.position(**latch);
        let outer_latches = [this.latches.iter().min_by_key(position), this.latches.iter().max_by_key(position)];
        let every_trip =
            |&&block: &&usize| outer_latches.iter().flatten().all(|&&latch| loops.dominators.dominates(block, latch));
        for &block in this.blocks.iter().filter(every_trip) {
            let leaves = |it: &mut Instruction| {
                let is_outside = |word: usize| homes[word].is_none_or(|home| !loops.contains(id, home));
                let cost = it.regs_written().map(|reg| u32::from(reg.words)).sum::<u32>()
                    + PREDICATE_WORDS * it.preds_written().count() as u32;
                let leaves =
                    cost <= room && is_movable(it) && definitions.is_sole_writer(it) && words_read(it).all(is_outside);
                if leaves {
                    room -= cost;
                    words_written(it).for_each(|word| homes[word] = Some(preheader));
                }
                leaves
            };
            let hoisted: Vec<_> = cfg[block].code.extract_if(.., leaves).collect();
            cfg[preheader].code.extend(hoisted);
        }
    }
}

/// The copies that are left gather an operand, and belong next to its reader.
fn is_movable(it: &Instruction) -> bool {
    match it.opcode {
        Opcode::Mov => matches!(it.sources[0].value, Value::Const(..)),
        opcode => opcode.effect() == Effect::Pure,
    }
}
