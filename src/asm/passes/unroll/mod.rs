//! Unrolls innermost loops, and says for every loop what it did or why not.
//!
//! It works on code that has just left single-assignment form: blocks can be copied as they are, and each value but
//! a phi's carrier still has one write to look up.

mod copies;
mod counter;

use std::{cell::LazyCell, ops::RangeInclusive};

use counter::Counter;

use crate::{
    asm::{
        LoopName,
        analysis::{Definitions, Loop, LoopId, Loops, Uniformity},
        cfg::Cfg,
        pipeline::Context,
    },
    isa::{Effect, Instruction, Opcode},
};

/// No loop grows past so many instructions.
const MOST_INSTRUCTIONS: usize = 1 << 16;
const MOST_IN_MODULE: usize = 1 << 20;
/// Getting rid of a loop is worth so many times the code that unrolling it may take.
const FLATTENING_BONUS: u32 = 3;
const MOST_DEFAULT_COPIES: u32 = 64;
/// Code this long is far beyond any instruction cache, and is unrolled only on request.
const LONGEST_DEFAULT_ROUTINE: usize = 1 << 15;

enum Plan {
    Keep,
    /// Every copy keeps its exit tests.
    Repeat(u32),
    /// Copies without exit tests, and then the loop itself for the remaining trips.
    Count(u32, Counter),
    /// A copy for each trip, and no loop.
    Flatten(u32, Counter),
}

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let loops = Loops::with_preheaders(cfg);
    for &block in &loops.irreducible {
        let message = "this cycle has several entries, so it is not treated as a loop".into();
        context.remark(cfg[block].first_origin(), message, "one of its entries");
    }
    if loops.all.is_empty() {
        return;
    }
    let (definitions, graph) = (Definitions::new(cfg), &*cfg);
    let uniformity = LazyCell::new(|| Uniformity::new(graph));
    let (mut plans, routine_length) = (Vec::new(), cfg.instructions().count());
    for (id, this) in loops.all.iter().enumerate() {
        let body = Body { cfg, definitions: &definitions, loops: &loops, id, this, routine_length };
        let (plan, message) = body.plan(context, |counter| uniformity.diverges[counter.exit]);
        context.remark(cfg[this.header].first_origin(), message, "the loop starts here");
        plans.push(plan);
    }
    drop(uniformity);
    for (this, plan) in loops.all.iter().zip(plans) {
        match plan {
            Plan::Keep => {}
            Plan::Repeat(factor) => copies::repeat(cfg, this, factor),
            Plan::Count(factor, counter) => copies::count(cfg, this, factor, &counter),
            Plan::Flatten(trips, counter) => copies::flatten(cfg, this, trips, &counter),
        }
    }
    cfg.prune();
}

/// One loop, with what is known of the code around it.
struct Body<'a> {
    cfg: &'a Cfg,
    definitions: &'a Definitions,
    loops: &'a Loops,
    id: LoopId,
    this: &'a Loop,
    routine_length: usize,
}

impl Body<'_> {
    fn code(&self) -> impl Iterator<Item = &Instruction> {
        self.this.blocks.iter().flat_map(|&block| &self.cfg[block].code)
    }

    fn plan(&self, context: &mut Context, diverges: impl Fn(&Counter) -> bool) -> (Plan, String) {
        let keep = |reason: &str| (Plan::Keep, format!("not unrolled: {reason}"));
        if !self.this.is_innermost {
            return keep("it holds another loop");
        }
        let (named, general) = self.requests(context);
        if named.is_none() && self.this.blocks.iter().any(|&block| self.cfg[block].keep_rolled) {
            return keep("it is under `.pragma \"nounroll\"`");
        }
        let is_shared =
            |it: &Instruction| it.opcode.effect() != Effect::Pure && (it.is_ordered() || it.space().is_none());
        let counter = self.counter().and_then(|counter| match self.code().find(|it| is_shared(it)) {
            Some(it) if diverges(&counter) => {
                Err(format!("lanes may leave at different trips, and must reach line {} together", it.origin.line))
            }
            _ => Ok(counter),
        });
        let factor = match (named.or(general), &counter) {
            (Some(1), _) => return keep("`--unroll` asks for 1"),
            (Some(factor), _) => factor,
            (None, Err(reason)) => return keep(reason),
            (None, Ok(counter)) => match self.default_factor(counter, context) {
                Ok(factor) => factor,
                Err(reason) => return keep(&format!("it is counted, but {reason}; `--unroll N` would unroll it")),
            },
        };
        let trips = counter.as_ref().ok().and_then(|counter| counter.trips).filter(|&trips| trips <= factor);
        let factor = trips.unwrap_or(factor);
        let length = (self.code().count() + self.this.blocks.len()) * factor as usize;
        if length > MOST_INSTRUCTIONS {
            return keep(&format!("{factor} copies would have more than {MOST_INSTRUCTIONS} instructions"));
        }
        if context.unrolled_instructions + length > MOST_IN_MODULE {
            return keep(&format!("the module's unrolled loops would have more than {MOST_IN_MODULE} instructions"));
        }
        context.unrolled_instructions += length;
        match counter {
            Ok(counter) if trips.is_some() => {
                (Plan::Flatten(factor, counter), format!("unrolled completely: its trip count is {factor}"))
            }
            Ok(counter) => {
                let message = format!(
                    "unrolled {factor} times without the exit tests between, then a loop for the remaining trips"
                );
                (Plan::Count(factor, counter), message)
            }
            Err(reason) => (Plan::Repeat(factor), format!("unrolled {factor} times with every exit test: {reason}")),
        }
    }

    /// The factors of the last `--unroll` that names this loop, and of the last one that names none.
    fn requests(&self, context: &mut Context) -> (Option<u32>, Option<u32>) {
        let (mut named, mut general) = (None, None);
        for (unroll, used) in context.options.unroll.iter().zip(&mut context.unroll_used) {
            let applies = match &unroll.name {
                LoopName::Every => true,
                LoopName::Label(label) => self.this.blocks.iter().any(|&block| self.cfg[block].labels.contains(label)),
                LoopName::Line(line) => self.lines(&context.program.source.text).contains(line),
            };
            if applies {
                *used = true;
                match unroll.name {
                    LoopName::Every => general = Some(unroll.factor),
                    _ => named = Some(unroll.factor),
                }
            }
        }
        (named, general)
    }

    /// From its label to its last instruction.
    fn lines(&self, text: &str) -> RangeInclusive<u32> {
        let first = self.cfg[self.this.header].first_origin();
        let earlier = text.get(..first.span.start as usize).unwrap_or_default().rsplit('\n').skip(1);
        let lead = earlier.take_while(|line| !line.contains(';') || line.contains(".pragma")).count() as u32;
        let ends = self.this.blocks.iter().map(|&block| self.cfg[block].end_origin.line);
        first.line.saturating_sub(lead)..=ends.fold(first.line, u32::max)
    }

    /// The factor that the GPU's own compiler would choose, or why it would leave the loop alone.
    fn default_factor(&self, counter: &Counter, context: &Context) -> Result<u32, &'static str> {
        let compiler = &context.gpu.compiler;
        let work = || self.code().filter(|it| it.opcode != Opcode::Mov);
        let slots = work().map(|it| context.slots(it)).sum::<u32>().max(1);
        if compiler.unroll == 1 {
            return Err("this GPU's compiler unrolls nothing by itself");
        } else if self.routine_length > LONGEST_DEFAULT_ROUTINE {
            return Err("the kernel is very long already");
        } else if counter.constant_step().is_none() {
            return Err("its step is not a constant");
        } else if counter.has_varying_lead() {
            return Err("its test adds a variable to the counter");
        } else if work().any(|it| it.opcode == Opcode::Call) {
            return Err("it calls a function");
        }
        let loads = work().any(|it| it.opcode.effect() == Effect::Load && it.opcode != Opcode::Ldc && !it.is_ordered());
        let most_copies = compiler.known_trips_slots / slots;
        match counter.trips {
            Some(trips) if trips <= FLATTENING_BONUS * most_copies && most_copies >= compiler.unroll => Ok(trips),
            Some(trips) if most_copies >= compiler.unroll => {
                let mut factors = (compiler.unroll..=most_copies.min(MOST_DEFAULT_COPIES)).rev();
                Ok(factors.find(|factor| trips % factor == 0).unwrap_or(compiler.unroll))
            }
            _ if slots > compiler.unrolled_slots => Err("it is long already"),
            _ if slots > compiler.unrolled_arithmetic_slots && !loads => Err("it has no loads to overlap"),
            _ => Ok(compiler.unroll),
        }
    }
}
