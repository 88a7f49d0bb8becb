//! One loop, and what can be asked about the values in it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    asm::{
        analysis::{Definitions, Loop, LoopId, Loops},
        cfg::{
            BlockId, Cfg,
            patterns::{as_copy, is_plain_integer},
            words::{indices, named, words_read, words_written},
        },
    },
    isa::{Effect, Instruction, Opcode, Operand},
};

pub struct LoopBody<'a> {
    pub cfg: &'a Cfg,
    pub definitions: &'a Definitions,
    pub loops: &'a Loops,
    pub id: LoopId,
    pub this: &'a Loop,
}

impl LoopBody<'_> {
    pub fn code(&self) -> impl Iterator<Item = &Instruction> {
        self.this.blocks.iter().flat_map(|&block| &self.cfg[block].code)
    }

    pub fn contains(&self, block: BlockId) -> bool {
        self.loops.contains(self.id, block)
    }

    /// The instruction in the loop that computes a value.
    pub fn definition(&self, operand: Operand) -> Option<&Instruction> {
        let (position, instruction) = self.definitions.instruction(self.cfg, operand)?;
        self.contains(position.block).then_some(instruction)
    }

    pub fn is_invariant(&self, operand: Operand) -> bool {
        let words = named(operand).into_iter().flat_map(indices);
        words.filter_map(|word| self.definitions.position(word)).all(|position| !self.contains(position.block))
    }

    /// The varying and the invariant term of a sum.
    pub fn as_sum(&self, operand: Operand) -> Option<(Operand, Operand)> {
        let sum = self.definition(operand).filter(|it| it.opcode == Opcode::Iadd && is_plain_integer(it))?;
        let [a, b] = sum.sources[..] else { return None };
        [(a, b), (b, a)].into_iter().find(|&(varying, invariant)| varying.is_plain() && self.is_invariant(invariant))
    }

    /// For a value that was a phi of the header: its carrier, and what the latch puts in that.
    pub fn as_phi(&self, value: Operand, latch: BlockId) -> Option<(Operand, Operand)> {
        let (position, copy) = self.definitions.instruction(self.cfg, value)?;
        let (_, carrier) = as_copy(copy).filter(|_| position.block == self.this.header)?;
        let (_, next) = self.cfg[latch].code.iter().filter_map(as_copy).find(|&(to, _)| to == carrier)?;
        Some((carrier.into(), next.into()))
    }

    /// Whether the block only moves values into the header's carriers, so that running it on the way out is harmless.
    pub fn only_fills_carriers(&self, block: BlockId) -> bool {
        let phis = self.cfg[self.this.header].code.iter().map_while(as_copy);
        let carriers: FxHashSet<usize> = phis.flat_map(|(_, from)| indices(from)).collect();
        let fills_carrier =
            |it: &Instruction| it.opcode == Opcode::Mov && words_written(it).all(|word| carriers.contains(&word));
        self.cfg[block].code.iter().all(fills_carrier)
    }

    /// An exiting block whose guard depends on a load in the loop, and the load's line.
    pub fn exit_on_load(&self, exiting: &[BlockId]) -> Option<(BlockId, u32)> {
        let mut writers: FxHashMap<usize, Vec<&Instruction>> = FxHashMap::default();
        self.code().for_each(|it| words_written(it).for_each(|word| writers.entry(word).or_default().push(it)));
        for &block in exiting {
            let mut pending = Vec::from_iter(self.cfg[block].terminator.guard().map(|guard| guard.pred.0 as usize));
            while let Some(word) = pending.pop() {
                for writer in writers.remove(&word).unwrap_or_default() {
                    if matches!(writer.opcode.effect(), Effect::Load | Effect::Atomic) {
                        return Some((block, writer.origin.line));
                    }
                    pending.extend(words_read(writer));
                }
            }
        }
        None
    }
}
