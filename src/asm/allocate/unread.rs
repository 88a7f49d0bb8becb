//! A load whose result is never read still writes it, long after it issues, and whatever writes the same register next
//! must wait for that. So where there are registers to spare, such a result keeps its own while the load is in flight.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{
    asm::{
        analysis::{Lists, LiveRanges, Segment},
        cfg::{
            Cfg,
            words::{words_read, words_written},
        },
    },
    isa::{Effect, Opcode},
};

/// The ranges in which up to `most` unread words at a time live on, or none if every loaded word is read.
pub fn held_ranges(cfg: &Cfg, ranges: &LiveRanges, most: usize) -> Option<LiveRanges> {
    let releases = releases(cfg, ranges, most);
    if releases.is_empty() {
        return None;
    }
    let mut held = Vec::new();
    for word in 0..cfg.words as usize {
        let segments = &ranges.segments[word];
        for (index, &segment) in segments.iter().enumerate() {
            let next_start = segments.get(index + 1).map_or(u32::MAX, |next| next.start);
            let end = releases.get(&(word, segment.end)).map_or(segment.end, |&release| release.min(next_start));
            held.push((word, Segment { end, ..segment }));
        }
    }
    Some(LiveRanges { segments: Lists::new(cfg.words as usize, held), block_starts: ranges.block_starts.clone() })
}

/// For each unread word and the end of its segment, the point until which to hold it: where the block waits for that
/// load or a later one, or ends.
fn releases(cfg: &Cfg, ranges: &LiveRanges, most: usize) -> FxHashMap<(usize, u32), u32> {
    let mut releases = FxHashMap::default();
    // For each word, the point just after its latest load.
    let mut loaded_at = vec![0; cfg.words as usize];
    for id in cfg.ids() {
        let mut in_flight: VecDeque<(usize, u32)> = VecDeque::new();
        let mut point = ranges.block_starts[id];
        for instruction in &cfg[id].code {
            let awaited = words_read(instruction).map(|word| loaded_at[word]).max().unwrap_or(0);
            while let Some(&(word, end)) = in_flight.front()
                && (end <= awaited || in_flight.len() > most)
            {
                releases.insert((word, end), point);
                in_flight.pop_front();
            }
            point += 2;
            let is_load = instruction.opcode.effect() == Effect::Load && instruction.opcode != Opcode::Ldc;
            for word in words_written(instruction) {
                loaded_at[word] = if is_load { point } else { 0 };
                if is_load && !ranges.is_live(word, point) {
                    in_flight.push_back((word, point));
                }
            }
        }
        releases.extend(in_flight.into_iter().map(|unread| (unread, point + 2)));
    }
    releases
}
