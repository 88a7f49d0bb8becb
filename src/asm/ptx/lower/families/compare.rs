//! Comparisons and selections.

use super::arithmetic::unsigned;
use crate::{
    asm::ptx::lower::{
        checked::Checked,
        emitter::{Emitter, op, untyped},
        lowering::Lowering,
        source::Result,
    },
    isa::{Instruction, Modifier, Opcode, Operand, Type},
};

const OPERATORS: [Modifier; 3] = [Modifier::And, Modifier::Or, Modifier::Xor];

pub fn lower(cx: &mut Lowering, it: &Checked) -> Result {
    let code = &mut cx.code;
    let select = |condition| op(Opcode::Sel, &[untyped(it.ty())], &[it.get("a"), it.get("b"), condition]);
    match it.opcode {
        "selp" => code.assign(it.get("d"), select(it.get("c"))),
        "slct" => {
            let opcode = if it.types[1].is_float() { Opcode::Fsetp } else { Opcode::Isetp };
            let test = it.op(opcode, &it.types[1..], &[it.get("c"), Operand::imm(0)]).with(Modifier::Ge);
            let condition = code.compute(test);
            code.assign(it.get("d"), select(condition));
        }
        _ if it.machine_modifiers.which(&OPERATORS).is_some() != it.optional("c").is_some() => {
            return cx.source.refuse(it.span, "`.and`, `.or` and `.xor` go with a last operand, a predicate");
        }
        "setp" => set_predicates(code, it),
        _ => set_value(code, it),
    }
    Ok(())
}

fn set_predicates(code: &mut Emitter, it: &Checked) {
    let p = it.get("p");
    let c = it.optional("c");
    let Some(q) = it.optional("q").filter(|&q| q != Operand::DISCARD) else { return code.assign(p, test(it, c)) };
    if it.ty().is_packed_float() {
        return code.assign_all(&[p, q], test(it, c));
    }
    let holds = code.compute(test(it, None));
    let [for_p, for_q] = [holds, holds.negate()].map(|holds| match c {
        Some(c) => code.compute(it.op(Opcode::Plop, &[], &[holds, c])),
        None => holds,
    });
    let mut moves = [(p, for_p), (q, for_q)];
    // The guard has to hold for both moves, so it is written last.
    if code.guard.is_some_and(|guard| p.pred() == Some(guard.pred)) {
        moves.reverse();
    }
    for (to, from) in moves {
        code.copy(Type::Pred, to, from);
    }
}

fn set_value(code: &mut Emitter, it: &Checked) {
    let truth: u64 = match it.ty() {
        Type::F32 => 1f32.to_bits().into(),
        Type::F16 | Type::F16x2 => half::f16::ONE.to_bits().into(),
        Type::Bf16 | Type::Bf16x2 => half::bf16::ONE.to_bits().into(),
        _ => u32::MAX.into(),
    };
    let select = |condition| op(Opcode::Sel, &[Type::B32], &[Operand::imm(truth), Operand::imm(0), condition]);
    let test = test(it, it.optional("c"));
    if test.ty().is_packed_float() {
        let conditions = [Type::Pred; 2].map(|ty| code.temporary(ty));
        code.assign_all(&conditions, test);
        let halves = conditions.map(|condition| code.compute(select(condition)));
        code.pack(it.get("d"), &halves, Type::B16);
    } else {
        let condition = code.compute(test);
        code.assign(it.get("d"), select(condition));
    }
}

/// The comparison of `a` with `b`, combined with `c` if that is given.
fn test(it: &Checked, c: Option<Operand>) -> Instruction {
    let ty = unsigned(it.types[it.types.len() - 1]);
    let sources: Vec<_> = [it.get("a"), it.get("b")].into_iter().chain(c).collect();
    let modifiers = it.machine_modifiers.iter().filter(|modifier| c.is_some() || !OPERATORS.contains(modifier));
    let test = op(if ty.is_float() { Opcode::Fsetp } else { Opcode::Isetp }, &[ty], &sources).with_allowed(modifiers);
    match it.which(&["lo", "ls", "hi", "hs"]) {
        Some("lo") => test.with(Modifier::Lt),
        Some("ls") => test.with(Modifier::Le),
        Some("hi") => test.with(Modifier::Gt),
        Some(_) => test.with(Modifier::Ge),
        None => test,
    }
}
