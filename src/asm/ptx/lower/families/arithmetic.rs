//! Integer, bit and float instructions.

use crate::{
    asm::ptx::lower::{
        builder::{Builder, op, raw},
        instruction::Checked,
    },
    isa::{Modifier, Opcode, Operand, Type},
};

impl Builder<'_, '_> {
    pub fn integer(&mut self, it: &Checked) {
        let (ty, d, a) = (it.ty(), it.get("d"), it.get("a"));
        match it.opcode {
            "neg" => self.assign(d, op(Opcode::Iadd, &[ty], &[Operand::imm(0), a.negate()])),
            "sub" if !it.has("cc") => self.assign(d, it.op(Opcode::Iadd, &[ty], &[a, it.get("b").negate()])),
            _ => self.with_carry(it),
        }
    }

    fn with_carry(&mut self, it: &Checked) {
        let flag = self.activation.carry.unwrap_or_else(|| self.new_predicate().into());
        self.activation.carry = Some(flag);
        let subtracts = it.opcode.starts_with("sub");
        let carry_in = if it.opcode.ends_with('c') { flag } else { Operand::imm(subtracts.into()) };
        let (types, a, b) = ([it.ty()], it.get("a"), it.get("b"));
        let instruction = match it.optional("c") {
            Some(c) => it.op(Opcode::Imadc, &types, &[a, b, c, carry_in]),
            None if subtracts => op(Opcode::Iaddc, &types, &[a, b, carry_in]).with(Modifier::Sub),
            None => op(Opcode::Iaddc, &types, &[a, b, carry_in]),
        };
        self.assign_all(&[it.get("d"), if it.has("cc") { flag } else { Operand::DISCARD }], instruction);
    }

    pub fn bits(&mut self, it: &Checked) {
        let (ty, d, a) = (raw(it.ty()), it.get("d"), it.get("a"));
        let operator = match it.opcode {
            "and" => Modifier::And,
            "or" => Modifier::Or,
            "xor" => Modifier::Xor,
            "not" if ty == Type::Pred => return self.copy(ty, d, inverse(a)),
            "not" => return self.assign(d, op(Opcode::Lop, &[ty], &[a]).with(Modifier::Not)),
            "cnot" => {
                let zero = self.compare(Modifier::Eq, unsigned(it.ty()), a, 0);
                return self.assign(d, op(Opcode::Sel, &[ty], &[Operand::imm(1), Operand::imm(0), zero]));
            }
            _ => {
                self.emit(it.as_machine(Opcode::Lop3));
                let nonzero = it.op(Opcode::Isetp, &[Type::U32], &[d, Operand::imm(0), it.get("q")]);
                return self.assign(it.get("p"), nonzero.with(Modifier::Ne));
            }
        };
        let sources = [a, it.get("b")];
        let instruction =
            if ty == Type::Pred { op(Opcode::Plop, &[], &sources) } else { op(Opcode::Lop, &[ty], &sources) };
        self.assign(d, instruction.with(operator));
    }

    pub fn float(&mut self, it: &Checked) {
        match it.opcode {
            "min" | "max" => {
                let which = if it.opcode == "min" { Modifier::Min } else { Modifier::Max };
                let extreme = |a, b| it.op(Opcode::Fmnmx, &[it.ty()], &[a, b]).with(which);
                let first = extreme(it.get("a"), it.get("b"));
                let last = it.optional("c").map_or(first.clone(), |c| extreme(self.compute(first), c));
                self.assign(it.get("d"), last);
            }
            _ => self.assign(it.get("d"), it.op(Opcode::Fadd, &[it.ty()], &[it.get("a"), it.get("b").negate()])),
        }
    }
}

/// The inverse of a predicate or of a constant that stands for one.
pub fn inverse(predicate: Operand) -> Operand {
    if predicate.pred().is_some() { predicate.negate() } else { Operand::imm((predicate == Operand::imm(0)).into()) }
}

/// The type under which untyped bits are compared.
pub fn unsigned(ty: Type) -> Type {
    match ty {
        Type::B16 => Type::U16,
        Type::B32 => Type::U32,
        Type::B64 => Type::U64,
        other => other,
    }
}
