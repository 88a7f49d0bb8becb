//! The words that are live where blocks meet, in code without phis.
//!
//! A guarded write does not end the old value's life. Three things keep that from making values live for ever: a read
//! under the same guard is served by the write, writes under opposite guards together are a full write, and a word is
//! not live where no write can have come before.
//!
//! Exact sets can take quadratic space. Past [`Cfg::analysis_limit`], a long-lived word is taken to be live all through a
//! *span* of blocks, which is safe but may spill it needlessly.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Lists;
use crate::{
    asm::cfg::{
        Block, BlockId, Cfg,
        forms::opposite,
        words::{words_read, words_written},
    },
    isa::Guard,
};

/// A word that is live in no more blocks than this is always followed exactly.
const SHORT_LIFE: usize = 32;

pub struct Liveness {
    /// For each block, in ascending order, without the words that have spans.
    pub live_in: Lists<u32>,
    pub live_out: Lists<u32>,
    pub spans: FxHashMap<usize, Range<BlockId>>,
}

impl Liveness {
    pub fn new(cfg: &Cfg) -> Self {
        let words = cfg.words as usize;
        let graph = cfg.graph();
        let cycles = cycles(cfg);
        let mut scan = Scan::new(words);
        cfg.blocks.iter().enumerate().for_each(|(id, block)| scan.block(id, block));
        let exposed = Lists::new(words, scan.exposed);
        let killed = Lists::new(words, scan.killed);

        let mut live_in = Vec::new();
        let mut live_out = Vec::new();
        let mut spans = FxHashMap::default();
        // Each holds the last word for which the block was so.
        let [mut kills, mut is_in, mut is_out] = [(); 3].map(|()| vec![usize::MAX; graph.len()]);
        let mut pending = Vec::new();
        let mut room = cfg.analysis_limit();
        for word in (0..words).filter(|&word| !exposed[word].is_empty()) {
            let Some(written) = &scan.written_in[word] else { continue };
            let floor = cycles[written.start].start;
            let (ins_before, outs_before) = (live_in.len(), live_out.len());
            killed[word].iter().for_each(|&block| kills[block] = word);
            pending.extend(&exposed[word]);
            room += SHORT_LIFE;
            'walk: while let Some(block) = pending.pop() {
                if block < floor || std::mem::replace(&mut is_in[block], word) == word {
                    continue;
                }
                live_in.push((block, word as u32));
                for from in graph.predecessors(block) {
                    if room == 0 {
                        let first = written.start.min(exposed[word][0]);
                        let last = exposed[word].iter().copied().fold(written.end - 1, BlockId::max);
                        spans.insert(word, cycles[first].start..cycles[last].end);
                        live_in.truncate(ins_before);
                        live_out.truncate(outs_before);
                        pending.clear();
                        break 'walk;
                    }
                    room -= 1;
                    if from >= floor && std::mem::replace(&mut is_out[from], word) != word {
                        live_out.push((from, word as u32));
                        pending.extend((kills[from] != word).then_some(from));
                    }
                }
            }
        }
        Self { live_in: Lists::new(graph.len(), live_in), live_out: Lists::new(graph.len(), live_out), spans }
    }

    pub fn is_live_in(&self, block: BlockId, word: usize) -> bool {
        self.live_in[block].binary_search(&(word as u32)).is_ok()
            || self.spans.get(&word).is_some_and(|span| span.contains(&block))
    }
}

/// For each block, the shortest range of blocks around it that no backward edge enters or leaves.
fn cycles(cfg: &Cfg) -> Vec<Range<BlockId>> {
    let mut last_source: Vec<BlockId> = cfg.ids().collect();
    cfg.edges().for_each(|(from, to)| last_source[to] = last_source[to].max(from));
    let mut cycles = Vec::with_capacity(cfg.blocks.len());
    let mut last = 0;
    for block in cfg.ids() {
        last = last.max(last_source[block]);
        if block == last {
            cycles.resize(block + 1, cycles.len()..block + 1);
        }
    }
    cycles
}

/// The latest write of a word.
#[derive(Clone, Copy, Default)]
struct Write {
    time: u32,
    /// Unless the block has written every lane.
    guard: Option<Guard>,
}

/// Finds the blocks that read a word before they write it, and those that write all its lanes.
struct Scan {
    time: u32,
    block_start: u32,
    latest: Vec<Write>,
    /// From the first block that writes each word to the last.
    written_in: Vec<Option<Range<BlockId>>>,
    exposed: Vec<(usize, BlockId)>,
    killed: Vec<(usize, BlockId)>,
}

impl Scan {
    fn new(words: usize) -> Self {
        let (latest, written_in) = (vec![Write::default(); words], vec![None; words]);
        Self { time: 1, block_start: 1, latest, written_in, exposed: Vec::new(), killed: Vec::new() }
    }

    fn block(&mut self, id: BlockId, block: &Block) {
        self.block_start = self.time;
        for instruction in &block.code {
            for word in words_read(instruction) {
                let is_guard = instruction.guard.is_some_and(|guard| guard.pred.0 as usize == word);
                self.read(id, word, instruction.guard.filter(|_| !is_guard));
            }
            words_written(instruction).for_each(|word| self.write(id, word, instruction.guard));
            self.time += 1;
        }
        if let Some(guard) = block.end.guard() {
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
