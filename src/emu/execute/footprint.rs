//! Describes a memory instruction's addresses to timing, as a pattern where they have one.

use super::Executor;
use crate::{
    emu::decode::Place,
    isa::rows::LANES,
    simd::with_widest,
    trace::{Detail, LaneMask, Pattern, lanes_of},
};

impl Executor<'_> {
    /// Called before the instruction runs, since it may overwrite its own base.
    #[inline(always)]
    pub(super) fn record_footprint(&mut self, place: &Place, enabled: LaneMask) {
        if self.turn.steps.is_some() {
            self.record_addresses(place, enabled);
        }
    }

    #[inline(never)]
    fn record_addresses(&mut self, place: &Place, enabled: LaneMask) {
        with_widest(
            #[inline(always)]
            || {
                let lower = self.addresses(place, 0);
                if self.is_wide {
                    let both = [lower, self.addresses(place, 1)];
                    self.describe::<{ 2 * LANES }>(bytemuck::cast_ref(&both), enabled);
                } else {
                    self.describe(&lower, enabled);
                }
            },
        );
    }

    #[inline(always)]
    pub(super) fn addresses(&mut self, place: &Place, half: usize) -> [u64; LANES] {
        let frame = if place.in_frame { self.warp().paths.current.frame } else { 0 };
        let offset = (place.offset as u64).wrapping_add(frame.into());
        let rows = self.rows(half);
        let (low, high) = (rows.get(place.base), rows.get(place.base.word(place.is_wide.into())));
        let mut addresses = [0; LANES];
        for (lane, address) in addresses.iter_mut().enumerate() {
            *address = (u64::from(high.0[lane]) << 32 | u64::from(low.0[lane])).wrapping_add(offset) & place.wrap;
        }
        addresses
    }

    #[inline(always)]
    fn describe<const WIDTH: usize>(&mut self, addresses: &[u64; WIDTH], enabled: LaneMask) {
        let Some(steps) = &mut self.turn.steps else { return };
        let detail = fit(addresses, enabled).map(Detail::Pattern).unwrap_or_else(|| {
            let start = steps.addresses.len() as u32;
            steps.addresses.extend(lanes_of(enabled).map(|lane| addresses[lane]));
            Detail::Listed(start)
        });
        if let Some(step) = steps.steps.last_mut() {
            (step.enabled, step.detail) = (enabled, detail);
        }
    }
}

#[inline(always)]
fn fit<const WIDTH: usize>(addresses: &[u64; WIDTH], enabled: LaneMask) -> Option<Pattern> {
    let gap = |from: usize, to: usize| i32::try_from(addresses[to].wrapping_sub(addresses[from]) as i64).ok();
    let mut lanes = lanes_of(enabled);
    let first = lanes.next()?;
    let stride = match lanes.next() {
        Some(second) if second == first + 1 => gap(first, second)?,
        Some(second) => gap(first, second)? / (second - first) as i32,
        None => 0,
    };
    let line = Pattern::linear(addresses[first].wrapping_add_signed(-(first as i64) * i64::from(stride)), stride);
    let strays = strays(addresses, enabled, &line);
    if strays == 0 {
        return Some(line);
    }
    let row = strays.trailing_zeros() as usize;
    if first != 0 || !row.is_power_of_two() {
        return None;
    }
    let rows = Pattern { row_stride: gap(0, row)?, row_shift: row.ilog2() as u8, ..line };
    (self::strays(addresses, enabled, &rows) == 0).then_some(rows)
}

/// The enabled lanes that are off the pattern.
#[inline(always)]
fn strays<const WIDTH: usize>(addresses: &[u64; WIDTH], enabled: LaneMask, pattern: &Pattern) -> LaneMask {
    let mut strays = 0;
    for (lane, &address) in addresses.iter().enumerate() {
        strays |= LaneMask::from(address != pattern.address(lane)) << lane;
    }
    strays & enabled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_rows_have_patterns() {
        let falling: [u64; 32] = std::array::from_fn(|lane| 4096 - 8 * lane as u64);
        assert_eq!(fit(&falling, 0b1010_0100), Some(Pattern::linear(4096, -8)));
        let tile: [u64; 32] = std::array::from_fn(|lane| (lane / 8 * 1000 + lane % 8 * 4) as u64);
        assert_eq!(fit(&tile, u32::MAX.into()), Some(Pattern { base: 0, stride: 4, row_stride: 1000, row_shift: 3 }));
    }

    #[test]
    fn only_an_enabled_lane_spoils_a_pattern() {
        let mut addresses: [u64; 32] = std::array::from_fn(|lane| 4 * lane as u64);
        addresses[19] += 1 << 32;
        assert_eq!(fit(&addresses, u32::MAX.into()), None);
        assert_eq!(fit(&addresses, (!(1_u32 << 19)).into()), Some(Pattern::linear(0, 4)));
    }
}
