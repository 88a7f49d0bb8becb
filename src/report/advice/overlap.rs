//! Advice on hiding latency within one warp.

use std::ops::RangeInclusive;

use super::{NOTABLE, Tip};
use crate::{
    isa::{Effect, Instruction, Modifier, Opcode, address::Space},
    report::{LoopReport, Site, case::Case, words::figure},
    timing::{Level, Reason},
};

/// With so many loads in flight, a warp gains little from more.
const WELL_OVERLAPPED: f64 = 3.0;

/// A warp that waits for each load before it starts the next.
pub fn overlap_loads(case: &Case) -> Option<Tip> {
    let wait = case.leading_wait().filter(|_| case.stall_share(Reason::LongScoreboard) > NOTABLE)?;
    let line = wait.cause.as_ref().filter(|cause| cause.level >= Level::L1)?.line;
    let loads = case.launch.instructions.iter().filter(|site| site.line == line && site.global.loads > 0);
    let load = loads.max_by_key(|site| site.executions)?;
    let Some((inner, body)) = loop_around(case, load) else {
        return Some(Tip::at(
            line,
            format!("give each thread several elements, so that loads like line {line}'s overlap"),
        ));
    };
    if is_chased(case, load, &body) {
        let text = format!(
            "each load at line {line} needs the one before, so unrolling cannot help: follow several chains at once"
        );
        return Some(Tip::at(line, text));
    }
    if inner.loads_in_flight >= WELL_OVERLAPPED {
        return None;
    }
    let obstacle = case.kernel.code[body].iter().find(|it| keeps_order(it, case.instruction(load)));
    Some(match obstacle.map(|instruction| instruction.origin.line) {
        Some(obstacle) => {
            let text =
                format!("load the next trip's data early: line {line} cannot pass line {obstacle}, even if unrolled");
            Tip::at(obstacle, text)
        }
        None => {
            let (in_flight, factor) = (figure(inner.loads_in_flight), (2 * inner.unrolled).max(4));
            Tip::at(
                line,
                format!("overlap the loads of line {line} ({in_flight} in flight a warp): `--unroll {line}={factor}`"),
            )
        }
    })
}

/// The innermost loop that holds an instruction and takes a notable time, with the range of its code.
fn loop_around<'a>(case: &Case<'a>, site: &Site) -> Option<(&'a LoopReport, RangeInclusive<usize>)> {
    let code = &case.kernel.code;
    let ranges = case.loops.iter().filter(|it| case.share(it.warp_cycles) > NOTABLE).filter_map(|it| {
        let end = code.iter().rposition(|branch| branch.opcode == Opcode::Bra && branch.target() == Some(it.header))?;
        Some((it, it.header as usize..=end))
    });
    ranges.filter(|(_, body)| body.contains(&(site.pc as usize))).max_by_key(|(it, _)| it.header)
}

/// Whether the assembler may not move the load ahead of the instruction.
fn keeps_order(instruction: &Instruction, load: &Instruction) -> bool {
    let may_alias = matches!(instruction.space(), Some(Space::Global | Space::Generic)) && !load.has(Modifier::Nc);
    instruction.is_ordered() || instruction.opcode.effect() == Effect::Store && may_alias
}

/// Whether the load's address comes from what it loaded a trip before.
fn is_chased(case: &Case, load: &Site, body: &RangeInclusive<usize>) -> bool {
    let (code, pc) = (&case.kernel.code, load.pc as usize);
    let mut loaded: Vec<u32> = code[pc].regs_written().flat_map(|reg| reg.range()).collect();
    for instruction in code[pc + 1..=*body.end()].iter().chain(&code[*body.start()..=pc]) {
        let depends = instruction.regs_read().flat_map(|reg| reg.range()).any(|word| loaded.contains(&word));
        if depends && instruction.origin.line == load.line && instruction.space().is_some() {
            return true;
        }
        for word in instruction.regs_written().flat_map(|reg| reg.range()) {
            loaded.retain(|&other| other != word);
            loaded.extend(depends.then_some(word));
        }
    }
    false
}

pub fn chains(case: &Case) -> Option<Tip> {
    let wait = case.leading_wait()?;
    let cause = wait.cause.as_ref().filter(|cause| matches!(cause.level, Level::Pipeline | Level::Shared))?;
    let text =
        format!("put independent work between lines {} and {}, such as a second element's", cause.line, wait.line);
    Some(Tip::at(cause.line, text))
}
