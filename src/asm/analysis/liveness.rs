//! The words that are live into and out of each block, in code without phis.
//!
//! A guarded write does not kill the old value. Three things keep that from making values live for ever: a read under
//! the same guard is served by the write, writes under opposite guards together are a kill, and a word is not live where
//! no write can have come before.
//!
//! Exact sets can take quadratic space. Past [`Cfg::analysis_limit`], a long-lived word is taken to be live all through a
//! *span* of blocks, which is safe but may spill it needlessly.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Lists;
use crate::{
    asm::cfg::{
        BasicBlock, BlockId, BlockMap, Cfg, ENTRY, Graph,
        patterns::opposite,
        words::{words_read, words_written},
    },
    isa::Guard,
};

/// A word that is live along no more edges than this is always followed exactly.
const SHORT_LIFE: usize = 32;

pub struct Liveness {
    /// In ascending order, without the words that have spans.
    pub live_in: Lists<BlockId, u32>,
    pub live_out: Lists<BlockId, u32>,
    pub spans: FxHashMap<usize, Range<BlockId>>,
}

impl Liveness {
    pub fn new(cfg: &Cfg) -> Self {
        let words = cfg.words as usize;
        let mut local =
            LocalUses { latest: vec![Write::default(); words], written_in: vec![None; words], ..LocalUses::default() };
        cfg.blocks.iter_enumerated().for_each(|(id, block)| local.scan(id, block));
        let exposed = Lists::new(words, local.exposed);
        let killed = Lists::new(words, local.killed);
        let cycles = cycles(cfg);

        let mut walker = Walker {
            graph: cfg.graph(),
            marks: cfg.block_map(Marks::default()),
            live_in: Vec::new(),
            live_out: Vec::new(),
            steps_left: cfg.analysis_limit(),
        };
        let mut spans = FxHashMap::default();
        for word in (0..words).filter(|&word| !exposed[word].is_empty()) {
            let Some(written) = &local.written_in[word] else { continue };
            walker.steps_left += SHORT_LIFE;
            if !walker.walk(word as u32, &exposed[word], &killed[word], cycles[written.start].start) {
                let first = written.start.min(exposed[word][0]);
                let last = exposed[word].iter().copied().fold(written.end - 1, BlockId::max);
                spans.insert(word, cycles[first].start..cycles[last].end);
            }
        }
        let blocks = cfg.blocks.len();
        Self { live_in: Lists::new(blocks, walker.live_in), live_out: Lists::new(blocks, walker.live_out), spans }
    }

    pub fn is_live_in(&self, block: BlockId, word: usize) -> bool {
        self.live_in[block].binary_search(&(word as u32)).is_ok()
            || self.spans.get(&word).is_some_and(|span| span.contains(&block))
    }
}

/// For each block, the shortest range of blocks around it that no backward edge enters or leaves.
fn cycles(cfg: &Cfg) -> BlockMap<Range<BlockId>> {
    let mut last_predecessor: BlockMap<BlockId> = cfg.ids().collect();
    cfg.edges().for_each(|(from, to)| last_predecessor[to] = last_predecessor[to].max(from));
    let mut cycles = BlockMap::new();
    let mut last = ENTRY;
    for block in cfg.ids() {
        last = last.max(last_predecessor[block]);
        if block == last {
            cycles.resize(block.index() + 1, cycles.next_idx()..block + 1);
        }
    }
    cycles
}

/// Follows one word after another backwards from its uses.
struct Walker {
    graph: Graph,
    marks: BlockMap<Marks>,
    live_in: Vec<(BlockId, u32)>,
    live_out: Vec<(BlockId, u32)>,
    steps_left: usize,
}

/// The latest word that a block kills, has live in and has live out.
#[derive(Clone, Default)]
struct Marks {
    kills: Option<u32>,
    live_in: Option<u32>,
    live_out: Option<u32>,
}

impl Walker {
    /// No write reaches a block before `floor`. If the steps run out, it records nothing and returns false.
    fn walk(&mut self, word: u32, exposed: &[BlockId], killed: &[BlockId], floor: BlockId) -> bool {
        killed.iter().for_each(|&block| self.marks[block].kills = Some(word));
        let mut pending = exposed.to_vec();
        while let Some(block) = pending.pop() {
            if block < floor || self.marks[block].live_in.replace(word) == Some(word) {
                continue;
            }
            self.live_in.push((block, word));
            for from in self.graph.predecessors(block) {
                if self.steps_left == 0 {
                    for list in [&mut self.live_in, &mut self.live_out] {
                        list.truncate(list.partition_point(|&(_, other)| other < word));
                    }
                    return false;
                }
                self.steps_left -= 1;
                if from >= floor && self.marks[from].live_out.replace(word) != Some(word) {
                    self.live_out.push((from, word));
                    if self.marks[from].kills != Some(word) {
                        pending.push(from);
                    }
                }
            }
        }
        true
    }
}

/// The latest write of a word.
#[derive(Clone, Copy, Default)]
struct Write {
    time: u32,
    /// Unless the block has written every lane.
    guard: Option<Guard>,
}

/// Finds each block's upward-exposed uses and kills.
#[derive(Default)]
struct LocalUses {
    time: u32,
    block_start: u32,
    latest: Vec<Write>,
    /// From the first block that writes each word to the last.
    written_in: Vec<Option<Range<BlockId>>>,
    exposed: Vec<(usize, BlockId)>,
    killed: Vec<(usize, BlockId)>,
}

impl LocalUses {
    fn scan(&mut self, id: BlockId, block: &BasicBlock) {
        self.time += 1;
        self.block_start = self.time;
        for instruction in &block.code {
            for word in words_read(instruction) {
                let is_guard = instruction.guard.is_some_and(|guard| guard.pred.0 as usize == word);
                self.read(id, word, instruction.guard.filter(|_| !is_guard));
            }
            words_written(instruction).for_each(|word| self.write(id, word, instruction.guard));
            self.time += 1;
        }
        if let Some(guard) = block.terminator.guard() {
            self.read(id, guard.pred.0 as usize, None);
        }
    }

    /// Whether this block has written the word in all the lanes where `guard` holds.
    fn is_written(&self, word: usize, guard: Option<Guard>) -> bool {
        let write = self.latest[word];
        let still_holds = |it: Guard| guard == Some(it) && self.latest[it.pred.0 as usize].time < write.time;
        write.time >= self.block_start && write.guard.is_none_or(still_holds)
    }

    fn read(&mut self, block: BlockId, word: usize, guard: Option<Guard>) {
        if !self.is_written(word, guard) {
            self.exposed.push((word, block));
        }
    }

    fn write(&mut self, block: BlockId, word: usize, guard: Option<Guard>) {
        let guard = guard.filter(|&guard| !self.is_written(word, Some(opposite(guard))));
        if guard.is_none() && !self.is_written(word, None) {
            self.killed.push((word, block));
        }
        self.latest[word] = Write { time: self.time, guard };
        self.written_in[word].get_or_insert(block..block).end = block + 1;
    }
}
