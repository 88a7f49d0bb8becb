//! Barriers, and the warp-level instructions of old that name no members.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::{Builder, op, part},
            instruction::Checked,
        },
        syntax::ast::Term,
    },
    isa::{Modifier, Opcode, Operand, Type, Value},
};

/// The low bits of an arrival's state, which count the arrivals that were pending.
const PENDING_BITS: u64 = 21;

impl Builder<'_, '_> {
    pub fn synchronisation(&mut self, it: &Checked) -> Outcome {
        match it.opcode {
            "bar" | "barrier" => self.barrier(it)?,
            "mbarrier" => self.barrier_object(it)?,
            _ => {
                let mut instruction = it.as_machine(if it.opcode == "shfl" { Opcode::Shfl } else { Opcode::Vote });
                instruction.sources.push(self.compute(op(Opcode::Activemask, &[], &[])));
                self.emit(instruction);
            }
        }
        Ok(())
    }

    fn barrier(&mut self, it: &Checked) -> Outcome {
        let (barrier, threads) = (it.get("barrier"), it.optional("threads").unwrap_or(Operand::imm(0)));
        if matches!(barrier.value, Value::Imm(16..)) {
            return Err(self.source.error(it.written("barrier").span, "a block has the barriers 0 to 15"));
        }
        if matches!(threads.value, Value::Imm(count) if count % 32 != 0) {
            return Err(self.source.error(it.written("threads").span, "a barrier counts threads in multiples of 32"));
        }
        if it.has("arrive") && threads == Operand::imm(0) {
            return Err(self.source.error(it.written("threads").span, "an arrival needs a count of threads above 0"));
        }
        let sources: Vec<_> = [barrier, threads].into_iter().chain(it.optional("c")).collect();
        let ty = it.types.first().copied().unwrap_or(Type::U32);
        self.assign_all(it.elements("d"), it.op(Opcode::Bar, &[ty], &sources));
        Ok(())
    }

    fn barrier_object(&mut self, it: &Checked) -> Outcome {
        if it.has("pending_count") {
            self.assign(
                it.get("d"),
                op(
                    Opcode::Bfe,
                    &[Type::U32],
                    &[part(it.get("state"), 0, 1), Operand::imm(0), Operand::imm(PENDING_BITS)],
                ),
            );
            return Ok(());
        }
        if it.which(&["relaxed", "acquire", "release"]).is_some() != it.which(&["cta", "cluster"]).is_some() {
            return Err(self.source.error(it.span, "an ordering and a scope go together, as in `.relaxed.cta`"));
        }
        if it.has("shared::cluster") && it.written_if_any("d").is_some_and(|state| !matches!(state.term, Term::Sink)) {
            return Err(self
                .source
                .error(it.written("d").span, "an arrival in `.shared::cluster` has `_` for its result"));
        }
        let at = self.shared_address(it)?;
        let on_object = |action, value| {
            let operation = op(Opcode::Mbar, &[Type::B64], &[at, value]).with(action);
            if it.has("relaxed") { operation.with(Modifier::Relaxed) } else { operation }
        };
        let operand = |this: &mut Self, name| {
            it.optional(name)
                .map(|word| if word.reg().is_some_and(|reg| reg.words == 1) { this.widen(word) } else { word })
        };
        if let Some(mut bytes) = operand(self, "bytes") {
            if it.has("complete_tx") {
                bytes = self.compute(op(Opcode::Iadd, &[Type::S64], &[Operand::imm(0), bytes.negate()]));
            }
            self.emit(on_object(Modifier::Expect, bytes));
        }
        let count = operand(self, "count").unwrap_or(Operand::imm(1));
        if let Some(state) = operand(self, "state") {
            let test = on_object(Modifier::Test, state);
            let over = self.compute(if it.has("parity") { test.with(Modifier::Parity) } else { test });
            let is_over = op(Opcode::Isetp, &[Type::U64], &[over, Operand::imm(0)]).with(Modifier::Ne);
            self.assign(it.get("p"), is_over);
        } else if it.has("init") {
            self.emit(on_object(Modifier::Init, count));
        } else if let Some(state) = it.optional("d") {
            let arrive = on_object(Modifier::Arrive, count);
            self.assign(state, if it.has("arrive_drop") { arrive.with(Modifier::Drop) } else { arrive });
        }
        Ok(())
    }
}
