//! Propagates copies, constants and parameters, folds what it can, and reuses values that were already computed.
//!
//! It only redirects reads and rewrites instructions in place; what is then unread is left for `dead`.

mod algebra;
mod known;

use std::{hash::BuildHasher, ops::Range};

use known::Known;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    asm::{
        analysis::{Definitions, Loops},
        cfg::{BlockId, Cfg, End, Site, forms::copy},
        pipeline::Context,
    },
    isa::{Effect, Instruction, Opcode, Operand, semantics::evaluate},
};

/// A value is computed again rather than kept in a register over more instructions than this.
const REUSE_DISTANCE: u32 = 1000;

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let (loops, definitions) = (Loops::new(cfg), Definitions::new(cfg));
    let known = Known::new(cfg.words);
    let mut pass =
        Simplifier { cfg, constants: &context.constants, loops, definitions, known, seen: FxHashMap::default() };
    let (mut time, mut folded_a_branch) = (0, false);
    for id in pass.loops.dominators.order.clone() {
        pass.phis(id);
        for site in pass.cfg.code_sites(id) {
            pass.instruction(site, time);
            time += 1;
        }
        folded_a_branch |= pass.end(id);
    }
    // What comes round a loop is only known now.
    pass.cfg.ids().for_each(|id| pass.phis(id));
    if folded_a_branch {
        cfg.prune();
    }
}

struct Simplifier<'a> {
    cfg: &'a mut Cfg,
    constants: &'a [Range<u64>],
    loops: Loops,
    definitions: Definitions,
    known: Known,
    /// By the hash of a computation, where and when it was last done.
    seen: FxHashMap<u64, (Site, u32)>,
}

impl Simplifier<'_> {
    fn phis(&mut self, id: BlockId) {
        for phi in &mut self.cfg[id].phis {
            phi.sources.iter_mut().for_each(|source| *source = self.known.value(*source));
            let mut others = phi.sources.iter().filter(|&&source| source != phi.results[0]);
            if let Some(&only) = others.next().filter(|&first| others.all(|other| other == first)) {
                self.known.record(phi.results[0], only);
            }
        }
    }

    fn instruction(&mut self, site: Site, time: u32) {
        let instruction = &mut self.cfg[site];
        if let Some(guard) = instruction.guard {
            match self.known.guard(guard) {
                Ok(guard) => instruction.guard = Some(guard),
                Err(true) => instruction.guard = None,
                Err(false) => *instruction = copy(Operand::DISCARD, Operand::imm(0), instruction.origin),
            }
        }
        self.known.substitute(instruction);
        let view = |cfg| algebra::View { cfg, definitions: &self.definitions, loops: &self.loops, block: site.block() };
        let mut simplest = None;
        while let Some(simpler) = view(self.cfg).rewrite(simplest.as_ref().unwrap_or(&self.cfg[site]), self.constants) {
            simplest = Some(simpler);
        }
        if let Some(simplest) = simplest {
            self.cfg[site] = simplest;
        }
        if self.definitions.is_sole_writer(&self.cfg[site]) {
            self.learn(site, time);
        }
    }

    /// Notes what the results of an unguarded instruction are equal to.
    fn learn(&mut self, site: Site, time: u32) {
        let instruction = &self.cfg[site];
        if instruction.opcode == Opcode::Mov {
            return self.known.record(instruction.results[0], instruction.sources[0]);
        }
        if instruction.opcode.effect() != Effect::Pure && instruction.opcode != Opcode::Ldc {
            return;
        }
        if let Some(values) = evaluate(instruction) {
            let results = instruction.results.iter().zip(values);
            return results.for_each(|(&result, bits)| self.known.record(result, Operand::imm(bits)));
        }
        let latest = self.seen.entry(FxBuildHasher.hash_one(computation(instruction))).or_insert((site, time));
        let (earlier, is_near) = (&self.cfg[latest.0], time - latest.1 <= REUSE_DISTANCE);
        if latest.0 != site
            && is_near
            && self.loops.dominators.dominates(latest.0.block(), site.block())
            && computation(earlier) == computation(instruction)
        {
            instruction.results.iter().zip(&earlier.results).for_each(|(&it, &same)| self.known.record(it, same));
        } else {
            *latest = (site, time);
        }
    }

    /// Whether it made a branch into a jump.
    fn end(&mut self, id: BlockId) -> bool {
        let End::Branch { guard, taken, otherwise } = self.cfg[id].end else { return false };
        let guard = self.known.guard(guard);
        self.cfg[id].end = match guard {
            Ok(guard) => End::Branch { guard, taken, otherwise },
            Err(holds) => End::Jump(if holds { taken } else { otherwise }),
        };
        guard.is_err()
    }
}

/// All that decides an instruction's results.
fn computation(it: &Instruction) -> impl std::hash::Hash + PartialEq {
    (it.opcode, &it.types, it.modifiers, &it.sources, it.results.len())
}
