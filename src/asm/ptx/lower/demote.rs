//! `.target map_f64_to_f32`: instructions on doubles compute in single precision.
//!
//! Registers and memory still hold doubles, so that the host reads and writes what it would for any other target. The
//! conversions that this needs are `.PAIRED`, and take no time.

use super::builder::{Builder, op};
use crate::isa::{Effect, Instruction, Modifier, Opcode, Operand, Type};

pub fn computes_on_doubles(instruction: &Instruction) -> bool {
    instruction.opcode.effect() == Effect::Pure
        && instruction.types.contains(&Type::F64)
        && !instruction.has(Modifier::Paired)
}

impl Builder<'_, '_> {
    pub fn emit_demoted(&mut self, double: &Instruction) {
        let convert = |to, from, value| op(Opcode::F2f, &[to, from], &[value]).with(Modifier::Paired);
        let mut single = double.clone();
        single.types.iter_mut().filter(|ty| **ty == Type::F64).for_each(|ty| *ty = Type::F32);
        for (index, source) in single.sources.iter_mut().enumerate() {
            if double.source_type(index) == Some(Type::F64) {
                source.value = self.compute(convert(Type::F32, Type::F64, Operand::plain(source.value))).value;
            }
        }
        if double.result_type(0) == Some(Type::F64) {
            let result = self.compute(single);
            self.assign(double.results[0], convert(Type::F64, Type::F32, result));
        } else {
            self.emit(single);
        }
    }
}
