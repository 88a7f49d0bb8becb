//! The commonest accesses of all: each group of 16 lanes touches consecutive words, or reads one value.

use super::even::{self, GROUP};
use crate::{
    emu::{decode::Place, memory::Window},
    isa::rows::{Row, Rows, Slot},
    trace::Pattern,
};

const WORD: u32 = 4;
const GROUP_BYTES: u32 = WORD * GROUP as u32;

#[derive(Clone, Copy)]
pub struct Dense {
    /// Each group's first address.
    pub starts: [u64; 2],
    /// A word, or nothing.
    stride: u32,
}

impl Dense {
    /// Looks at all lanes, whether or not they take part.
    #[inline(always)]
    pub fn of(rows: &Rows, place: &Place) -> Option<Self> {
        let low = rows.get(place.base);
        let (firsts, stride) = ([low.0[0], low.0[GROUP]], low.0[1].wrapping_sub(low.0[0]));
        if !(stride == 0 && place.bytes >= WORD || stride == WORD && place.bytes == WORD) || place.in_frame {
            return None;
        }
        let (numbers, rises) = (Row::lane_numbers(), (stride / WORD).wrapping_neg() & (GROUP_BYTES - 1));
        let expected = Row::from_fn(
            #[inline(always)]
            |lane| if lane < GROUP { firsts[0] } else { firsts[1] }.wrapping_add((numbers.0[lane] * WORD) & rises),
        );
        let mut page = 0;
        if place.is_wide {
            let high = rows.get(place.base.word(1));
            page = high.equals(&Row::splat(high.0[0])).then_some(u64::from(high.0[0]) << 32)?;
        }
        let starts = firsts.map(|first| (page | u64::from(first)).wrapping_add_signed(place.offset) & place.wrap);
        // The lanes are compared in 32 bits, so the word that they differ in must not wrap.
        let compared = if place.is_wide { firsts } else { starts.map(|start| start as u32) };
        let is_sound = compared[0].max(compared[1]) <= u32::MAX - GROUP_BYTES
            && (starts[0] | starts[1]) as u32 & (place.bytes - 1) == 0;
        (is_sound && low.equals(&expected)).then_some(Self { starts, stride })
    }

    /// `window` starts at `origin`. Nothing changes unless all lanes are within it.
    #[inline(always)]
    pub fn load(&self, window: Window, origin: u64, rows: &mut Rows, to: Slot, bytes: u32, lanes: u32) -> Option<()> {
        let [lower, upper] = self.starts.map(|start| start.wrapping_sub(origin));
        if self.stride == WORD {
            let mut row = Row::ZERO;
            let [low, high] = bytemuck::cast_mut::<_, [[u32; GROUP]; 2]>(&mut row);
            window.copy_to(lower, low).and(window.copy_to(upper, high))?;
            rows.set(to, lanes, &row);
            return Some(());
        }
        let (lower, upper) = (window.part(lower, bytes.into())?, window.part(upper, bytes.into())?);
        for word in 0..bytes / WORD {
            let (low, high) = (lower.get((WORD * word).into())?, upper.get((WORD * word).into())?);
            rows.set(to.word(word), lanes, &bytemuck::cast([[low; GROUP], [high; GROUP]] as [[u32; GROUP]; 2]));
        }
        Some(())
    }

    /// Of all lanes.
    #[inline(always)]
    pub fn store(&self, window: Window, origin: u64, row: &Row) -> Option<()> {
        let [lower, upper] = self.starts.map(|start| start.wrapping_sub(origin));
        let upper = window.part(upper, GROUP_BYTES.into()).filter(|_| self.stride == WORD)?;
        let [low, high] = bytemuck::cast_ref::<_, [[u32; GROUP]; 2]>(row);
        window.put(lower, *low)?;
        upper.put(0, *high)
    }

    #[inline(always)]
    pub fn pattern(&self) -> Option<Pattern> {
        even::pattern(self.starts, self.stride as i32)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::isa::{address::Space, rows::LANES};

    fn words() -> impl Strategy<Value = u32> {
        prop_oneof![(-40..40).prop_map(|words: i32| (4 * words).cast_unsigned()), any::<u32>()]
    }

    proptest! {
        #[test]
        fn what_is_recognised_gives_each_lane_its_address(
            (firsts, offset) in ([words(), words()], words()),
            stride in prop::sample::select(vec![0, 4, 8]),
            stray in 0..4 * LANES,
            is_wide: bool,
        ) {
            let low = |lane: usize| firsts[lane / GROUP].wrapping_add(stride * (lane % GROUP) as u32) ^ u32::from(lane == stray);
            let mut rows = [Row::from_fn(low), Row::splat(7)];
            let (offset, wrap) = (i64::from(offset as i32), if is_wide { u64::MAX } else { u32::MAX.into() });
            let base = Slot::own(0);
            let place = Place { space: Space::Global, base, is_wide, offset, wrap, in_frame: false, bytes: 4, is_signed: false };
            let Some(dense) = Dense::of(&Rows::new(&mut rows, 0), &place) else { return Ok(()) };
            for lane in 0..LANES {
                let address = (7 << 32 | u64::from(low(lane))).wrapping_add_signed(offset) & wrap;
                prop_assert_eq!(dense.starts[lane / GROUP] + u64::from(dense.stride) * (lane % GROUP) as u64, address);
            }
        }
    }
}
