//! Instructions at which lanes wait for one another: warp-level operations and barriers.

use smallvec::SmallVec;

use super::{Attempt, Executor, Pause};
use crate::{
    emu::{
        barrier::BARRIERS,
        block::half_of,
        decode::{Op, STAGED},
        fault::Cause,
    },
    isa::{
        Modifier, Opcode, Pc, Type,
        rows::{LANES, Rows, Slot},
        semantics::Operation,
    },
    trace::{Detail, LaneMask, lanes_of},
};

/// Lanes that have come together, by the instruction that each is at.
type Party = SmallVec<[(Pc, LaneMask); 2]>;

impl Executor<'_> {
    pub(super) fn collective(&mut self, op: &Op, operation: Option<&Operation>, enabled: LaneMask) {
        let Some(party) = self.gather(enabled) else { return };
        let lanes = lanes_in(&party);
        match operation {
            Some(operation) if party.iter().all(|&(pc, _)| pc == party[0].0) => {
                self.for_halves(lanes, |rows, lanes| {
                    op.adjust(rows);
                    operation(rows, &op.slots, lanes);
                })
            }
            Some(operation) => (0..self.context.halves()).for_each(|half| self.run_staged(operation, &party, half)),
            None => {}
        }
        self.warp().paths.unblock(lanes);
    }

    /// Lanes at different instructions name different registers, so their operands are brought together first.
    fn run_staged(&mut self, operation: &Operation, party: &Party, half: usize) {
        let context = self.context;
        let mut rows = self.rows(half);
        let copy = |rows: &mut Rows, from: Slot, to: Slot, ty: Option<Type>, lanes| {
            for word in 0..ty.map_or(0, Type::words).into() {
                let row = *rows.get(from.word(word));
                rows.set(to.word(word), half_of(lanes, half), &row);
            }
        };
        let members = party
            .iter()
            .map(|&(pc, lanes)| (&context.code.ops[pc as usize], &context.launch.kernel.code[pc as usize], lanes));
        for (op, instruction, lanes) in members.clone() {
            op.adjust(&mut rows);
            for (index, (from, to)) in op.slots.sources.into_iter().zip(STAGED.sources).enumerate() {
                copy(&mut rows, from, to, instruction.source_type(index), lanes);
            }
        }
        if half_of(lanes_in(party), half) != 0 {
            operation(&mut rows, &STAGED, half_of(lanes_in(party), half));
        }
        for (op, instruction, lanes) in members {
            for (index, (from, to)) in STAGED.results.into_iter().zip(op.slots.results).enumerate() {
                copy(&mut rows, from, to, instruction.result_type(index), lanes);
            }
        }
    }

    /// The lanes that run the current instruction together, or none if the current path has to wait for some.
    #[inline(always)]
    fn gather(&mut self, enabled: LaneMask) -> Option<Party> {
        let paths = &self.block.warps[self.warp].paths;
        let party = Party::from_iter([(paths.current.pc, enabled)]);
        if enabled == paths.live || !self.is_independent() { Some(party) } else { self.gather_diverged(party) }
    }

    fn gather_diverged(&mut self, mut party: Party) -> Option<Party> {
        let code = &self.context.launch.kernel.code;
        let kind = |pc: Pc| (code[pc as usize].opcode, code[pc as usize].modifiers, code[pc as usize].ty());
        let (own_pc, enabled) = party[0];
        let mut needed = self.members(own_pc, enabled);
        while needed & !lanes_in(&party) != 0 {
            let missing = needed & !lanes_in(&party);
            let paths = &mut self.warp().paths;
            let Some(&path) =
                paths.blocked.iter().find(|path| path.lanes & missing != 0 && kind(path.pc) == kind(own_pc))
            else {
                paths.keep(enabled);
                paths.block();
                return None;
            };
            party.push((path.pc, path.lanes));
            needed |= self.members(path.pc, path.lanes);
        }
        Some(party)
    }

    /// The live lanes that `lanes` wait for at `pc`.
    fn members(&mut self, pc: Pc, lanes: LaneMask) -> LaneMask {
        let instruction = &self.context.launch.kernel.code[pc as usize];
        let live = self.warp().paths.live;
        if instruction.opcode == Opcode::Bar {
            return live;
        }
        let slot = self.context.code.ops[pc as usize].slots.sources[instruction.sources.len() - 1];
        live & lanes_of(lanes)
            .fold(0, |all, lane| all | LaneMask::from(self.word(slot, lane)) << (lane / LANES * LANES))
    }

    #[inline(always)]
    pub(super) fn barrier(&mut self, op: &Op, simple: Option<u8>, enabled: LaneMask) -> Attempt<Option<Pause>> {
        let warp = self.warp();
        warp.arrivals.clear();
        let Some(number) = simple.filter(|_| enabled == warp.paths.live) else { return self.any_barrier(op, enabled) };
        warp.arrivals.push((warp.paths.current.pc, enabled));
        warp.paths.current.pc += 1;
        Ok(self.arrive(number, 0, true))
    }

    #[inline(never)]
    fn any_barrier(&mut self, op: &Op, enabled: LaneMask) -> Attempt<Option<Pause>> {
        let lane = enabled.trailing_zeros() as usize;
        let (number, threads) = (self.word(op.slots.sources[0], lane), self.word(op.slots.sources[1], lane));
        if number as usize >= BARRIERS {
            return Err(self.fault(lane, Cause::NoSuchBarrier(number)));
        }
        if threads % LANES as u32 != 0 {
            return Err(self.fault(lane, Cause::PartialWarpAtBarrier(threads)));
        }
        let waits = !self.instruction().has(Modifier::Arrive);
        let expected = threads.div_ceil(self.context.machine.warp_width).min(u16::MAX.into());
        let has_met = self.meet_at_barrier(enabled, number as usize);
        Ok(if has_met { self.arrive(number as u8, expected, waits) } else { None })
    }

    #[inline(always)]
    fn arrive(&mut self, number: u8, expected: u32, waits: bool) -> Option<Pause> {
        self.set_detail(Detail::Barrier { barrier: number, warps: expected as u16 });
        let barrier = &mut self.block.barriers[usize::from(number)];
        (barrier.arrived, barrier.expected) = (barrier.arrived + 1, expected);
        self.warp().barrier = waits.then_some(number);
        self.block.open_if_full(self.context, number);
        waits.then_some(Pause::Barrier)
    }

    /// Says whether all of the warp is there, and if so moves it on.
    fn meet_at_barrier(&mut self, enabled: LaneMask, barrier: usize) -> bool {
        let Some(party) = self.gather(enabled) else { return false };
        if self.instruction().sources.len() > 2 {
            self.vote(&party, barrier);
        }
        let warp = self.warp();
        warp.paths.unblock(lanes_in(&party));
        warp.arrivals.extend(party);
        true
    }

    fn vote(&mut self, party: &Party, barrier: usize) {
        for &(pc, lanes) in party {
            let op = &self.context.code.ops[pc as usize];
            let mut ayes = 0;
            self.for_halves(lanes, |rows, lanes| {
                op.adjust(rows);
                ayes += (rows.get(op.slots.sources[2]).mask() & lanes).count_ones();
            });
            self.block.barriers[barrier].ayes += ayes;
            self.block.barriers[barrier].voters += lanes.count_ones();
        }
    }
}

#[inline(always)]
fn lanes_in(party: &Party) -> LaneMask {
    party.iter().fold(0, |all, (_, lanes)| all | lanes)
}
