//! What an access touches, in transactions or in passes through the banks.
//!
//! Most accesses follow a pattern, and the same few patterns recur at other addresses, so their answers are remembered.

mod banks;
mod coalesce;
mod counter;

use std::ops::Range;

use banks::{Banks, Passes};
use coalesce::Coalescer;
pub use coalesce::Transaction;
pub use counter::RequestCounter;
use rustc_hash::FxHashMap;

use super::{
    Access, AccessKind, WarpId,
    cache::GOLDEN_RATIO,
    code::{Form, MemoryOp},
};
use crate::{
    gpu::Gpu,
    isa::{Pc, address::Space},
    trace::{LaneMask, Pattern, lane_count, lanes_of},
};

/// Moving a pattern by a multiple of this changes neither its coalescing nor its bank conflicts.
const PERIOD: u64 = 256;
const MOST_REMEMBERED: usize = 1 << 12;

/// The address of each lane that takes part.
pub struct Addresses {
    pub lanes: LaneMask,
    by_lane: [u64; LaneMask::BITS as usize],
}

impl Addresses {
    pub fn collect(accesses: impl Iterator<Item = (usize, u64)>) -> Self {
        let mut addresses = Self { lanes: 0, by_lane: [0; _] };
        for (lane, address) in accesses {
            addresses.lanes |= 1 << lane;
            addresses.by_lane[lane] = address;
        }
        addresses
    }

    pub fn of_pattern(pattern: Pattern, lanes: LaneMask) -> Self {
        Self::collect(lanes_of(lanes).map(|lane| (lane, pattern.address(lane))))
    }

    pub fn of(&self, lane: usize) -> u64 {
        self.by_lane[lane]
    }

    /// Generic addresses may lead each lane into another space.
    pub fn for_each_space(mut self, written: Space, mut each: impl FnMut(Space, &Self)) {
        let mut left = self.lanes;
        while let Some(first) = lanes_of(left).next() {
            let mut space = written;
            if written == Space::Generic {
                (space, self.lanes) = (Space::resolve(self.of(first)).0, 0);
                for lane in lanes_of(left) {
                    let (own_space, address) = Space::resolve(self.of(lane));
                    if own_space == space {
                        self.lanes |= 1 << lane;
                        self.by_lane[lane] = address;
                    }
                }
            }
            left &= !self.lanes;
            each(space, &self);
        }
    }

    /// Those that take part of each aligned run of so many lanes, for each run that has any.
    pub fn groups(&self, size: u32) -> impl Iterator<Item = LaneMask> {
        let run = LaneMask::MAX >> (LaneMask::BITS - size);
        (0..LaneMask::BITS)
            .step_by(size as usize)
            .map(move |first| self.lanes & run << first)
            .filter(|&lanes| lanes != 0)
    }

    /// One lane for each different address, with how many lanes have it.
    pub fn distinct(&self) -> impl Iterator<Item = (u64, u32)> {
        // For each hash, the first lane of each address that has it.
        let (mut firsts, mut all_firsts, mut counts) = ([0; 128], 0, [0_u8; LaneMask::BITS as usize]);
        for lane in lanes_of(self.lanes) {
            let similar = &mut firsts[(self.of(lane).wrapping_mul(GOLDEN_RATIO) >> 57) as usize];
            let first = lanes_of(*similar).find(|&other| self.of(other) == self.of(lane)).unwrap_or(lane);
            *similar |= 1 << first;
            all_firsts |= 1 << first;
            counts[first] += 1;
        }
        lanes_of(all_firsts).map(move |lane| (self.of(lane), counts[lane].into()))
    }
}

/// An access's addresses, in whichever form is at hand.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Pattern(Pattern, LaneMask),
    Listed(&'a Addresses),
}

impl Shape<'_> {
    pub fn lanes(&self) -> LaneMask {
        match self {
            Self::Pattern(_, lanes) => *lanes,
            Self::Listed(addresses) => addresses.lanes,
        }
    }

    /// The access, as if it took one pass.
    pub fn describe(&self, warp: WarpId, pc: Pc, op: MemoryOp, space: Space) -> Access {
        let bytes = lane_count(self.lanes()) * u32::from(op.bytes);
        Access { warp, pc, space, kind: op.kind, bytes, passes: 1, ideal_passes: 1, sectors: 0, l1_hit_sectors: 0 }
    }

    pub fn with_addresses<T>(&self, read: impl FnOnce(&Addresses) -> T) -> T {
        match *self {
            Self::Pattern(pattern, lanes) => read(&Addresses::of_pattern(pattern, lanes)),
            Self::Listed(addresses) => read(addresses),
        }
    }
}

/// A pattern moved to a standard place, packed so that it hashes quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(LaneMask, u64, u64);

/// Far enough from 0 that no stride wraps.
const STANDARD_PLACE: u64 = 1 << 48;

fn standardise(pattern: Pattern, lanes: LaneMask, bytes: u32, may_merge: bool) -> (Key, Pattern) {
    let offset = pattern.base % PERIOD;
    let strides = u64::from(pattern.stride as u32) << 32 | u64::from(pattern.row_stride as u32);
    let rest = offset << 32 | u64::from(bytes) << 16 | u64::from(pattern.row_shift) << 8 | u64::from(may_merge);
    (Key(lanes, strides, rest), Pattern { base: STANDARD_PLACE + offset, ..pattern })
}

pub struct Footprints {
    coalescer: Coalescer,
    banks: Banks,
    known_passes: FxHashMap<Key, Passes>,
    /// Ranges of `remembered`.
    known_transactions: FxHashMap<Key, Range<usize>>,
    remembered: Vec<Transaction>,
}

impl Footprints {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            coalescer: Coalescer { rule: gpu.memory.coalescing, line_bytes: gpu.memory.line_bytes.into() },
            banks: Banks { rule: gpu.shared.rule, count: gpu.shared.banks },
            known_passes: FxHashMap::default(),
            known_transactions: FxHashMap::default(),
            remembered: Vec::new(),
        }
    }

    /// Fills in the passes of an access to shared memory.
    pub fn in_banks(&mut self, access: Access, op: MemoryOp, shape: Shape) -> Access {
        let may_merge = access.space == Space::Shared && op.kind == AccessKind::Load && op.form == Form::Plain;
        let Passes { taken, ideal } = self.passes(shape, op.bytes.into(), may_merge);
        Access { passes: taken, ideal_passes: ideal, ..access }
    }

    /// Fills in the passes and sectors of an access to global or local memory, and replaces `out` with its transactions.
    pub fn in_lines(&mut self, access: Access, op: MemoryOp, shape: Shape, out: &mut Vec<Transaction>) -> Access {
        out.clear();
        self.transactions(shape, op.bytes.into(), out);
        let (passes, sectors) = (out.len() as u32, out.iter().map(|each| each.sectors.count_ones()).sum());
        let ideal_passes = self.coalescer.fewest(access.bytes, op.bytes.into()).min(passes);
        Access { passes, ideal_passes, sectors, ..access }
    }

    fn passes(&mut self, shape: Shape, bytes: u32, may_merge: bool) -> Passes {
        let (key, pattern, lanes) = match shape {
            Shape::Listed(addresses) => return self.banks.passes(addresses, bytes, may_merge),
            Shape::Pattern(pattern, lanes) => {
                let (key, pattern) = standardise(pattern, lanes, bytes, may_merge);
                (key, pattern, lanes)
            }
        };
        if self.known_passes.len() >= MOST_REMEMBERED {
            self.known_passes.clear();
        }
        let work_out = || self.banks.passes(&Addresses::of_pattern(pattern, lanes), bytes, may_merge);
        *self.known_passes.entry(key).or_insert_with(work_out)
    }

    /// Adds the access's transactions to `out`.
    fn transactions(&mut self, shape: Shape, bytes: u32, out: &mut Vec<Transaction>) {
        let (pattern, lanes) = match shape {
            Shape::Listed(addresses) => return self.coalescer.coalesce(addresses, bytes, out),
            Shape::Pattern(pattern, lanes) => (pattern, lanes),
        };
        if self.known_transactions.len() >= MOST_REMEMBERED {
            self.known_transactions.clear();
            self.remembered.clear();
        }
        let (key, standard) = standardise(pattern, lanes, bytes, false);
        let range = self.known_transactions.entry(key).or_insert_with(|| {
            let start = self.remembered.len();
            self.coalescer.coalesce(&Addresses::of_pattern(standard, lanes), bytes, &mut self.remembered);
            start..self.remembered.len()
        });
        let (shift, moved_by) = (self.coalescer.line_bytes.ilog2(), pattern.base.wrapping_sub(standard.base));
        let move_back =
            |known: &Transaction| Transaction { line: (known.line << shift).wrapping_add(moved_by) >> shift, ..*known };
        out.extend(self.remembered[range.clone()].iter().map(move_back));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// A trace may list what the emulator gave as a pattern, and must be timed the same.
        #[test]
        fn remembered_answers_are_those_worked_out_afresh(
            name in prop::sample::select(vec!["8800gtx", "gtx280", "gtx480", "gcn3", "h100"]),
            bases in prop::array::uniform3(0..1_u64 << 20),
            (stride, row_stride, row_shift) in (-40..40, -300..300, 0..=6_u8),
            (lanes, size) in (1..=LaneMask::MAX, 0..5_u32),
        ) {
            let mut footprints = Footprints::new(&Gpu::load(name, &[]).unwrap());
            for base in bases.into_iter().chain([bases[0] + 1024]) {
                let pattern = Pattern { base: base << size, stride: stride << size, row_stride: row_stride << size, row_shift };
                let addresses = Addresses::of_pattern(pattern, lanes);
                let [remembered, afresh] = [Shape::Pattern(pattern, lanes), Shape::Listed(&addresses)].map(|shape| {
                    let mut transactions = Vec::new();
                    footprints.transactions(shape, 1_u32 << size, &mut transactions);
                    (transactions, footprints.passes(shape, 1_u32 << size, true))
                });
                prop_assert_eq!(remembered, afresh);
            }
        }
    }
}
