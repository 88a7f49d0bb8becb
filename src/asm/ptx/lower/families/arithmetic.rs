//! Integer, bit and float instructions.

use crate::{
    asm::ptx::lower::{
        checked::Checked,
        emitter::{Emitter, op, untyped},
        lowering::Lowering,
    },
    isa::{Modifier, Opcode, Operand, Type},
};

pub fn integer(cx: &mut Lowering, it: &Checked) {
    let [d, a] = ["d", "a"].map(|name| it.get(name));
    match it.opcode {
        "neg" => cx.code.assign(d, op(Opcode::Iadd, &it.types, &[Operand::imm(0), a.negate()])),
        "sub" if !it.has("cc") => cx.code.assign(d, it.op(Opcode::Iadd, &it.types, &[a, it.get("b").negate()])),
        _ => with_carry(cx, it),
    }
}

fn with_carry(cx: &mut Lowering, it: &Checked) {
    let flag = *cx.activation.carry.get_or_insert_with(|| cx.code.new_predicate().into());
    let subtracts = it.opcode.starts_with("sub");
    let carry_in = if it.opcode.ends_with('c') { flag } else { Operand::imm(subtracts.into()) };
    let [d, a, b] = ["d", "a", "b"].map(|name| it.get(name));
    let instruction = match it.optional("c") {
        Some(c) => it.op(Opcode::Imadc, &it.types, &[a, b, c, carry_in]),
        None if subtracts => op(Opcode::Iaddc, &it.types, &[a, b, carry_in]).with(Modifier::Sub),
        None => op(Opcode::Iaddc, &it.types, &[a, b, carry_in]),
    };
    cx.code.assign_all(&[d, if it.has("cc") { flag } else { Operand::DISCARD }], instruction);
}

pub fn bits(code: &mut Emitter, it: &Checked) {
    let ty = untyped(it.ty());
    let [d, a] = ["d", "a"].map(|name| it.get(name));
    let logic = |operator| match ty {
        Type::Pred => op(Opcode::Plop, &[], &[a, it.get("b")]).with(operator),
        _ => op(Opcode::Lop, &[ty], &[a, it.get("b")]).with(operator),
    };
    match it.opcode {
        "and" => code.assign(d, logic(Modifier::And)),
        "or" => code.assign(d, logic(Modifier::Or)),
        "xor" => code.assign(d, logic(Modifier::Xor)),
        "not" if a.pred().is_some() => code.copy(ty, d, a.negate()),
        "not" if ty == Type::Pred => code.copy(ty, d, Operand::imm((a == Operand::imm(0)).into())),
        "not" => code.assign(d, op(Opcode::Lop, &[ty], &[a]).with(Modifier::Not)),
        "cnot" => {
            let is_zero = code.compare(Modifier::Eq, unsigned(it.ty()), a, 0);
            code.assign(d, op(Opcode::Sel, &[ty], &[Operand::imm(1), Operand::imm(0), is_zero]));
        }
        _ => {
            code.emit(it.as_machine(Opcode::Lop3));
            let is_nonzero = it.op(Opcode::Isetp, &[Type::U32], &[d, Operand::imm(0), it.get("q")]);
            code.assign(it.get("p"), is_nonzero.with(Modifier::Ne));
        }
    }
}

pub fn float(code: &mut Emitter, it: &Checked) {
    let [d, a, b] = ["d", "a", "b"].map(|name| it.get(name));
    if it.opcode == "sub" {
        return code.assign(d, it.op(Opcode::Fadd, &it.types, &[a, b.negate()]));
    }
    let which = if it.opcode == "min" { Modifier::Min } else { Modifier::Max };
    let extreme = |a, b| it.op(Opcode::Fmnmx, &it.types, &[a, b]).with(which);
    let last = match it.optional("c") {
        Some(c) => {
            let [a, b, c] = [a, b, c].map(|source| Operand { absolute: it.has("abs"), ..source });
            extreme(code.compute(extreme(a, b)), c)
        }
        None => extreme(a, b),
    };
    code.assign(d, last);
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
