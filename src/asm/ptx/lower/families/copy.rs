//! `cp.async`: copies between global and shared memory that a thread need not wait for.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::{Builder, op},
            instruction::Checked,
            place::memory_type,
            scope::Symbol,
        },
        syntax::ast::Term,
    },
    isa::{Modifier, Opcode, Operand, Type, Value},
};

/// What one turn of a bulk copy moves.
const PIECE: Type = Type::B128;

impl<'a> Builder<'a, '_> {
    pub fn copy_in_background(&mut self, it: &Checked<'a>) -> Outcome {
        if it.has("bulk") {
            return self.without_guard(|this| this.copy_in_bulk(it));
        }
        if it.has("wait_all") {
            self.emit(op(Opcode::Ldgdepbar, &[], &[]));
            self.emit(op(Opcode::Depbar, &[], &[Operand::imm(0)]));
            return Ok(());
        }
        if it.has("mbarrier") {
            self.await_tracked_copies();
            let arrivals = Operand::imm(it.has("noinc").into());
            let arrive = op(Opcode::Mbar, &[Type::B64], &[self.shared_address(it)?, arrivals]);
            self.emit(arrive.with(Modifier::Arrive).with(Modifier::Tracked));
            return Ok(());
        }
        let size = it.get("bytes");
        let ty = match size.value {
            Value::Imm(16) => Type::B128,
            Value::Imm(bytes @ (4 | 8)) if it.has("ca") => memory_type(bytes as u32, false),
            _ => {
                return Err(self.source.error(it.written("bytes").span, "`.ca` copies 4, 8 or 16 bytes, and `.cg` 16"));
            }
        };
        let is_predicate = |name| matches!(self.find(name), Some(Symbol::Register { ty: Type::Pred, .. }));
        let read = match it.written_if_any("read") {
            None => size,
            Some(ignore) if matches!(ignore.term, Term::Reference(it) if is_predicate(it.name)) => {
                let ignore = self.value(ignore, Type::Pred)?;
                self.compute(op(Opcode::Sel, &[Type::B32], &[Operand::imm(0), size, ignore]))
            }
            Some(bytes) => self.value(bytes, Type::U32)?,
        };
        if matches!(read.value, Value::Imm(bytes) if bytes > ty.bytes().into()) {
            return Err(self.source.error(it.written("read").span, "a copy cannot read more bytes than it writes"));
        }
        let [to, from] = ["to", "from"].map(|name| it.place(name).address().into());
        self.emit(it.op(Opcode::Ldgsts, &[ty], &[to, from, read]));
        Ok(())
    }

    /// There is no copy engine, so the thread copies in a loop, and has finished when it goes on.
    fn copy_in_bulk(&mut self, it: &Checked) -> Outcome {
        let (bytes, step) = (it.get("bytes"), Operand::imm(PIECE.bytes().into()));
        if matches!(bytes.value, Value::Imm(bytes) if bytes % 16 != 0) {
            return Err(self.source.error(it.written("bytes").span, "a bulk copy moves a multiple of 16 bytes"));
        }
        let (done, again, end) = (self.copy_of(Type::U32, Operand::imm(0)), self.new_label(), self.new_label());
        self.place(again);
        let is_over = self.compute(op(Opcode::Isetp, &[Type::U32], &[done, bytes]).with(Modifier::Ge));
        self.push_if(is_over, op(Opcode::Bra, &[], &[end.into()]));
        let [to, from] = ["to", "from"].map(|name| self.displace(it.place(name), done, Operand::imm(1)));
        if it.has("bulk_group") {
            let piece = self.temporary(PIECE);
            self.load(from, PIECE, piece, it.carried);
            self.store(to, PIECE, piece, it.carried);
        } else {
            let sources = [to.address().into(), from.address().into(), step];
            self.emit(it.op(Opcode::Ldgsts, &[PIECE], &sources).with(Modifier::Cg));
        }
        self.assign(done, op(Opcode::Iadd, &[Type::U32], &[done, step]));
        self.emit(op(Opcode::Bra, &[], &[again.into()]));
        self.place(end);
        if !it.has("bulk_group") {
            self.await_tracked_copies();
            let bytes = self.widen(done);
            let arrived = self.compute(op(Opcode::Iadd, &[Type::S64], &[Operand::imm(0), bytes.negate()]));
            self.emit(it.op(Opcode::Mbar, &[Type::B64], &[self.shared_address(it)?, arrived]).with(Modifier::Expect));
        }
        Ok(())
    }

    /// The thread waits in the mbarrier's place. That holds it up, but the mbarrier sees the same arrivals.
    fn await_tracked_copies(&mut self) {
        self.emit(op(Opcode::Ldgdepbar, &[], &[]).with(Modifier::Tracked));
        self.emit(op(Opcode::Depbar, &[], &[Operand::imm(0)]).with(Modifier::Tracked));
    }
}
