//! Builds and matches the instructions that several passes deal in.

use super::{BlockId, Cfg, words::named};
use crate::isa::{Guard, Instruction, Modifier, Opcode, Operand, Origin, Reg, Type, Value};

/// The untyped type that fills an operand.
pub fn bits_type(operand: Operand) -> Type {
    match operand.reg().map(|reg| reg.words) {
        None => Type::Pred,
        Some(1) => Type::B32,
        Some(2) => Type::B64,
        Some(_) => Type::B128,
    }
}

/// An instruction with one type and one result, made on behalf of the source at `origin`.
pub fn make(opcode: Opcode, ty: Type, result: Operand, sources: &[Operand], origin: Origin) -> Instruction {
    Instruction { origin, ..Instruction::new(opcode, &[ty], &[result], sources) }
}

/// A `MOV` into a predicate, a register or a pair.
pub fn copy(to: Operand, from: Operand, origin: Origin) -> Instruction {
    make(Opcode::Mov, bits_type(to), to, &[from], origin)
}

/// The result and source of an unguarded `MOV` that leaves its source's words as they are.
pub fn as_copy(instruction: &Instruction) -> Option<(Reg, Reg)> {
    let plain = instruction.opcode == Opcode::Mov && instruction.guard.is_none() && instruction.sources[0].is_plain();
    if plain { named(instruction.results[0]).zip(named(instruction.sources[0])) } else { None }
}

pub fn remove_self_copies(cfg: &mut Cfg) {
    cfg.blocks.iter_mut().for_each(|block| block.code.retain(|it| as_copy(it).is_none_or(|(to, from)| to != from)));
}

/// The guard that holds wherever `guard` does not.
pub fn opposite(guard: Guard) -> Guard {
    Guard { negated: !guard.negated, ..guard }
}

/// The bits of an operand that is a plain immediate.
pub fn immediate(operand: Operand) -> Option<u64> {
    match operand.value {
        Value::Imm(bits) if operand.is_plain() => Some(bits),
        _ => None,
    }
}

/// A value whose low `bits` are set.
pub fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// The low `bits` of a value, extended by their sign.
pub fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// Whether it works on whole words or pairs, wrapping round, so that the laws of modular arithmetic apply.
pub fn is_plain_integer(instruction: &Instruction) -> bool {
    use Type::*;
    matches!(instruction.ty(), B32 | U32 | S32 | B64 | U64 | S64)
        && instruction.modifiers.which(&[Modifier::Sat, Modifier::Hi, Modifier::M24]).is_none()
}

/// The word that an instruction extends to 64 bits, and its type.
pub fn extended_word(it: &Instruction) -> Option<(Operand, Type)> {
    let extends =
        it.opcode == Opcode::I2i && is_plain_integer(it) && it.types[0].bits() == 64 && it.types[1].bits() == 32;
    extends.then(|| (it.sources[0], it.types[1]))
}

pub fn integer_type(bits: u32, is_signed: bool) -> Type {
    let word = if is_signed { Type::S32 } else { Type::U32 };
    if bits == 64 { word.widened() } else { word }
}

/// Each comparison of integers, its inverse, and its mirror image.
const COMPARISONS: [[Modifier; 3]; 6] = {
    use Modifier::*;
    [[Eq, Ne, Eq], [Ne, Eq, Ne], [Lt, Ge, Gt], [Le, Gt, Ge], [Gt, Le, Lt], [Ge, Lt, Le]]
};

/// The comparison that an `ISETP` makes.
pub fn comparison(it: &Instruction) -> Option<Modifier> {
    COMPARISONS.into_iter().map(|[test, ..]| test).find(|&test| it.opcode == Opcode::Isetp && it.has(test))
}

/// The comparison that holds where this one fails.
pub fn inverse(test: Modifier) -> Modifier {
    COMPARISONS.into_iter().find(|row| row[0] == test).map_or(test, |[_, inverse, _]| inverse)
}

/// The same comparison, of the sources taken the other way round.
pub fn mirrored(test: Modifier) -> Modifier {
    COMPARISONS.into_iter().find(|row| row[0] == test).map_or(test, |[.., mirrored]| mirrored)
}

/// Appends instructions that compute values of one integer type.
pub struct InstBuilder<'a> {
    pub cfg: &'a mut Cfg,
    pub code: Vec<Instruction>,
    pub ty: Type,
    pub origin: Origin,
}

impl InstBuilder<'_> {
    pub fn append_to(self, block: BlockId) {
        self.cfg[block].code.extend(self.code);
    }

    pub fn imm(&self, bits: u64) -> Operand {
        Operand::imm(bits & mask(self.ty.bits()))
    }

    pub fn value(&mut self, opcode: Opcode, modifiers: &[Modifier], sources: &[Operand]) -> Operand {
        let result = match opcode {
            Opcode::Isetp => self.cfg.new_pred().into(),
            _ => self.cfg.new_reg(self.ty.words()).into(),
        };
        let instruction = make(opcode, self.ty, result, sources, self.origin);
        self.code.push(Instruction { modifiers: modifiers.iter().copied().collect(), ..instruction });
        result
    }
}
