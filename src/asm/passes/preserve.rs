//! Keeps recursion working in code that is not allocated. There each function has registers of its own, which a deeper
//! call of the same function would overwrite, so those that are live across a call wait in the frame.

use std::mem::take;

use crate::{
    asm::{
        Level,
        allocate::{calls::live_across, spill},
        analysis::LiveRanges,
        cfg::{Cfg, words::Class},
        pipeline::Context,
    },
    isa::{Instruction, Opcode, Pred, Reg},
};

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let is_call = |it: &Instruction| it.opcode == Opcode::Call;
    if context.options.level != Level::Unallocated || cfg.is_kernel || !cfg.instructions().any(is_call) {
        return;
    }
    let places: Vec<_> = (0..cfg.words).map(Some).collect();
    let Some(live) = live_across(cfg, &LiveRanges::new(cfg), &places, context) else { return };
    let (area, spare, mut calls) = (cfg.frame_bytes, cfg.spare_register, 0usize);
    for id in cfg.ids() {
        for instruction in take(&mut cfg[id].code) {
            if !is_call(&instruction) {
                cfg[id].code.push(instruction);
                continue;
            }
            let (words, origin) = (&live[calls], instruction.origin);
            calls += 1;
            let (mut before, mut after) = (Vec::new(), Vec::new());
            for (&word, offset) in words.iter().zip((area..).step_by(4)) {
                let is_predicate = cfg.numbering.class_of(word) == Class::Predicate;
                let reg = if is_predicate { spare } else { Reg::new(word, 1) };
                before.extend(is_predicate.then(|| spill::from_predicate(reg, Pred(word), origin)));
                before.extend(spill::frame_accesses(Opcode::Stl, reg, offset, origin));
                after.extend(spill::frame_accesses(Opcode::Ldl, reg, offset, origin));
                after.extend(is_predicate.then(|| spill::to_predicate(Pred(word), reg, origin)));
            }
            cfg.frame_bytes = cfg.frame_bytes.max(area + (4 * words.len() as u32).next_multiple_of(16));
            cfg[id].code.extend(before.into_iter().chain([instruction]).chain(after));
        }
    }
}
