//! For each word of memory, the accesses that a later one could race with.

use rustc_hash::FxHashMap;

use super::order::{Thread, Time};
use crate::isa::Pc;

const PAGE_WORDS: u64 = 1024;

/// An access; at time 0, none.
#[derive(Clone, Copy, Default)]
pub struct Access {
    pub time: Time,
    pub thread: Thread,
    pub pc: Pc,
}

#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub write: Access,
    /// What it wrote.
    pub value: u32,
    /// Two are enough to hold one by another thread than any that writes next.
    pub reads: [Access; 2],
}

#[derive(Default)]
pub struct Shadow {
    words: Vec<Cell>,
    /// Where each page's words start.
    pages: FxHashMap<u64, usize>,
    last_page: Option<(u64, usize)>,
    /// Words that have been accessed in parts have a cell for each byte instead.
    split: FxHashMap<u64, [Cell; 4]>,
}

impl Shadow {
    pub fn clear(&mut self) {
        self.words.fill(Cell::default());
        self.split.clear();
    }

    /// The cells of up to four bytes within one word, and how many bytes each stands for.
    #[inline(always)]
    pub fn cells(&mut self, address: u64, bytes: u32) -> (&mut [Cell], u32) {
        let index = self.index(address / 4);
        if bytes == 4 && (self.split.is_empty() || !self.split.contains_key(&(address / 4))) {
            return (std::slice::from_mut(&mut self.words[index]), 4);
        }
        let whole = self.words[index];
        let parts = self
            .split
            .entry(address / 4)
            .or_insert_with(|| whole.value.to_le_bytes().map(|byte| Cell { value: byte.into(), ..whole }));
        (&mut parts[address as usize % 4..][..bytes as usize], 1)
    }

    /// The cells of consecutive words, unless they cross a page or some may have been accessed in parts.
    #[inline(always)]
    pub fn run(&mut self, address: u64, words: usize) -> Option<&mut [Cell]> {
        let is_plain = self.split.is_empty() && address / 4 % PAGE_WORDS + words as u64 <= PAGE_WORDS;
        let index = is_plain.then(|| self.index(address / 4))?;
        Some(&mut self.words[index..][..words])
    }

    #[inline(always)]
    fn index(&mut self, word: u64) -> usize {
        let page = word / PAGE_WORDS;
        let start = match self.last_page {
            Some((last, start)) if last == page => start,
            _ => self.find_page(page),
        };
        start + (word % PAGE_WORDS) as usize
    }

    fn find_page(&mut self, page: u64) -> usize {
        let start = *self.pages.entry(page).or_insert_with(|| {
            self.words.resize(self.words.len() + PAGE_WORDS as usize, Cell::default());
            self.words.len() - PAGE_WORDS as usize
        });
        self.last_page = Some((page, start));
        start
    }
}
