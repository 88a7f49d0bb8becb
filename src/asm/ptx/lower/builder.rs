//! The kernel under construction: its virtual registers, its labels, and the emitting of instructions under a guard.

use rustc_hash::FxHashMap;

use super::{
    demote::computes_on_doubles,
    module::{Module, Uses},
    scope::{Label, Scope},
    source::Source,
};
use crate::{
    asm::ptx::syntax::ast::Spot,
    isa::{
        Effect, Guard, Instruction, Kernel, Location, Modifier, Opcode, Operand, Origin, Pc, Pred, Reg, Type, Value,
    },
};

pub struct Builder<'a, 'm> {
    pub module: &'m mut Module<'a>,
    pub source: &'a Source<'a>,
    pub kernel: Kernel,
    /// A function is first lowered alone, to check it and to learn what it uses, and then once more for each kernel.
    pub is_checking: bool,
    pub uses: Uses,
    /// The addresses that this kernel gives the module's shared and local variables.
    pub layout: FxHashMap<usize, u64>,
    /// The functions that need a routine, and where each starts.
    pub entries: indexmap::IndexMap<usize, Label>,
    pub activation: Activation<'a>,
    /// The numbers of the module-scope registers in the routine being lowered.
    pub module_registers: FxHashMap<&'a str, u32>,
    /// How many blocks are open, those of the callers of inlined functions included.
    pub depth: usize,
    /// The end of the part of the routine's frame that is in use, and the furthest that it has been.
    pub frame_top: u64,
    pub frame_bytes: u64,
    pub origin: Origin,
    pub guard: Option<Guard>,
    /// Those of the statement being lowered. Computing them needs no guard.
    pub temporaries: Vec<Operand>,
    labels: Vec<Pc>,
}

/// The state of one lowering of a function's body.
#[derive(Default)]
pub struct Activation<'a> {
    pub function: usize,
    pub scopes: Vec<Scope<'a>>,
    /// Where `ret` goes.
    pub exit: Label,
    pub carry: Option<Operand>,
    pub keeps_loops_rolled: bool,
    pub is_inlined: bool,
    /// For each inlined `.loc`, the user's lines that last led there, innermost first.
    pub inline_stacks: FxHashMap<Spot, Vec<Spot>>,
    /// Where the current `.loc` was inlined.
    pub call_sites: Vec<Location>,
}

/// An instruction that has no results yet.
pub fn op(opcode: Opcode, types: &[Type], sources: &[Operand]) -> Instruction {
    Instruction::new(opcode, types, &[], sources)
}

/// The type under which values of `ty` are copied.
pub fn raw(ty: Type) -> Type {
    match ty.bits() {
        1 => Type::Pred,
        64 => Type::B64,
        128 => Type::B128,
        _ => Type::B32,
    }
}

/// Some words of a register or an immediate.
pub fn part(value: Operand, first_word: u32, words: u8) -> Operand {
    match value.value {
        Value::Reg(reg) => reg.part(first_word, words).into(),
        Value::Imm(bits) => {
            let bits = bits.checked_shr(32 * first_word).unwrap_or(0);
            Operand::imm(if words == 1 { bits & u64::from(u32::MAX) } else { bits })
        }
        _ => value,
    }
}

impl<'a, 'm> Builder<'a, 'm> {
    pub fn new(module: &'m mut Module<'a>, is_checking: bool) -> Self {
        Self {
            source: module.source,
            module,
            kernel: Kernel::default(),
            is_checking,
            uses: Uses::default(),
            layout: FxHashMap::default(),
            entries: indexmap::IndexMap::new(),
            activation: Activation::default(),
            module_registers: FxHashMap::default(),
            depth: 0,
            frame_top: 0,
            frame_bytes: 0,
            origin: Origin::default(),
            guard: None,
            temporaries: Vec::new(),
            labels: Vec::new(),
        }
    }

    pub fn pc(&self) -> Pc {
        self.kernel.code.len() as Pc
    }

    /// Numbers `words` new words, from a multiple of `align`.
    pub fn reserve(&mut self, words: u32, align: u32) -> u32 {
        let first = self.kernel.registers.next_multiple_of(align);
        self.kernel.registers = first.saturating_add(words).min(u32::MAX / 2);
        first
    }

    pub fn new_predicate(&mut self) -> Pred {
        self.kernel.predicates += 1;
        Pred(self.kernel.predicates - 1)
    }

    pub fn temporary(&mut self, ty: Type) -> Operand {
        if ty != Type::Pred {
            return self.temporary_words(ty.words());
        }
        let predicate = self.new_predicate().into();
        self.temporaries.push(predicate);
        predicate
    }

    pub fn temporary_words(&mut self, words: u8) -> Operand {
        let reg = Reg::new(self.reserve(words.into(), words.into()), words).into();
        self.temporaries.push(reg);
        reg
    }

    fn is_temporary(&self, result: Operand) -> bool {
        let overlaps = |it: &Operand| it.reg().zip(result.reg()).is_some_and(|(a, b)| a.overlaps(b));
        result == Operand::DISCARD || self.temporaries.iter().rev().any(|it| *it == result || overlaps(it))
    }

    /// Appends an instruction, under the statement's guard unless it only computes temporaries.
    pub fn emit(&mut self, instruction: Instruction) {
        if self.module.demotes_doubles && computes_on_doubles(&instruction) {
            return self.emit_demoted(&instruction);
        }
        let Some(guard) = self.guard else { return self.push(instruction, None) };
        let temporaries: Vec<_> = instruction.results.iter().copied().filter(|&it| self.is_temporary(it)).collect();
        if instruction.opcode.effect() == Effect::Pure && temporaries.len() == instruction.results.len() {
            return self.push(instruction, None);
        }
        // A guarded write ends no earlier value's life, so without this a temporary would be live from the start.
        for temporary in temporaries {
            self.clear(temporary);
        }
        self.push(instruction, Some(guard));
    }

    pub fn push(&mut self, instruction: Instruction, guard: Option<Guard>) {
        self.kernel.code.push(Instruction { guard, origin: self.origin, ..instruction });
    }

    fn clear(&mut self, temporary: Operand) {
        match temporary.value {
            Value::Pred(_) => self.copy(Type::Pred, temporary, Operand::imm(0)),
            Value::Reg(reg) => {
                (0..reg.words.into()).for_each(|word| self.copy(Type::B32, part(temporary, word, 1), Operand::imm(0)));
            }
            _ => {}
        }
    }

    pub fn assign(&mut self, result: Operand, instruction: Instruction) {
        self.assign_all(&[result], instruction);
    }

    pub fn assign_all(&mut self, results: &[Operand], instruction: Instruction) {
        self.emit(Instruction { results: results.into(), ..instruction });
    }

    /// Emits an instruction whose one result is a new temporary.
    pub fn compute(&mut self, instruction: Instruction) -> Operand {
        let result = self.temporary(instruction.result_type(0).unwrap_or(Type::B32));
        self.assign(result, instruction);
        result
    }

    pub fn copy(&mut self, ty: Type, to: Operand, from: Operand) {
        match raw(ty) {
            _ if to == Operand::DISCARD => {}
            Type::B128 => {
                [0, 2].into_iter().for_each(|word| self.copy(Type::B64, part(to, word, 2), part(from, word, 2)))
            }
            ty => self.assign(to, op(Opcode::Mov, &[ty], &[from])),
        }
    }

    pub fn copy_of(&mut self, ty: Type, value: Operand) -> Operand {
        let temporary = self.temporary(ty);
        self.copy(ty, temporary, value);
        temporary
    }

    /// A word as 64 bits.
    pub fn widen(&mut self, word: Operand) -> Operand {
        self.compute(op(Opcode::I2i, &[Type::U64, Type::U32], &[word]))
    }

    /// Puts elements side by side in `to`, the first lowest.
    pub fn pack(&mut self, to: Operand, elements: &[Operand], element: Type) {
        if element.bits() >= 32 {
            for (&value, index) in elements.iter().zip(0..) {
                self.copy(element, part(to, index * u32::from(element.words()), element.words()), value);
            }
            return;
        }
        for (parts, word) in elements.chunks(32 / element.bits() as usize).zip(0..) {
            let join = |low, high, selector| op(Opcode::Prmt, &[], &[low, high, Operand::imm(selector)]);
            let instruction = match *parts {
                [a, b, c, d] => join(self.compute(join(a, b, 0x40)), self.compute(join(c, d, 0x40)), 0x5410),
                [low, high] => join(low, high, if element.bits() == 8 { 0x40 } else { 0x5410 }),
                _ => op(Opcode::Mov, &[Type::B32], parts),
            };
            self.assign(part(to, word, 1), instruction);
        }
    }

    /// Takes the element at a byte offset out of `packed`, extended by its sign.
    pub fn extract(&mut self, to: Operand, packed: Operand, offset: u32, element: Type) {
        let words = part(packed, offset / 4, element.words());
        if element.bits() >= 32 || to == Operand::DISCARD {
            return self.copy(element, to, words);
        }
        let field = [offset % 4 * 8, element.bits()].map(|bits| Operand::imm(bits.into()));
        let ty = if element.is_signed() { Type::S32 } else { Type::U32 };
        self.assign(to, op(Opcode::Bfe, &[ty], &[words, field[0], field[1]]));
    }

    pub fn compare(&mut self, test: Modifier, ty: Type, a: Operand, b: u64) -> Operand {
        self.compute(op(Opcode::Isetp, &[ty], &[a, Operand::imm(b)]).with(test))
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.pc();
    }

    pub fn label_count(&self) -> usize {
        self.labels.len()
    }

    pub fn is_label_at_end(&self) -> bool {
        self.labels.contains(&self.pc()) || self.kernel.keep_rolled.last() == Some(&self.pc())
    }

    /// Appends an instruction that runs where `condition`, a predicate that may be negated, holds.
    pub fn push_if(&mut self, condition: Operand, instruction: Instruction) {
        let guard = condition.pred().map(|pred| Guard { pred, negated: condition.negated });
        self.push(instruction, guard);
    }

    /// Lowers a statement of many instructions by branching around them instead of guarding each.
    pub fn without_guard<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let Some(Guard { pred, negated }) = self.guard.take() else { return lower(self) };
        let after = self.new_label();
        self.push_if(Operand { negated: !negated, ..pred.into() }, op(Opcode::Bra, &[], &[after.into()]));
        let outcome = lower(self);
        self.place(after);
        outcome
    }

    /// Drops the last instruction if it only branches to `label`, which is about to be placed and is older than
    /// any label that can stand after that instruction.
    pub fn fall_through_to(&mut self, label: Label) {
        if self.kernel.code.pop_if(|last| last.opcode == Opcode::Bra && last.sources[0] == label.into()).is_some() {
            let end = self.pc();
            self.labels[label.0 as usize..].iter_mut().for_each(|pc| *pc = end.min(*pc));
            let named = self.kernel.labels.iter_mut().map(|(_, pc)| pc).rev().take_while(|pc| **pc > end);
            named.chain(self.kernel.keep_rolled.iter_mut().rev().take_while(|pc| **pc > end)).for_each(|pc| *pc = end);
        }
    }

    /// The kernel, with each label replaced by its pc.
    pub fn finish(mut self) -> Kernel {
        for source in self.kernel.code.iter_mut().flat_map(|instruction| &mut instruction.sources) {
            if let Value::Label(label) = &mut source.value {
                *label = self.labels[*label as usize];
            }
        }
        self.kernel
    }
}

impl From<Label> for Operand {
    fn from(label: Label) -> Self {
        Value::Label(label.0).into()
    }
}
