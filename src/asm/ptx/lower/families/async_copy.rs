//! `cp.async`: copies between global and shared memory that a thread need not wait for.

use crate::{
    asm::ptx::{
        lower::{
            checked::Checked,
            emitter::{Emitter, op},
            lowering::Lowering,
            operand,
            place::memory_type,
            scope::Symbol,
            source::Result,
        },
        syntax::ast::Term,
    },
    isa::{Modifier, Opcode, Operand, Type, Value},
};

/// What one iteration of a bulk copy moves.
const CHUNK: Type = Type::B128;

pub fn lower<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    if it.has("bulk") {
        bulk_copy(cx, it)?;
    } else if it.has("wait_all") {
        cx.code.emit(op(Opcode::Ldgdepbar, &[], &[]));
        cx.code.emit(op(Opcode::Depbar, &[], &[Operand::imm(0)]));
    } else if it.has("mbarrier") {
        await_tracked_copies(&mut cx.code);
        let arrivals = Operand::imm(it.has("noinc").into());
        let arrive = op(Opcode::Mbar, &[Type::B64], &[it.shared_address(cx.source)?, arrivals]);
        cx.code.emit(arrive.with(Modifier::Arrive).with(Modifier::Tracked));
    } else {
        copy(cx, it)?;
    }
    Ok(())
}

fn copy<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    let size = it.get("bytes");
    let ty = match size.value {
        Value::Imm(16) => Type::B128,
        Value::Imm(bytes @ (4 | 8)) if it.has("ca") => memory_type(bytes as u32),
        _ => return cx.source.refuse(it.written("bytes").span, "`.ca` copies 4, 8 or 16 bytes, and `.cg` 16"),
    };
    let is_predicate = |name| matches!(cx.find(name), Some(Symbol::Register(it)) if it.ty == Type::Pred);
    let read = match it.written_if_any("read") {
        None => size,
        Some(ignore) if matches!(ignore.term, Term::Reference(it) if is_predicate(it.name)) => {
            let ignore = operand::value(cx, ignore, Type::Pred)?;
            cx.code.compute(op(Opcode::Sel, &[Type::B32], &[Operand::imm(0), size, ignore]))
        }
        Some(bytes) => operand::value(cx, bytes, Type::U32)?,
    };
    if matches!(read.value, Value::Imm(bytes) if bytes > ty.bytes().into()) {
        return cx.source.refuse(it.written("read").span, "a copy cannot read more bytes than it writes");
    }
    let [to, from] = ["to", "from"].map(|name| it.place(name).address().into());
    cx.code.emit(it.op(Opcode::Ldgsts, &[ty], &[to, from, read]));
    Ok(())
}

/// There is no copy engine, so the thread copies in a loop, and has finished when it goes on.
fn bulk_copy(cx: &mut Lowering, it: &Checked) -> Result {
    let bytes = it.get("bytes");
    if matches!(bytes.value, Value::Imm(bytes) if bytes % 16 != 0) {
        return cx.source.refuse(it.written("bytes").span, "a bulk copy moves a multiple of 16 bytes");
    }
    let code = &mut cx.code;
    let step = Operand::imm(CHUNK.bytes().into());
    let done = code.copy_of(Type::U32, Operand::imm(0));
    let head = code.new_label();
    let end = code.new_label();
    code.bind(head);
    let is_over = code.compute(op(Opcode::Isetp, &[Type::U32], &[done, bytes]).with(Modifier::Ge));
    code.branch_if(is_over, end);
    let address_bits = cx.module.address_bits();
    let [to, from] = ["to", "from"].map(|name| it.place(name).indexed(code, done, Operand::imm(1), address_bits));
    if it.has("bulk_group") {
        let chunk = code.temporary(CHUNK);
        from.load(code, CHUNK, chunk, it.machine_modifiers);
        to.store(code, CHUNK, chunk, it.machine_modifiers);
    } else {
        let sources = [to.address().into(), from.address().into(), step];
        code.emit(it.op(Opcode::Ldgsts, &[CHUNK], &sources).with(Modifier::Cg));
    }
    code.assign(done, op(Opcode::Iadd, &[Type::U32], &[done, step]));
    code.branch(head);
    code.bind(end);
    if !it.has("bulk_group") {
        await_tracked_copies(code);
        let bytes = code.zero_extend(done);
        let arrived = code.compute(op(Opcode::Iadd, &[Type::S64], &[Operand::imm(0), bytes.negate()]));
        code.emit(it.op(Opcode::Mbar, &[Type::B64], &[it.shared_address(cx.source)?, arrived]).with(Modifier::Expect));
    }
    Ok(())
}

/// The thread waits in the mbarrier's place. That holds it up, but the mbarrier sees the same arrivals.
fn await_tracked_copies(code: &mut Emitter) {
    code.emit(op(Opcode::Ldgdepbar, &[], &[]).with(Modifier::Tracked));
    code.emit(op(Opcode::Depbar, &[], &[Operand::imm(0)]).with(Modifier::Tracked));
}
