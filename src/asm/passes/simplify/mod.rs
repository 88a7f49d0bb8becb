//! Copy and constant propagation, constant folding and value numbering, in one walk.
//!
//! It only redirects reads and rewrites instructions in place; what is then unread is left for DCE.

mod algebra;
mod copies;

use std::{hash::BuildHasher, ops::Range};

use copies::Copies;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    asm::{
        analysis::{Definitions, Loops},
        cfg::{BlockId, Cfg, Position, Terminator, patterns::copy},
        context::PassContext,
    },
    isa::{Effect, Instruction, Opcode, Operand, semantics::evaluate},
};

/// A value is computed again rather than kept in a register over more instructions than this.
const REUSE_DISTANCE: u32 = 1000;

pub fn run(cfg: &mut Cfg, context: &mut PassContext) {
    let loops = Loops::new(cfg);
    let definitions = Definitions::new(cfg);
    let copies = Copies::new(cfg.words);
    let mut pass =
        Simplifier { cfg, constants: &context.constants, loops, definitions, copies, seen: FxHashMap::default() };
    let mut time = 0;
    let mut folded_a_branch = false;
    for id in pass.loops.dominators.order.clone() {
        pass.phis(id);
        for position in pass.cfg.code_positions(id) {
            pass.instruction(position, time);
            time += 1;
        }
        folded_a_branch |= pass.terminator(id);
    }
    // What comes round a loop is only known now.
    pass.cfg.ids().for_each(|id| pass.phis(id));
    if folded_a_branch {
        cfg.relayout();
    }
}

struct Simplifier<'a> {
    cfg: &'a mut Cfg,
    constants: &'a [Range<u64>],
    loops: Loops,
    definitions: Definitions,
    copies: Copies,
    /// By the hash of a computation, where and when it was last done.
    seen: FxHashMap<u64, (Position, u32)>,
}

impl Simplifier<'_> {
    fn phis(&mut self, id: BlockId) {
        for phi in &mut self.cfg[id].phis {
            phi.sources.iter_mut().for_each(|source| *source = self.copies.value(*source));
            let mut others = phi.sources.iter().filter(|&&source| source != phi.results[0]);
            if let Some(&only) = others.next().filter(|&first| others.all(|other| other == first)) {
                self.copies.record(phi.results[0], only);
            }
        }
    }

    fn instruction(&mut self, position: Position, time: u32) {
        let instruction = &mut self.cfg[position];
        if let Some(guard) = instruction.guard {
            match self.copies.guard(guard) {
                Ok(guard) => instruction.guard = Some(guard),
                Err(true) => instruction.guard = None,
                Err(false) => *instruction = copy(Operand::DISCARD, Operand::imm(0), instruction.origin),
            }
        }
        self.copies.substitute(instruction);
        let rewriter =
            |cfg| algebra::Rewriter { cfg, definitions: &self.definitions, loops: &self.loops, block: position.block };
        let mut simplest = None;
        while let Some(simpler) =
            rewriter(self.cfg).rewrite(simplest.as_ref().unwrap_or(&self.cfg[position]), self.constants)
        {
            simplest = Some(simpler);
        }
        if let Some(simplest) = simplest {
            self.cfg[position] = simplest;
        }
        if self.definitions.is_only_definition(&self.cfg[position]) {
            self.learn(position, time);
        }
    }

    /// Notes what the results of an unguarded instruction are equal to.
    fn learn(&mut self, position: Position, time: u32) {
        let instruction = &self.cfg[position];
        if instruction.opcode == Opcode::Mov {
            return self.copies.record(instruction.results[0], instruction.sources[0]);
        }
        if instruction.opcode.effect() != Effect::Pure && instruction.opcode != Opcode::Ldc {
            return;
        }
        if let Some(values) = evaluate(instruction) {
            let results = instruction.results.iter().zip(values);
            return results.for_each(|(&result, bits)| self.copies.record(result, Operand::imm(bits)));
        }
        let latest = self.seen.entry(FxBuildHasher.hash_one(computation(instruction))).or_insert((position, time));
        let earlier = &self.cfg[latest.0];
        let is_near = time - latest.1 <= REUSE_DISTANCE;
        if latest.0 != position
            && is_near
            && self.loops.dominators.dominates(latest.0.block, position.block)
            && computation(earlier) == computation(instruction)
        {
            instruction.results.iter().zip(&earlier.results).for_each(|(&it, &same)| self.copies.record(it, same));
        } else {
            *latest = (position, time);
        }
    }

    /// Whether it made a branch into a jump.
    fn terminator(&mut self, id: BlockId) -> bool {
        let Terminator::Branch { guard, taken, not_taken } = self.cfg[id].terminator else { return false };
        let guard = self.copies.guard(guard);
        self.cfg[id].terminator = match guard {
            Ok(guard) => Terminator::Branch { guard, taken, not_taken },
            Err(holds) => Terminator::Jump(if holds { taken } else { not_taken }),
        };
        guard.is_err()
    }
}

/// All that decides an instruction's results.
fn computation(it: &Instruction) -> impl std::hash::Hash + PartialEq {
    (it.opcode, &it.types, it.modifiers, &it.sources, it.results.len())
}
