//! A set of points of the code.

use std::collections::BTreeMap;

use super::Segment;

/// Disjoint segments, each with its owner.
#[derive(Clone)]
pub struct IntervalMap<T>(BTreeMap<u32, (u32, T)>);

impl<T> Default for IntervalMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> IntervalMap<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, segment: Segment, owner: T) {
        self.0.insert(segment.end, (segment.start, owner));
    }

    pub fn remove(&mut self, segment: Segment) {
        self.0.remove(&segment.end);
    }

    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.0.iter().map(|(&end, &(start, _))| Segment { start, end })
    }

    pub fn owners_within(&self, segment: Segment) -> impl Iterator<Item = T> {
        let later = self.0.range(segment.start + 1..).map(|(_, &entry)| entry);
        later.take_while(move |&(start, _)| start < segment.end).map(|(_, owner)| owner)
    }

    pub fn forget_before(&mut self, point: u32) {
        while let Some(first) = self.0.first_entry().filter(|first| *first.key() <= point) {
            first.remove();
        }
    }
}
