//! Merges loads of neighbouring words of shared memory into one wide load, where its alignment is certain.

use std::{collections::BTreeMap, mem::take};

use rustc_hash::FxHashMap;

use crate::{
    asm::{
        cfg::{
            Cfg,
            patterns::{bits_type, copy, immediate, is_plain_integer},
            words::words_written,
        },
        context::PassContext,
    },
    isa::{Effect, Instruction, Modifier, Opcode, Operand, Reg, Type, Value, address::Space},
};

/// No load rises over more instructions than this, since its result holds a register on the way.
const MAX_DISTANCE: usize = 256;
/// Trailing zeros beyond those of the widest load do not matter.
const MAX_ZEROS: u32 = 4;
/// Alignments that have not settled after this many passes over the code count as unknown.
const MAX_ROUNDS: usize = 16;

pub fn run(cfg: &mut Cfg, context: &mut PassContext) {
    let widest = context.gpu.compiler.shared_vector_bytes;
    if widest < 8 || cfg.instructions().filter_map(mergeable).nth(1).is_none() {
        return;
    }
    let zeros = trailing_zeros(cfg);
    for id in cfg.ids() {
        let mut code = take(&mut cfg[id].code);
        let mut wide_loads = FxHashMap::default();
        let mut start = 0;
        for region in code.split_inclusive_mut(may_clobber_shared) {
            let loads = region.iter().enumerate().rev().filter_map(|(index, it)| Some((mergeable(it)?, index)));
            let mut loads: BTreeMap<_, _> = loads.collect();
            for (base, offset) in loads.keys().copied().collect::<Vec<_>>() {
                let known = base.map_or(MAX_ZEROS, |base| zeros[base.index as usize]).min(offset.trailing_zeros());
                let mut widths = [16, 8].into_iter().filter(|&bytes| bytes <= widest.min(1 << known));
                if let Some(members) = widths.find_map(|bytes| tile(&loads, region, base, offset, bytes)) {
                    for &(offset, _) in &members {
                        loads.remove(&(base, offset));
                    }
                    let (first, wide) = merge(cfg, region, &members);
                    wide_loads.insert(start + first, wide);
                }
            }
            start += region.len();
        }
        let with_wide_load = |(index, it)| wide_loads.remove(&index).into_iter().chain([it]);
        cfg[id].code = code.into_iter().enumerate().flat_map(with_wide_load).collect();
    }
}

/// The base and offset of a plain load of one or two words.
fn mergeable(it: &Instruction) -> Option<(Option<Reg>, i64)> {
    let is_plain = it.opcode == Opcode::Lds && it.guard.is_none() && !it.is_ordered() && it.results[0].reg().is_some();
    it.address().filter(|_| is_plain && matches!(it.ty(), Type::B32 | Type::B64)).map(|it| (it.base, it.offset))
}

fn may_clobber_shared(it: &Instruction) -> bool {
    let may_write = it.opcode == Opcode::Ldgsts || matches!(it.space(), Some(Space::Shared | Space::Generic));
    it.is_ordered() || it.opcode == Opcode::Call || it.opcode.effect() == Effect::Store && may_write
}

/// The offsets and indices of two or more loads that cover exactly `bytes` from `offset` on.
fn tile(
    loads: &BTreeMap<(Option<Reg>, i64), usize>,
    code: &[Instruction],
    base: Option<Reg>,
    offset: i64,
    bytes: u32,
) -> Option<Vec<(i64, usize)>> {
    let mut members = Vec::new();
    let mut covered = 0;
    while covered < bytes {
        let next = offset + i64::from(covered);
        let &index = loads.get(&(base, next)).filter(|&&index| covered % code[index].ty().bytes() == 0)?;
        members.push((next, index));
        covered += code[index].ty().bytes();
    }
    let indices = || members.iter().map(|&(_, index)| index);
    (members.len() > 1 && indices().max()? - indices().min()? <= MAX_DISTANCE).then_some(members)
}

/// Makes the members copies from a new wide load. Returns that, and the index before which it goes.
fn merge(cfg: &mut Cfg, code: &mut [Instruction], members: &[(i64, usize)]) -> (usize, Instruction) {
    let (lowest, leader) = members[0];
    let whole = cfg.new_reg(members.iter().map(|&(_, index)| code[index].ty().words()).sum());
    let mut wide = code[leader].clone();
    wide.results[0] = whole.into();
    wide.types[0] = bits_type(whole.into());
    for &(offset, index) in members {
        let part = whole.part((offset - lowest) as u32 / 4, code[index].ty().words());
        code[index] = copy(code[index].results[0], part.into(), code[index].origin);
    }
    (members.iter().fold(leader, |first, &(_, index)| first.min(index)), wide)
}

/// For each word, how many of its low bits are surely zero. It assumes the best, and lowers that until it holds.
fn trailing_zeros(cfg: &Cfg) -> Vec<u32> {
    let mut zeros = vec![MAX_ZEROS; cfg.words as usize];
    for _ in 0..MAX_ROUNDS {
        let mut changed = false;
        for instruction in cfg.instructions() {
            // Nothing is known of any word but the lowest.
            let each_word = [zeros_of_result(instruction, &zeros)].into_iter().chain(std::iter::repeat(0));
            for (word, known) in words_written(instruction).zip(each_word) {
                changed |= known < zeros[word];
                zeros[word] = zeros[word].min(known);
            }
        }
        if !changed {
            return zeros;
        }
    }
    vec![0; cfg.words as usize]
}

fn zeros_of_result(it: &Instruction, zeros: &[u32]) -> u32 {
    let of = |source: &Operand| match source.value {
        Value::Reg(reg) => zeros[reg.index as usize],
        Value::Imm(bits) => bits.trailing_zeros(),
        Value::Discard => MAX_ZEROS,
        _ => 0,
    };
    let each = |count: usize| it.sources.iter().take(count).map(of);
    let known = match it.opcode {
        _ if !is_plain_integer(it) || it.has(Modifier::Not) => None,
        Opcode::Lop if it.has(Modifier::And) => each(2).max(),
        Opcode::Mov | Opcode::Iadd | Opcode::Lop | Opcode::I2i => each(usize::MAX).min(),
        Opcode::Sel => each(2).min(),
        Opcode::Shl => Some(of(&it.sources[0]).saturating_add(immediate(it.sources[1]).unwrap_or(0) as u32)),
        Opcode::Imul | Opcode::Imad => it.sources.get(2).map(of).into_iter().chain([each(2).sum()]).min(),
        _ => None,
    };
    known.unwrap_or(0)
}
