//! Loads, stores and atomics.

use crate::{
    asm::ptx::{
        lower::{
            checked::Checked,
            emitter::Emitter,
            lowering::Lowering,
            place::{Place, memory_type},
            scope::{Storage, Symbol},
            source::Result,
        },
        syntax::ast::{Declaration, Term},
    },
    isa::{Instruction, Modifier, Modifiers, Opcode, Operand, Type, Value, address::Space},
};

const SCOPES: [Modifier; 4] = [Modifier::Cta, Modifier::Cluster, Modifier::Gpu, Modifier::Sys];

pub fn lower(cx: &mut Lowering, it: &Checked) -> Result {
    if it.opcode == "createpolicy" {
        cx.code.copy(Type::B64, it.get("d"), Operand::imm(0));
        return Ok(());
    }
    let place = it.place("at");
    let bytes = it.ty().bytes() * it.vector_length() as u32;
    check_access(cx, it, place, bytes)?;
    let address = place.address();
    // Compilers reach into a packed structure with accesses as wide as its fields.
    let align = if matches!(place, Place::Registers { .. }) { bytes.min(4) } else { bytes };
    let is_packed = it.space() == Space::Param && address.base.is_none() && address.offset % i64::from(align) != 0;
    let code = &mut cx.code;
    match it.opcode {
        "ld" if is_packed => load_bytewise(code, it, place),
        "st" if is_packed => store_bytewise(code, it, place),
        "ld" | "ldu" => load(code, it, place, memory_type(bytes)),
        "st" => {
            let value = match it.elements("a") {
                [value] => *value,
                values => code.packed(memory_type(bytes), values, it.ty()),
            };
            place.store(code, memory_type(bytes), value, access_modifiers(it));
        }
        _ => atomic(code, it, place),
    }
    Ok(())
}

fn check_access(cx: &Lowering, it: &Checked, place: Place, bytes: u32) -> Result {
    let refuse = |message: &str| cx.source.refuse(it.written("at").span, message);
    let is_load = it.opcode.starts_with("ld");
    let is_atomic = ["atom", "red"].contains(&it.opcode);
    let signature = &cx.function().signature;
    match place {
        _ if bytes > 16 => cx.source.refuse(it.span, format!("one access moves at most 16 bytes, not {bytes}")),
        _ if it.has("L2::cache_hint") && it.space() == Space::Shared => refuse("shared memory has no cache to hint at"),
        _ if !is_load && names_one_of(cx, it, &signature.parameters) => refuse("parameters are read-only"),
        _ if is_load && names_one_of(cx, it, &signature.results) => refuse("a function cannot read its own result"),
        Place::Registers { bytes: size, offset, .. } => match u32::try_from(offset) {
            Ok(offset) if offset.saturating_add(bytes) <= size.next_multiple_of(4) => Ok(()),
            _ => refuse(&format!("this access lies outside the parameter's {size} bytes")),
        },
        Place::Memory { space: Space::Const, .. } if !is_load => refuse("constant memory is read-only"),
        Place::Memory { space: Space::Param, .. } if !is_load => refuse("a kernel's parameters are read-only"),
        Place::Memory { space: Space::Local, .. } if is_atomic => refuse("atomics reach only global and shared memory"),
        Place::Memory { .. } => Ok(()),
    }
}

/// Whether the address names one of these parameters of a function.
fn names_one_of(cx: &Lowering, it: &Checked, formals: &[Declaration]) -> bool {
    let Term::Brackets(inner) = &it.written("at").term else { return false };
    let Term::Reference(reference) = inner[0].term else { return false };
    let Some(Symbol::Variable { storage: Storage::Slot(_, span), .. }) = cx.find(reference.name) else { return false };
    formals.iter().any(|formal| formal.variables[0].name.span == span)
}

fn load_bytewise(code: &mut Emitter, it: &Checked, place: Place) {
    let ty = it.ty();
    for (&result, start) in it.elements("d").iter().zip((0..).step_by(ty.bytes() as usize)) {
        let offsets = start..start + i64::from(ty.bytes());
        let bytes: Vec<_> = offsets.map(|offset| place.plus(offset).read(code, Type::U8)).collect();
        let packed = code.packed(ty, &bytes, Type::U8);
        code.extract(result, packed, 0, ty);
    }
}

fn store_bytewise(code: &mut Emitter, it: &Checked, place: Place) {
    let bytes = it.elements("a").iter().flat_map(|&value| (0..it.ty().bytes()).map(move |index| (value, index)));
    for ((value, index), offset) in bytes.zip(0..) {
        let byte = code.temporary(Type::U8);
        code.extract(byte, value, index, Type::U8);
        place.plus(offset).write(code, Type::U8, byte);
    }
}

fn load(code: &mut Emitter, it: &Checked, place: Place, whole: Type) {
    let ty = it.ty();
    let element = if matches!(ty, Type::S8 | Type::S16) { ty } else { memory_type(ty.bytes()) };
    let results = it.elements("d");
    let offsets = (0..).step_by(ty.bytes() as usize);
    if matches!(place, Place::Registers { .. }) {
        for (&result, offset) in results.iter().zip(offsets) {
            place.plus(offset.into()).load(code, element, result, it.machine_modifiers);
        }
        return;
    }
    let load = place.load_instruction(if results.len() == 1 { element } else { whole }, access_modifiers(it));
    if let [result @ Operand { value: Value::Reg(_), .. }] = *results {
        return code.assign(result, load);
    }
    let packed = code.temporary(whole);
    let has_whole_words = ty.bits() >= 32 && it.is_exact("d") && !results.contains(&Operand::DISCARD);
    if has_whole_words && let Some(guard) = code.guard.take() {
        // Moves without a guard can be coalesced away, so the old values take a detour through the load's registers.
        code.pack(packed, results, ty);
        code.push(Instruction { results: [packed].into(), ..load }, Some(guard));
    } else {
        code.assign(packed, load);
    }
    for (&result, offset) in results.iter().zip(offsets) {
        code.extract(result, packed, offset, ty);
    }
}

fn atomic(code: &mut Emitter, it: &Checked, place: Place) {
    let opcode = match place.space() {
        Space::Global => Opcode::Atomg,
        Space::Shared => Opcode::Atoms,
        _ => Opcode::Atom,
    };
    let ty = it.ty();
    let scope = it.machine_modifiers.which(&SCOPES).unwrap_or(Modifier::Gpu);
    let mut moves = Vec::new();
    for (index, &value) in it.elements("a").iter().enumerate() {
        let address = place.plus(index as i64 * i64::from(ty.bytes())).address().into();
        let sources: Vec<_> = [address, value].into_iter().chain(it.optional("new")).collect();
        let update = it.op(opcode, &[ty], &sources).with(scope);
        let result = it.elements("d").get(index).copied().unwrap_or(Operand::DISCARD);
        // An element's result may be a later element's source.
        if it.vector_length() > 1 && result != Operand::DISCARD {
            moves.push((result, code.compute(update)));
        } else {
            code.assign(result, update);
        }
    }
    for (to, from) in moves {
        code.copy(ty, to, from);
    }
}

/// The memory model takes a strong vector access element by element, so the machine instruction keeps their count.
fn access_modifiers(it: &Checked) -> Modifiers {
    let modifiers = it.machine_modifiers;
    match (modifiers.has(Modifier::Strong), it.vector_length()) {
        (true, 2) => modifiers.with(Modifier::X2),
        (true, 4) => modifiers.with(Modifier::X4),
        _ => modifiers,
    }
}
