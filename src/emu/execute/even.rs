//! Recognises addresses that rise evenly from lane to lane, which one look at their ends can check.

use crate::{
    emu::decode::Place,
    isa::rows::{LANES, Row, Rows},
    trace::Pattern,
};

/// The two groups of so many lanes may start anywhere, which suits blocks that are 16 threads wide.
pub const GROUP: usize = 16;

const REMEMBERED: usize = 8;

#[derive(Clone, Copy)]
pub struct Even {
    /// For each group, the address of its first lane, whether or not that takes part.
    pub starts: [u64; 2],
    pub stride: i32,
    /// No enabled lane's address is outside these.
    pub lowest: u64,
    pub highest: u64,
}

/// How the lanes' values of a base register stand to the first enabled lane's, whatever offset is added.
#[derive(Clone, Copy)]
struct Spread {
    anchor: u64,
    stride: i32,
    /// From the anchor to each group's first lane.
    starts: [i64; 2],
    least: i64,
    most: i64,
}

impl Spread {
    /// There must be a lane.
    #[inline(always)]
    fn of(rows: &Rows, place: &Place, lanes: u32) -> Option<Self> {
        let (low, high) = (rows.get(place.base), rows.get(place.base.word(place.is_wide.into())));
        let (first, last) = (lanes.trailing_zeros() as usize % LANES, (lanes | 1).ilog2() as usize);
        let anchor = low.0[first];
        let stride = if lanes >> first & 2 != 0 { low.0[(first + 1) % LANES].wrapping_sub(anchor) } else { 0 };
        let origin = anchor.wrapping_sub(stride.wrapping_mul(first as u32));
        let has_both = lanes & 1 != 0 && lanes >> GROUP & 1 != 0;
        let leap = if has_both {
            low.0[GROUP].wrapping_sub(anchor).wrapping_sub(stride.wrapping_mul(GROUP as u32))
        } else {
            0
        };

        let (numbers, page, pages_count) =
            (Row::lane_numbers(), high.0[first], 0_u32.wrapping_sub(place.is_wide.into()));
        let strays = Row::from_fn(
            #[inline(always)]
            |lane| {
                let start = if lane < GROUP { origin } else { origin.wrapping_add(leap) };
                low.0[lane] ^ start.wrapping_add(numbers.0[lane].wrapping_mul(stride))
                    | (high.0[lane] ^ page) & pages_count
            },
        );
        if (if lanes == u32::MAX { strays.union() } else { strays.or_else(lanes, &Row::ZERO).union() }) != 0 {
            return None;
        }

        let (stride, leap) = (stride as i32, i64::from(leap as i32));
        let distance = |lane: usize| (lane as i64 - first as i64) * i64::from(stride);
        let (least, most) = match leap {
            0 => (distance(last).min(0), distance(last).max(0)),
            _ => {
                let corners = [distance(GROUP - 1), distance(GROUP) + leap, distance(last) + leap];
                corners.into_iter().fold((0, 0), |(least, most), corner| (corner.min(least), corner.max(most)))
            }
        };
        let anchor = u64::from(page & pages_count) << 32 | u64::from(anchor);
        Some(Self { anchor, stride, starts: [distance(0), distance(GROUP) + leap], least, most })
    }

    #[inline(always)]
    fn at(&self, place: &Place, frame: u32) -> Option<Even> {
        let address = self.anchor.wrapping_add_signed(place.offset).wrapping_add(frame.into()) & place.wrap;
        // The lanes were compared in 32 bits, so the word that they differ in must not wrap.
        let word = i64::from(if place.is_wide { self.anchor } else { address } as u32);
        let (lowest, highest) = (address.wrapping_add_signed(self.least), address.wrapping_add_signed(self.most));
        let starts = self.starts.map(|distance| address.wrapping_add_signed(distance));
        let wraps = ((word + self.least) | (word + self.most)) >> 32 != 0 || lowest > highest;
        (!wraps).then_some(Even { starts, stride: self.stride, lowest, highest })
    }
}

/// The spreads of the 32-bit bases that were used last, since a tile is read at many offsets from a few.
#[derive(Default)]
pub struct RecentSpreads([Recent; REMEMBERED]);

#[derive(Default)]
struct Recent {
    base: Row,
    lanes: u32,
    spread: Option<Spread>,
}

impl RecentSpreads {
    #[inline(always)]
    pub fn even(&mut self, rows: &Rows, place: &Place, frame: u32, lanes: u32) -> Option<Even> {
        if place.is_wide {
            return Spread::of(rows, place, lanes)?.at(place, frame);
        }
        let (recent, base) = (&mut self.0[place.base.number() % REMEMBERED], rows.get(place.base));
        if recent.lanes != lanes || !recent.base.equals(base) {
            *recent = Recent { base: *base, lanes, spread: Spread::of(rows, place, lanes) };
        }
        recent.spread.as_ref()?.at(place, frame)
    }
}

impl Even {
    #[inline(always)]
    pub fn is_aligned(&self, bytes: u32) -> bool {
        (self.starts[0] as u32 | self.starts[1] as u32 | self.stride as u32) & (bytes - 1) == 0
    }
}

/// The addresses of two groups that start so, and rise alike.
#[inline(always)]
pub fn pattern(starts: [u64; 2], stride: i32) -> Option<Pattern> {
    let (line, row_stride) = (Pattern::linear(starts[0], stride), starts[1].wrapping_sub(starts[0]) as i64);
    if row_stride == GROUP as i64 * i64::from(stride) {
        return Some(line);
    }
    Some(Pattern { row_stride: row_stride.try_into().ok()?, row_shift: GROUP.ilog2() as u8, ..line })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        isa::{address::Space, rows::Slot},
        trace::lanes_of,
    };

    fn words() -> impl Strategy<Value = u32> {
        prop_oneof![(-300..300).prop_map(i32::cast_unsigned), any::<u32>()]
    }

    proptest! {
        #[test]
        fn what_is_recognised_gives_each_lane_its_address(
            (start, stride, leap, offset) in (words(), words(), words(), words()),
            lanes in prop_oneof![Just(u32::MAX), 1..u32::MAX, (0..32).prop_map(|shift| u32::MAX << shift)],
            is_wide: bool,
        ) {
            let low = |lane| start.wrapping_add(stride.wrapping_mul(lane as u32)).wrapping_add(leap * (lane / GROUP) as u32);
            let mut rows = [Row::from_fn(low), Row::splat(7)];
            let (offset, wrap) = (i64::from(offset as i32), if is_wide { u64::MAX } else { u32::MAX.into() });
            let base = Slot::own(0);
            let place = Place { space: Space::Global, base, is_wide, offset, wrap, in_frame: false, bytes: 4, is_signed: false };
            let spread = Spread::of(&Rows::new(&mut rows, 0), &place, lanes);
            let Some(even) = spread.and_then(|spread| spread.at(&place, 0)) else { return Ok(()) };
            for lane in lanes_of(lanes.into()) {
                let address = (7 << 32 | u64::from(low(lane))).wrapping_add_signed(offset) & wrap;
                prop_assert!((even.lowest..=even.highest).contains(&address));
                prop_assert_eq!(even.starts[lane / GROUP].wrapping_add_signed((lane % GROUP) as i64 * i64::from(even.stride)), address);
                prop_assert_eq!(pattern(even.starts, even.stride).map_or(address, |pattern| pattern.address(lane)), address);
            }
        }
    }
}
