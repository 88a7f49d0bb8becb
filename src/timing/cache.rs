//! The one cache: sets of sectored lines, with replacement, write policies and lists of who waits for a fill.
//!
//! It holds no data. A set takes host memory only once it is used, so a large cache costs nothing to start.

use std::num::NonZeroU32;

use super::pool::Pool;
use crate::{
    gpu::{CacheSpec, Replacement, SECTOR_BYTES, WritePolicy},
    simd::prefetch,
};

/// A bit for each 32-byte sector of a line.
pub type Sectors = u8;

const NO_TAG: u64 = u64::MAX;

/// The usual multiplier for hashing.
pub const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// Scatters a number's bits, for hashed choices of set, partition and bank.
pub fn stir(number: u64) -> u64 {
    let mixed = number.wrapping_mul(GOLDEN_RATIO);
    (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 40
}

/// Deals consecutive numbers to `hands` in turn, if `hashed` starting each round at another. Gives hand and round.
pub fn deal(number: u64, hands: u32, hashed: bool) -> (usize, u64) {
    let hands = u64::from(hands);
    let (round, hand) = (number / hands, number % hands);
    let hand = hand + if hashed { (stir(round) * hands) >> 24 } else { 0 };
    ((if hand < hands { hand } else { hand - hands }) as usize, round)
}

/// Widens `sectors` to whole aligned pieces of `bytes`.
pub fn widen(sectors: Sectors, bytes: u32) -> Sectors {
    let mut wide = sectors;
    for (shift, lower) in [(1, 0x55), (2, 0x33), (4, 0x0F)] {
        if bytes > SECTOR_BYTES * shift {
            wide |= (wide & lower) << shift | (wide >> shift) & lower;
        }
    }
    wide
}

#[derive(Clone, Copy)]
struct Line<Note> {
    tag: u64,
    valid: Sectors,
    dirty: Sectors,
    /// On their way. A line with any cannot be evicted.
    pending: Sectors,
    note: Note,
}

impl<Note: Default> Line<Note> {
    fn empty(tag: u64) -> Self {
        Self { tag, valid: 0, dirty: 0, pending: 0, note: Note::default() }
    }
}

/// The start of a list of waiters. Without a niche it would make each line half as large again.
#[derive(Clone, Copy, Default)]
pub struct Waiters(Option<NonZeroU32>);

impl Waiters {
    fn from(id: u32) -> Self {
        Self(NonZeroU32::new(!id))
    }

    fn first(self) -> Option<u32> {
        self.0.map(|id| !id.get())
    }
}

/// The cycle at which a line arrives, for caches whose misses take a known time.
pub type Arrival = u64;

#[derive(Clone, Copy)]
struct Waiter {
    token: u32,
    lacks: Sectors,
    others: Waiters,
}

/// Dirty sectors that had to make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evicted {
    pub line: u64,
    pub sectors: Sectors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Hit,
    /// The reader's token comes back from `fill`. The caller must ask for `fetch`, which is empty if others have.
    Miss {
        fetch: Sectors,
        evicted: Option<Evicted>,
    },
    /// There is no cache, or every line of the set is waiting for a fill.
    Bypass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Kept {
        evicted: Option<Evicted>,
    },
    /// The caller must send it on.
    Passed {
        evicted: Option<Evicted>,
    },
}

pub struct Cache<Note = Waiters> {
    sets: u32,
    ways: usize,
    replacement: Replacement,
    hashed: bool,
    /// For each set, where its lines end in `lines`; 0 before its first use.
    set_ends: Vec<u32>,
    /// Each set's are in order, with the last to be evicted first.
    lines: Vec<Line<Note>>,
    waiters: Pool<Waiter>,
    evictions: u64,
}

impl Cache {
    /// Looks for `sectors`; a miss fetches whole pieces of `fill_bytes`.
    pub fn read(&mut self, line: u64, sectors: Sectors, fill_bytes: u32, token: u32) -> Read {
        let Some((place, evicted)) = self.find_or_allocate(line) else { return Read::Bypass };
        let line = &mut self.lines[place];
        let lacks = sectors & !line.valid;
        if lacks == 0 {
            return Read::Hit;
        }
        let fetch = widen(lacks & !line.pending, fill_bytes) & !(line.valid | line.pending);
        line.pending |= fetch;
        line.note = Waiters::from(self.waiters.insert(Waiter { token, lacks, others: line.note }));
        Read::Miss { fetch, evicted }
    }

    /// Takes in what a miss fetched, and adds the tokens of the readers that now have all they asked for to `served`.
    pub fn fill(&mut self, line: u64, sectors: Sectors, served: &mut Vec<u32>) {
        let place = self.find(line).expect("a line stays while a fill is pending");
        let line = &mut self.lines[place];
        line.valid |= sectors;
        line.pending &= !sectors;
        let mut next = std::mem::take(&mut line.note);
        while let Some(id) = next.first() {
            let waiter = &mut self.waiters[id];
            next = waiter.others;
            waiter.lacks &= !sectors;
            if waiter.lacks == 0 {
                served.push(self.waiters.remove(id).token);
            } else {
                waiter.others = std::mem::replace(&mut line.note, Waiters::from(id));
            }
        }
    }

    /// A sector that is written in part counts as valid: real caches keep a mask of bytes and fetch the rest later.
    pub fn write(&mut self, line: u64, sectors: Sectors, policy: WritePolicy) -> Write {
        if policy == WritePolicy::Evict {
            self.invalidate(line);
            return Write::Passed { evicted: None };
        }
        let Some((place, evicted)) = self.find_or_allocate(line) else { return Write::Passed { evicted: None } };
        self.lines[place].valid |= sectors;
        if policy == WritePolicy::Through {
            return Write::Passed { evicted };
        }
        self.lines[place].dirty |= sectors;
        Write::Kept { evicted }
    }

    pub fn valid_sectors(&self, line: u64) -> Sectors {
        self.find(line).map_or(0, |place| self.lines[place].valid)
    }

    /// Takes a line's dirty sectors, which stay in the cache as clean ones.
    pub fn clean(&mut self, line: u64) -> Sectors {
        self.find(line).map_or(0, |place| std::mem::take(&mut self.lines[place].dirty))
    }

    /// Drops a line's clean sectors.
    pub fn invalidate(&mut self, line: u64) {
        if let Some(place) = self.find(line) {
            self.lines[place].valid &= self.lines[place].dirty;
        }
    }
}

impl Cache<Arrival> {
    /// The cycle from which the line is here. A miss asks `fetch` for that.
    pub fn read_timed(&mut self, line: u64, fetch: impl FnOnce() -> u64) -> u64 {
        let Some((place, _)) = self.find_or_allocate(line) else { return fetch() };
        let line = &mut self.lines[place];
        if line.valid == 0 {
            (line.valid, line.note) = (Sectors::MAX, fetch());
        }
        line.note
    }

    /// Keeps the contents for a launch whose clock starts again at 0.
    pub fn restart_clock(&mut self) {
        self.lines.iter_mut().for_each(|line| line.note = 0);
    }
}

impl<Note: Copy + Default> Cache<Note> {
    /// A cache of that kind with room for about so many lines; none makes one that every access bypasses.
    pub fn new(spec: &CacheSpec, lines: u32) -> Self {
        let ways = spec.ways.min(lines).max(1);
        Self {
            sets: lines / ways,
            ways: ways as usize,
            replacement: spec.replacement,
            hashed: spec.hashed,
            set_ends: vec![0; (lines / ways) as usize],
            lines: Vec::new(),
            waiters: Pool::default(),
            evictions: 0,
        }
    }

    pub fn exists(&self) -> bool {
        self.sets > 0
    }

    /// Tells the host that a look-up of this line is coming.
    pub fn expect(&self, line: u64) {
        self.set_of(line).into_iter().for_each(|start| prefetch(&self.lines[start..start + self.ways.min(16)]));
    }

    fn set_of(&self, line: u64) -> Option<usize> {
        self.exists().then(|| self.set_ends[deal(line, self.sets, self.hashed).0] as usize)?.checked_sub(self.ways)
    }

    fn find(&self, line: u64) -> Option<usize> {
        let start = self.set_of(line)?;
        self.lines[start..start + self.ways].iter().position(|known| known.tag == line).map(|way| start + way)
    }

    fn find_or_allocate(&mut self, line: u64) -> Option<(usize, Option<Evicted>)> {
        let start = self.exists().then(|| self.set_start(line))?;
        let set = &mut self.lines[start..start + self.ways];
        let (way, first, evicted) = match set.iter().position(|known| known.tag == line) {
            Some(way) if way == 0 || self.replacement != Replacement::LeastRecentlyUsed => {
                return Some((start + way, None));
            }
            Some(way) => (way, set[way], None),
            None => {
                let is_drawn = self.replacement == Replacement::Random && set[set.len() - 1].tag != NO_TAG;
                self.evictions += 1;
                let end = if is_drawn { 1 + stir(self.evictions) as usize % set.len() } else { set.len() };
                let is_evictable = |line: &Line<Note>| line.pending == 0;
                let way = set[..end].iter().rposition(is_evictable).or_else(|| set.iter().rposition(is_evictable))?;
                let Line { tag, dirty, .. } = set[way];
                (way, Line::empty(line), (dirty != 0).then_some(Evicted { line: tag, sectors: dirty }))
            }
        };
        set.copy_within(..way, 1);
        set[0] = first;
        Some((start, evicted))
    }

    fn set_start(&mut self, line: u64) -> usize {
        let end = &mut self.set_ends[deal(line, self.sets, self.hashed).0];
        if *end == 0 {
            self.lines.resize(self.lines.len() + self.ways, Line::empty(NO_TAG));
            *end = self.lines.len() as u32;
        }
        *end as usize - self.ways
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_set<Note: Copy + Default>(replacement: Replacement) -> Cache<Note> {
        Cache::new(&CacheSpec { bytes: 256, ways: 2, replacement, hashed: false }, 2)
    }

    fn hits(cache: &mut Cache<Arrival>, lines: &[u64]) -> Vec<bool> {
        lines.iter().zip(1..).map(|(&line, now)| cache.read_timed(line, || now) != now).collect()
    }

    #[test]
    fn replacement_follows_its_policy() {
        let lines = [1, 2, 1, 3, 1];
        assert_eq!(hits(&mut one_set(Replacement::LeastRecentlyUsed), &lines), [false, false, true, false, true]);
        assert_eq!(hits(&mut one_set(Replacement::FirstInFirstOut), &lines), [false, false, true, false, false]);
    }

    #[test]
    fn readers_share_a_fetch_and_wait_for_all_their_sectors() {
        let (mut cache, mut served) = (one_set(Replacement::LeastRecentlyUsed), Vec::new());
        assert_eq!(cache.read(7, 0b0001, 64, 10), Read::Miss { fetch: 0b0011, evicted: None });
        assert_eq!(cache.read(7, 0b0010, 64, 11), Read::Miss { fetch: 0, evicted: None });
        assert_eq!(cache.read(7, 0b0110, 64, 12), Read::Miss { fetch: 0b1100, evicted: None });
        cache.fill(7, 0b0011, &mut served);
        assert_eq!(served, [11, 10]);
        cache.fill(7, 0b1100, &mut served);
        assert_eq!(served, [11, 10, 12]);
        assert_eq!(cache.read(7, 0b1111, 64, 13), Read::Hit);
    }

    #[test]
    fn a_set_that_waits_for_fills_is_bypassed() {
        let mut cache = one_set(Replacement::Random);
        let reads = [1, 2, 3].map(|line| cache.read(line, 1, 32, 0) == Read::Bypass);
        assert_eq!(reads, [false, false, true]);
    }

    #[test]
    fn only_write_back_leaves_dirty_sectors_to_evict() {
        let mut cache = one_set(Replacement::LeastRecentlyUsed);
        assert_eq!(cache.write(1, 0b0100, WritePolicy::Back), Write::Kept { evicted: None });
        assert_eq!(cache.write(2, 1, WritePolicy::Through), Write::Passed { evicted: None });
        let evicted = Some(Evicted { line: 1, sectors: 0b0100 });
        assert_eq!(cache.write(3, 1, WritePolicy::Through), Write::Passed { evicted });
        assert_eq!(cache.read(2, 1, 32, 0), Read::Hit);
        cache.write(2, 1, WritePolicy::Evict);
        assert_ne!(cache.read(2, 1, 32, 0), Read::Hit);
    }
}
