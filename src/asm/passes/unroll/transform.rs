//! Writes the copies of a loop's body, and the guard that tells whether enough trips are left to run them all.

use rustc_hash::FxHashMap;

use super::induction::Induction;
use crate::{
    asm::{
        analysis::Loop,
        cfg::{
            BasicBlock, BlockId, Cfg, Terminator,
            patterns::{
                InstBuilder, copy, extended_word, immediate, integer_type, is_plain_integer, make, mask, signed,
            },
        },
    },
    isa::{Guard, Instruction, Modifier, Opcode, Operand, Type},
};

/// Replaces the loop by one of `factor` copies, each with all its tests.
pub fn with_tests(cfg: &mut Cfg, this: &Loop, factor: u32) {
    let copies = copy_body(cfg, this, factor);
    label_with_factor(cfg, this, &copies);
    let first = copies[0][&this.header];
    let last = &copies[copies.len() - 1];
    for &block in this.latches.iter().map(|latch| &last[latch]).chain(&this.preheader) {
        cfg[block].terminator.replace_successor(this.header, first);
    }
    let labels = std::mem::take(&mut cfg[this.header].labels);
    cfg[first].labels.extend(labels);
}

/// Replaces the loop by a copy for each of its trips, with no tests.
pub fn fully(cfg: &mut Cfg, this: &Loop, trips: u32, induction: &Induction) {
    let copies = copy_body(cfg, this, trips);
    copies.iter().for_each(|ids| cfg[ids[&induction.exiting]].terminator = Terminator::Jump(ids[&induction.inside]));
    cfg[copies[copies.len() - 1][&induction.exiting]].terminator = Terminator::Jump(induction.outside);
    cfg[this.preheader.expect("every loop was given a preheader")].terminator =
        Terminator::Jump(copies[0][&this.header]);
}

/// Puts before the loop another, of `factor` copies without tests, that runs while that many trips are surely left.
pub fn with_remainder(cfg: &mut Cfg, this: &Loop, factor: u32, induction: &Induction) {
    let preheader = this.preheader.expect("every loop was given a preheader");
    let copies = copy_body(cfg, this, factor);
    copies.iter().for_each(|ids| cfg[ids[&induction.exiting]].terminator = Terminator::Jump(ids[&induction.inside]));
    label_with_factor(cfg, this, &copies);
    fold_extensions(cfg, &copies, this.header, induction);

    let origin = cfg[induction.exiting].terminator_origin;
    let mut builder = InstBuilder { cfg, code: Vec::new(), ty: induction.ty, origin };
    let limit = limit(&mut builder, induction, factor);
    builder.append_to(preheader);

    // All ways out of the copies pass one block, so that lanes reconverge there and run the remaining trips together.
    let mut skipped = this.header;
    let mut finished = this.header;
    if let Terminator::Branch { guard, taken, .. } = cfg[induction.exiting].terminator
        && induction.tests_at_end
    {
        let stay = Guard { negated: guard.negated == (taken == induction.inside), ..guard };
        finished = cfg.add_before(this.header, BasicBlock::new(Terminator::Jump(this.header), origin));
        let rest = Terminator::Branch { guard: stay, taken: this.header, not_taken: induction.outside };
        skipped = cfg.add_before(this.header, BasicBlock::new(rest, origin));
        cfg[finished].code.push(induction.test.clone());
        cfg[finished].terminator = Terminator::Jump(skipped);
        cfg[preheader].code.push(copy(stay.pred.into(), Operand::imm((!stay.negated).into()), origin));
    }
    let first = copies[0][&this.header];
    let last_latch = copies[copies.len() - 1][&this.latches[0]];
    for (block, not_taken) in [(preheader, skipped), (last_latch, finished)] {
        let mut builder = InstBuilder { cfg, code: Vec::new(), ty: induction.ty, origin };
        let add = |sum, &offset| builder.value(Opcode::Iadd, &[], &[sum, offset]);
        let tested = induction.offsets.iter().fold(induction.carrier, add);
        let short_of = if induction.ascends { Modifier::Lt } else { Modifier::Gt };
        let pred =
            builder.value(Opcode::Isetp, &[short_of], &[tested, limit]).pred().expect("ISETP writes a predicate");
        builder.append_to(block);
        cfg[block].terminator = Terminator::Branch { guard: Guard { pred, negated: false }, taken: first, not_taken };
        cfg[block].terminator_origin = origin;
    }
}

/// Adds copies of the body, each leading into the next and the last to the loop's own header. Returns each one's blocks
/// by the loop's.
fn copy_body(cfg: &mut Cfg, this: &Loop, factor: u32) -> Vec<FxHashMap<BlockId, BlockId>> {
    let mut blocks = this.blocks.clone();
    blocks.sort_by_key(|&block| (block < this.header, block));
    let mut copies: Vec<FxHashMap<BlockId, BlockId>> = Vec::new();
    for _ in 0..factor {
        let add =
            |&id: &BlockId| (id, cfg.add_before(this.header, BasicBlock { labels: Vec::new(), ..cfg[id].clone() }));
        copies.push(blocks.iter().map(add).collect());
    }
    for (trip, ids) in copies.iter().enumerate() {
        let next_header = copies.get(trip + 1).map_or(this.header, |next| next[&this.header]);
        let target = |next: BlockId| if next == this.header { next_header } else { *ids.get(&next).unwrap_or(&next) };
        blocks.iter().for_each(|block| cfg[ids[block]].terminator.retarget(target));
    }
    copies
}

/// Reports learn the factor from a label.
fn label_with_factor(cfg: &mut Cfg, this: &Loop, copies: &[FxHashMap<BlockId, BlockId>]) {
    let header = &cfg[this.header];
    let name = header.labels.first().cloned().unwrap_or_else(|| format!("L{}", header.first_origin().line));
    cfg[copies[0][&this.header]].labels.push(format!("{name}$x{}", copies.len()));
}

/// A value such that a variable which is short of it takes `factor - 1` more steps without wrapping or reaching its bound.
/// If there is none, or the step is too large or the wrong way, it is the end of the type, which nothing is short of.
fn limit(builder: &mut InstBuilder, induction: &Induction, factor: u32) -> Operand {
    use Opcode::*;
    let bits = induction.ty.bits();
    let steps = u64::from(factor - 1);
    let zero = Operand::imm(0);
    let least = if induction.ty.is_signed() { 1 << (bits - 1) } else { 0 };
    let (edge, clamp) = if induction.ascends { (least, Modifier::Max) } else { (!least, Modifier::Min) };
    let edge = builder.imm(edge);
    let onward = |it: Operand| if induction.ascends { it } else { it.negate() };

    let stride = builder.value(Iadd, &[], &[onward(induction.step), zero]);
    let slack = builder.imm(u64::from(induction.includes_bound).wrapping_neg());
    let span = builder.value(Imad, &[], &[stride, builder.imm(steps), slack]);
    let nearest = builder.value(Iadd, &[], &[edge, onward(span)]);
    let bound = builder.value(Imnmx, &[clamp], &[induction.bound, nearest]);
    let limit = builder.value(Iadd, &[], &[bound, onward(span).negate()]);

    builder.ty = integer_type(bits, false);
    let excess = builder.value(Iadd, &[], &[stride, builder.imm(u64::MAX)]);
    let is_modest = builder.value(Isetp, &[Modifier::Lt], &[excess, builder.imm(mask(bits - 1) / steps)]);
    builder.value(Sel, &[], &[limit, edge, is_modest])
}

/// Since the variable does not wrap between the copies, its 64-bit multiples in them are the first copy's plus constants,
/// which can become offsets.
fn fold_extensions(cfg: &mut Cfg, copies: &[FxHashMap<BlockId, BlockId>], header: BlockId, induction: &Induction) {
    let Some(step) = induction.constant_step().filter(|_| induction.offsets.is_empty() && induction.ty.bits() == 32)
    else {
        return;
    };
    let first_value = Operand::from(cfg.new_reg(1));
    let first = &mut cfg[copies[0][&header]];
    first.code.insert(0, copy(first_value, induction.carrier, first.terminator_origin));
    for (trip, ids) in (0i64..).zip(copies).skip(1) {
        for &block in ids.values() {
            for mut it in std::mem::take(&mut cfg[block].code) {
                let Some(multiple) = multiple(&it, induction) else {
                    cfg[block].code.push(it);
                    continue;
                };
                it.sources[0] = first_value;
                let sources = [it.results[0], Operand::imm((trip * step).wrapping_mul(multiple) as u64)];
                let add = make(Opcode::Iadd, Type::S64, it.results[0], &sources, it.origin);
                cfg[block].code.extend([it, add]);
            }
        }
    }
}

/// By how much an instruction's 64-bit result grows with the variable, which it extends as the loop's test does.
fn multiple(it: &Instruction, induction: &Induction) -> Option<i64> {
    if it.guard.is_some() || it.sources.first() != Some(&induction.value) || it.regs_written().next().is_none() {
        return None;
    }
    if extended_word(it).is_some_and(|(_, ty)| ty == induction.ty) {
        return Some(1);
    }
    let is_product = matches!(it.opcode, Opcode::Imul | Opcode::Imad) && it.has(Modifier::Wide) && is_plain_integer(it);
    let factor = immediate(*it.sources.get(1)?).filter(|_| is_product && it.ty() == induction.ty)? & mask(32);
    Some(if induction.ty.is_signed() { signed(factor, 32) } else { factor as i64 })
}
