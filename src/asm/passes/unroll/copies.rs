//! Writes the copies of a loop's body, and the guard that tells whether enough trips are left to run them all.

use rustc_hash::FxHashMap;

use super::counter::Counter;
use crate::{
    asm::{
        analysis::Loop,
        cfg::{
            Block, BlockId, Cfg, End,
            forms::{Writer, copy, extended_word, immediate, integer_type, is_plain_integer, make, mask, signed},
        },
    },
    isa::{Guard, Instruction, Modifier, Opcode, Operand, Type},
};

/// Replaces the loop by one of `factor` copies, each with all its tests.
pub fn repeat(cfg: &mut Cfg, this: &Loop, factor: u32) {
    let copies = write(cfg, this, factor);
    announce(cfg, this, &copies);
    let (first, last) = (copies[0][&this.header], &copies[copies.len() - 1]);
    for &block in this.latches.iter().map(|latch| &last[latch]).chain(&this.preheader) {
        cfg[block].end.retarget(|next| if next == this.header { first } else { next });
    }
    let labels = std::mem::take(&mut cfg[this.header].labels);
    cfg[first].labels.extend(labels);
}

/// Replaces the loop by a copy for each of its trips, with no tests.
pub fn flatten(cfg: &mut Cfg, this: &Loop, trips: u32, counter: &Counter) {
    let copies = write(cfg, this, trips);
    copies.iter().for_each(|ids| cfg[ids[&counter.exit]].end = End::Jump(ids[&counter.inside]));
    cfg[copies[copies.len() - 1][&counter.exit]].end = End::Jump(counter.outside);
    cfg[this.preheader.expect("every loop was given a preheader")].end = End::Jump(copies[0][&this.header]);
}

/// Puts before the loop another, of `factor` copies without tests, that runs while so many trips are surely left.
pub fn count(cfg: &mut Cfg, this: &Loop, factor: u32, counter: &Counter) {
    let preheader = this.preheader.expect("every loop was given a preheader");
    let copies = write(cfg, this, factor);
    copies.iter().for_each(|ids| cfg[ids[&counter.exit]].end = End::Jump(ids[&counter.inside]));
    announce(cfg, this, &copies);
    fold_extensions(cfg, &copies, this.header, counter);

    let origin = cfg[counter.exit].end_origin;
    let mut writer = Writer { cfg, code: Vec::new(), ty: counter.ty, origin };
    let limit = limit(&mut writer, counter, factor);
    writer.append_to(preheader);

    // All ways out of the copies pass one block, so that lanes meet there and run the remaining trips together.
    let (mut skipped, mut finished) = (this.header, this.header);
    if let End::Branch { guard, taken, .. } = cfg[counter.exit].end
        && counter.tests_at_end
    {
        let stay = Guard { negated: guard.negated == (taken == counter.inside), ..guard };
        finished = cfg.add_before(this.header, Block::new(End::Jump(this.header), origin));
        let rest = End::Branch { guard: stay, taken: this.header, otherwise: counter.outside };
        skipped = cfg.add_before(this.header, Block::new(rest, origin));
        (cfg[finished].code, cfg[finished].end) = (vec![counter.test.clone()], End::Jump(skipped));
        cfg[preheader].code.push(copy(stay.pred.into(), Operand::imm((!stay.negated).into()), origin));
    }
    let (first, last_latch) = (copies[0][&this.header], copies[copies.len() - 1][&this.latches[0]]);
    for (block, otherwise) in [(preheader, skipped), (last_latch, finished)] {
        let mut writer = Writer { cfg, code: Vec::new(), ty: counter.ty, origin };
        let add = |sum, &lead| writer.value(Opcode::Iadd, &[], &[sum, lead]);
        let tested = counter.leads.iter().fold(counter.carrier, add);
        let short_of = if counter.ascends { Modifier::Lt } else { Modifier::Gt };
        let pred = writer.value(Opcode::Isetp, &[short_of], &[tested, limit]).pred().expect("ISETP writes a predicate");
        writer.append_to(block);
        (cfg[block].end, cfg[block].end_origin) =
            (End::Branch { guard: Guard { pred, negated: false }, taken: first, otherwise }, origin);
    }
}

/// Adds copies of the body, each leading into the next and the last to the loop's own header. Returns each one's blocks
/// by the loop's.
fn write(cfg: &mut Cfg, this: &Loop, factor: u32) -> Vec<FxHashMap<BlockId, BlockId>> {
    let mut blocks = this.blocks.clone();
    blocks.sort_by_key(|&block| (block < this.header, block));
    let mut copies: Vec<FxHashMap<BlockId, BlockId>> = Vec::new();
    for _ in 0..factor {
        let add = |&block: &BlockId| (block, cfg.add_before(this.header, cfg[block].unlabelled()));
        copies.push(blocks.iter().map(add).collect());
    }
    for (trip, ids) in copies.iter().enumerate() {
        let next_header = copies.get(trip + 1).map_or(this.header, |next| next[&this.header]);
        let target = |next: BlockId| if next == this.header { next_header } else { *ids.get(&next).unwrap_or(&next) };
        blocks.iter().for_each(|block| cfg[ids[block]].end.retarget(target));
    }
    copies
}

/// Reports learn the factor from a label.
fn announce(cfg: &mut Cfg, this: &Loop, copies: &[FxHashMap<BlockId, BlockId>]) {
    let name = cfg[this.header]
        .labels
        .first()
        .cloned()
        .unwrap_or_else(|| format!("L{}", cfg[this.header].first_origin().line));
    cfg[copies[0][&this.header]].labels.push(format!("{name}$x{}", copies.len()));
}

/// A value such that a counter which is short of it takes `factor - 1` more steps without wrapping or reaching its bound.
/// If there is none, or the step is too large or the wrong way, it is the end of the type, which nothing is short of.
fn limit(writer: &mut Writer, counter: &Counter, factor: u32) -> Operand {
    use Opcode::*;
    let (bits, steps, zero) = (counter.ty.bits(), u64::from(factor - 1), Operand::imm(0));
    let least = if counter.ty.is_signed() { 1 << (bits - 1) } else { 0 };
    let (edge, clamp) = if counter.ascends { (least, Modifier::Max) } else { (!least, Modifier::Min) };
    let (edge, onward) = (writer.imm(edge), |it: Operand| if counter.ascends { it } else { it.negate() });

    let stride = writer.value(Iadd, &[], &[onward(counter.step), zero]);
    let slack = writer.imm(u64::from(counter.includes_bound).wrapping_neg());
    let span = writer.value(Imad, &[], &[stride, writer.imm(steps), slack]);
    let nearest = writer.value(Iadd, &[], &[edge, onward(span)]);
    let bound = writer.value(Imnmx, &[clamp], &[counter.bound, nearest]);
    let limit = writer.value(Iadd, &[], &[bound, onward(span).negate()]);

    writer.ty = integer_type(bits, false);
    let excess = writer.value(Iadd, &[], &[stride, writer.imm(u64::MAX)]);
    let is_modest = writer.value(Isetp, &[Modifier::Lt], &[excess, writer.imm(mask(bits - 1) / steps)]);
    writer.value(Sel, &[], &[limit, edge, is_modest])
}

/// Since the counter does not wrap between the copies, its 64-bit multiples in them are the first copy's plus constants,
/// which can become offsets.
fn fold_extensions(cfg: &mut Cfg, copies: &[FxHashMap<BlockId, BlockId>], header: BlockId, counter: &Counter) {
    let Some(step) = counter.constant_step().filter(|_| counter.leads.is_empty() && counter.ty.bits() == 32) else {
        return;
    };
    let first_value = Operand::from(cfg.new_reg(1));
    let first = &mut cfg[copies[0][&header]];
    first.code.insert(0, copy(first_value, counter.carrier, first.end_origin));
    for (trip, ids) in (0i64..).zip(copies).skip(1) {
        for &block in ids.values() {
            let rebase = |mut it: Instruction| {
                let rest = multiple(&it, counter).map(|multiple| {
                    it.sources[0] = first_value;
                    let sources = [it.results[0], Operand::imm((trip * step).wrapping_mul(multiple) as u64)];
                    make(Opcode::Iadd, Type::S64, it.results[0], &sources, it.origin)
                });
                [it].into_iter().chain(rest)
            };
            cfg[block].code = std::mem::take(&mut cfg[block].code).into_iter().flat_map(rebase).collect();
        }
    }
}

/// By how much an instruction's 64-bit result grows with the counter, which it extends as the loop's test does.
fn multiple(it: &Instruction, counter: &Counter) -> Option<i64> {
    if it.guard.is_some() || it.sources.first() != Some(&counter.value) || it.regs_written().next().is_none() {
        return None;
    }
    if extended_word(it).is_some_and(|(_, ty)| ty == counter.ty) {
        return Some(1);
    }
    let is_product = matches!(it.opcode, Opcode::Imul | Opcode::Imad) && it.has(Modifier::Wide) && is_plain_integer(it);
    let factor = immediate(*it.sources.get(1)?).filter(|_| is_product && it.ty() == counter.ty)? & mask(32);
    Some(if counter.ty.is_signed() { signed(factor, 32) } else { factor as i64 })
}
