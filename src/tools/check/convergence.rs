//! Finds barriers and warp-level instructions that the lanes they name do not reach.

use super::findings::{self, Findings, Kind};
use crate::{
    diagnostic::Diagnostic,
    emu::{WarpView, numbered},
    isa::{Instruction, Opcode, Pc},
    trace::{LaneMask, lanes_of},
};

pub fn names_lanes(instruction: &Instruction) -> bool {
    use Opcode::*;
    matches!(instruction.opcode, Shfl | Vote | Match | Redux | Elect | Warpsync | Bar)
}

/// The lanes that one lane names at the warp's next instruction.
pub fn members(view: &WarpView, instruction: &Instruction, lane: usize) -> LaneMask {
    match instruction.sources.last() {
        Some(mask) if instruction.opcode != Opcode::Bar => {
            LaneMask::from(view.word(mask.value, 0, lane)) << (lane / 32 * 32)
        }
        _ => view.live(),
    }
}

struct Wait {
    pc: Pc,
    lanes: LaneMask,
    named: LaneMask,
}

/// One warp's lanes that wait for others.
#[derive(Default)]
pub struct Waits(Vec<Wait>);

impl Waits {
    /// After `lanes`, which named `members` each, have run an instruction that [`names_lanes`].
    pub fn note(
        &mut self,
        view: &WarpView,
        pc: Pc,
        lanes: LaneMask,
        members: &[LaneMask; 64],
        findings: &mut Findings,
    ) {
        let launch = view.launch();
        if let Some(lane) = lanes_of(lanes).find(|&lane| members[lane] >> lane & 1 == 0) {
            findings.add(&launch, Kind::Convergence, [pc, pc], || {
                let label = format!(
                    "{} runs this with the mask {:#010x}",
                    findings::thread(view, lane),
                    members[lane] >> (lane / 32 * 32)
                );
                launch.point_at(Diagnostic::error("a lane is not in its own member mask"), pc, label)
            });
        }
        let blocked = view.blocked();
        self.0.retain(|wait| wait.lanes & blocked & !lanes != 0);
        if lanes & blocked != 0 {
            self.0.push(Wait { pc, lanes, named: lanes_of(lanes).fold(0, |all, lane| all | members[lane]) });
        }
    }

    /// Lanes that are waited for and go straight to their exit have only returned early, which PTX allows. Those that
    /// did work on the way, `worked`, have gone round the instruction.
    pub fn note_exit(&mut self, view: &WarpView, pc: Pc, worked: LaneMask, findings: &mut Findings) {
        let launch = view.launch();
        for wait in self.0.drain(..).filter(|wait| wait.named & worked != 0) {
            findings.add(&launch, Kind::Convergence, [wait.pc, wait.pc], || {
                let is_barrier = launch.kernel.code[wait.pc as usize].opcode == Opcode::Bar;
                let (message, cure) = match is_barrier {
                    true => ("part of a warp goes round a barrier", "move the barrier out of the divergent code"),
                    false => ("lanes named in the member mask never come", "name only the lanes that take this path"),
                };
                let first = findings::thread(view, wait.lanes.trailing_zeros() as usize);
                let waiting = format!("{} wait here, the first of them {first}", numbered("lane", wait.lanes));
                let diagnostic = launch.point_at(Diagnostic::error(message).help(cure), wait.pc, waiting);
                launch.point_at(
                    diagnostic,
                    pc,
                    format!("{} exit without having been there", numbered("lane", wait.named & worked)),
                )
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
