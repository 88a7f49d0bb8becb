//! Runs a launch, and takes each step to the checks that it concerns.

mod memory;
mod synchronisation;

use std::collections::VecDeque;

use super::{
    convergence::{self, Waits},
    findings::{self, Findings, Kind},
    order::{Order, Thread, Time},
    shadow::Shadow,
    unwritten::{Flow, HeapWords, Registers, Taint, WrittenBytes},
};
use crate::{
    diagnostic::{Diagnostic, Result},
    emu::{Launch, Machine, Session, WarpId, WarpView},
    isa::{Effect, Instruction, Opcode, Value},
    trace::{LaneMask, Step, Steps, lanes_of},
};

const TURN: u32 = 256;

#[derive(Default)]
struct BlockState {
    index: Option<u64>,
    threads: std::ops::Range<Thread>,
    shadow: Shadow,
    written: WrittenBytes,
    /// Barriers for the whole block that have opened, and the time of the last.
    barriers: u64,
    synchronised: Time,
    warps: Vec<WarpState>,
}

#[derive(Default)]
struct WarpState {
    registers: Registers,
    stacks: Vec<WrittenBytes>,
    waits: Waits,
    /// Lanes that have touched memory since others began to wait.
    worked: LaneMask,
    /// The barrier that it waits at, and whether that is for the whole block.
    barrier: Option<(u8, bool)>,
    barriers_passed: u64,
    /// The shared words that its asynchronous copies write, by group; the last group is open.
    copies: VecDeque<Vec<u64>>,
}

/// The values that a turn's first instruction reads, taken before it runs: up to four words of each lane for a store,
/// otherwise a word of each source.
struct Operands {
    words: [[u32; 64]; 4],
    members: [LaneMask; 64],
    blocked: LaneMask,
}

pub struct Watch<'a> {
    launch: Launch<'a>,
    width: u32,
    /// The driver fills it and CUDA's own headers use it, so a finding there is none that a user could mend.
    reserved_shared: std::ops::Range<u64>,
    flows: Vec<Flow>,
    order: Order,
    global: Shadow,
    /// By slot.
    blocks: Vec<BlockState>,
    operands: Operands,
    findings: &'a mut Findings,
    unwritten_heap: &'a mut HeapWords,
}

/// A step, and the warp that took it.
#[derive(Clone, Copy)]
struct Taken<'a> {
    id: WarpId,
    view: WarpView<'a>,
    step: &'a Step,
    steps: &'a Steps,
    instruction: &'a Instruction,
    first_thread: Thread,
}

/// Whether the checks need the values of its operands.
fn needs_operands(instruction: &Instruction) -> bool {
    instruction.opcode.effect() == Effect::Store
        || matches!(instruction.opcode, Opcode::Sel | Opcode::Plop | Opcode::Service)
        || convergence::names_lanes(instruction)
}

impl<'a> Watch<'a> {
    pub fn new(
        launch: &Launch<'a>,
        machine: &Machine,
        findings: &'a mut Findings,
        unwritten_heap: &'a mut HeapWords,
    ) -> Self {
        let width = machine.warp_width;
        Self {
            launch: *launch,
            width,
            reserved_shared: launch.kernel.reserved_shared(),
            flows: launch.kernel.code.iter().map(|instruction| Flow::of(launch.kernel, instruction)).collect(),
            order: Order::new(width, launch.shape.warps_per_block(width) * width),
            global: Shadow::default(),
            blocks: Vec::new(),
            operands: Operands { words: [[0; 64]; 4], members: [0; 64], blocked: 0 },
            findings,
            unwritten_heap,
        }
    }

    pub fn follow(&mut self, session: &mut Session) -> Result<()> {
        let code = &self.launch.kernel.code;
        session.stop_before(|pc| needs_operands(&code[pc as usize]));
        let mut steps = Steps::default();
        while let Some(id) = session.next_warp()? {
            let view = session.view(id);
            self.enter(id, &view);
            let first = &code[view.pc() as usize];
            if needs_operands(first) {
                self.take_operands(&view, first);
            }
            // What these did is read from the warp's state, so nothing may run after them.
            let is_alone = convergence::names_lanes(first) || matches!(first.opcode, Opcode::Service | Opcode::Mbar);
            let outcome = session.run(id, if is_alone { 1 } else { TURN }, &mut steps);
            let (view, first_thread) =
                (session.view(id), self.blocks[id.slot].threads.start + id.warp as u32 * self.width);
            let completed = steps.steps.len().saturating_sub(outcome.is_err().into());
            for step in &steps.steps[..completed] {
                self.check(&Taken {
                    id,
                    view,
                    step,
                    steps: &steps,
                    instruction: &code[step.pc as usize],
                    first_thread,
                });
            }
            if let Some(step) = steps.steps.get(completed) {
                // An address that nothing wrote is the likely cause of a fault.
                self.check_address(&Taken {
                    id,
                    view,
                    step,
                    steps: &steps,
                    instruction: &code[step.pc as usize],
                    first_thread,
                });
            }
            outcome?;
        }
        Ok(())
    }

    /// Sets up a block that is new, and lets a warp past its barrier.
    fn enter(&mut self, id: WarpId, view: &WarpView) {
        if self.blocks.len() <= id.slot {
            self.blocks.resize_with(id.slot + 1, BlockState::default);
        }
        let block = &mut self.blocks[id.slot];
        if block.index != Some(view.block_index()) {
            if block.index.replace(view.block_index()).is_some() {
                self.order.end_block(block.threads.start);
            }
            let warps = self.launch.shape.warps_per_block(self.width);
            let first = view.block_index() as u32 * warps * self.width;
            (block.threads, block.barriers, block.synchronised) = (first..first + warps * self.width, 0, 0);
            block.shadow.clear();
            block.written.clear();
            block.warps.resize_with(warps as usize, WarpState::default);
            for warp in &mut block.warps {
                *warp = WarpState { registers: std::mem::take(&mut warp.registers), ..WarpState::default() };
                warp.registers.reset(self.launch.kernel);
            }
        }
        self.pass_barrier(id);
    }

    fn take_operands(&mut self, view: &WarpView, instruction: &Instruction) {
        let is_store = instruction.opcode.effect() == Effect::Store && instruction.opcode != Opcode::Ldgsts;
        let count = if is_store { instruction.ty().words().into() } else { instruction.sources.len() };
        for (index, words) in self.operands.words.iter_mut().enumerate().take(count) {
            let (source, word) =
                if is_store { (instruction.sources[1], index as u32) } else { (instruction.sources[index], 0) };
            view.read_row(source.value, word, words);
            if source.negated && matches!(source.value, Value::Pred(_) | Value::Imm(_)) {
                words.iter_mut().for_each(|word| *word ^= 1);
            }
        }
        if convergence::names_lanes(instruction) {
            lanes_of(view.active())
                .for_each(|lane| self.operands.members[lane] = convergence::members(view, instruction, lane));
            self.operands.blocked = view.blocked();
        }
    }

    #[inline(always)]
    fn check(&mut self, taken: &Taken) {
        let &Step { pc, active, enabled, .. } = taken.step;
        let flow = &self.flows[pc as usize];
        let registers = &mut self.blocks[taken.id.slot].warps[taken.id.warp].registers;
        let guard = registers.read(pc, flow.guard, active);
        if flow.is_plain {
            let words = &self.operands.words;
            let holds = |source: usize| {
                lanes_of(enabled).fold(0, |all, lane| all | LaneMask::from(words[source][lane] != 0) << lane)
            };
            registers.compute(pc, taken.instruction, flow, enabled, holds);
            if guard.lanes != 0 {
                flow.writes.iter().for_each(|&word| registers.write(word, guard.lanes, guard));
            }
            return;
        }
        self.report_unwritten(taken, guard, "decides a branch");
        if enabled != 0 {
            self.check_effect(taken);
        }
    }

    fn check_effect(&mut self, taken: &Taken) {
        match taken.instruction.opcode {
            _ if taken.instruction.space().is_some() => self.check_memory(taken),
            _ if convergence::names_lanes(taken.instruction) => self.check_meeting(taken),
            Opcode::Exit => {
                let warp = &mut self.blocks[taken.id.slot].warps[taken.id.warp];
                warp.waits.note_exit(&taken.view, taken.step.pc, warp.worked & taken.step.enabled, self.findings);
            }
            Opcode::Membar => self.fence(taken),
            Opcode::Ldgdepbar | Opcode::Depbar => self.wait_for_copies(taken),
            Opcode::Service => self.note_allocation(taken),
            // A matrix's unused rows may hold anything, and which results they reach is not followed.
            _ => self.set_results(taken, taken.step.enabled, Taint::default()),
        }
    }

    fn warp(&mut self, id: WarpId) -> &mut WarpState {
        &mut self.blocks[id.slot].warps[id.warp]
    }

    /// What the step found in one of its sources.
    fn source(&self, taken: &Taken, index: usize, lanes: LaneMask) -> Taint {
        let words = self.flows[taken.step.pc as usize].sources.get(index).cloned().unwrap_or_default();
        self.blocks[taken.id.slot].warps[taken.id.warp].registers.read(taken.step.pc, words, lanes)
    }

    fn set_results(&mut self, taken: &Taken, lanes: LaneMask, taint: Taint) {
        let registers = &mut self.blocks[taken.id.slot].warps[taken.id.warp].registers;
        self.flows[taken.step.pc as usize].writes.iter().for_each(|&word| registers.write(word, lanes, taint));
    }

    fn check_address(&mut self, taken: &Taken) {
        if taken.instruction.address().is_some() {
            self.report_unwritten(taken, self.source(taken, 0, taken.step.enabled), "is used as an address");
        }
    }

    #[inline(always)]
    fn report_unwritten(&mut self, taken: &Taken, taint: Taint, what: &str) {
        if taint.lanes == 0 {
            return;
        }
        let (launch, pc) = (self.launch, taken.step.pc);
        let origin = taint.origin.unwrap_or(pc);
        self.findings.add(&launch, Kind::Unwritten, [pc, origin], || {
            let thread = findings::thread(&taken.view, taint.lanes.trailing_zeros() as usize);
            let diagnostic = Diagnostic::error(format!("an uninitialised value, which nothing wrote, {what}"));
            let diagnostic = launch.point_at(diagnostic, pc, format!("in {thread}"));
            let cause = match launch.kernel.code[origin as usize].opcode {
                _ if origin == pc => return diagnostic,
                Opcode::Shfl => "it comes from a lane that takes no part here, or that holds nothing",
                opcode if opcode.effect() == Effect::Pure => {
                    "it comes from a register that is read here before it is set"
                }
                _ => "it comes from memory that is read here before it is written",
            };
            launch.point_at(diagnostic, origin, cause.into())
        });
    }
}
