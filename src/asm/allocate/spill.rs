//! Spill code: each instruction that names one gets a temporary, filled before it and stored after it.

use std::{cmp::Reverse, collections::BinaryHeap, mem::take};

use smallvec::SmallVec;

use crate::{
    asm::{
        analysis::LiveRanges,
        cfg::{
            BasicBlock, Cfg,
            patterns::{bits_type, make},
            words::{RegClass, indices, rename_guard, rename_reads, rename_writes},
        },
    },
    isa::{Address, Instruction, Modifier, Opcode, Operand, Origin, Pred, Reg, Type},
};

pub fn spill(cfg: &mut Cfg, ranges: &LiveRanges, spilled: &[Reg], class: RegClass) {
    let mut homes = vec![None; cfg.words as usize];
    match class {
        RegClass::Predicate => spilled.iter().for_each(|pred| homes[pred.index as usize] = Some(cfg.new_reg(1).index)),
        RegClass::Register => lay_out(cfg, ranges, spilled, &mut homes),
    }
    let mut spiller = Spiller { cfg, class, homes, code: Vec::new(), temporaries: SmallVec::new() };
    for id in spiller.cfg.ids() {
        for instruction in take(&mut spiller.cfg[id].code) {
            spiller.instruction(instruction);
        }
        let BasicBlock { mut terminator, terminator_origin: origin, .. } = spiller.cfg[id];
        rename_guard(terminator.guard_mut(), &mut |reg, _| spiller.temporary(reg, true, origin));
        spiller.temporaries.clear();
        spiller.cfg[id].terminator = terminator;
        spiller.cfg[id].code = take(&mut spiller.code);
    }
}

/// Gives each word its offset in the frame. Groups of one size share a slot when one ends before the other starts.
fn lay_out(cfg: &mut Cfg, ranges: &LiveRanges, spilled: &[Reg], homes: &mut [Option<u32>]) {
    let extent = |&group: &Reg| {
        let segments = indices(group).flat_map(|word| &ranges.segments[word]);
        let (start, end) = segments.fold((u32::MAX, 0), |(start, end), it| (start.min(it.start), end.max(it.end)));
        (Reverse(group.words), start, end, group)
    };
    let mut extents: Vec<_> = spilled.iter().map(extent).collect();
    extents.sort();
    for of_one_size in extents.chunk_by(|a, b| a.0 == b.0) {
        let mut slots: BinaryHeap<Reverse<(u32, u32)>> = BinaryHeap::new();
        for &(_, start, end, group) in of_one_size {
            let is_free = slots.peek().is_some_and(|&Reverse((free_from, _))| free_from <= start);
            let reused = if is_free { slots.pop().map(|Reverse((_, offset))| offset) } else { None };
            let offset = reused.unwrap_or_else(|| grow_frame(cfg, group.words));
            slots.push(Reverse((end, offset)));
            indices(group).zip((offset..).step_by(4)).for_each(|(word, offset)| homes[word] = Some(offset));
        }
    }
}

/// The offset of a new, aligned slot.
pub fn grow_frame(cfg: &mut Cfg, words: u8) -> u32 {
    let offset = cfg.frame_bytes.next_multiple_of(4 * u32::from(words.min(4)));
    cfg.frame_bytes = offset + 4 * u32::from(words);
    offset
}

/// The loads (`LDL`) or stores (`STL`) that move registers from or to the frame.
pub fn frame_accesses(opcode: Opcode, reg: Reg, offset: u32, origin: Origin) -> impl Iterator<Item = Instruction> {
    (0..u32::from(reg.words)).step_by(4).map(move |first| {
        let part = Operand::from(reg.part(first, reg.words.min(4)));
        let slot = Operand::from(Address { base: None, offset: (offset + 4 * first).into() });
        let access = match opcode {
            Opcode::Ldl => Instruction::new(opcode, &[bits_type(part)], &[part], &[slot]),
            _ => Instruction::new(opcode, &[bits_type(part)], &[], &[slot, part]),
        };
        Instruction { origin, ..access.with(Modifier::Frame) }
    })
}

/// Keeps a predicate in a register.
pub fn from_predicate(to: Reg, from: Pred, origin: Origin) -> Instruction {
    make(Opcode::Sel, Type::B32, to.into(), &[Operand::imm(1), Operand::imm(0), from.into()], origin)
}

pub fn to_predicate(to: Pred, from: Reg, origin: Origin) -> Instruction {
    make(Opcode::Isetp, Type::U32, to.into(), &[from.into(), Operand::imm(0)], origin).with(Modifier::Ne)
}

struct Spiller<'a> {
    cfg: &'a mut Cfg,
    class: RegClass,
    /// For each spilled word, a predicate's register or a register's offset in the frame.
    homes: Vec<Option<u32>>,
    code: Vec<Instruction>,
    /// What the current instruction names, and what stands in for it.
    temporaries: SmallVec<[(Reg, Reg); 4]>,
}

impl Spiller<'_> {
    fn instruction(&mut self, mut instruction: Instruction) {
        let origin = instruction.origin;
        let keeps_old_lanes = instruction.guard.is_some();
        let mut written: SmallVec<[(u32, Reg); 2]> = SmallVec::new();
        rename_reads(&mut instruction, &mut |reg, _| self.temporary(reg, true, origin));
        rename_writes(&mut instruction, &mut |reg, _| {
            let temporary = self.temporary(reg, keeps_old_lanes, origin);
            written.extend(self.homes[reg.index as usize].map(|home| (home, temporary)));
            temporary
        });
        self.code.push(instruction);
        self.temporaries.clear();
        for (home, temporary) in written {
            match self.class {
                RegClass::Register => self.code.extend(frame_accesses(Opcode::Stl, temporary, home, origin)),
                RegClass::Predicate => self.code.push(from_predicate(Reg::new(home, 1), Pred(temporary.index), origin)),
            }
        }
    }

    /// What stands in for `reg` in the current instruction: itself, unless it is spilled.
    fn temporary(&mut self, reg: Reg, fill: bool, origin: Origin) -> Reg {
        let Some(home) = self.homes[reg.index as usize] else { return reg };
        if let Some(&(_, temporary)) = self.temporaries.iter().find(|&&(named, _)| named == reg) {
            return temporary;
        }
        let temporary = self.cfg.new_reg(reg.words);
        self.temporaries.push((reg, temporary));
        match self.class {
            _ if !fill => {}
            RegClass::Register => self.code.extend(frame_accesses(Opcode::Ldl, temporary, home, origin)),
            RegClass::Predicate => self.code.push(to_predicate(Pred(temporary.index), Reg::new(home, 1), origin)),
        }
        temporary
    }
}
