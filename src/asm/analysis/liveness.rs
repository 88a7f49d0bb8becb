//! The words that are live where blocks meet, in code without phis.
//!
//! A guarded write does not end the old value's life. Three things keep that from making values live for ever: a read
//! under the same guard is served by the write, writes under opposite guards together are a full write, and a word is
//! not live where no write can have come before.

use super::Lists;
use crate::{
    asm::cfg::{
        Block, BlockId, Cfg,
        forms::opposite,
        words::{words_read, words_written},
    },
    isa::Guard,
};

pub struct Liveness {
    /// For each block, in ascending order.
    pub live_in: Lists<u32>,
    pub live_out: Lists<u32>,
}

impl Liveness {
    pub fn new(cfg: &Cfg) -> Self {
        let (words, graph, floors) = (cfg.words as usize, cfg.graph(), floors(cfg));
        let mut scan = Scan::new(words);
        cfg.blocks.iter().enumerate().for_each(|(id, block)| scan.block(id, block));
        let (exposed, killed) = (Lists::new(words, scan.exposed), Lists::new(words, scan.killed));

        let (mut live_in, mut live_out) = (Vec::new(), Vec::new());
        // Each holds the last word for which the block was so.
        let [mut kills, mut is_in, mut is_out] = [(); 3].map(|()| vec![usize::MAX; graph.len()]);
        let mut pending = Vec::new();
        for word in (0..words).filter(|&word| !exposed[word].is_empty()) {
            let Some(first_write) = scan.first_write[word] else { continue };
            let floor = floors[first_write as usize];
            killed[word].iter().for_each(|&block| kills[block] = word);
            pending.extend(&exposed[word]);
            while let Some(block) = pending.pop() {
                if block < floor || std::mem::replace(&mut is_in[block], word) == word {
                    continue;
                }
                live_in.push((block, word as u32));
                for from in graph.predecessors(block).filter(|&from| from >= floor) {
                    if std::mem::replace(&mut is_out[from], word) != word {
                        live_out.push((from, word as u32));
                        pending.extend((kills[from] != word).then_some(from));
                    }
                }
            }
        }
        Self { live_in: Lists::new(graph.len(), live_in), live_out: Lists::new(graph.len(), live_out) }
    }

    pub fn is_live_in(&self, block: BlockId, word: usize) -> bool {
        self.live_in[block].binary_search(&(word as u32)).is_ok()
    }
}

/// For each block, a bound below which it reaches no block, nor does any later one.
fn floors(cfg: &Cfg) -> Vec<BlockId> {
    let mut floors: Vec<BlockId> = cfg.ids().collect();
    cfg.edges().for_each(|(from, to)| floors[from] = floors[from].min(to));
    (1..floors.len()).rev().for_each(|block| floors[block - 1] = floors[block - 1].min(floors[block]));
    cfg.ids().for_each(|block| floors[block] = floors[floors[block]]);
    floors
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
    first_write: Vec<Option<u32>>,
    exposed: Vec<(usize, BlockId)>,
    killed: Vec<(usize, BlockId)>,
}

impl Scan {
    fn new(words: usize) -> Self {
        let (latest, first_write) = (vec![Write::default(); words], vec![None; words]);
        Self { time: 1, block_start: 1, latest, first_write, exposed: Vec::new(), killed: Vec::new() }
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
        self.first_write[word].get_or_insert(block as u32);
    }
}
