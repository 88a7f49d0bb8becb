//! Holds each access against earlier ones to the same bytes.

use super::{
    findings::{self, Findings, Kind},
    order::{Order, Thread, Time},
    shadow::{Access, Cell, Shadow},
};
use crate::{
    diagnostic::Diagnostic,
    emu::WarpView,
    isa::{Effect, Instruction, Modifier, Opcode, Pc, address::Space},
};

/// The time of an asynchronous copy's write until it has been waited for: nothing is ordered after it.
pub const IN_FLIGHT: Time = Time::MAX;

/// What one warp's accesses are judged by.
pub struct Judge<'a> {
    pub view: WarpView<'a>,
    pub order: &'a Order,
    pub findings: &'a mut Findings,
    /// The block's threads, and the time of its last barrier, which settle most cases without asking `order`.
    pub block: std::ops::Range<Thread>,
    pub synchronised: Time,
}

impl Judge<'_> {
    #[inline(always)]
    fn is_plainly_before(&self, earlier: Access, thread: Thread) -> bool {
        earlier.time == 0
            || earlier.thread == thread && earlier.time != IN_FLIGHT
            || earlier.time < self.synchronised && self.block.contains(&earlier.thread)
    }

    #[inline(always)]
    pub fn read(&mut self, shadow: &mut Shadow, space: Space, address: u64, bytes: u32, access: Access) {
        for cell in shadow.cells(address, bytes).0 {
            self.read_cell(cell, space, address, access);
        }
    }

    #[inline(always)]
    pub fn read_cell(&mut self, cell: &mut Cell, space: Space, address: u64, access: Access) {
        if !self.is_plainly_before(cell.write, access.thread) {
            self.examine(cell.write, access, [true, false], space, address);
        }
        self.remember_read(cell, access);
    }

    /// Keeps the two readers that are farthest apart.
    #[inline(always)]
    fn remember_read(&self, cell: &mut Cell, access: Access) {
        if self.is_plainly_before(cell.reads[0], access.thread) {
            cell.reads[0] = access;
        } else if self.block.contains(&cell.reads[1].thread)
            || !self.block.contains(&cell.reads[0].thread)
            || cell.reads[1].time == 0
        {
            cell.reads[1] = access;
        }
    }

    /// Two writes of the same known value are no race: either order leaves the same bytes.
    #[inline(always)]
    pub fn write(
        &mut self,
        shadow: &mut Shadow,
        space: Space,
        address: u64,
        bytes: u32,
        access: Access,
        value: Option<u32>,
    ) {
        let (cells, cell_bytes) = shadow.cells(address, bytes);
        for (index, cell) in cells.iter_mut().enumerate() {
            let value = value.map(|value| if cell_bytes == 1 { value >> (8 * index) & 0xff } else { value });
            if !self.is_plainly_before(cell.write, access.thread) && !self.repeats(cell, value) {
                self.examine(cell.write, access, [true, true], space, address);
            }
            for read in cell.reads {
                if !self.is_plainly_before(read, access.thread) {
                    self.examine(read, access, [false, true], space, address);
                }
            }
            (cell.write, cell.value) = (access, value.unwrap_or(0));
        }
    }

    fn repeats(&self, cell: &Cell, value: Option<u32>) -> bool {
        let earlier = self.instruction(cell.write.pc);
        value == Some(cell.value) && earlier.opcode.effect() == Effect::Store && earlier.opcode != Opcode::Ldgsts
    }

    fn instruction(&self, pc: Pc) -> &Instruction {
        &self.view.launch().kernel.code[pc as usize]
    }

    #[inline(never)]
    fn examine(&mut self, earlier: Access, later: Access, writes: [bool; 2], space: Space, address: u64) {
        let instructions = [earlier, later].map(|access| self.instruction(access.pc));
        let is_same_block = self.block.contains(&earlier.thread);
        let reaches =
            |instruction: &Instruction| instruction.is_ordered() && (is_same_block || !instruction.has(Modifier::Cta));
        if instructions.into_iter().all(reaches) || self.order.precedes(earlier.thread, earlier.time, later.thread) {
            return;
        }
        let meets_plain_read = [0, 1].iter().any(|&side| !writes[side] && instructions[1 - side].has(Modifier::Cas));
        let cure = match () {
            _ if earlier.time == IN_FLIGHT => {
                "wait for the copy with `cp.async.wait_group`, and then for the thread that made it"
            }
            _ if instructions.into_iter().all(Instruction::is_ordered) => {
                "scope `.cta` does not reach another block; use `.gpu`"
            }
            _ if meets_plain_read => {
                "make the read volatile or `ld.relaxed`, also where it only starts a loop of `atom.cas`"
            }
            _ if earlier.thread / self.view.width() as u32 == later.thread / self.view.width() as u32 => {
                "lanes of a warp need `bar.warp.sync` (`__syncwarp`) or a barrier between the two, or atomics"
            }
            _ if is_same_block => "put a barrier (`bar.sync`, `__syncthreads`) between the two, or make both atomic",
            _ => {
                "blocks are ordered only by a release and an acquire (or a flag with a fence on each side), or by separate launches"
            }
        };
        let (view, order, launch) = (self.view, self.order, self.view.launch());
        let block_threads = self.block.len() as u32;
        self.findings.add(&launch, Kind::Race, [earlier.pc, later.pc], || {
            let message =
                format!("data race in {} memory, on {}", space.name(), findings::place(&view, space, address));
            let sides = [(later, writes[1], "", ", with nothing to order it"), (earlier, writes[0], "earlier, ", "")];
            sides.into_iter().fold(
                Diagnostic::error(message).help(cure),
                |diagnostic, (access, writes, before, after)| {
                    let thread = launch.shape.block.position((access.thread - order.block_of(access.thread)).into());
                    let block = launch.shape.grid.position((access.thread / block_threads).into());
                    let verb = if writes { "writes" } else { "reads" };
                    launch.point_at(
                        diagnostic,
                        access.pc,
                        format!("{before}thread {thread} of block {block} {verb} it{after}"),
                    )
                },
            )
        });
    }
}
