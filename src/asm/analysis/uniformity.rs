//! Which values are the same in all the lanes that run together, and so which branches can diverge.
//!
//! The code has no phis, and a word counts as varying if any write to it does. An error here would cost time but change
//! no result: lanes that part without a `BSSY` only stay apart for longer.

use std::collections::BinaryHeap;

use fixedbitset::FixedBitSet;

use super::{Joins, Lists, Liveness, joins::Join, readers};
use crate::{
    asm::cfg::{BlockId, Cfg, words::words_written},
    isa::{Effect, Instruction, Modifier, Opcode, Special, Value},
};

pub struct Uniformity {
    varying: FixedBitSet,
    /// For each block, whether its branch can part a warp.
    pub diverges: Vec<bool>,
    joins: Joins,
    /// For each block that lies between a divergent branch and its join, one such join.
    awaited: Vec<Option<Join>>,
}

impl Uniformity {
    pub fn new(cfg: &Cfg) -> Self {
        let readers = readers(cfg);
        let branches = Lists::new(cfg.words as usize, cfg.branch_guards());
        let liveness = Liveness::new(cfg);
        let mut this = Self {
            varying: FixedBitSet::with_capacity(cfg.words as usize),
            diverges: vec![false; cfg.blocks.len()],
            joins: Joins::new(cfg),
            awaited: vec![None; cfg.blocks.len()],
        };
        let mut pending: Vec<usize> =
            cfg.instructions().filter(|it| varies_by_itself(it)).flat_map(words_written).collect();
        // Inner branches go first, so that outer ones can skip what they have covered.
        let mut divergent = BinaryHeap::new();
        loop {
            while let Some(word) = pending.pop() {
                if this.varying.put(word) {
                    continue;
                }
                let affected = readers[word].iter().map(|&site| &cfg[site]).filter(|it| !is_broadcast(it));
                pending.extend(affected.flat_map(words_written));
                for &block in &branches[word] {
                    this.diverges[block] = true;
                    divergent.extend(this.joins.of_branch[block].map(|join| (join.rank, block)));
                }
            }
            let Some((_, branch)) = divergent.pop() else { return this };
            this.part(cfg, &liveness, branch, &mut pending);
        }
    }

    /// Lanes that part at `branch` bring different values to its join in whatever is written on the way.
    fn part(&mut self, cfg: &Cfg, liveness: &Liveness, branch: BlockId, varying: &mut Vec<usize>) {
        let Some(join) = self.joins.of_branch[branch] else { return };
        let mut pending = cfg[branch].end.successors().to_vec();
        while let Some(block) = pending.pop() {
            if block == join.block || self.joins.destination_of[block] != self.joins.destination_of[branch] {
                continue;
            }
            match self.awaited[block].replace(join) {
                // What is written from here to an earlier join, and outlives it, is known to vary.
                Some(earlier) if earlier.rank >= join.rank => pending.push(earlier.block),
                _ => {
                    let written = cfg[block].code.iter().flat_map(words_written);
                    varying.extend(written.filter(|&word| liveness.is_live_in(join.block, word)));
                    pending.extend(cfg[block].end.successors());
                }
            }
        }
    }

    /// Whether a warp's lanes run the block together.
    pub fn is_converged(&self, block: BlockId) -> bool {
        self.awaited[block].is_none()
    }

    /// Where the two ways of the block's branch meet.
    pub fn join(&self, block: BlockId) -> Option<BlockId> {
        self.joins.of_branch[block].map(|join| join.block)
    }

    pub fn is_uniform(&self, word: usize) -> bool {
        !self.varying.contains(word)
    }

    /// Where lanes that part at the end of `block` meet again.
    pub fn meeting(&self, block: BlockId) -> Option<BlockId> {
        self.join(block).filter(|_| self.diverges[block])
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
