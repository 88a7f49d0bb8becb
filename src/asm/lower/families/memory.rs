//! Loads, stores, atomics and copies.

use crate::{
    asm::lower::{
        Outcome,
        builder::{Builder, op},
        instruction::Checked,
        place::{Place, load_instruction, memory_type},
        scope::Symbol,
    },
    isa::{Instruction, Modifier, Opcode, Operand, Type, Value, address::Space},
    syntax::ast::Term,
};

const SCOPES: [Modifier; 3] = [Modifier::Cta, Modifier::Gpu, Modifier::Sys];

impl<'a> Builder<'a, '_> {
    pub fn memory(&mut self, it: &Checked<'a>) -> Outcome {
        match it.opcode {
            "cp" => return self.copy_in_background(it),
            "createpolicy" => {
                self.copy(Type::B64, it.get("d"), Operand::imm(0));
                return Ok(());
            }
            _ => {}
        }
        let (place, bytes) = (it.place("at"), it.ty().bytes() * it.lanes() as u32);
        self.check_access(it, place, bytes)?;
        match it.opcode {
            "ld" | "ldu" => self.load_elements(it, place, memory_type(bytes, it.lanes() == 1 && it.ty().is_signed())),
            "st" => self.store_elements(it, place, memory_type(bytes, false)),
            _ => self.atomic(it, place),
        }
        Ok(())
    }

    fn check_access(&self, it: &Checked, place: Place, bytes: u32) -> Outcome {
        let error = |message: &str| Err(self.source.error(it.written("at").span, message));
        let (reads, is_atomic) = (it.opcode.starts_with("ld"), ["atom", "red"].contains(&it.opcode));
        match place {
            _ if bytes > 16 && !is_atomic && self.module.dialect.target >= 100 => {
                Err(self.source.unsupported(it.span, "instructions newer than sm_90"))
            }
            _ if bytes > 16 => {
                Err(self.source.error(it.span, format!("one access moves at most 16 bytes, not {bytes}")))
            }
            Place::Registers { bytes: size, offset, .. } => match u32::try_from(offset) {
                Ok(offset) if offset % bytes.min(4) != 0 => error("this access to a parameter is not aligned"),
                Ok(offset) if offset.saturating_add(bytes) <= size.next_multiple_of(4) => Ok(()),
                _ => error(&format!("this access lies outside the parameter's {size} bytes")),
            },
            Place::Memory { space: Space::Const, .. } if !reads => error("constant memory is read-only"),
            Place::Memory { space: Space::Param, .. } if !reads => error("a kernel's parameters are read-only"),
            Place::Memory { space: Space::Local, .. } if is_atomic => {
                error("atomics reach only global and shared memory")
            }
            Place::Memory { .. } => Ok(()),
        }
    }

    fn load_elements(&mut self, it: &Checked, place: Place, whole: Type) {
        let (ty, results) = (it.ty(), it.elements("d"));
        let offsets = (0..).step_by(ty.bytes() as usize);
        if matches!(place, Place::Registers { .. }) {
            for (&result, offset) in results.iter().zip(offsets) {
                self.load(place.plus(offset.into()), memory_type(ty.bytes(), ty.is_signed()), result, it.carried);
            }
            return;
        }
        let load = load_instruction(place, whole, it.carried);
        if let [result @ Operand { value: Value::Reg(_), .. }] = *results {
            return self.assign(result, load);
        }
        let packed = self.temporary(whole);
        let whole_words = ty.bits() >= 32 && it.is_exact("d") && !results.contains(&Operand::DISCARD);
        // Moves without a guard can be coalesced away, so the old values take a detour through the load's registers.
        let guard = self.guard.take_if(|_| whole_words);
        if guard.is_some() {
            self.pack(packed, results, ty);
            self.push(Instruction { results: [packed].into(), ..load }, guard);
        } else {
            self.assign(packed, load);
        }
        results.iter().zip(offsets).for_each(|(&result, offset)| self.extract(result, packed, offset, ty));
    }

    fn store_elements(&mut self, it: &Checked, place: Place, whole: Type) {
        let value = match it.elements("a") {
            [value] => *value,
            values => {
                let packed = self.temporary(whole);
                self.pack(packed, values, it.ty());
                packed
            }
        };
        self.store(place, whole, value, it.carried);
    }

    fn atomic(&mut self, it: &Checked, place: Place) {
        let opcode = match place.space() {
            Space::Global => Opcode::Atomg,
            Space::Shared => Opcode::Atoms,
            _ => Opcode::Atom,
        };
        let (ty, results, is_vector) = (it.ty(), it.elements("d"), it.lanes() > 1);
        let mut moves = Vec::new();
        for (index, &value) in it.elements("a").iter().enumerate() {
            let address = place.plus(index as i64 * i64::from(ty.bytes())).address().into();
            let sources: Vec<_> = [address, value].into_iter().chain(it.optional("new")).collect();
            let mut result = results.get(index).copied().unwrap_or(Operand::DISCARD);
            // An element's result may be a later element's source.
            if is_vector && result != Operand::DISCARD {
                let temporary = self.temporary(ty);
                moves.push((std::mem::replace(&mut result, temporary), temporary));
            }
            self.assign(
                result,
                it.op(opcode, &[ty], &sources).with(it.carried.which(&SCOPES).unwrap_or(Modifier::Gpu)),
            );
        }
        moves.into_iter().for_each(|(to, from)| self.copy(ty, to, from));
    }

    fn copy_in_background(&mut self, it: &Checked<'a>) -> Outcome {
        if it.has("wait_all") || it.has("mbarrier") {
            // Waiting for the copies here is later than need be, but the barrier sees the same arrivals.
            self.emit(op(Opcode::Ldgdepbar, &[], &[]));
            self.emit(op(Opcode::Depbar, &[], &[Operand::imm(0)]));
            if it.has("noinc") {
                let arrive = op(Opcode::Mbar, &[Type::B64], &[it.place("at").shared_address(), Operand::imm(1)]);
                self.emit(arrive.with(Modifier::Arrive));
            }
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
        let [to, from] = ["to", "from"].map(|name| it.place(name).address().into());
        self.emit(it.op(Opcode::Ldgsts, &[ty], &[to, from, read]));
        Ok(())
    }
}
