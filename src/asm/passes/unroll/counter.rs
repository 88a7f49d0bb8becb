//! Recognises a counted loop: one whose only exit compares a steadily moving value with a fixed one.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Body;
use crate::{
    asm::cfg::{
        BlockId, End,
        forms::{as_copy, comparison, immediate, integer_type, is_plain_integer, mask, signed},
        words::{indices, named, words_read, words_written},
    },
    isa::{Effect, Instruction, Modifier, Opcode, Operand, Type},
};

pub struct Counter {
    /// The block that tests it, and its successors inside and outside the loop.
    pub exit: BlockId,
    pub inside: BlockId,
    pub outside: BlockId,
    pub test: Instruction,
    /// Its value in a trip, and the register that brings that to the header.
    pub value: Operand,
    pub carrier: Operand,
    /// What each trip adds to it.
    pub step: Operand,
    /// What is added to the value for the test; nothing counts as added if the next value is tested at the very end.
    pub leads: SmallVec<[Operand; 2]>,
    pub tests_at_end: bool,
    /// The loop surely goes on while the tested value is short of the bound, as numbers of this type.
    pub bound: Operand,
    pub ty: Type,
    pub ascends: bool,
    pub includes_bound: bool,
    /// How many trips start, if constants alone decide that.
    pub trips: Option<u32>,
}

impl Counter {
    pub fn constant_step(&self) -> Option<i64> {
        immediate(self.step).map(|bits| signed(bits, self.ty.bits()))
    }

    /// Whether the test adds something to it that is known only at run time.
    pub fn has_varying_lead(&self) -> bool {
        self.leads.iter().any(|&lead| immediate(lead).is_none())
    }

    /// The trips up to and with the first whose test fails, unless the tested value wraps round before then.
    fn trips_from(&self, first: u64, goes_on: Modifier) -> Option<u32> {
        let bits = self.ty.bits();
        let number = |it: u64| if self.ty.is_signed() { signed(it, bits).into() } else { i128::from(it & mask(bits)) };
        let (first, bound, step) = (number(first), number(immediate(self.bound)?), i128::from(self.constant_step()?));
        let distance = (bound - first) * step.signum() + i128::from(self.includes_bound);
        let passed = (distance.max(0) + step.abs() - 1).checked_div(step.abs())?;
        let last = first + passed * step;
        let is_exact = number(last as u64) == last && (goes_on != Modifier::Ne || last == bound);
        u32::try_from(passed + 1).ok().filter(|_| is_exact)
    }
}

impl Body<'_> {
    /// The loop's counter, or why it has none.
    pub(super) fn counter(&self) -> Result<Counter, String> {
        let leaves = |&block: &BlockId| self.cfg[block].end.successors().iter().any(|&next| !self.holds(next));
        let exits: Vec<_> = self.this.blocks.iter().copied().filter(leaves).collect();
        let line = |exit: BlockId| self.cfg[exit].end_origin.line;
        if let [exit] = exits[..]
            && let Some(counter) = [false, true].into_iter().find_map(|swapped| self.counter_at(exit, swapped))
        {
            return Ok(counter);
        }
        Err(match (self.load_that_decides(&exits), &exits[..]) {
            (Some((exit, load)), _) => {
                format!("the exit at line {} depends on the load at line {load}, so loads cannot overlap", line(exit))
            }
            (_, []) => "it has no exit".into(),
            (_, &[exit]) => format!("the exit at line {} does not test a counter in every trip", line(exit)),
            (_, &[first, second, ..]) => format!("it can be left at line {} and at line {}", line(first), line(second)),
        })
    }

    fn holds(&self, block: BlockId) -> bool {
        self.loops.contains(self.id, block)
    }

    fn counter_at(&self, exit: BlockId, swapped: bool) -> Option<Counter> {
        let (End::Branch { guard, taken, otherwise }, &[latch]) = (self.cfg[exit].end, &self.this.latches[..]) else {
            return None;
        };
        let (inside, outside) = if self.holds(taken) { (taken, otherwise) } else { (otherwise, taken) };
        let test = self.computed(guard.pred.into()).filter(|it| it.sources.len() == 2 && is_plain_integer(it))?;
        let (tested, bound) = (test.sources[usize::from(swapped)], test.sources[usize::from(!swapped)]);
        let (mut value, mut leads) = (tested, SmallVec::<[Operand; 2]>::new());
        while let Some((moving, fixed)) = self.sum(value).filter(|_| leads.len() < 2) {
            value = moving;
            leads.push(fixed);
        }
        let (carrier, next) = self.carried(value, latch)?;
        let (_, step) = self.sum(next).filter(|&(from, _)| from == value)?;
        if !self.is_invariant(bound)
            || !self.loops.dominators.dominates(exit, latch)
            || self.cfg[latch].end.guard().is_some()
        {
            return None;
        }

        let bits = test.ty().bits();
        let direction = immediate(step).map(|step| signed(step, bits) > 0);
        let goes_on = goes_on(test, swapped, guard.negated == (inside == taken))?;
        let ascends = match goes_on {
            Modifier::Lt | Modifier::Le => true,
            Modifier::Gt | Modifier::Ge => false,
            Modifier::Ne => direction.unwrap_or(!step.negated),
            _ => return None,
        };
        let only_copies = self.cfg[latch].code.iter().all(|it| it.opcode == Opcode::Mov);
        let tests_at_end = tested == next && inside == latch && only_copies && self.is_carrier_block(latch);
        let mut counter = direction.is_none_or(|direction| direction == ascends).then(|| Counter {
            exit,
            inside,
            outside,
            test: test.clone(),
            value,
            carrier,
            step,
            leads: if tests_at_end { SmallVec::new() } else { leads.clone() },
            tests_at_end,
            bound,
            ty: integer_type(bits, goes_on == Modifier::Ne || test.ty().is_signed()),
            ascends,
            includes_bound: matches!(goes_on, Modifier::Le | Modifier::Ge),
            trips: None,
        })?;
        counter.trips = self.first_tested(carrier, &leads).and_then(|first| counter.trips_from(first, goes_on));
        Some(counter)
    }

    /// What the first trip tests, if that is a constant.
    fn first_tested(&self, carrier: Operand, leads: &[Operand]) -> Option<u64> {
        let start = self.cfg[self.this.preheader?].code.iter().rfind(|it| it.results.first() == Some(&carrier))?;
        let start = immediate(start.sources[0]).filter(|_| start.opcode == Opcode::Mov)?;
        leads.iter().try_fold(start, |sum, &lead| Some(sum.wrapping_add(immediate(lead)?)))
    }

    /// Whether the block writes nothing but the carriers that the header reads, so that running it on the way out is
    /// harmless.
    fn is_carrier_block(&self, block: BlockId) -> bool {
        let arrivals = self.cfg[self.this.header].code.iter().map_while(as_copy);
        let carriers: FxHashSet<usize> = arrivals.flat_map(|(_, from)| indices(from)).collect();
        self.cfg[block].code.iter().flat_map(words_written).all(|word| carriers.contains(&word))
    }

    /// The instruction in the loop that computes a value.
    fn computed(&self, operand: Operand) -> Option<&Instruction> {
        let (site, instruction) = self.definitions.instruction(self.cfg, operand)?;
        self.holds(site.block()).then_some(instruction)
    }

    fn is_invariant(&self, operand: Operand) -> bool {
        let mut sites = named(operand).into_iter().flat_map(indices).filter_map(|word| self.definitions.site(word));
        sites.all(|site| !self.holds(site.block()))
    }

    /// The moving and the fixed term of a sum.
    fn sum(&self, operand: Operand) -> Option<(Operand, Operand)> {
        let sum = self.computed(operand).filter(|it| it.opcode == Opcode::Iadd && is_plain_integer(it))?;
        let [a, b] = sum.sources[..] else { return None };
        [(a, b), (b, a)].into_iter().find(|&(moving, fixed)| moving.is_plain() && self.is_invariant(fixed))
    }

    /// For a value that the header takes from a carrier: the carrier, and what the latch puts in it.
    fn carried(&self, value: Operand, latch: BlockId) -> Option<(Operand, Operand)> {
        let (site, arrival) = self.definitions.instruction(self.cfg, value)?;
        let (_, carrier) = as_copy(arrival).filter(|_| site.block() == self.this.header)?;
        let (_, next) = self.cfg[latch].code.iter().filter_map(as_copy).find(|&(to, _)| to == carrier)?;
        Some((carrier.into(), next.into()))
    }

    /// An exit whose guard depends on a load in the loop, and the load's line.
    fn load_that_decides(&self, exits: &[BlockId]) -> Option<(BlockId, u32)> {
        let mut writers: FxHashMap<usize, Vec<&Instruction>> = FxHashMap::default();
        self.code().for_each(|it| words_written(it).for_each(|word| writers.entry(word).or_default().push(it)));
        exits.iter().find_map(|&exit| {
            let mut pending = vec![self.cfg[exit].end.guard()?.pred.0 as usize];
            while let Some(word) = pending.pop() {
                for writer in writers.remove(&word).unwrap_or_default() {
                    if matches!(writer.opcode.effect(), Effect::Load | Effect::Atomic) {
                        return Some((exit, writer.origin.line));
                    }
                    pending.extend(words_read(writer));
                }
            }
            None
        })
    }
}

/// How the counter compares with the bound while the loop goes on.
fn goes_on(test: &Instruction, swapped: bool, inverted: bool) -> Option<Modifier> {
    let [written, inverse, _] = comparison(test)?;
    let oriented = Instruction::new(Opcode::Isetp, &[], &[], &[]).with(if inverted { inverse } else { written });
    comparison(&oriented).map(|[same, _, mirrored]| if swapped { mirrored } else { same })
}
