//! A resident block: its start, its barriers and its end.

use super::{
    Outside, Sm, WarpMask,
    warp::{Awaiting, Warp},
};
use crate::{
    diagnostic::Result,
    timing::{Observer, Reason, dispatcher::Dispatch},
    trace::lanes_of,
};

const BARRIERS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// 0 for all that have not exited.
    expected: u32,
    arrived: u32,
    waiting: WarpMask,
}

#[derive(Clone, Default)]
pub struct Block {
    barriers: [Barrier; BARRIERS],
    /// A bit for each barrier that some warp has arrived at.
    barriers_in_use: u64,
    /// Warps that have not exited, and those that have not ended.
    live: u32,
    resident: u32,
    end: u64,
}

impl Block {
    /// Empties a barrier if it is full, and gives the warps that were waiting there.
    fn open_if_full(&mut self, number: usize) -> WarpMask {
        let barrier = &mut self.barriers[number];
        if barrier.arrived < if barrier.expected == 0 { self.live } else { barrier.expected } {
            return 0;
        }
        self.barriers_in_use &= !(1 << number);
        std::mem::take(barrier).waiting
    }
}

impl Sm<'_> {
    pub(super) fn start_block<O: Observer>(&mut self, dispatch: Dispatch, outside: &mut Outside<O>) -> Result<()> {
        let (sm, count) = (&self.plan.gpu.sm, self.plan.warps_per_block);
        let position = (dispatch.place / sm.count) as usize;
        while self.blocks.len() <= position {
            self.blocks.push(Block::default());
        }
        while self.warps.len() < self.blocks.len() * count {
            self.warps.push(Warp::new(self.warp_id(self.warps.len()), sm.schedulers));
        }
        self.scoreboard.make_room(self.warps.len());
        self.blocks[position] = Block { live: count as u32, resident: count as u32, ..Block::default() };
        let warps = self.warps_of(position);
        self.blocks_by_age.retain(|&block| block != warps);
        self.blocks_by_age.push(warps);
        for (number, index) in (0..).zip(lanes_of(warps)) {
            let cycle = self.warp_launcher.reserve(self.now, self.plan.costs.warp_launch);
            outside.observer.warp_started(self.warp_id(index), dispatch.block, number, cycle);
            self.warps[index].start(dispatch.place, number, cycle);
            self.resume(index, outside)?;
        }
        Ok(())
    }

    /// A warp that is issuing arrives at a barrier. Gives what it then awaits.
    pub(super) fn arrive<O: Observer>(
        &mut self,
        index: usize,
        number: u8,
        expected: u16,
        waits: bool,
        outside: &mut Outside<O>,
    ) -> Result<Awaiting> {
        let (block, number) = (&mut self.blocks[index / self.plan.warps_per_block], usize::from(number) % BARRIERS);
        let barrier = &mut block.barriers[number];
        (barrier.expected, barrier.arrived) = (expected.into(), barrier.arrived + 1);
        barrier.waiting |= WarpMask::from(waits) << index;
        block.barriers_in_use |= 1 << number;
        let released = block.open_if_full(number);
        self.release(released, outside)?;
        Ok(if waits && released == 0 { Awaiting::Barrier } else { Awaiting::Operands })
    }

    /// The one among them that is issuing goes on by itself.
    fn release<O: Observer>(&mut self, warps: WarpMask, outside: &mut Outside<O>) -> Result<()> {
        let until = self.now + u64::from(self.plan.gpu.sm.barrier_latency);
        for index in lanes_of(warps) {
            let warp = &mut self.warps[index];
            warp.spend(until, Reason::Barrier, None, outside.observer);
            if warp.awaiting == Awaiting::Barrier {
                warp.awaiting = Awaiting::Operands;
                self.resume(index, outside)?;
            }
        }
        Ok(())
    }

    /// A warp has issued its last instruction, and counts as arrived at every barrier from now on.
    pub(super) fn exit<O: Observer>(&mut self, index: usize, outside: &mut Outside<O>) -> Result<()> {
        let position = index / self.plan.warps_per_block;
        self.warps[index].awaiting = Awaiting::Drain;
        self.blocks[position].live -= 1;
        for number in lanes_of(self.blocks[position].barriers_in_use) {
            let released = self.blocks[position].open_if_full(number);
            self.release(released, outside)?;
        }
        self.end_warp_if_drained(index, outside);
        Ok(())
    }

    pub(super) fn end_warp_if_drained<O: Observer>(&mut self, index: usize, outside: &mut Outside<O>) {
        let warp = &mut self.warps[index];
        if warp.loads_in_flight + warp.unsent_stores > 0 {
            return;
        }
        let drained = self.now.max(warp.sent_by).max(warp.loaded_by);
        warp.spend(drained + u64::from(self.plan.gpu.sm.exit_latency), Reason::Drain, None, outside.observer);
        warp.awaiting = Awaiting::Block;
        outside.observer.warp_ended(warp.id, warp.accounted);
        self.scoreboard.clear(index);
        let block = &mut self.blocks[index / self.plan.warps_per_block];
        (block.resident, block.end) = (block.resident - 1, block.end.max(warp.accounted));
        if block.resident == 0 {
            outside.dispatcher.block_ends(warp.place, block.end);
        }
    }

    fn warps_of(&self, position: usize) -> WarpMask {
        let count = self.plan.warps_per_block;
        (WarpMask::MAX >> (WarpMask::BITS as usize - count)) << (position * count)
    }
}
