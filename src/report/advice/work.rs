//! Advice for a launch that runs too many instructions.

use super::{NOTABLE, Tip};
use crate::{
    gpu::{Class, Pipeline},
    isa::{Instruction, Opcode, Type},
    report::{
        case::Case,
        counts::ratio,
        words::{figure, percent},
    },
    timing::Unit,
};

/// A line that takes so many instructions may have a cheaper form.
const LONG_LINE: f64 = 4.0;
/// The counter and the branch are a notable part of a loop that is no longer than this.
const SHORT_LOOP: f64 = 16.0;

/// f64 that saturates its pipeline, or that much of the work goes on converting to and from.
pub fn doubles(case: &Case) -> Option<Tip> {
    let slower = case.gpu.peak_flops(Class::Float) / case.gpu.peak_flops(Class::Double);
    let text = format!(
        "use f32 where it is exact enough, at {} times the rate; in CUDA, 3.0 is f64 and 3.0f is not",
        figure(slower)
    );
    let converts = |it: &Instruction| it.opcode == Opcode::F2f && it.types.contains(&Type::F64);
    let is_saturated = case.saturated().is_some_and(|load| load.unit == Unit::Pipeline(Pipeline::Fp64));
    (is_saturated || share_of_slots(case, converts) > NOTABLE / 4.0).then(|| Tip::general(text))
}

/// Once a compiler has unrolled a loop, no single line of it stands out.
pub fn divisions(case: &Case) -> Option<Tip> {
    let divides = |it: &Instruction| matches!(it.opcode, Opcode::Fdiv | Opcode::Idiv | Opcode::Irem);
    let sites = case.launch.instructions.iter().rev().filter(|site| divides(case.instruction(site)));
    let (line, share) = (sites.max_by_key(|site| site.executions)?.line, share_of_slots(case, divides));
    let text = format!(
        "divisions like line {line}'s take {} of the instructions: multiply by a reciprocal, or divide by a power of two",
        percent(share)
    );
    (share > NOTABLE).then(|| Tip::at(line, text))
}

fn share_of_slots(case: &Case, is_counted: impl Fn(&Instruction) -> bool) -> f64 {
    let shares = case.shares_of(Unit::Issue, |site| is_counted(case.instruction(site)));
    shares.into_iter().find_map(|(is_counted, share)| is_counted.then_some(share)).unwrap_or(0.0)
}

/// The line that takes the most of the saturated pipeline, or of the issue slots.
pub fn costly_line(case: &Case) -> Option<Tip> {
    let unit = case.saturated()?.unit;
    let (line, share) = *case.shares_of(unit, |site| site.line).first()?;
    let site = case.launch.line(line).filter(|_| share > NOTABLE / 4.0)?;
    let (is_notable, share, length) =
        (share >= NOTABLE, percent(share), ratio(site.warp_instructions, site.executions));
    let text = match unit {
        _ if length >= LONG_LINE => {
            format!(
                "find a cheaper form of line {line}: it takes {} instructions, and {share} of this work",
                figure(length)
            )
        }
        Unit::Pipeline(pipeline) if is_notable => {
            format!("do less on the {pipeline} pipeline: line {line} takes the most of it, {share}")
        }
        _ => return None,
    };
    Some(Tip::at(line, text))
}

pub fn hot_loop(case: &Case) -> Option<Tip> {
    let hot = case.loops.iter().filter(|it| case.share(it.warp_cycles) > 2.0 * NOTABLE).max_by_key(|it| it.trips)?;
    let (place, length) = (hot.place(), figure(hot.instructions_per_trip));
    matches!(case.saturated()?.unit, Unit::Issue | Unit::Pipeline(Pipeline::Alu | Pipeline::Branch | Pipeline::Scalar))
        .then(|| {
            Tip::general(if hot.unrolled == 1 && hot.instructions_per_trip <= SHORT_LOOP {
                format!("share the counter and the branch of {place} among trips: `--unroll {}=4`", hot.last_line)
            } else {
                format!("shorten the loop at {place}: it runs {length} instructions a trip")
            })
        })
}
