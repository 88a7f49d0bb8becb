//! Branches and calls.

use smallvec::SmallVec;

use super::{Attempt, Executor, Pause};
use crate::{
    emu::{
        decode::Op,
        fault::{Cause, MAX_CALL_DEPTH, MAX_OPEN_MEETINGS, MAX_STACK_BYTES},
    },
    isa::Pc,
    trace::{LaneMask, lanes_of},
};

impl Executor<'_> {
    /// The lanes that branch run first.
    #[inline(always)]
    pub(super) fn branch(&mut self, target: Pc, taken: LaneMask) -> Option<Pause> {
        let warp = self.warp();
        warp.paths.keep(taken);
        let pc = std::mem::replace(&mut warp.paths.current.pc, target);
        if target <= pc && warp.spin.is_due() { self.give_way(pc) } else { None }
    }

    /// At the end of a loop that may be waiting for another thread, lets that thread run.
    #[inline(never)]
    fn give_way(&mut self, pc: Pc) -> Option<Pause> {
        let is_independent = self.is_independent();
        let own_rows = self.first_rows[0] as usize..self.context.first_row(self.warp + 1, 0) as usize;
        let warp = &mut self.block.warps[self.warp];
        warp.spin.examine(pc, self.context.launch.kernel, &warp.paths, &self.block.rows[own_rows]);
        let is_spinning = warp.spin.is_spinning();
        if !std::mem::take(&mut warp.spin.polled) && !is_spinning {
            return None;
        }
        if is_independent {
            let insist = warp.spin.is_out_of_patience(warp.paths.current.lanes) || is_spinning;
            warp.paths.yield_to_others(insist);
        }
        Some(Pause::Polling)
    }

    #[inline(always)]
    pub(super) fn set_meeting(&mut self, join: Pc, enabled: LaneMask) -> Attempt {
        let paths = &mut self.warp().paths;
        if paths.open_meetings() >= MAX_OPEN_MEETINGS {
            return Err(self.fault(enabled.trailing_zeros() as usize, Cause::TooManyMeetings));
        }
        paths.keep(enabled);
        paths.set_meeting(join);
        Ok(())
    }

    pub(super) fn call(&mut self, op: &Op, enabled: LaneMask) -> Attempt {
        let kernel = self.context.launch.kernel;
        let path = self.warp().paths.current;
        let frame = path.frame + kernel.routines[kernel.routine_at(path.pc)].frame_bytes;
        if path.depth >= MAX_CALL_DEPTH || frame > MAX_STACK_BYTES {
            return Err(self.fault(enabled.trailing_zeros() as usize, Cause::StackOverflow));
        }
        let mut groups: SmallVec<[(Pc, LaneMask); 4]> = SmallVec::new();
        match self.instruction().target() {
            Some(target) => groups.push((target, enabled)),
            None => {
                for lane in lanes_of(enabled) {
                    let target = self.function_named_by(op, lane)?;
                    match groups.iter_mut().find(|(start, _)| *start == target) {
                        Some((_, lanes)) => *lanes |= 1 << lane,
                        None => groups.push((target, 1 << lane)),
                    }
                }
            }
        }
        self.warp().paths.call(&groups, frame);
        Ok(())
    }

    fn function_named_by(&mut self, op: &Op, lane: usize) -> Attempt<Pc> {
        let words = self.instruction().regs_read().next().map_or(1, |pointer| pointer.words);
        let address = self.value(op.slots.sources[0], lane, 4 * u32::from(words.min(2))) as u64;
        let function = self.context.launch.kernel.routines[1..].iter().find(|routine| routine.address == address);
        function.map(|function| function.start).ok_or_else(|| self.fault(lane, Cause::NotAFunction(address)))
    }
}
