//! Advice for a launch that runs too many instructions.

use super::{NOTABLE, Tip};
use crate::{
    gpu::{Class, Pipeline},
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

pub fn doubles(case: &Case) -> Option<Tip> {
    let slower = case.gpu.peak_flops(Class::Float) / case.gpu.peak_flops(Class::Double);
    let text = format!(
        "use f32 where it is exact enough, at {} times the rate; in CUDA, 3.0 is f64 and 3.0f is not",
        figure(slower)
    );
    (case.saturated()?.unit == Unit::Pipeline(Pipeline::Fp64)).then(|| Tip::general(text))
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
