//! The slots through which arguments and results get in and out of a function, whether it is inlined or called.

use super::{
    emitter::{Emitter, op},
    place::{Place, memory_type},
    source::{Result, Source},
    typing::{Elements, Typed},
    variable::VariableType,
};
use crate::{
    asm::ptx::syntax::ast::Signature,
    isa::{Modifier, Modifiers, Opcode, Operand, Type, address::Space},
};

/// The storage of an argument or a result.
#[derive(Clone, Copy, Debug)]
pub struct ParamSlot {
    pub place: Place,
    pub bytes: u32,
    pub align: u32,
}

/// The slots of one call.
pub struct CallSlots {
    pub results: Vec<ParamSlot>,
    pub arguments: Vec<ParamSlot>,
}

/// A slot, and the registers whose value passes through it. A `.param` variable is its own slot, and has none.
pub struct Binding {
    pub registers: Elements,
    pub slot: ParamSlot,
}

impl ParamSlot {
    pub fn copy_from(self, code: &mut Emitter, from: Self) {
        let mut bytes = self.bytes.min(from.bytes);
        let mut align = from.align;
        // Only a kernel's parameter can be less aligned than a word, or have a neighbour in its last one.
        if align >= 4 {
            align = align.min(self.align);
            bytes = bytes.next_multiple_of(4);
        }
        let mut offset = 0;
        while offset < bytes {
            let ty = memory_type(1 << align.min(8).min(bytes - offset).ilog2());
            let value = from.place.plus(offset.into()).read(code, ty);
            self.place.plus(offset.into()).write(code, ty, value);
            offset += ty.bytes();
        }
    }
}

impl CallSlots {
    /// Where a signature's results and arguments lie in a frame, and how many bytes they take.
    pub fn in_frame(source: &Source, signature: &Signature, frame: Modifier) -> Result<(Self, u64)> {
        let mut end = 0u64;
        let mut slot = |formal| -> Result<ParamSlot> {
            let bytes = VariableType::of_formal(source, formal)?.bytes as u32;
            // By size alone, so that a prototype agrees with every function that it can stand for.
            let align = bytes.next_power_of_two().clamp(4, 16);
            let offset = end.next_multiple_of(align.into());
            end = offset + u64::from(bytes.next_multiple_of(4));
            Ok(ParamSlot { place: Place::fixed(Space::Local, offset, Some(frame)), bytes, align })
        };
        let results = signature.results.iter().map(&mut slot).collect::<Result<_>>()?;
        let arguments = signature.parameters.iter().map(&mut slot).collect::<Result<_>>()?;
        Ok((Self { results, arguments }, end))
    }
}

impl Binding {
    /// Puts the registers into the slot.
    pub fn store(&self, code: &mut Emitter) {
        for (&Typed { mut operand, ty }, index) in self.registers.iter().zip(0..) {
            if ty == Type::Pred {
                operand = code.compute(op(Opcode::Sel, &[Type::B32], &[Operand::imm(1), Operand::imm(0), operand]));
            }
            self.slot.place.plus(index * i64::from(ty.bytes())).write(code, memory_type(ty.bytes()), operand);
        }
    }

    /// Takes the registers out of the slot.
    pub fn load(&self, code: &mut Emitter) {
        for (&Typed { operand, ty }, index) in self.registers.iter().zip(0..) {
            let place = self.slot.place.plus(index * i64::from(ty.bytes()));
            if ty == Type::Pred {
                let byte = place.read(code, Type::U8);
                code.assign(operand, op(Opcode::Isetp, &[Type::U32], &[byte, Operand::imm(0)]).with(Modifier::Ne));
            } else {
                place.load(code, memory_type(ty.bytes()), operand, Modifiers::default());
            }
        }
    }
}
