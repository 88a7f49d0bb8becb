//! Cuts a routine's flat code into blocks.

use super::{Block, BlockId, Cfg, End, Form, Numbering, words::Class};
use crate::isa::{Instruction, Kernel, Opcode, Pc, Reg};

impl Cfg {
    /// The graph of a kernel's routine, whose `code` is given apart so that it can be moved.
    pub fn new(kernel: &Kernel, routine: usize, code: Vec<Instruction>) -> Self {
        let start = kernel.routines[routine].start;
        let inside = |pc: Pc| pc.checked_sub(start).map(|index| index as usize).filter(|&index| index < code.len());
        let labels = &kernel.labels[kernel.labels.partition_point(|&(_, pc)| pc < start)..];
        let labels: Vec<_> = labels.iter().map_while(|(name, pc)| Some((name, inside(*pc)?))).collect();
        let rolled = &kernel.keep_rolled[kernel.keep_rolled.partition_point(|&pc| pc < start)..];
        let rolled: Vec<_> = rolled.iter().map_while(|&pc| inside(pc)).collect();
        let spare = Reg::new(kernel.registers.saturating_sub(1), 1);
        let numbering = Numbering::new(&code, spare);
        let block_at = number_blocks(&code, start, labels.iter().map(|&(_, index)| index));

        let mut cfg = Self {
            blocks: vec![Block::new(End::Jump(1), code[0].origin)],
            form: Form::Virtual,
            words: numbering.words(),
            spare_register: numbering.in_graph(spare, Class::Register),
            numbering: numbering.clone(),
            is_kernel: routine == 0,
            frame_bytes: kernel.routines[routine].frame_bytes,
        };
        cfg.fill(code, start, &block_at);
        labels.into_iter().for_each(|(name, index)| cfg[block_at[index]].labels.push(name.clone()));
        rolled.into_iter().for_each(|index| cfg[block_at[index]].keep_rolled = true);
        cfg.rename(|reg, class| numbering.in_graph(reg, class));
        cfg.prune();
        cfg
    }

    fn fill(&mut self, code: Vec<Instruction>, start: Pc, block_at: &[BlockId]) {
        let last_block = block_at[code.len() - 1];
        let mut guarded_leaves = Vec::new();
        for (pc, instruction) in (start..).zip(code) {
            let (id, origin) = (block_at[(pc - start) as usize], instruction.origin);
            if id == self.blocks.len() {
                self.blocks.push(Block { input: pc..pc, ..Block::new(End::Jump(id + 1), origin) });
            }
            let block = &mut self[id];
            (block.input.end, block.end_origin) = (pc + 1, origin);
            if !ends_block(&instruction) {
                block.code.push(instruction);
                continue;
            }
            let target = instruction.target().map(|target| block_at[(target - start) as usize]);
            block.end = match (instruction.guard, target) {
                (None, None) => End::Leave(instruction.opcode),
                (None, Some(target)) => End::Jump(target),
                (Some(guard), Some(taken)) => End::Branch { guard, taken, otherwise: id + 1 },
                (Some(guard), None) => {
                    guarded_leaves.push(Block::new(End::Leave(instruction.opcode), origin));
                    End::Branch { guard, taken: last_block + guarded_leaves.len(), otherwise: id + 1 }
                }
            };
        }
        self.blocks.append(&mut guarded_leaves);
    }
}

fn ends_block(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Bra | Opcode::Exit | Opcode::Ret | Opcode::Trap)
}

/// The block of each instruction, counting from the one after the entry.
fn number_blocks(code: &[Instruction], start: Pc, labelled: impl Iterator<Item = usize>) -> Vec<BlockId> {
    let mut starts = vec![0; code.len() + 1];
    labelled.chain([0]).for_each(|index| starts[index] = 1);
    for (index, instruction) in code.iter().enumerate().filter(|(_, instruction)| ends_block(instruction)) {
        starts[index + 1] = 1;
        if let Some(target) = instruction.target() {
            starts[(target - start) as usize] = 1;
        }
    }
    for index in 1..starts.len() {
        starts[index] += starts[index - 1];
    }
    starts
}
