//! Loads, stores and atomics.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::Builder,
            instruction::Checked,
            place::{Place, load_instruction, memory_type},
            scope::{Home, Symbol},
        },
        syntax::ast::{Declaration, Term},
    },
    isa::{Instruction, Modifier, Modifiers, Opcode, Operand, Type, Value, address::Space},
};

const SCOPES: [Modifier; 4] = [Modifier::Cta, Modifier::Cluster, Modifier::Gpu, Modifier::Sys];

impl<'a> Builder<'a, '_> {
    pub fn memory(&mut self, it: &Checked<'a>) -> Outcome {
        match it.opcode {
            "cp" => return self.copy_in_background(it),
            "alloca" | "stacksave" | "stackrestore" => return self.without_guard(|this| this.stack(it)),
            "createpolicy" => {
                self.copy(Type::B64, it.get("d"), Operand::imm(0));
                return Ok(());
            }
            _ => {}
        }
        let (place, bytes) = (it.place("at"), it.ty().bytes() * it.lanes() as u32);
        self.check_access(it, place, bytes)?;
        let address = place.address();
        // Compilers reach into a packed structure with accesses as wide as its fields.
        let align = if matches!(place, Place::Registers { .. }) { bytes.min(4) } else { bytes };
        let is_packed = it.space() == Space::Param && address.base.is_none() && address.offset % i64::from(align) != 0;
        match it.opcode {
            "ld" if is_packed => self.load_bytewise(it, place),
            "st" if is_packed => self.store_bytewise(it, place),
            "ld" | "ldu" => self.load_elements(it, place, memory_type(bytes, it.lanes() == 1 && it.ty().is_signed())),
            "st" => self.store_elements(it, place, memory_type(bytes, false)),
            _ => self.atomic(it, place),
        }
        Ok(())
    }

    fn check_access(&self, it: &Checked, place: Place, bytes: u32) -> Outcome {
        let error = |message: &str| Err(self.source.error(it.written("at").span, message));
        let (reads, is_atomic) = (it.opcode.starts_with("ld"), ["atom", "red"].contains(&it.opcode));
        let signature = &self.module.functions[self.activation.function].syntax.signature;
        match place {
            _ if bytes > 16 => {
                Err(self.source.error(it.span, format!("one access moves at most 16 bytes, not {bytes}")))
            }
            _ if it.has("L2::cache_hint") && it.space() == Space::Shared => {
                error("shared memory has no cache to hint at")
            }
            _ if !reads && self.names_one_of(it, &signature.parameters) => error("parameters are read-only"),
            _ if reads && self.names_one_of(it, &signature.results) => error("a function cannot read its own result"),
            Place::Registers { bytes: size, offset, .. } => match u32::try_from(offset) {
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

    /// Whether the address names one of these parameters of a function.
    fn names_one_of(&self, it: &Checked, formals: &[Declaration]) -> bool {
        let Term::Brackets(inner) = &it.written("at").term else { return false };
        let Term::Reference(reference) = inner[0].term else { return false };
        matches!(self.find(reference.name), Some(Symbol::Variable { home: Home::Parcel(_, declaration), .. })
            if formals.iter().any(|formal| formal.variables[0].name.span == declaration))
    }

    fn load_bytewise(&mut self, it: &Checked, place: Place) {
        let ty = it.ty();
        for (&result, start) in it.elements("d").iter().zip((0..).step_by(ty.bytes() as usize)) {
            let bytes: Vec<_> = (0..ty.bytes()).map(|_| self.temporary(Type::U8)).collect();
            for (&byte, offset) in bytes.iter().zip(start..) {
                self.load(place.plus(offset), Type::U8, byte, Modifiers::default());
            }
            let packed = self.temporary(ty);
            self.pack(packed, &bytes, Type::U8);
            self.extract(result, packed, 0, ty);
        }
    }

    fn store_bytewise(&mut self, it: &Checked, place: Place) {
        let bytes = it.elements("a").iter().flat_map(|&value| (0..it.ty().bytes()).map(move |index| (value, index)));
        for ((value, index), offset) in bytes.zip(0..) {
            let byte = self.temporary(Type::U8);
            self.extract(byte, value, index, Type::U8);
            self.store(place.plus(offset), Type::U8, byte, Modifiers::default());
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
        let load = load_instruction(place, whole, access_modifiers(it));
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
        self.store(place, whole, value, access_modifiers(it));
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
}

/// The memory model takes a strong vector access element by element, so the machine instruction keeps their count.
fn access_modifiers(it: &Checked) -> Modifiers {
    match (it.carried.has(Modifier::Strong), it.lanes()) {
        (true, 2) => it.carried.with(Modifier::X2),
        (true, 4) => it.carried.with(Modifier::X4),
        _ => it.carried,
    }
}
