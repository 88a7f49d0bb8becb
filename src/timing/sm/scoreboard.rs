//! The scoreboard: for each register of each warp, when its value is ready and what made it.

use crate::{
    isa::Pc,
    simd::prefetch,
    timing::{
        CYCLE_BITS, Cause, Level, Reason,
        code::{Op, PC_BITS},
    },
};

/// A cycle, a reason and a cause in one word, so that the latest of several is one comparison each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(u64);

const CYCLE_SHIFT: u32 = u64::BITS - CYCLE_BITS;

/// By the bits between cycle and pc: a fixed pipeline, and then each level, starting with a decoupled pipeline.
const MAKERS: [(Reason, Level); 8] = [
    (Reason::Wait, Level::Pipeline),
    (Reason::ShortScoreboard, Level::Pipeline),
    (Reason::ShortScoreboard, Level::Constant),
    (Reason::ShortScoreboard, Level::Shared),
    (Reason::LongScoreboard, Level::L1),
    (Reason::LongScoreboard, Level::L2),
    (Reason::LongScoreboard, Level::Dram),
    (Reason::LongScoreboard, Level::Dram),
];

impl Stamp {
    /// A load that has not come back.
    pub const PENDING: Self = Self(u64::MAX);

    pub fn computed(cycle: u64, is_decoupled: bool, pc: Pc) -> Self {
        Self(cycle << CYCLE_SHIFT | u64::from(is_decoupled) << PC_BITS | u64::from(pc))
    }

    pub fn loaded(cycle: u64, level: Level, pc: Pc) -> Self {
        Self(cycle << CYCLE_SHIFT | (level as u64 + 1) << PC_BITS | u64::from(pc))
    }

    pub fn cycle(self) -> u64 {
        self.0 >> CYCLE_SHIFT
    }

    pub fn blame(self) -> (Reason, Cause) {
        let (reason, level) = MAKERS[(self.0 >> PC_BITS) as usize % MAKERS.len()];
        (reason, Cause { pc: self.0 as Pc % (1 << PC_BITS), level })
    }
}

pub struct Scoreboard {
    entries: usize,
    stamps: Vec<Stamp>,
}

impl Scoreboard {
    pub fn new(entries: usize) -> Self {
        Self { entries, stamps: Vec::new() }
    }

    pub fn make_room(&mut self, warps: usize) {
        self.stamps.resize(warps * self.entries, Stamp::default());
    }

    /// Only if it is small enough for most of it to be needed soon.
    pub fn prefetch(&self) {
        if self.stamps.len() <= 4096 {
            prefetch(&self.stamps[..]);
        }
    }

    pub fn clear(&mut self, warp: usize) {
        self.stamps[warp * self.entries..][..self.entries].fill(Stamp::default());
    }

    /// The last of what an instruction waits for.
    #[inline(always)]
    pub fn latest(&self, warp: usize, op: &Op) -> Stamp {
        let stamps = &self.stamps[warp * self.entries..];
        let later = |latest: u64, &entry: &u16| latest.max(stamps[usize::from(entry)].0);
        let guard = stamps[usize::from(op.guard.0)].0.saturating_add(u64::from(op.guard.1) << CYCLE_SHIFT);
        Stamp(op.awaits.more.iter().fold(op.awaits.few.iter().fold(guard, later), later))
    }

    #[inline]
    pub fn write(&mut self, warp: usize, op: &Op, stamp: Stamp) {
        let stamps = &mut self.stamps[warp * self.entries..];
        op.results.few.iter().for_each(|&entry| stamps[usize::from(entry)] = stamp);
        op.results.more.iter().for_each(|&entry| stamps[usize::from(entry)] = stamp);
    }
}
