//! Where each word holds a value, as segments along the code in its order of emission.
//!
//! Instruction number `n`, counting each terminator as one, reads at point `2n` and writes at `2n + 1`.

use super::{Lists, Liveness};
use crate::asm::cfg::{
    BlockMap, Cfg,
    words::{words_read, words_written},
};

/// The points from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
}

pub struct LiveRanges {
    /// For each word, in order. No two of them touch.
    pub segments: Lists<usize, Segment>,
    /// The point at which each block starts, and one past the last.
    pub block_starts: BlockMap<u32>,
}

impl LiveRanges {
    pub fn new(cfg: &Cfg) -> Self {
        let liveness = Liveness::new(cfg);
        let mut builder = Builder { segments: Vec::new(), latest: vec![None; cfg.words as usize], block_start: 0 };
        let mut point = 0;
        let mut block_starts = BlockMap::from(vec![0]);
        for (id, block) in cfg.blocks.iter_enumerated() {
            builder.block_start = point;
            liveness.live_in[id].iter().for_each(|&word| builder.begin(word as usize, point));
            for instruction in &block.code {
                words_read(instruction).for_each(|word| builder.extend(word, point));
                let write = if instruction.guard.is_some() { Builder::extend } else { Builder::begin };
                words_written(instruction).for_each(|word| write(&mut builder, word, point + 1));
                point += 2;
            }
            if let Some(guard) = block.terminator.guard() {
                builder.extend(guard.pred.0 as usize, point);
            }
            liveness.live_out[id].iter().for_each(|&word| builder.extend(word as usize, point + 1));
            point += 2;
            block_starts.push(point);
        }
        builder.segments.retain(|(word, _)| !liveness.spans.contains_key(word));
        for (&word, span) in &liveness.spans {
            builder.segments.push((word, Segment { start: block_starts[span.start], end: block_starts[span.end] }));
        }
        Self { segments: Lists::new(cfg.words as usize, builder.segments), block_starts }
    }

    pub fn is_live(&self, word: usize, point: u32) -> bool {
        let segments = &self.segments[word];
        segments.get(segments.partition_point(|segment| segment.end <= point)).is_some_and(|it| it.start <= point)
    }

    /// The segment of a word that is live at `point`.
    pub fn segment_at(&self, word: usize, point: u32) -> Segment {
        let segments = &self.segments[word];
        segments[segments.partition_point(|segment| segment.end <= point)]
    }
}

struct Builder {
    segments: Vec<(usize, Segment)>,
    /// The index of each word's latest segment.
    latest: Vec<Option<u32>>,
    block_start: u32,
}

impl Builder {
    /// The word takes a new value.
    fn begin(&mut self, word: usize, point: u32) {
        self.cover(word, point, point);
    }

    /// The word keeps whatever value it has in this block.
    fn extend(&mut self, word: usize, point: u32) {
        self.cover(word, point, self.block_start + 1);
    }

    /// Covers `point`, by lengthening the latest segment if that ends no earlier than `reach`.
    fn cover(&mut self, word: usize, point: u32, reach: u32) {
        match self.latest[word].map(|index| &mut self.segments[index as usize].1) {
            Some(segment) if segment.end >= reach.min(point) => segment.end = point + 1,
            _ => {
                self.latest[word] = Some(self.segments.len() as u32);
                self.segments.push((word, Segment { start: point, end: point + 1 }));
            }
        }
    }
}
