//! The memory system's events, in order of time: a wheel for the near future and a heap for the rest.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::timing::port::NEVER;

const WORDS: usize = 32;
const HORIZON: usize = 64 * WORDS;

/// Events of one cycle come in a fixed order, which for near ones is that of their scheduling.
pub struct Calendar<E> {
    /// No event is earlier, and none on the wheel is a horizon later.
    now: u64,
    occupied: [u64; WORDS],
    buckets: Box<[Vec<E>]>,
    /// Events of `now` that have left the wheel, and how many of them are over.
    current: Vec<E>,
    taken: usize,
    /// Emptied buckets, whose memory is still in the host's cache.
    spare: Vec<Vec<E>>,
    filled_buckets: usize,
    far: BinaryHeap<Reverse<(u64, E)>>,
}

impl<E: Copy + Ord> Calendar<E> {
    pub fn new() -> Self {
        Self {
            now: 0,
            occupied: [0; WORDS],
            buckets: vec![Vec::new(); HORIZON].into(),
            current: Vec::new(),
            taken: 0,
            spare: Vec::new(),
            filled_buckets: 0,
            far: BinaryHeap::new(),
        }
    }

    #[inline]
    pub fn schedule(&mut self, cycle: u64, event: E) {
        if cycle - self.now >= HORIZON as u64 {
            self.far.push(Reverse((cycle, event)));
            return;
        }
        let index = cycle as usize % HORIZON;
        let bucket = &mut self.buckets[index];
        if bucket.is_empty() {
            *bucket = self.spare.pop().unwrap_or_default();
            self.occupied[index / 64] |= 1 << (index % 64);
            self.filled_buckets += 1;
        }
        bucket.push(event);
    }

    /// Asked only when [`Self::pop`] has nothing more to give.
    pub fn next_cycle(&self) -> u64 {
        self.next_near().min(self.next_far())
    }

    /// The next event before `end`. If there is none, nothing may be scheduled before `end` any more.
    #[inline]
    pub fn pop(&mut self, end: u64) -> Option<(u64, E)> {
        if self.taken == self.current.len() {
            let near = self.next_near();
            let far = self.next_far();
            self.now = near.min(far).min(end);
            if self.now == end {
                return None;
            } else if far <= near {
                return self.far.pop().map(|Reverse(event)| event);
            }
            self.open_bucket();
        }
        self.taken += 1;
        Some((self.now, self.current[self.taken - 1]))
    }

    /// The event that is `ahead` places after the next, if it is in this cycle.
    pub fn upcoming(&self, ahead: usize) -> Option<E> {
        self.current.get(self.taken + ahead).copied()
    }

    fn open_bucket(&mut self) {
        let index = self.now as usize % HORIZON;
        let mut emptied = std::mem::replace(&mut self.current, std::mem::take(&mut self.buckets[index]));
        emptied.clear();
        self.spare.push(emptied);
        self.occupied[index / 64] &= !(1 << (index % 64));
        self.filled_buckets -= 1;
        self.taken = 0;
    }

    fn next_far(&self) -> u64 {
        self.far.peek().map_or(NEVER, |&Reverse((cycle, _))| cycle)
    }

    fn next_near(&self) -> u64 {
        if self.filled_buckets == 0 {
            return NEVER;
        }
        let mut cycle = self.now;
        loop {
            match self.occupied[cycle as usize / 64 % WORDS] >> (cycle % 64) {
                0 => cycle = (cycle | 63) + 1,
                ahead => return cycle + u64::from(ahead.trailing_zeros()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_in_order_across_the_horizon() {
        let mut calendar = Calendar::new();
        assert_eq!(calendar.pop(70), None);
        for (cycle, event) in [(9000, 'e'), (75, 'b'), (2117, 'd'), (75, 'a'), (75, 'c')] {
            calendar.schedule(cycle, event);
        }
        let events: Vec<_> = std::iter::from_fn(|| calendar.pop(9000)).collect();
        assert_eq!(events, [(75, 'b'), (75, 'a'), (75, 'c'), (2117, 'd')]);
        assert_eq!(calendar.next_cycle(), 9000);
    }
}
