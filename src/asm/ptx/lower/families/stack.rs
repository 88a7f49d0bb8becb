//! `alloca`. A frame has one size for the whole warp, so what threads take at run time comes from an area of its own in
//! the kernel's frame. The area's first word holds the local address of its first free byte.

use crate::{
    asm::ptx::lower::{
        checked::Checked,
        emitter::{low, op},
        lowering::Lowering,
        place::Place,
        source::Result,
        statics::StaticId,
    },
    isa::{Modifier, Opcode, Operand, Type, Value, address::Space},
};

/// Four times the whole stack that CUDA gives a thread unless it is asked for more.
const AREA_BYTES: u64 = 4 << 10;
const HEADER_BYTES: u64 = 16;
const DEFAULT_ALIGN: u32 = 8;

pub fn lower(cx: &mut Lowering, it: &Checked) -> Result {
    cx.uses.has_alloca = true;
    let address = match it.opcode {
        "alloca" => allocate(cx, it)?,
        "stacksave" => top(cx),
        _ => {
            set_top(cx, low(it.get("a"), Type::U32));
            return Ok(());
        }
    };
    let address = if it.ty() == Type::U64 { cx.code.zero_extend(address) } else { address };
    cx.code.copy(it.ty(), it.get("d"), address);
    Ok(())
}

fn allocate(cx: &mut Lowering, it: &Checked) -> Result<Operand> {
    let align = match it.optional("align").map(|align| align.value) {
        // Clang writes 0 for the default.
        Some(Value::Imm(align @ 1..)) => align as u32,
        _ => DEFAULT_ALIGN,
    };
    if !align.is_power_of_two() {
        return cx.source.refuse(it.written("align").span, "an alignment is a power of two");
    }
    let top = top(cx);
    let furthest = cx.code.compute(op(Opcode::Iadd, &[Type::U32], &[top, Operand::imm((align - 1).into())]));
    let start = cx.code.mask(furthest, align.wrapping_neg());
    let end = cx.code.compute(op(Opcode::Iadd, &[Type::U32], &[start, low(it.get("bytes"), Type::U32)]));
    let limit = area_address(cx) + HEADER_BYTES + AREA_BYTES;
    for (ty, value, most) in [(it.ty(), it.get("bytes"), AREA_BYTES), (Type::U32, end, limit)] {
        let overflows = cx.code.compare(Modifier::Gt, ty, value, most);
        cx.code.push_if(overflows, op(Opcode::Trap, &[], &[]));
    }
    set_top(cx, end);
    Ok(start)
}

/// Empties the area, if the kernel has one.
pub fn reset(cx: &mut Lowering) {
    let area = area(cx);
    if let Some(&address) = cx.layout.get(&area) {
        set_top(cx, Operand::imm(address + HEADER_BYTES));
    }
}

pub fn top(cx: &mut Lowering) -> Operand {
    Place::fixed(Space::Local, area_address(cx), None).read(&mut cx.code, Type::B32)
}

pub fn set_top(cx: &mut Lowering, top: Operand) {
    Place::fixed(Space::Local, area_address(cx), None).write(&mut cx.code, Type::B32, top);
}

fn area_address(cx: &mut Lowering) -> u64 {
    let area = area(cx);
    cx.static_address(area)
}

fn area(cx: &mut Lowering) -> StaticId {
    cx.module.statics.implicit("%alloca", Space::Local, HEADER_BYTES + AREA_BYTES)
}
