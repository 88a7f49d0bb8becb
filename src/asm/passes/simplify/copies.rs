//! What each word is known to be a copy of, and operands rewritten with that knowledge.

use smallvec::SmallVec;

use crate::{
    asm::cfg::words::{indices, named, run_of},
    isa::{Address, FormalKind, Guard, Instruction, Operand, Reg, Value},
};

/// For each word that is a copy: one register, 32 bits, a word of a bank, or a predicate that may be negated.
pub struct Copies(Vec<Option<Operand>>);

impl Copies {
    pub fn new(words: u32) -> Self {
        Self(vec![None; words as usize])
    }

    pub fn record(&mut self, result: Operand, source: Operand) {
        let Some(reg) = named(result) else { return };
        for (word, part) in indices(reg).zip(0..) {
            self.0[word] = match source.value {
                Value::Reg(from) => Some(from.part(part, 1).into()),
                Value::Pred(_) => Some(source),
                Value::Imm(bits) if result.pred().is_some() => Some(truth((bits & 1 != 0) != source.negated)),
                Value::Imm(bits) => Some(Operand::imm(u64::from((bits >> (32 * part)) as u32))),
                Value::Const(bank, offset) => Some(Value::Const(bank, offset + 4 * part).into()),
                _ => None,
            };
        }
    }

    pub fn substitute(&self, instruction: &mut Instruction) {
        for (source, formal) in instruction.sources.iter_mut().zip(instruction.opcode.definition().sources) {
            let known = self.value(*source);
            let needs_registers = matches!(formal.kind, FormalKind::Registers | FormalKind::Function);
            if !needs_registers || known.reg().is_some() {
                *source = known;
            }
        }
    }

    /// The guard to use instead, or whether it always holds.
    pub fn guard(&self, guard: Guard) -> Result<Guard, bool> {
        let known = self.value(Operand { negated: guard.negated, ..guard.pred.into() });
        known.pred().map(|pred| Guard { pred, negated: known.negated }).ok_or(known == truth(true))
    }

    pub fn value(&self, operand: Operand) -> Operand {
        match operand.value {
            Value::Pred(pred) => match self.0[pred.0 as usize] {
                Some(Operand { value: Value::Imm(bit), .. }) => truth((bit != 0) != operand.negated),
                Some(known) => Operand { negated: known.negated != operand.negated, ..known },
                None => operand,
            },
            Value::Reg(reg) => Operand { value: self.run(reg).unwrap_or(operand.value), ..operand },
            Value::Address(Address { base: Some(base), offset }) => match self.run(base) {
                Some(Value::Reg(base)) => Address { base: Some(base), offset }.into(),
                Some(Value::Imm(bits)) => {
                    let sum = offset.wrapping_add(bits as i64);
                    Address { base: None, offset: if base.words == 1 { (sum as u32).into() } else { sum } }.into()
                }
                _ => operand,
            },
            _ => operand,
        }
    }

    /// The one value that all the words are known to make up.
    fn run(&self, reg: Reg) -> Option<Value> {
        let part = |word: u32| self.0[word as usize].map_or(Value::Reg(Reg::new(word, 1)), |known| known.value);
        match reg.range().map(part).collect::<SmallVec<[Value; 4]>>()[..] {
            [only] => Some(only),
            [Value::Imm(low), Value::Imm(high)] => Some(Value::Imm(high << 32 | low)),
            [low @ Value::Const(bank, at), high] => (at % 8 == 0 && high == Value::Const(bank, at + 4)).then_some(low),
            ref parts => run_of(parts.iter().map(|&it| Operand::plain(it).reg().map(|it| it.index))).map(Value::Reg),
        }
    }
}

pub fn truth(holds: bool) -> Operand {
    Operand::imm(holds.into())
}
