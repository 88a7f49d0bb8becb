//! The runs of words that must stay together because some operand names them as one, and the points that a word holds.

use std::collections::BTreeMap;

use crate::{
    asm::{
        analysis::Segment,
        cfg::{Cfg, words::Class},
    },
    isa::Reg,
};

/// For each word that the code names, the widest run around it. Runs are aligned to their size, so they nest.
pub struct Groups(Vec<Option<(Reg, Class)>>);

impl Groups {
    pub fn new(cfg: &Cfg) -> Self {
        let mut groups: Vec<Option<(Reg, Class)>> = vec![None; cfg.words as usize];
        for (reg, class) in cfg.mentions() {
            if groups[reg.index as usize].is_none_or(|(group, _)| group.words < reg.words) {
                reg.range().for_each(|word| groups[word as usize] = Some((reg, class)));
            }
        }
        Self(groups)
    }

    pub fn of(&self, word: u32) -> Reg {
        self.0[word as usize].expect("the code names the word").0
    }

    pub fn all(&self, class: Class) -> impl Iterator<Item = Reg> {
        let starts_here = move |(word, entry): (u32, &Option<(Reg, Class)>)| {
            entry.filter(|&(group, its_class)| group.index == word && its_class == class)
        };
        (0..).zip(&self.0).filter_map(starts_here).map(|(group, _)| group)
    }
}

/// Disjoint segments, each with its owner.
#[derive(Clone)]
pub struct Occupancy<T>(BTreeMap<u32, (u32, T)>);

impl<T> Default for Occupancy<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> Occupancy<T> {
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
