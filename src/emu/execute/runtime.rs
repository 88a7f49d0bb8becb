//! What the GPU and its runtime provide: special registers, `printf`, `assert` and the heap.

use super::{Attempt, Executor, Reach};
use crate::{
    emu::{block::half_of, decode::Op, fault::Cause, printf, printf::Arguments},
    isa::{
        Modifier, Special,
        address::Space,
        rows::{LANES, Row},
    },
    trace::{LaneMask, lanes_of},
};

/// A block's output is held back, so that blocks print in order, until there is this much of it.
const HELD_OUTPUT_BYTES: usize = 1 << 16;

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn read_special(&mut self, op: &Op, special: Special, enabled: LaneMask) {
        let context = self.context;
        for half in 0..context.halves() {
            let thread_ids = &context.code.thread_ids[self.warp * context.halves() + half];
            let row = match special {
                Special::TidX => thread_ids[0],
                Special::TidY => thread_ids[1],
                Special::TidZ => thread_ids[2],
                Special::CtaidX => Row::splat(self.block.position.0[0]),
                Special::CtaidY => Row::splat(self.block.position.0[1]),
                Special::CtaidZ => Row::splat(self.block.position.0[2]),
                _ => return self.read_rare_special(op, special, enabled),
            };
            self.rows(half).set(op.slots.results[0], half_of(enabled, half), &row);
        }
    }

    #[inline(never)]
    fn read_rare_special(&mut self, op: &Op, special: Special, enabled: LaneMask) {
        let machine = self.context.machine;
        let cycle = self.turn.now.unwrap_or(self.warp().executed + u64::from(self.executed));
        if matches!(special, Special::Clock | Special::Nanoseconds) {
            self.warp().spin.note_effect();
        }
        let bytes = self.instruction().ty().bytes();
        for lane in lanes_of(enabled) {
            // Warp-level PTX sees each 32 lanes as a warp.
            let own_bit = 1_u64 << (lane % LANES);
            let value = match special {
                Special::LaneId => (lane % LANES) as u64,
                Special::WarpId => (self.warp * self.context.halves() + lane / LANES) as u64,
                Special::SmId => self.block.sm.into(),
                Special::WarpsPerSm => machine.warps_per_sm.into(),
                Special::SmCount => machine.sm_count.into(),
                Special::GridId => self.context.launch.index as u64 + 1,
                Special::LaneMaskEq => own_bit,
                Special::LaneMaskLt => own_bit - 1,
                Special::LaneMaskLe => 2 * own_bit - 1,
                Special::LaneMaskGt => !(2 * own_bit - 1),
                Special::LaneMaskGe => !(own_bit - 1),
                Special::Frame => self.warp().paths.current.frame.into(),
                Special::Nanoseconds => (cycle as f64 * 1000.0 / machine.clock_mhz) as u64,
                _ => cycle,
            };
            self.set_value(op.slots.results[0], lane, bytes, value.into());
        }
    }

    pub(super) fn service(&mut self, op: &Op, enabled: LaneMask) -> Attempt {
        use Modifier::*;
        let service = self.instruction().modifiers.which(&[Printf, Malloc, Free, Assert]);
        self.warp().spin.note_effect();
        let pointer_mask = u64::MAX >> (64 - self.context.launch.program.address_bits);
        for lane in lanes_of(enabled) {
            let [a, b, c, d] = op.slots.sources.map(|slot| self.value(slot, lane, 8) as u64 & pointer_mask);
            let result = match service {
                Some(Printf) => self.print(lane, a, b)?,
                Some(Malloc) => self.context.memory.heap().and_then(|mut heap| heap.allocate(a)).unwrap_or(0),
                Some(Free) if a == 0 || self.context.memory.heap().is_some_and(|mut heap| heap.free(a)) => 0,
                Some(Free) => return Err(self.fault(lane, Cause::BadFree(a))),
                _ => {
                    let [text, file, function] = [a, b, d].map(|address| self.text(lane, address));
                    let cause = Cause::Assertion { text: text?, file: file?, line: c as u32, function: function? };
                    return Err(self.fault(lane, cause));
                }
            };
            self.set_value(op.slots.results[0], lane, 8, result.into());
        }
        Ok(())
    }

    /// Gives the count of arguments, as CUDA's `printf` does.
    fn print(&mut self, lane: usize, format: u64, arguments: u64) -> Attempt<u64> {
        if format == 0 {
            return Ok(u64::MAX);
        }
        let format = self.string(lane, format)?;
        let pointer_bytes = self.context.launch.program.address_bits / 8;
        let mut arguments = PackedArguments { executor: self, lane, next: arguments, taken: 0 };
        let text = printf::format(&format, pointer_bytes, &mut arguments)?;
        let taken = arguments.taken;
        self.block.printed.extend(text);
        if self.block.printed.len() > HELD_OUTPUT_BYTES {
            (self.context.controls.print)(&std::mem::take(&mut self.block.printed));
        }
        Ok(taken)
    }

    fn read_generic(&mut self, lane: usize, address: u64, bytes: u32) -> Attempt<u64> {
        let (space, address) = Space::resolve(address);
        Ok(self.read(Reach { lane, space, address, bytes, writes: false })? as u64)
    }

    fn string(&mut self, lane: usize, start: u64) -> Attempt<Vec<u8>> {
        let bytes = (start..=u64::MAX).map(|address| Ok(self.read_generic(lane, address, 1)? as u8));
        bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
    }

    fn text(&mut self, lane: usize, start: u64) -> Attempt<String> {
        Ok(if start == 0 { String::new() } else { String::from_utf8_lossy(&self.string(lane, start)?).into_owned() })
    }
}

/// A thread's arguments to `vprintf`, each aligned to its size.
struct PackedArguments<'a, 'b> {
    executor: &'a mut Executor<'b>,
    lane: usize,
    next: u64,
    taken: u64,
}

impl Arguments for PackedArguments<'_, '_> {
    type Error = Box<crate::emu::fault::Fault>;

    fn next(&mut self, bytes: u32) -> Attempt<u64> {
        let address = self.next.checked_next_multiple_of(bytes.into()).unwrap_or(self.next);
        (self.next, self.taken) = (address.wrapping_add(bytes.into()), self.taken + 1);
        self.executor.read_generic(self.lane, address, bytes)
    }

    fn string(&mut self, address: u64) -> Attempt<Vec<u8>> {
        self.executor.string(self.lane, address)
    }
}
