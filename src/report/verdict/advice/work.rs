//! Advice for a launch that runs too many instructions.

use super::tip::{Flag, NOTABLE, Tip};
use crate::{
    gpu::{Class, Pipeline},
    isa::{Instruction, Opcode, Type},
    report::{
        counts::ratio,
        model::LoopReport,
        resources::{Resource, Utilisation},
        verdict::facts::Facts,
        words::{figure, percent},
    },
    timing::Unit,
};

/// A line that takes this many instructions may have a cheaper form.
const LONG_LINE: f64 = 4.0;
/// The counter and the branch are a notable part of a loop that is no longer than this.
const SHORT_LOOP: f64 = 16.0;

/// f64 that saturates its pipeline, or that much of the work goes on converting to and from.
pub fn doubles(facts: &Facts, saturated: Option<Utilisation>) -> Option<Tip> {
    let speed_up = figure(facts.gpu.peak_flops(Class::Float) / facts.gpu.peak_flops(Class::Double));
    let text =
        format!("use f32 where it is exact enough, at {speed_up} times the rate; in CUDA, 3.0 is f64 and 3.0f is not");
    let converts = |it: &Instruction| it.opcode == Opcode::F2f && it.types.contains(&Type::F64);
    let is_saturated = unit_of(saturated) == Some(Unit::Pipeline(Pipeline::Fp64));
    (is_saturated || share_of_slots(facts, converts) > NOTABLE / 4.0).then(|| Tip::new(text))
}

/// Once a compiler has unrolled a loop, no single line of it stands out.
pub fn divisions(facts: &Facts, _: Option<Utilisation>) -> Option<Tip> {
    let divides = |it: &Instruction| matches!(it.opcode, Opcode::Fdiv | Opcode::Idiv | Opcode::Irem);
    let sites = facts.launch.instructions.iter().rev().filter(|site| divides(facts.instruction(site)));
    let line = sites.max_by_key(|site| site.executions)?.line;
    let share = share_of_slots(facts, divides);
    let text = format!(
        "divisions like line {line}'s take {} of the instructions: multiply by a reciprocal, or divide by a power of two",
        percent(share)
    );
    (share > NOTABLE).then(|| Tip::new(text).at(line))
}

fn share_of_slots(facts: &Facts, is_counted: impl Fn(&Instruction) -> bool) -> f64 {
    let shares = facts.shares_of(Unit::Issue, |site| is_counted(facts.instruction(site)));
    shares.into_iter().find(|&(is_counted, _)| is_counted).map_or(0.0, |(_, share)| share)
}

fn unit_of(saturated: Option<Utilisation>) -> Option<Unit> {
    match saturated?.resource {
        Resource::Unit(unit) => Some(unit),
        _ => None,
    }
}

/// The line that takes the most of the saturated pipeline, or of the issue slots.
pub fn costly_line(facts: &Facts, saturated: Option<Utilisation>) -> Option<Tip> {
    let unit = unit_of(saturated)?;
    let (line, share) = *facts.shares_of(unit, |site| site.line).first()?;
    let site = facts.launch.line(line)?;
    let length = ratio(site.warp_instructions, site.executions);
    let text = match unit {
        _ if length >= LONG_LINE && share > NOTABLE / 4.0 => format!(
            "find a cheaper form of line {line}: it takes {} instructions, and {} of this work",
            figure(length),
            percent(share)
        ),
        Unit::Pipeline(pipeline) if share >= NOTABLE => {
            format!("do less on the {pipeline} pipeline: line {line} takes the most of it, {}", percent(share))
        }
        _ => return None,
    };
    Some(Tip::new(text).at(line))
}

/// The loop that takes most of the time, if the saturated unit also runs counters and branches.
fn main_loop<'a>(facts: &Facts<'a>, saturated: Option<Utilisation>) -> Option<&'a LoopReport> {
    let (Unit::Issue | Unit::Pipeline(Pipeline::Alu | Pipeline::Branch | Pipeline::Scalar)) = unit_of(saturated)?
    else {
        return None;
    };
    facts.timing.loops.iter().filter(|it| facts.share(it.warp_cycles) > 2.0 * NOTABLE).max_by_key(|it| it.trips)
}

fn is_short(it: &LoopReport) -> bool {
    it.unrolled == 1 && it.instructions_per_trip <= SHORT_LOOP
}

pub fn unroll_loop(facts: &Facts, saturated: Option<Utilisation>) -> Option<Tip> {
    let short = main_loop(facts, saturated).filter(|it| is_short(it))?;
    let text = format!("unroll the loop at {}, so that several trips share its counter and its branch", short.place());
    Some(Tip::new(text).with(Flag::Unroll { line: short.last_line, factor: 4 }))
}

pub fn hot_loop(facts: &Facts, saturated: Option<Utilisation>) -> Option<Tip> {
    let hot = main_loop(facts, saturated).filter(|it| !is_short(it))?;
    let length = figure(hot.instructions_per_trip);
    Some(Tip::new(format!("shorten the loop at {}: it runs {length} instructions a trip", hot.place())))
}
