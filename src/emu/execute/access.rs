//! Loads and stores, a whole row at a time where all lanes are within one buffer.

use super::{
    Attempt, Executor, Reach,
    dense::Dense,
    even::{self, Even, GROUP},
};
use crate::{
    emu::{
        block::half_of,
        decode::{Op, Place},
        launch::Context,
        memory::Window,
    },
    isa::{
        address::Space,
        rows::{LANES, Row, Rows},
    },
    simd::with_widest,
    trace::{Detail, LaneMask, Pattern, lanes_of},
};

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn access<const STORES: bool, const PLAIN: bool>(
        &mut self,
        op: &Op,
        place: &Place,
        enabled: LaneMask,
    ) -> Attempt {
        if op.is_poll {
            self.warp().spin.polled = true;
        }
        if !PLAIN && self.is_wide {
            self.access_halves::<STORES>(op, place, enabled)
        } else if self.access_densely::<STORES, PLAIN>(op, place, enabled as u32).is_some() {
            Ok(())
        } else {
            self.access_half::<STORES>(op, place, 0, enabled as u32)
        }
    }

    /// Other host threads can tell when an ordered access happens, and a probe asks whether a store changes anything.
    #[inline(always)]
    fn may_go_by_rows(&mut self, op: &Op, place: &Place, minds_probes: bool) -> bool {
        (!op.is_ordered || place.space == Space::Shared) && !(minds_probes && self.warp().spin.probe.is_some())
    }

    #[inline(always)]
    fn access_densely<const STORES: bool, const PLAIN: bool>(
        &mut self,
        op: &Op,
        place: &Place,
        lanes: u32,
    ) -> Option<()> {
        if STORES && lanes != u32::MAX || !self.may_go_by_rows(op, place, STORES && !PLAIN) {
            return None;
        }
        let mut rows = Rows::new(&mut self.block.rows, self.first_rows[0]);
        let dense = Dense::of(&rows, place)?;
        let detail = if PLAIN { Detail::None } else { Detail::Pattern(dense.pattern()?) };
        let (origin, window) = locate::<STORES>(self.context, &mut self.block.shared, place.space, dense.starts[0])?;
        if STORES {
            dense.store(window, origin, rows.get(op.slots.sources[1]))?;
        } else {
            dense.load(window, origin, &mut rows, op.slots.results[0], place.bytes, lanes)?;
        }
        if !PLAIN {
            self.set_detail(detail);
        }
        Some(())
    }

    #[inline(never)]
    fn access_halves<const STORES: bool>(&mut self, op: &Op, place: &Place, enabled: LaneMask) -> Attempt {
        self.record_footprint(place, enabled);
        let mut halves = (0..2).filter(|&half| half_of(enabled, half) != 0);
        halves.try_for_each(|half| self.access_half::<STORES>(op, place, half, half_of(enabled, half)))
    }

    #[inline(always)]
    pub(super) fn load_constant<const PLAIN: bool>(&mut self, op: &Op, place: &Place, enabled: LaneMask) {
        if !PLAIN {
            self.set_detail(Detail::Pattern(Pattern::linear(place.offset as u64, 0)));
        }
        self.for_halves(
            enabled,
            #[inline(always)]
            |rows, lanes| {
                for word in 0..place.bytes / 4 {
                    let value = Row::splat(rows.get(op.slots.sources[0].word(word)).0[0]);
                    rows.set(op.slots.results[0].word(word), lanes, &value);
                }
            },
        )
    }

    /// Tries the fastest way first. Whatever is unusual, faults included, is left for a lane at a time.
    #[inline(never)]
    fn access_half<const STORES: bool>(&mut self, op: &Op, place: &Place, half: usize, lanes: u32) -> Attempt {
        let by_rows = self.may_go_by_rows(op, place, STORES);
        let executor = &mut *self;
        let is_done = with_widest(
            #[inline(always)]
            move || {
                let Some(even) = executor.recognise(place, half, lanes) else { return false };
                by_rows && executor.access_evenly::<STORES>(op, place, half, lanes, &even).is_some()
            },
        );
        if is_done || by_rows && self.access_scattered::<STORES>(op, place, half, lanes).is_some() {
            return Ok(());
        }
        let lanes = LaneMask::from(lanes) << (half * LANES);
        if STORES { self.store_by_lane(op, place, lanes) } else { self.load_by_lane(op, place, lanes) }
    }

    /// Also gives the step of a warp of 32 its addresses.
    #[inline(always)]
    fn recognise(&mut self, place: &Place, half: usize, lanes: u32) -> Option<Even> {
        let frame = if place.in_frame { self.warp().paths.current.frame } else { 0 };
        let rows = Rows::new(&mut self.block.rows, self.first_rows[half]);
        let even = self.block.spreads.even(&rows, place, frame, lanes);
        if self.turn.steps.is_some() && !self.is_wide {
            match even.and_then(|even| even::pattern(even.starts, even.stride)) {
                Some(pattern) => self.set_detail(Detail::Pattern(pattern)),
                None => self.record_footprint(place, lanes.into()),
            }
        }
        even
    }

    #[inline(always)]
    fn access_evenly<const STORES: bool>(
        &mut self,
        op: &Op,
        place: &Place,
        half: usize,
        lanes: u32,
        even: &Even,
    ) -> Option<()> {
        if place.bytes < 4 || !even.is_aligned(place.bytes) {
            return None;
        } else if place.space == Space::Local {
            return (even.lowest == even.highest)
                .then(|| self.access_stack(op, place, half, lanes, even.lowest, STORES))?;
        }
        let (start, window) = locate::<STORES>(self.context, &mut self.block.shared, place.space, even.lowest)?;
        window.part(even.highest - start, place.bytes.into())?;
        let mut rows = Rows::new(&mut self.block.rows, self.first_rows[half]);
        for word in 0..place.bytes / 4 {
            let [lower, upper] = even.starts.map(|address| address.wrapping_sub(start).wrapping_add((4 * word).into()));
            if STORES {
                let [low, high] = bytemuck::cast_ref::<_, [[u32; GROUP]; 2]>(rows.get(op.slots.sources[1].word(word)));
                write_group(window, lower, even.stride, low, lanes as u16);
                write_group(window, upper, even.stride, high, (lanes >> GROUP) as u16);
            } else {
                let row = rows.get_mut(op.slots.results[0].word(word));
                if lanes == u32::MAX {
                    read_groups(window, [lower, upper], even.stride, row);
                } else {
                    let mut read = Row::ZERO;
                    read_groups(window, [lower, upper], even.stride, &mut read);
                    rows.set(op.slots.results[0].word(word), lanes, &read);
                }
            }
        }
        Some(())
    }

    /// Lanes at one place in their stacks, which lie in rows as registers do.
    #[inline(never)]
    fn access_stack(
        &mut self,
        op: &Op,
        place: &Place,
        half: usize,
        lanes: u32,
        address: u64,
        writes: bool,
    ) -> Option<()> {
        self.stack_words(Reach { lane: half * LANES, space: Space::Local, address, bytes: place.bytes, writes })
            .ok()?;
        let stack = &mut self.block.warps[self.warp].stacks[half][address as usize / 4..];
        let mut rows = Rows::new(&mut self.block.rows, self.first_rows[half]);
        for (word, held) in (0..place.bytes / 4).zip(stack) {
            match writes {
                true => *held = rows.get(op.slots.sources[1].word(word)).or_else(lanes, held),
                false => rows.set(op.slots.results[0].word(word), lanes, held),
            }
        }
        Some(())
    }

    /// Of lanes that store to one address, the highest wins.
    #[inline(never)]
    fn access_scattered<const STORES: bool>(&mut self, op: &Op, place: &Place, half: usize, lanes: u32) -> Option<()> {
        let addresses = self.addresses(place, half);
        let first = addresses[lanes.trailing_zeros() as usize];
        let (start, window) = locate::<STORES>(self.context, &mut self.block.shared, place.space, first)?;
        let last = window.bytes().checked_sub(place.bytes.into())?;
        let is_sound = |address: u64| address.wrapping_sub(start) <= last && address & u64::from(place.bytes - 1) == 0;
        lanes_of(lanes.into()).all(|lane| is_sound(addresses[lane % LANES])).then_some(())?;
        let mut rows = Rows::new(&mut self.block.rows, self.first_rows[half]);
        let bytes = place.bytes.min(4);
        let spare_bits = if place.is_signed { 32 - 8 * bytes } else { 0 };
        for word in 0..place.bytes.div_ceil(4) {
            let row = rows.get_mut(if STORES { op.slots.sources[1] } else { op.slots.results[0] }.word(word));
            for lane in lanes_of(lanes.into()) {
                let (held, offset) = (&mut row.0[lane % LANES], addresses[lane % LANES] - start + u64::from(4 * word));
                if STORES {
                    window.write(offset, bytes, (*held).into());
                } else {
                    *held = ((window.read(offset, bytes).unwrap_or(0) as i32) << spare_bits >> spare_bits) as u32;
                }
            }
        }
        Some(())
    }
}

/// The memory that holds an address, and where that starts.
#[inline(always)]
fn locate<'a, const STORES: bool>(
    context: &'a Context,
    shared: &'a mut [Row],
    space: Space,
    address: u64,
) -> Option<(u64, Window<'a>)> {
    // A test for the commonest space is cheaper than a jump through a table.
    if space == Space::Shared {
        return Some((
            0,
            Window::exclusive(&mut bytemuck::cast_slice_mut(shared)[..context.launch.shared_bytes() as usize]),
        ));
    }
    match std::hint::black_box(space) {
        Space::Global | Space::Generic => context.memory.find(address),
        Space::Const if !STORES => Some((0, Window::read_only(context.memory.constants()))),
        Space::Param if !STORES => Some((0, Window::read_only(&context.launch_bank))),
        _ => None,
    }
}

/// Lanes that do not take part may be out of bounds.
#[inline(always)]
fn read_groups(window: Window, starts: [u64; 2], stride: i32, row: &mut Row) {
    for (start, words) in starts.into_iter().zip(row.0.as_chunks_mut::<GROUP>().0) {
        if stride == 0
            && let Some(word) = window.get(start)
        {
            *words = [word; GROUP];
        } else if stride != 4 || window.copy_to(start, words).is_none() {
            read_strided(window, start, stride, words);
        }
    }
}

#[inline(never)]
fn read_strided(window: Window, start: u64, stride: i32, words: &mut [u32; GROUP]) {
    for (lane, word) in (0..).zip(words) {
        *word = window.get(start.wrapping_add_signed(lane * i64::from(stride))).unwrap_or(0);
    }
}

#[inline(always)]
fn write_group(window: Window, start: u64, stride: i32, words: &[u32; GROUP], lanes: u16) {
    if stride == 4 && lanes == u16::MAX {
        window.put(start, *words);
        return;
    }
    for lane in lanes_of(lanes.into()) {
        window.put(start.wrapping_add_signed(lane as i64 * i64::from(stride)), words[lane % GROUP]);
    }
}
