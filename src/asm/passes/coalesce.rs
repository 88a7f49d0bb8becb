//! Gives the two sides of a copy one register wherever their lives do not overlap, the copies in loops first.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::{
    asm::{
        analysis::{Groups, IntervalMap, LiveRanges, Loops},
        cfg::{Cfg, forms::as_copy},
        pipeline::Context,
    },
    isa::Reg,
};

pub fn run(cfg: &mut Cfg, _: &mut Context) {
    let mut copies: Vec<_> = cfg.sites().filter_map(|(site, it)| Some((site.block(), as_copy(it)?))).collect();
    if copies.is_empty() {
        return;
    }
    let loops = Loops::new(cfg);
    copies.sort_by_key(|&(block, _)| Reverse(loops.depth(block)));
    let mut unions = Unions {
        groups: Groups::new(cfg),
        ranges: LiveRanges::new(cfg),
        homes: (0..cfg.words).collect(),
        lives: FxHashMap::default(),
    };
    copies.into_iter().for_each(|(_, (to, from))| unions.unite(to.index, from.index));
    cfg.rename(|reg, _| Reg::new(unions.home(reg.index), reg.words));
    cfg.drop_idle_copies();
}

struct Unions {
    groups: Groups,
    ranges: LiveRanges,
    /// Leads from each word toward the word that stands for it.
    homes: Vec<u32>,
    /// For words that stand for themselves and others, where any of them is live.
    lives: FxHashMap<u32, IntervalMap<()>>,
}

impl Unions {
    fn home(&mut self, mut word: u32) -> u32 {
        while self.homes[word as usize] != word {
            self.homes[word as usize] = self.homes[self.homes[word as usize] as usize];
            word = self.homes[word as usize];
        }
        word
    }

    /// Lays the narrower of the two words' groups over the wider, so that the words coincide, if it fits there.
    fn unite(&mut self, a: u32, b: u32) {
        let mut sides = [a, b].map(|word| self.home(word)).map(|word| (word, self.groups.of(word)));
        sides.sort_by_key(|(_, group)| group.words);
        let [(guest_word, guest), (host_word, host)] = sides;
        let size = u32::from(guest.words);
        if guest == host || guest_word % size != host_word % size {
            return;
        }
        let pairs = || guest.range().zip(host_word - host_word % size..);
        if pairs().any(|(guest, host)| self.overlap(guest, host)) {
            return;
        }
        for (guest, host) in pairs() {
            let mut lives = [guest, host].map(|word| self.lives.remove(&word).unwrap_or_default());
            lives.sort_by_key(IntervalMap::len);
            let [shorter, mut longer] = lives;
            shorter.segments().for_each(|segment| longer.insert(segment, ()));
            self.lives.insert(host, longer);
            self.homes[guest as usize] = host;
        }
    }

    fn overlap(&mut self, a: u32, b: u32) -> bool {
        for word in [a, b] {
            self.lives.entry(word).or_insert_with(|| {
                let mut life = IntervalMap::default();
                self.ranges.segments[word as usize].iter().for_each(|&segment| life.insert(segment, ()));
                life
            });
        }
        let mut lives = [&self.lives[&a], &self.lives[&b]];
        lives.sort_by_key(|life| life.len());
        lives[0].segments().any(|segment| lives[1].owners_within(segment).next().is_some())
    }
}
