//! One round of allocation: each group in turn takes the lowest place that is free for it.

use crate::{
    asm::{
        analysis::{Groups, IntervalMap, LiveRanges, Loops, Segment},
        cfg::{
            Cfg,
            forms::as_copy,
            words::{Class, indices, of_pred, reads, writes},
        },
    },
    isa::Reg,
};

/// How many times more often a loop's body is taken to run than the code around it.
const TRIPS: f32 = 8.0;

pub struct Candidate {
    pub group: Reg,
    start: u32,
    /// How long its words live, together.
    pub points: u32,
    /// What spilling it costs for each point that it frees; infinite for the temporaries of earlier spills.
    weight: f32,
    /// The group that it is a copy of: in the same place, the copy is no instruction.
    copy_of: Option<u32>,
}

pub enum Outcome {
    /// The place of each word.
    Placed(Vec<Option<u32>>),
    Spill(Vec<Reg>),
    /// No spilling can help.
    TooFew,
}

/// The groups of a class, in the order in which they start.
pub fn candidates(
    cfg: &Cfg,
    loops: &Loops,
    ranges: &LiveRanges,
    groups: &Groups,
    class: Class,
    first_temporary: u32,
) -> Vec<Candidate> {
    let (mut costs, mut copy_of) = (vec![0.0; cfg.words as usize], vec![None; cfg.words as usize]);
    for (id, block) in cfg.blocks.iter().enumerate() {
        let frequency = TRIPS.powi(loops.depth(id).min(8) as i32);
        let named = block.code.iter().flat_map(|instruction| reads(instruction).chain(writes(instruction)));
        for reg in named.chain(block.end.guard().map(|guard| of_pred(guard.pred))) {
            costs[groups.of(reg.index).index as usize] += frequency;
        }
        for (to, from) in block.code.iter().filter_map(as_copy) {
            copy_of[to.index as usize] = Some(from.index);
        }
    }
    let candidate = |group: Reg| {
        let segments = || indices(group).flat_map(|word| &ranges.segments[word]);
        let points = segments().map(|segment| segment.end - segment.start).fold(0, u32::saturating_add);
        let first = group.index as usize;
        let weight = if group.index >= first_temporary { f32::INFINITY } else { costs[first] / points as f32 };
        let start = segments().map(|segment| segment.start).min().unwrap_or(0);
        Candidate { group, start, points, weight, copy_of: copy_of[first] }
    };
    let mut candidates: Vec<_> = groups.all(class).map(candidate).collect();
    candidates.sort_by_key(|candidate| candidate.start);
    candidates
}

pub fn scan(cfg: &Cfg, candidates: &[Candidate], ranges: &LiveRanges, limit: u32) -> Outcome {
    let mut scan = Scan {
        candidates,
        ranges,
        file: vec![IntervalMap::default(); limit as usize],
        places: vec![None; cfg.words as usize],
        spilled: Vec::new(),
    };
    let forgets = !cfg.is_short() && candidates.is_sorted_by_key(|candidate| candidate.start);
    for (index, candidate) in candidates.iter().enumerate() {
        match scan.free_place(candidate).or_else(|| scan.make_room(candidate)) {
            Some(place) => scan.occupy(index, place, if forgets { candidate.start } else { 0 }),
            None if candidate.weight.is_finite() => scan.spilled.push(index),
            None => return Outcome::TooFew,
        }
    }
    if !forgets {
        scan.give_second_chance();
    }
    if scan.spilled.is_empty() {
        return Outcome::Placed(scan.places);
    }
    Outcome::Spill(scan.spilled.into_iter().map(|index| candidates[index].group).collect())
}

struct Scan<'a> {
    candidates: &'a [Candidate],
    ranges: &'a LiveRanges,
    /// For each physical register, the indices of the candidates that hold it.
    file: Vec<IntervalMap<usize>>,
    places: Vec<Option<u32>>,
    spilled: Vec<usize>,
}

impl<'a> Scan<'a> {
    /// The segments that a group needs of each physical register, if it is put at `place`.
    fn needs(&self, group: Reg, place: u32) -> impl Iterator<Item = (usize, Segment)> + use<'a> {
        let ranges = self.ranges;
        let words = indices(group).zip(place as usize..);
        words.flat_map(move |(word, register)| ranges.segments[word].iter().map(move |&segment| (register, segment)))
    }

    fn rivals(&self, group: Reg, place: u32) -> impl Iterator<Item = usize> {
        self.needs(group, place).flat_map(|(register, segment)| self.file[register].owners_within(segment))
    }

    fn aligned_places(&self, group: Reg) -> impl Iterator<Item = u32> + use<> {
        (0..(self.file.len() as u32 + 1).saturating_sub(group.words.into())).step_by(group.words.min(4).into())
    }

    fn free_place(&self, candidate: &Candidate) -> Option<u32> {
        let group = candidate.group;
        let wished = candidate.copy_of.and_then(|source| self.places[source as usize]);
        let wished = wished.filter(|&wish| self.aligned_places(group).any(|place| place == wish));
        wished.into_iter().chain(self.aligned_places(group)).find(|&place| self.rivals(group, place).next().is_none())
    }

    /// Spills the holders of the place that is cheapest to clear, if they are all cheaper than the candidate.
    fn make_room(&mut self, candidate: &Candidate) -> Option<u32> {
        let (mut best, mut bar) = (None, candidate.weight);
        for place in self.aligned_places(candidate.group) {
            let mut weights = self.rivals(candidate.group, place).map(|rival| self.candidates[rival].weight);
            if let Some(heaviest) = weights.try_fold(0.0, |most: f32, it| (it < bar).then_some(most.max(it))) {
                (best, bar) = (Some(place), heaviest);
            }
        }
        for rival in self.rivals(candidate.group, best?).collect::<Vec<_>>() {
            let group = self.candidates[rival].group;
            if let Some(place) = self.places[group.index as usize] {
                self.needs(group, place).for_each(|(register, segment)| self.file[register].remove(segment));
                self.places[indices(group)].fill(None);
                self.spilled.push(rival);
            }
        }
        best
    }

    /// What was evicted may fit elsewhere, or where its evictor was evicted in turn.
    fn give_second_chance(&mut self) {
        let mut spilled = std::mem::take(&mut self.spilled);
        spilled.sort_by(|&a, &b| self.candidates[b].weight.total_cmp(&self.candidates[a].weight));
        for index in spilled {
            match self.free_place(&self.candidates[index]) {
                Some(place) => self.occupy(index, place, 0),
                None => self.spilled.push(index),
            }
        }
    }

    /// No later candidate needs a point before `horizon`.
    fn occupy(&mut self, index: usize, place: u32, horizon: u32) {
        let group = self.candidates[index].group;
        for (word, register) in indices(group).zip(place..) {
            self.places[word] = Some(register);
            self.file[register as usize].forget_before(horizon);
        }
        self.needs(group, place).for_each(|(register, segment)| self.file[register].insert(segment, index));
    }
}
