//! The memory system's events, in order of time: a wheel for the near future and a heap for the rest.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::timing::{NEVER, pool::Pool};

const WORDS: usize = 32;
const HORIZON: usize = 64 * WORDS;

/// Each cycle's events form a ring, known by its last.
#[derive(Clone, Copy)]
struct Node<E> {
    event: E,
    next: u32,
}

/// Events of one cycle come in a fixed order, which for near ones is that of their scheduling.
pub struct Calendar<E> {
    /// No event is earlier, and none on the wheel is a horizon later.
    now: u64,
    occupied: [u64; WORDS],
    lasts: Box<[u32; HORIZON]>,
    nodes: Pool<Node<E>>,
    far: BinaryHeap<Reverse<(u64, E)>>,
}

impl<E: Copy + Ord> Calendar<E> {
    pub fn new() -> Self {
        Self {
            now: 0,
            occupied: [0; WORDS],
            lasts: Box::new([0; HORIZON]),
            nodes: Pool::default(),
            far: BinaryHeap::new(),
        }
    }

    pub fn schedule(&mut self, cycle: u64, event: E) {
        if cycle - self.now >= HORIZON as u64 {
            return self.far.push(Reverse((cycle, event)));
        }
        let bucket = cycle as usize % HORIZON;
        let id = self.nodes.insert(Node { event, next: 0 });
        let last = std::mem::replace(&mut self.lasts[bucket], id);
        let is_occupied = self.occupied[bucket / 64] >> (bucket % 64) & 1 != 0;
        self.nodes[id].next = if is_occupied { std::mem::replace(&mut self.nodes[last].next, id) } else { id };
        self.occupied[bucket / 64] |= 1 << (bucket % 64);
    }

    pub fn next_cycle(&self) -> u64 {
        self.next_near().min(self.next_far())
    }

    /// The next event before `end`. If there is none, nothing may be scheduled before `end` any more.
    pub fn pop(&mut self, end: u64) -> Option<(u64, E)> {
        let (near, far) = (self.next_near(), self.next_far());
        self.now = near.min(far).min(end);
        if self.now == end {
            return None;
        } else if far <= near {
            return self.far.pop().map(|Reverse(event)| event);
        }
        let bucket = near as usize % HORIZON;
        let last = self.lasts[bucket];
        let first = self.nodes[last].next;
        let node = self.nodes.remove(first);
        self.nodes[last].next = node.next;
        self.occupied[bucket / 64] &= !(u64::from(first == last) << (bucket % 64));
        Some((near, node.event))
    }

    fn next_far(&self) -> u64 {
        self.far.peek().map_or(NEVER, |event| event.0.0)
    }

    fn next_near(&self) -> u64 {
        if self.nodes.is_empty() {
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
