//! Recognises a counted loop: one whose only exit compares an induction variable with an invariant bound.

use smallvec::SmallVec;

use super::body::LoopBody;
use crate::{
    asm::cfg::{
        BlockId, Terminator,
        patterns::{comparison, immediate, integer_type, inverse, is_plain_integer, mask, mirrored, signed},
    },
    isa::{Instruction, Modifier, Opcode, Operand, Type},
};

/// The induction variable that a loop's exit tests.
pub struct Induction {
    /// The block that tests it, and its successors inside and outside the loop.
    pub exiting: BlockId,
    pub inside: BlockId,
    pub outside: BlockId,
    pub test: Instruction,
    /// Its value in a trip, and the register that brings that to the header.
    pub value: Operand,
    pub carrier: Operand,
    pub step: Operand,
    /// What is added to the value for the test; nothing counts as added if the next value is tested at the very end.
    pub offsets: SmallVec<[Operand; 2]>,
    pub tests_at_end: bool,
    /// The loop surely goes on while the tested value is short of the bound, as numbers of this type.
    pub bound: Operand,
    pub ty: Type,
    pub ascends: bool,
    pub includes_bound: bool,
    /// The trip count, if it is a constant.
    pub trips: Option<u32>,
}

impl Induction {
    /// The loop's, or why it is not counted.
    pub fn of(body: &LoopBody) -> Result<Self, String> {
        let exits = |&block: &BlockId| body.cfg[block].terminator.successors().iter().any(|&next| !body.contains(next));
        let exiting: Vec<_> = body.this.blocks.iter().copied().filter(exits).collect();
        if let [block] = exiting[..]
            && let Some(induction) = (0..2).find_map(|source| Self::tested_at(body, block, source))
        {
            return Ok(induction);
        }
        let line = |block: BlockId| body.cfg[block].terminator_origin.line;
        Err(match (body.exit_on_load(&exiting), &exiting[..]) {
            (Some((exit, load)), _) => {
                format!("the exit at line {} depends on the load at line {load}, so loads cannot overlap", line(exit))
            }
            (_, []) => "it has no exit".into(),
            (_, &[exit]) => format!("the exit at line {} does not test a counter in every trip", line(exit)),
            (_, &[first, second, ..]) => format!("it can be left at line {} and at line {}", line(first), line(second)),
        })
    }

    /// The variable in one source of the comparison that `exiting` branches on.
    fn tested_at(body: &LoopBody, exiting: BlockId, source: usize) -> Option<Self> {
        let Terminator::Branch { guard, taken, not_taken } = body.cfg[exiting].terminator else { return None };
        let [latch] = body.this.latches[..] else { return None };
        let (inside, outside) = if body.contains(taken) { (taken, not_taken) } else { (not_taken, taken) };
        let test = body.definition(guard.pred.into()).filter(|it| it.sources.len() == 2 && is_plain_integer(it))?;
        let bound = test.sources[1 - source];
        let mut value = test.sources[source];
        let mut offsets = SmallVec::<[Operand; 2]>::new();
        while let Some((varying, invariant)) = body.as_sum(value).filter(|_| offsets.len() < 2) {
            value = varying;
            offsets.push(invariant);
        }
        let (carrier, next) = body.as_phi(value, latch)?;
        let (_, step) = body.as_sum(next).filter(|&(from, _)| from == value)?;
        let is_tested_every_trip =
            body.loops.dominators.dominates(exiting, latch) && body.cfg[latch].terminator.guard().is_none();

        // How the variable compares with the bound while the loop goes on.
        let mut condition = comparison(test)?;
        if guard.negated == (inside == taken) {
            condition = inverse(condition);
        }
        if source == 1 {
            condition = mirrored(condition);
        }
        let bits = test.ty().bits();
        let step_ascends = immediate(step).map(|step| signed(step, bits) > 0);
        let ascends = match condition {
            Modifier::Lt | Modifier::Le => true,
            Modifier::Gt | Modifier::Ge => false,
            Modifier::Ne => step_ascends.unwrap_or(!step.negated),
            _ => return None,
        };
        if !is_tested_every_trip || !body.is_invariant(bound) || step_ascends == Some(!ascends) {
            return None;
        }

        let first_tested = first_tested(body, carrier, &offsets);
        let tests_at_end = test.sources[source] == next && inside == latch && body.only_fills_carriers(latch);
        let mut induction = Self {
            exiting,
            inside,
            outside,
            test: test.clone(),
            value,
            carrier,
            step,
            offsets: if tests_at_end { SmallVec::new() } else { offsets },
            tests_at_end,
            bound,
            ty: integer_type(bits, condition == Modifier::Ne || test.ty().is_signed()),
            ascends,
            includes_bound: matches!(condition, Modifier::Le | Modifier::Ge),
            trips: None,
        };
        induction.trips = first_tested.and_then(|first| induction.trips_from(first, condition));
        Some(induction)
    }

    pub fn constant_step(&self) -> Option<i64> {
        immediate(self.step).map(|bits| signed(bits, self.ty.bits()))
    }

    /// The trips up to and with the first whose test fails, unless the tested value wraps round before then.
    fn trips_from(&self, first: u64, condition: Modifier) -> Option<u32> {
        let bits = self.ty.bits();
        let number = |it: u64| if self.ty.is_signed() { signed(it, bits).into() } else { i128::from(it & mask(bits)) };
        let bound = number(immediate(self.bound)?);
        let step = i128::from(self.constant_step()?);
        let distance = (bound - number(first)) * step.signum() + i128::from(self.includes_bound);
        let passed = (distance.max(0) + step.abs() - 1).checked_div(step.abs())?;
        let last = number(first) + passed * step;
        let is_exact = number(last as u64) == last && (condition != Modifier::Ne || last == bound);
        u32::try_from(passed + 1).ok().filter(|_| is_exact)
    }
}

/// What the first trip tests, if that is a constant.
fn first_tested(body: &LoopBody, carrier: Operand, offsets: &[Operand]) -> Option<u64> {
    let start = body.cfg[body.this.preheader?].code.iter().rfind(|it| it.results.first() == Some(&carrier))?;
    let start = immediate(start.sources[0]).filter(|_| start.opcode == Opcode::Mov)?;
    offsets.iter().try_fold(start, |sum, &offset| Some(sum.wrapping_add(immediate(offset)?)))
}
