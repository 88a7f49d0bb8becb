//! Memory instructions a lane at a time: any space and size, with the exact fault.

use std::sync::{
    Mutex,
    atomic::{Ordering::SeqCst, fence},
};

use super::{Attempt, Executor};
use crate::{
    emu::{
        barrier::BarrierObject,
        decode::{Op, Place},
        fault::{Cause, MAX_STACK_BYTES},
        memory::Window,
    },
    isa::{
        Modifier,
        address::Space,
        rows::{LANES, Row},
        semantics::Update,
    },
    trace::{LaneMask, lanes_of},
};

/// One lane's access.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub lane: usize,
    /// Never generic.
    pub space: Space,
    pub address: u64,
    pub bytes: u32,
    pub writes: bool,
}

impl Executor<'_> {
    /// Each enabled lane's access, worked out before any of them changes a register.
    fn reaches(&mut self, place: &Place, enabled: LaneMask, writes: bool) -> impl Iterator<Item = Reach> + use<> {
        let addresses = [self.addresses(place, 0), if self.is_wide { self.addresses(place, 1) } else { [0; LANES] }];
        let &Place { space, bytes, .. } = place;
        lanes_of(enabled).map(move |lane| {
            let address = addresses[lane / LANES][lane % LANES];
            let (space, address) = if space == Space::Generic { Space::resolve(address) } else { (space, address) };
            Reach { lane, space, address, bytes, writes }
        })
    }

    #[inline(never)]
    pub(super) fn load_by_lane(&mut self, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        for reach in self.reaches(place, enabled, false) {
            let spare_bits = if place.is_signed { 128 - 8 * reach.bytes } else { 0 };
            let value = (self.read(reach)? << spare_bits) as i128 >> spare_bits;
            self.set_value(op.slots.results[0], reach.lane, reach.bytes, value as u128);
        }
        if op.is_ordered {
            fence(SeqCst);
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn store_by_lane(&mut self, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        if op.is_ordered {
            fence(SeqCst);
        }
        self.reaches(place, enabled, true).try_for_each(|reach| {
            let value = self.value(op.slots.sources[1], reach.lane, reach.bytes);
            self.write(reach, value)
        })
    }

    pub(super) fn atomic(
        &mut self,
        op: &Op,
        place: &Place,
        [global, shared]: [&Update; 2],
        enabled: LaneMask,
    ) -> Attempt {
        self.record_footprint(place, enabled);
        if place.bytes == 16 {
            return self.swap_quads(op, place, enabled);
        }
        for reach in self.reaches(place, enabled, true) {
            let [a, b] = [1, 2].map(|source| self.value(op.slots.sources[source], reach.lane, reach.bytes) as u64);
            let (old, new) = if reach.space == Space::Global {
                let (window, offset) = self.window(reach)?;
                let old = window.update(offset, reach.bytes, |old| global(old, a, b));
                let old = old.ok_or_else(|| self.fault(reach.lane, Cause::OutOfBounds(reach)))?;
                (old, global(old, a, b))
            } else {
                let old = self.read(reach)? as u64;
                let new = shared(old, a, b);
                self.write(reach, new.into())?;
                (old, new)
            };
            if (old ^ new) << (64 - 8 * reach.bytes.min(8)) != 0 {
                self.warp().spin.note_effect();
            }
            self.set_value(op.slots.results[0], reach.lane, reach.bytes, old.into());
        }
        Ok(())
    }

    /// `.EXCH` and `.CAS` on 128 bits, for which hosts have no portable atomic.
    #[cold]
    fn swap_quads(&mut self, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        static SWAPPING: Mutex<()> = Mutex::new(());
        let _alone = SWAPPING.lock();
        let compares = self.instruction().has(Modifier::Cas);
        self.reaches(place, enabled, true).try_for_each(|reach| {
            let [a, b] = [1, 2].map(|source| self.value(op.slots.sources[source], reach.lane, reach.bytes));
            let old = self.read(reach)?;
            if !compares || old == a {
                self.write(reach, if compares { b } else { a })?;
            }
            self.set_value(op.slots.results[0], reach.lane, reach.bytes, old);
            Ok(())
        })
    }

    /// `LDSM` and `STSM`: lane `8m + r` names row `r` of matrix `m`, and each lane holds two halves of each matrix.
    pub(super) fn move_matrices(&mut self, op: &Op, place: &Place, stores: bool) -> Attempt {
        let instruction = self.instruction();
        let matrices = u32::from(instruction.ty().words());
        let naming = LaneMask::MAX >> (64 - 8 * matrices);
        let naming = (naming | naming << LANES) & self.warp().paths.current.lanes;
        self.record_footprint(place, naming);
        let registers = if stores { op.slots.sources[1] } else { op.slots.results[0] };
        for reach in self.reaches(place, naming, stores) {
            let (half, matrix, row) = (reach.lane / LANES, reach.lane % LANES / 8, reach.lane % 8);
            let mut elements: [u16; 8] = bytemuck::cast(self.read(reach)?);
            let mut rows = self.rows(half);
            let held: &mut [u16; 64] = bytemuck::cast_mut(rows.get_mut(registers.word(matrix as u32)));
            for (column, element) in elements.iter_mut().enumerate() {
                let held =
                    &mut held[if instruction.has(Modifier::Trans) { 8 * column + row } else { 8 * row + column }];
                if stores { *element = *held } else { *held = *element }
            }
            if stores {
                self.write(reach, bytemuck::cast(elements))?;
            }
        }
        Ok(())
    }

    /// `LDGSTS`. The copy is done at once, which a kernel that waits for it cannot tell.
    pub(super) fn copy(&mut self, op: &Op, to: &Place, from: &Place, enabled: LaneMask) -> Attempt {
        let sizes = op.slots.sources[2];
        let reading =
            lanes_of(enabled).filter(|&lane| self.word(sizes, lane) != 0).fold(0, |all, lane| all | 1 << lane);
        if reading != 0 {
            self.record_footprint(from, reading);
        } else if let Some(step) = self.turn.steps.as_mut().and_then(|steps| steps.steps.last_mut()) {
            step.enabled = 0;
        }
        for (to, from) in self.reaches(to, enabled, true).zip(self.reaches(from, enabled, false)) {
            let value = match self.word(sizes, to.lane) {
                whole if whole >= from.bytes => self.read(from)?,
                part => (0..part).try_fold(0, |value, byte| {
                    let byte_read =
                        self.read(Reach { address: from.address.wrapping_add(byte.into()), bytes: 1, ..from });
                    byte_read.map(|read| value | read << (8 * byte))
                })?,
            };
            self.write(to, value)?;
        }
        Ok(())
    }

    /// `MBAR`. An arrival's state is the object as it was before.
    pub(super) fn barrier_object(&mut self, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        use Modifier::*;
        let modifiers = self.instruction().modifiers;
        self.record_footprint(place, enabled);
        for reach in self.reaches(place, enabled, true) {
            let operand = self.value(op.slots.sources[1], reach.lane, 8) as u64;
            let old = BarrierObject::from_bits(self.read(reach)? as u64);
            let (new, result) = match modifiers.which(&[Init, Expect, Parity, Test]) {
                Some(Init) => (BarrierObject::new(operand), 0),
                Some(Expect) => (old.expect(operand), 0),
                Some(Parity) => (old, (old.phase != (operand & 1 != 0)).into()),
                Some(_) => (old, (old.phase != BarrierObject::from_bits(operand).phase).into()),
                None => (old.arrive(operand, modifiers.has(Drop)), old.to_bits()),
            };
            self.write(reach, new.to_bits().into())?;
            self.set_value(op.slots.results[0], reach.lane, 8, result.into());
        }
        Ok(())
    }

    pub(super) fn read(&mut self, reach: Reach) -> Attempt<u128> {
        let value = if reach.space == Space::Local {
            let (words, shift) = self.stack_words(reach)?;
            let value = words.iter().rev().fold(0, |value, row| value << 32 | u128::from(row.0[reach.lane % LANES]));
            Some(value >> shift & ones(reach.bytes))
        } else {
            let (window, offset) = self.window(reach)?;
            window.read(offset, reach.bytes)
        };
        value.ok_or_else(|| self.fault(reach.lane, Cause::OutOfBounds(reach)))
    }

    fn write(&mut self, reach: Reach, value: u128) -> Attempt {
        let value = value & ones(reach.bytes);
        if self.warp().spin.probe.is_some() && self.read(reach)? != value {
            self.warp().spin.note_effect();
        }
        if reach.space != Space::Local {
            let (window, offset) = self.window(reach)?;
            return window
                .write(offset, reach.bytes, value)
                .ok_or_else(|| self.fault(reach.lane, Cause::OutOfBounds(reach)));
        }
        let (words, shift) = self.stack_words(reach)?;
        for (index, row) in words.iter_mut().enumerate() {
            let word = &mut row.0[reach.lane % LANES];
            *word = *word & !((ones(reach.bytes) << shift) as u32) | (value << shift >> (32 * index)) as u32;
        }
        Ok(())
    }

    fn check_alignment(&self, reach: Reach) -> Attempt {
        match reach.address & u64::from(reach.bytes - 1) {
            0 => Ok(()),
            _ => Err(self.fault(reach.lane, Cause::Misaligned(reach))),
        }
    }

    /// The memory that an access outside the stack goes to, and its offset there.
    #[inline]
    fn window(&mut self, reach: Reach) -> Attempt<(Window<'_>, u64)> {
        self.check_alignment(reach)?;
        let context = self.context;
        let window = match reach.space {
            Space::Const | Space::Param if reach.writes => return Err(self.fault(reach.lane, Cause::ReadOnly(reach))),
            Space::Const => Window::read_only(context.memory.constants()),
            Space::Param => Window::read_only(&context.launch_bank),
            Space::Shared => Window::exclusive(
                &mut bytemuck::cast_slice_mut(&mut self.block.shared)[..context.launch.shared_bytes() as usize],
            ),
            _ => {
                let found = context.memory.find(reach.address);
                let (start, window) = found.ok_or_else(|| self.fault(reach.lane, Cause::OutOfBounds(reach)))?;
                return Ok((window, reach.address - start));
            }
        };
        Ok((window, reach.address))
    }

    /// The rows of the stack that an access touches, and the bit at which it starts in the first.
    pub(super) fn stack_words(&mut self, reach: Reach) -> Attempt<(&mut [Row], u32)> {
        self.check_alignment(reach)?;
        let end = reach.address + u64::from(reach.bytes);
        if end > self.stack_limit() {
            return Err(self.fault(reach.lane, Cause::OutOfBounds(reach)));
        }
        let (stack, words) = (&mut self.warp().stacks[reach.lane / LANES], end.div_ceil(4) as usize);
        if stack.len() < words {
            stack.resize(words, Row::ZERO);
        }
        Ok((&mut stack[reach.address as usize / 4..words], 8 * (reach.address % 4) as u32))
    }

    /// A function may reach its callers' frames, its own, and that of a function it calls.
    fn stack_limit(&mut self) -> u64 {
        let (frame, context) = (self.warp().paths.current.frame, self.context);
        u64::from(frame.min(MAX_STACK_BYTES)) + context.code.stack_reach
    }
}

fn ones(bytes: u32) -> u128 {
    u128::MAX >> (128 - 8 * bytes)
}
