//! The checks of barriers, fences and warp-level instructions, and the order that they and strong accesses set up.

use super::{Taken, Watch};
use crate::{
    emu::WarpId,
    isa::{Modifier, Opcode, address::Space},
    tools::check::unwritten::Taint,
    trace::{Detail, LaneMask, lanes_of},
};

impl Taken<'_> {
    /// Each enabled thread, with its generic address and whether its scope reaches other blocks.
    fn strong_accesses(&self) -> impl Iterator<Item = (u32, u64, bool)> {
        let window = self.instruction.space().map_or(0, Space::window);
        self.steps.accesses(self.step).map(move |(lane, address)| {
            let is_wide = Space::resolve(address + window).0 == Space::Global && !self.instruction.has(Modifier::Cta);
            (self.first_thread + lane as u32, address + window, is_wide)
        })
    }
}

impl Watch<'_> {
    pub(super) fn order_reads(&mut self, taken: &Taken) {
        for (thread, address, is_wide) in taken.strong_accesses() {
            self.order.read(thread, address, is_wide, taken.instruction.has(Modifier::Acquire));
        }
    }

    pub(super) fn order_writes(&mut self, taken: &Taken) {
        for (thread, address, is_wide) in taken.strong_accesses() {
            self.order.write(thread, address, is_wide, taken.instruction.has(Modifier::Release));
        }
    }

    /// An arrival releases, and a test that succeeds acquires.
    pub(super) fn order_by_barrier_object(&mut self, taken: &Taken) {
        let instruction = taken.instruction;
        let is_test = instruction.has(Modifier::Test) || instruction.has(Modifier::Parity);
        for (thread, address, _) in taken.strong_accesses() {
            let lane = (thread - taken.first_thread) as usize;
            if !is_test {
                self.order.write(thread, address, false, true);
            } else if instruction.results.first().is_some_and(|result| taken.view.word(result.value, 0, lane) != 0) {
                self.order.read(thread, address, false, true);
            }
        }
        self.set_results(taken, taken.step.enabled, Taint::default());
    }

    pub(super) fn fence(&mut self, taken: &Taken) {
        for lane in lanes_of(taken.step.enabled) {
            self.order.fence(taken.first_thread + lane as u32, !taken.instruction.has(Modifier::Cta));
        }
    }

    /// An instruction at which lanes wait for one another.
    pub(super) fn check_meeting(&mut self, taken: &Taken) {
        let (view, step) = (&taken.view, taken.step);
        let warp = &mut self.blocks[taken.id.slot].warps[taken.id.warp];
        if warp.waits.is_empty() {
            warp.worked = 0;
        }
        warp.waits.note(view, step.pc, step.enabled, &self.operands.members, self.findings);
        let met = (step.enabled | self.operands.blocked) & !view.blocked();
        match (taken.instruction.opcode, step.detail) {
            (Opcode::Bar, Detail::Barrier { barrier, warps }) => {
                if warps != 0 {
                    self.order.arrive(taken.first_thread, barrier);
                }
                self.warp(taken.id).barrier =
                    (!taken.instruction.has(Modifier::Arrive)).then_some((barrier, warps == 0));
            }
            (Opcode::Warpsync, _) if met != 0 => self.meet_in_groups(taken, met),
            _ => {}
        }
        let taint = match taken.instruction.opcode {
            Opcode::Shfl if met == step.enabled => self.shuffled(taken),
            _ => Taint::default(),
        };
        self.set_results(taken, step.enabled, Taint::default());
        if let Some(&value) = self.flows[step.pc as usize].writes.first() {
            self.warp(taken.id).registers.write(value, taint.lanes, taint);
        }
    }

    /// Lanes that name different masks do not order one another.
    fn meet_in_groups(&mut self, taken: &Taken, met: LaneMask) {
        let mut left = taken.step.enabled;
        while let Some(lane) = lanes_of(left).next() {
            let group = self.operands.members[lane] & met | 1 << lane;
            left &= !group;
            if group == taken.view.live() {
                self.order.meet_warp(taken.first_thread);
            } else {
                self.order.meet(taken.first_thread, group);
            }
        }
    }

    fn shuffled(&self, taken: &Taken) -> Taint {
        let lanes = taken.step.enabled;
        let held = self.source(taken, 0, lanes);
        let origin = if held.lanes == 0 { Some(taken.step.pc) } else { held.origin };
        let mut taint = Taint { origin, ..Taint::default() };
        for half in 0..self.width as usize / 32 {
            let [operand, segment] = [1, 2].map(|source| self.operands.words[source].as_chunks().0[half]);
            for (lane, from) in (32 * half..).zip(taken.view.shuffle_sources(taken.step.pc, operand, segment)) {
                let written = lanes & self.operands.members[lane] & !held.lanes;
                taint.lanes |= (!written >> (32 * half as u32 + from) & 1) << lane & lanes;
            }
        }
        taint
    }

    /// A warp that runs again after a barrier has passed it.
    pub(super) fn pass_barrier(&mut self, id: WarpId) {
        let block = &mut self.blocks[id.slot];
        let warp = &mut block.warps[id.warp];
        match warp.barrier.take() {
            Some((_, true)) => {
                warp.barriers_passed += 1;
                if warp.barriers_passed > block.barriers {
                    (block.barriers, block.synchronised) =
                        (warp.barriers_passed, self.order.meet_block(block.threads.start));
                }
            }
            Some((number, false)) => self.order.pass(block.threads.start + id.warp as u32 * self.width, number),
            None => {}
        }
    }
}
