//! Moves the constant parts of address arithmetic into the offsets of the accesses.
//!
//! A value that only ever ends up in addresses is computed without its constant part, its *bias*, which its readers
//! take over. Addresses that differ by constants then become one value.

use crate::{
    asm::{
        analysis::{Definitions, Loops},
        cfg::{
            Cfg, Position,
            patterns::{immediate, is_plain_integer, signed},
            words::{indices, named, words_read, words_written},
        },
    },
    isa::{Address, Instruction, Modifier, Opcode, Operand, Value},
};

/// The offsets of real instructions have 24 bits.
const MAX_OFFSET: u64 = 1 << 23;

pub fn run(cfg: &mut Cfg) {
    let loops = Loops::new(cfg);
    let definitions = Definitions::new(cfg);
    let positions: Vec<Position> = loops.dominators.order.iter().flat_map(|&id| cfg.code_positions(id)).collect();
    let needed_exactly = needed_exactly(cfg, &definitions, &positions);
    let mut biases = vec![0u64; cfg.words as usize];
    for position in positions {
        let may_be_biased = may_be_biased(&cfg[position], &definitions, &needed_exactly);
        // An operand as another value and a constant.
        let split = |cfg: &Cfg, operand: Operand| match (operand.reg(), immediate(operand)) {
            (Some(reg), _) if !needed_exactly[reg.index as usize] => (operand, biases[reg.index as usize]),
            (Some(reg), _) => match definitions.constant_sum(cfg, &loops, operand, position.block) {
                Some((term, bits))
                    if term.is_plain() && term.reg().is_some() && is_near(bits, 32 * u32::from(reg.words)) =>
                {
                    (Operand { value: term.value, ..operand }, bits)
                }
                _ => (operand, 0),
            },
            (_, Some(bits)) if is_near(bits, result_bits(&cfg[position])) => (Operand::imm(0), bits),
            _ => (operand, 0),
        };
        let mut bias = 0u64;
        for index in 0..cfg[position].sources.len() {
            let source = cfg[position].sources[index];
            if let Value::Address(Address { base: Some(base), offset }) = source.value {
                let (rest, constant) = split(cfg, base.into());
                let offset = signed(constant.wrapping_add(offset as u64), 32 * u32::from(base.words));
                cfg[position].sources[index] = Address { base: rest.reg(), offset }.into();
            } else if let Some(scale) = scale(&cfg[position], index).filter(|_| may_be_biased) {
                let (rest, constant) = split(cfg, source);
                cfg[position].sources[index] = rest;
                bias = bias.wrapping_add(constant.wrapping_mul(scale));
            }
        }
        words_written(&cfg[position]).for_each(|word| biases[word] = bias);
    }
}

/// The words that something other than an address needs.
fn needed_exactly(cfg: &Cfg, definitions: &Definitions, positions: &[Position]) -> Vec<bool> {
    let mut needed = vec![false; cfg.words as usize];
    cfg.blocks.iter().flat_map(|block| &block.phis).flat_map(words_read).for_each(|word| needed[word] = true);
    for instruction in positions.iter().rev().map(|&position| &cfg[position]) {
        let may_be_biased = may_be_biased(instruction, definitions, &needed);
        for (index, &source) in instruction.sources.iter().enumerate() {
            let takes_bias =
                matches!(source.value, Value::Address(_)) || may_be_biased && scale(instruction, index).is_some();
            if let Some(reg) = named(source)
                && (!takes_bias || definitions.producer(cfg, source).is_none())
            {
                needed[indices(reg)].fill(true);
            }
        }
        if !may_be_biased {
            words_written(instruction).for_each(|word| needed[word] = true);
        }
    }
    cfg.blocks.iter().flat_map(|block| &block.phis).flat_map(words_written).for_each(|word| needed[word] = true);
    needed
}

fn may_be_biased(it: &Instruction, definitions: &Definitions, needed_exactly: &[bool]) -> bool {
    matches!(it.opcode, Opcode::Iadd | Opcode::Shl | Opcode::Imul | Opcode::Imad)
        && is_plain_integer(it)
        && definitions.is_only_definition(it)
        && !words_written(it).any(|word| needed_exactly[word])
}

/// By how much the result grows when that source grows by one, if that is a constant.
fn scale(it: &Instruction, source: usize) -> Option<u64> {
    match (it.opcode, source) {
        (Opcode::Iadd, _) => Some(if it.sources[source].negated { u64::MAX } else { 1 }),
        (Opcode::Imad, 2) => Some(1),
        (Opcode::Imul | Opcode::Imad, 0) if !it.has(Modifier::Wide) => {
            immediate(it.sources[1]).filter(|&it| it < MAX_OFFSET)
        }
        (Opcode::Shl, 0) => {
            immediate(it.sources[1]).filter(|&count| count < MAX_OFFSET.ilog2().into()).map(|count| 1 << count)
        }
        _ => None,
    }
}

fn result_bits(it: &Instruction) -> u32 {
    it.result_type(0).map_or(32, |ty| ty.bits())
}

fn is_near(constant: u64, bits: u32) -> bool {
    signed(constant, bits).unsigned_abs() < MAX_OFFSET
}
