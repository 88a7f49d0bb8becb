//! Drops the upper half of 64-bit arithmetic where nothing needs it, as on GPUs whose addresses have 32 bits.

use crate::{
    asm::{
        analysis::{demanded_words, low_half},
        cfg::Cfg,
    },
    isa::{Modifier, Opcode, Type, Value},
};

pub fn run(cfg: &mut Cfg, address_bits: u32) {
    if address_bits == 64 {
        return;
    }
    for source in cfg.instructions_mut().flat_map(|instruction| &mut instruction.sources) {
        if let Value::Address(address) = &mut source.value {
            address.base = address.base.map(|base| base.part(0, 1));
        }
    }
    let demanded = demanded_words(cfg);
    for instruction in cfg.instructions_mut() {
        let Some(pair) = instruction.regs_written().next().filter(|reg| reg.words == 2) else { continue };
        if demanded.contains(pair.index as usize + 1) {
            continue;
        }
        if let Some(narrow) = low_half(instruction) {
            *instruction = narrow;
        } else if instruction.opcode == Opcode::Ldc && instruction.has(Modifier::Param) {
            instruction.types[0] = Type::B32;
            instruction.results[0] = pair.part(0, 1).into();
        }
    }
}
