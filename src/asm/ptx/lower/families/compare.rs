//! Comparisons and selections.

use super::arithmetic::unsigned;
use crate::{
    asm::ptx::lower::{
        Outcome,
        builder::{Builder, op, raw},
        instruction::Checked,
        place::carrying,
    },
    isa::{Instruction, Modifier, Opcode, Operand, Type},
};

const OPERATORS: [Modifier; 3] = [Modifier::And, Modifier::Or, Modifier::Xor];

impl Builder<'_, '_> {
    pub fn comparison(&mut self, it: &Checked) -> Outcome {
        let select = |condition| op(Opcode::Sel, &[raw(it.ty())], &[it.get("a"), it.get("b"), condition]);
        match it.opcode {
            "selp" => self.assign(it.get("d"), select(it.get("c"))),
            "slct" => {
                let opcode = if it.types[1].is_float() { Opcode::Fsetp } else { Opcode::Isetp };
                let test = it.op(opcode, &it.types[1..], &[it.get("c"), Operand::imm(0)]).with(Modifier::Ge);
                let condition = self.compute(test);
                self.assign(it.get("d"), select(condition));
            }
            _ if it.carried.which(&OPERATORS).is_some() != it.optional("c").is_some() => {
                return Err(self.source.error(it.span, "`.and`, `.or` and `.xor` go with a last operand, a predicate"));
            }
            "setp" => self.set_predicates(it),
            _ => self.set_value(it),
        }
        Ok(())
    }

    fn set_predicates(&mut self, it: &Checked) {
        let (p, c) = (it.get("p"), it.optional("c"));
        let Some(q) = it.optional("q").filter(|&q| q != Operand::DISCARD) else { return self.assign(p, test(it, c)) };
        if is_packed(it.ty()) {
            return self.assign_all(&[p, q], test(it, c));
        }
        let outcome = self.compute(test(it, None));
        let [for_p, for_q] = [outcome, outcome.negate()].map(|outcome| match c {
            Some(c) => self.compute(it.op(Opcode::Plop, &[], &[outcome, c])),
            None => outcome,
        });
        let mut moves = [(p, for_p), (q, for_q)];
        // The guard has to hold for both moves, so it is written last.
        if self.guard.is_some_and(|guard| p.pred() == Some(guard.pred)) {
            moves.reverse();
        }
        moves.into_iter().for_each(|(to, from)| self.copy(Type::Pred, to, from));
    }

    fn set_value(&mut self, it: &Checked) {
        let truth: u64 = match it.ty() {
            Type::F32 => 1f32.to_bits().into(),
            Type::F16 | Type::F16x2 => half::f16::ONE.to_bits().into(),
            Type::Bf16 | Type::Bf16x2 => half::bf16::ONE.to_bits().into(),
            _ => u32::MAX.into(),
        };
        let select = |condition| op(Opcode::Sel, &[Type::B32], &[Operand::imm(truth), Operand::imm(0), condition]);
        let test = test(it, it.optional("c"));
        if is_packed(test.ty()) {
            let conditions = [(); 2].map(|()| self.temporary(Type::Pred));
            self.assign_all(&conditions, test);
            let halves = conditions.map(|condition| self.compute(select(condition)));
            self.pack(it.get("d"), &halves, Type::B16);
        } else {
            let condition = self.compute(test);
            self.assign(it.get("d"), select(condition));
        }
    }
}

fn is_packed(ty: Type) -> bool {
    matches!(ty, Type::F16x2 | Type::Bf16x2)
}

/// The comparison of `a` with `b`, combined with `c` if that is given.
fn test(it: &Checked, c: Option<Operand>) -> Instruction {
    let ty = unsigned(it.types[it.types.len() - 1]);
    let sources: Vec<_> = [it.get("a"), it.get("b")].into_iter().chain(c).collect();
    let carried = it.carried.iter().filter(|modifier| c.is_some() || !OPERATORS.contains(modifier)).collect();
    let test = carrying(op(if ty.is_float() { Opcode::Fsetp } else { Opcode::Isetp }, &[ty], &sources), carried);
    match it.which(&["lo", "ls", "hi", "hs"]) {
        Some("lo") => test.with(Modifier::Lt),
        Some("ls") => test.with(Modifier::Le),
        Some("hi") => test.with(Modifier::Gt),
        Some(_) => test.with(Modifier::Ge),
        None => test,
    }
}
