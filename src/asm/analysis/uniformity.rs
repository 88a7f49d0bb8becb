//! Which values are the same in all the lanes that run together, and so which branches can diverge.
//!
//! The code has no phis, and a word counts as varying if any write to it does. An error here would cost time but change
//! no result: lanes that part without a `BSSY` only stay apart for longer.

use fixedbitset::FixedBitSet;

use super::{Lists, Liveness, joins, readers};
use crate::{
    asm::cfg::{BlockId, Cfg, words::words_written},
    isa::{Effect, Instruction, Modifier, Opcode, Special, Value},
};

pub struct Uniformity {
    varying: FixedBitSet,
    /// For each block, whether its branch can part a warp.
    pub diverges: Vec<bool>,
    /// For each block that branches, where its lanes meet again.
    pub joins: Vec<Option<BlockId>>,
    /// For each block that lies between a divergent branch and its join, one such join.
    pub awaited: Vec<Option<BlockId>>,
}

impl Uniformity {
    pub fn new(cfg: &Cfg) -> Self {
        let (words, blocks) = (cfg.words as usize, cfg.blocks.len());
        let (readers, branches, liveness) = (readers(cfg), Lists::new(words, cfg.branch_guards()), Liveness::new(cfg));
        let mut this = Self {
            varying: FixedBitSet::with_capacity(words),
            diverges: vec![false; blocks],
            joins: joins(cfg),
            awaited: vec![None; blocks],
        };
        let mut pending: Vec<usize> =
            cfg.instructions().filter(|it| varies_by_itself(it)).flat_map(words_written).collect();
        while let Some(word) = pending.pop() {
            if this.varying.put(word) {
                continue;
            }
            let affected = readers[word].iter().map(|&site| &cfg[site]).filter(|it| !is_broadcast(it));
            pending.extend(affected.flat_map(words_written));
            for &block in &branches[word] {
                this.diverges[block] = true;
                this.part(cfg, &liveness, block, &mut pending);
            }
        }
        this
    }

    /// Lanes that part at `branch` bring different values to its join in whatever is written on the way.
    fn part(&mut self, cfg: &Cfg, liveness: &Liveness, branch: BlockId, varying: &mut Vec<usize>) {
        let Some(join) = self.joins[branch] else { return };
        let mut pending = cfg[branch].end.successors().to_vec();
        while let Some(block) = pending.pop() {
            if block != join && self.awaited[block].replace(join) != Some(join) {
                let written = cfg[block].code.iter().flat_map(words_written);
                varying.extend(written.filter(|&word| liveness.is_live_in(join, word)));
                pending.extend(cfg[block].end.successors());
            }
        }
    }

    pub fn is_uniform(&self, word: usize) -> bool {
        !self.varying.contains(word)
    }

    /// Where lanes that part at the end of `block` meet again.
    pub fn meeting(&self, block: BlockId) -> Option<BlockId> {
        self.joins[block].filter(|_| self.diverges[block])
    }
}

/// Whether its results can differ between lanes whose sources are the same.
fn varies_by_itself(instruction: &Instruction) -> bool {
    use Special::*;
    match (instruction.opcode, instruction.sources.first().map(|source| source.value)) {
        (Opcode::S2r, Some(Value::Special(special))) => {
            !matches!(special, CtaidX | CtaidY | CtaidZ | WarpId | SmId | WarpsPerSm | SmCount | GridId | Frame)
        }
        (Opcode::Ldg | Opcode::Lds | Opcode::Ldc | Opcode::Cs2r | Opcode::Bar, _) => false,
        (opcode, _) => opcode.effect() != Effect::Pure,
    }
}

/// Whether all lanes get one result, whatever their sources.
fn is_broadcast(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Bar && instruction.guard.is_none() && !instruction.has(Modifier::Arrive)
}
