//! Loads and stores, a whole row at a time where all lanes are within one buffer.

use super::{Attempt, Executor};
use crate::{
    emu::{
        block::half_of,
        decode::{Op, Place},
        launch::Context,
        memory::Window,
        rows::{LANES, Row, Rows},
    },
    isa::{Pc, address::Space},
    trace::{LaneMask, lanes_of},
};

/// Loads look for runs and broadcasts among this many lanes, which also suits blocks that are 16 threads wide.
const GROUP: usize = 16;

/// Accesses that are known to be aligned and in bounds.
struct Checked<'a> {
    window: Window<'a>,
    /// Disabled lanes have the offset of an enabled one.
    offsets: Row,
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn load(&mut self, pc: Pc, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        self.record_footprint(place, enabled);
        for half in 0..=usize::from(self.is_wide) {
            let lanes = half_of(enabled, half);
            let mut rows = Rows::new(&mut self.block.rows, self.first_rows[half]);
            let checked = if op.is_ordered || op.is_poll {
                None
            } else {
                check(self.context, &mut self.block.shared, &rows, place, lanes)
            };
            match checked {
                Some(checked) => {
                    for word in 0..place.bytes / 4 {
                        rows.set(op.slots.results[0].word(word), lanes, &checked.gather(4 * word));
                    }
                }
                None => self.load_by_lane(pc, op, place, LaneMask::from(lanes) << (half * LANES))?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store(&mut self, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        self.record_footprint(place, enabled);
        // A probe needs to know whether each store changes anything.
        let is_plain = !op.is_ordered && self.warp().spin.probe.is_none();
        for half in 0..=usize::from(self.is_wide) {
            let lanes = half_of(enabled, half);
            let rows = Rows::new(&mut self.block.rows, self.first_rows[half]);
            let checked =
                if is_plain { check(self.context, &mut self.block.shared, &rows, place, lanes) } else { None };
            match checked {
                Some(checked) => {
                    for word in 0..place.bytes / 4 {
                        checked.scatter(4 * word, rows.get(op.slots.sources[1].word(word)), lanes);
                    }
                }
                None => self.store_by_lane(op, place, LaneMask::from(lanes) << (half * LANES))?,
            }
        }
        Ok(())
    }
}

/// Checks all lanes at once. Whatever is unusual, faults included, is left for a lane at a time.
#[inline(always)]
fn check<'a>(
    context: &'a Context,
    shared: &'a mut [u128],
    rows: &Rows,
    place: &Place,
    lanes: u32,
) -> Option<Checked<'a>> {
    if lanes == 0 || place.bytes < 4 {
        return None;
    }
    let first = lanes.trailing_zeros() as usize;
    let low = only(rows.get(place.base), lanes, first);
    let (start, window) = match place.space {
        Space::Shared => {
            (0, Window::exclusive(&mut bytemuck::cast_slice_mut(shared)[..context.launch.shared_bytes() as usize]))
        }
        Space::Const => (0, Window::read_only(context.memory.constants())),
        Space::Param => (0, Window::read_only(&context.launch_bank)),
        Space::Local => return None,
        Space::Global | Space::Generic if place.is_wide => {
            let high = only(rows.get(place.base.word(1)), lanes, first);
            let page = u64::from(high.0[0]) << 32;
            let (start, window) =
                context.memory.find((page | u64::from(low.0[first])).wrapping_add_signed(place.offset))?;
            // Offsets are worked out in 32 bits, so every base that reaches the buffer must have the same upper word.
            let lowest_base = start.wrapping_sub(place.offset as u64).wrapping_sub(page);
            let is_one_page = lowest_base.saturating_add(window.bytes()) <= u32::MAX.into();
            (is_one_page && fold(&high, |word| word ^ high.0[0]) == 0).then_some((start, window))?
        }
        Space::Global | Space::Generic => context.memory.find(low.0[first].wrapping_add(place.offset as u32).into())?,
    };
    let last = u32::try_from(window.bytes().checked_sub(place.bytes.into())?).ok()?;
    let shift = (place.offset as u32).wrapping_sub(start as u32);
    let offsets = Row::from_fn(
        #[inline(always)]
        |lane| low.0[lane].wrapping_add(shift),
    );
    let faults = fold(&offsets, |offset| u32::from(offset > last) | (offset | start as u32) & (place.bytes - 1));
    (faults == 0).then_some(Checked { window, offsets })
}

/// The row with the word of lane `first` in every disabled lane.
#[inline(always)]
fn only(row: &Row, lanes: u32, first: usize) -> Row {
    if lanes == u32::MAX {
        return *row;
    }
    let (row, stand_in) = (*row, row.0[first]);
    Row::from_fn(
        #[inline(always)]
        |lane| if lanes & 1 << lane != 0 { row.0[lane] } else { stand_in },
    )
}

/// The union of each word's bits.
#[inline(always)]
fn fold(row: &Row, bits: impl Fn(u32) -> u32) -> u32 {
    let mut all = 0;
    for lane in 0..LANES {
        all |= bits(row.0[lane]);
    }
    all
}

#[inline(always)]
fn rises_by(offsets: &[u32; GROUP], stride: u32) -> bool {
    let mut differences = 0;
    for (lane, offset) in offsets.iter().enumerate() {
        differences |= offset ^ offsets[0].wrapping_add(lane as u32 * stride);
    }
    differences == 0
}

impl Checked<'_> {
    #[inline(always)]
    fn gather(&self, skip: u32) -> Row {
        let mut row = Row::ZERO;
        for (words, offsets) in row.0.as_chunks_mut::<GROUP>().0.iter_mut().zip(self.offsets.0.as_chunks().0) {
            let word_at = |offset: u32| self.window.get(u64::from(offset + skip)).unwrap_or_default();
            if rises_by(offsets, 4) {
                *words = self.window.get(u64::from(offsets[0] + skip)).unwrap_or_default();
            } else if rises_by(offsets, 0) {
                *words = [word_at(offsets[0]); GROUP];
            } else {
                for lane in 0..GROUP {
                    words[lane] = word_at(offsets[lane]);
                }
            }
        }
        row
    }

    /// Of lanes that store to one address, the highest wins.
    #[inline(always)]
    fn scatter(&self, skip: u32, row: &Row, lanes: u32) {
        for group in 0..LANES / GROUP {
            let (words, offsets) = (&row.0.as_chunks::<GROUP>().0[group], &self.offsets.0.as_chunks().0[group]);
            let lanes = (lanes >> (group * GROUP)) as u16;
            if lanes == u16::MAX && rises_by(offsets, 4) {
                self.window.put(u64::from(offsets[0] + skip), *words);
            } else {
                for lane in lanes_of(lanes.into()) {
                    self.window.put(u64::from(offsets[lane % GROUP] + skip), words[lane % GROUP]);
                }
            }
        }
    }
}
