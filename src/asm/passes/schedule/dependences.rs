//! Which instructions of a region must follow which, and what each does to the number of live words.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Pressure;
use crate::{
    asm::{
        analysis::LiveRanges,
        cfg::words::{Class, indices, named, words_read, words_written},
    },
    gpu::Gpu,
    isa::{Address, Effect, Instruction, Modifier, Opcode, Operand, address::Space},
};

#[derive(Default)]
pub struct Node {
    /// Each with the cycles that it must wait after this one.
    pub followers: SmallVec<[(u32, u32); 4]>,
    /// How many of those that it follows are still to be scheduled.
    pub unmet: u32,
    /// The cycle at which its sources are ready.
    pub ready: u32,
    /// The cycles of the longest path from it.
    pub height: u32,
    pub issue_cycles: u32,
    latency: u32,
    /// The most that it adds at any instruction that it passes.
    pub growth: Pressure,
    born: Pressure,
    /// The words that it is the last to read, each with the index from which no other needs it.
    freed: SmallVec<[(Class, usize); 4]>,
}

impl Node {
    /// Updates what is live before the instruction `passed`, which this one now precedes.
    pub fn shift(&self, passed: usize, pressure: &mut Pressure) {
        (0..2).for_each(|class| pressure[class] += self.born[class]);
        self.freed.iter().filter(|&&(_, from)| from <= passed).for_each(|&(class, _)| pressure[class as usize] -= 1);
    }
}

/// The latest write of a word in the region, and the reads since.
#[derive(Clone, Default)]
struct Uses {
    writer: Option<u32>,
    readers: SmallVec<[u32; 2]>,
}

struct Access {
    node: u32,
    space: Space,
    writes: bool,
    /// The address, the write that gave its base, and the bytes from there.
    place: Option<(Address, Option<u32>, u32)>,
}

pub struct Tracker {
    uses: Vec<Uses>,
    nodes: Vec<Node>,
    accesses: Vec<Access>,
}

impl Tracker {
    pub fn new(words: u32) -> Self {
        Self { uses: vec![Uses::default(); words as usize], nodes: Vec::new(), accesses: Vec::new() }
    }

    /// The nodes of a region that starts at `first_point`.
    pub fn nodes(&mut self, region: &[Instruction], first_point: u32, ranges: &LiveRanges, gpu: &Gpu) -> Vec<Node> {
        let mut last_collective = None;
        for (index, it) in (0..).zip(region) {
            let cost = gpu.cost(it);
            let latency = if it.results.is_empty() { 0 } else { cost.latency };
            let issue_cycles = cost.micro_ops.slots() * gpu.sm.warp_interval;
            let node =
                Node { latency, height: latency, issue_cycles, ..self.lives(it, first_point + 2 * index, ranges) };
            self.nodes.push(node);
            self.order_memory(it, index);
            self.order_words(it, index);
            // Lanes on other paths may be waiting in collective instructions, in this same order.
            if it.opcode.effect() == Effect::Collective
                && let Some(earlier) = last_collective.replace(index)
            {
                self.follow(earlier, index, 0);
            }
        }
        region
            .iter()
            .flat_map(|it| words_read(it).chain(words_written(it)))
            .for_each(|word| self.uses[word] = Uses::default());
        self.accesses.clear();
        self.order_loads(region);
        let mut nodes = std::mem::take(&mut self.nodes);
        for index in (0..nodes.len()).rev() {
            let paths = nodes[index].followers.iter().map(|&(follower, delay)| delay + nodes[follower as usize].height);
            nodes[index].height = paths.fold(nodes[index].height, u32::max);
        }
        nodes
    }

    /// Loads that wait for equally many others keep their order. Otherwise those whose addresses come easily would take
    /// all the registers, and the rest would go one at a time.
    fn order_loads(&mut self, region: &[Instruction]) {
        let (mut depths, mut latest) = (vec![0; region.len()], FxHashMap::default());
        for (index, it) in region.iter().enumerate() {
            let is_load = it.opcode.effect() == Effect::Load && it.opcode != Opcode::Ldc;
            let depth = depths[index] + u32::from(is_load);
            for &(follower, _) in &self.nodes[index].followers {
                depths[follower as usize] = depth.max(depths[follower as usize]);
            }
            if is_load && let Some(earlier) = latest.insert((depth, it.space()), index as u32) {
                self.follow(earlier, index as u32, 0);
            }
        }
    }

    fn follow(&mut self, earlier: u32, later: u32, delay: u32) {
        self.nodes[earlier as usize].followers.push((later, delay));
        self.nodes[later as usize].unmet += 1;
    }

    /// A node that knows which words the instruction at `point` brings to life and which it frees.
    fn lives(&self, it: &Instruction, point: u32, ranges: &LiveRanges) -> Node {
        let words = |&operand: &Operand| {
            named(operand).into_iter().flat_map(indices).map(move |word| (word, Class::of(operand)))
        };
        let mut node = Node::default();
        for (word, class) in it.results.iter().flat_map(words) {
            let segment = ranges.segment_at(word, point + 1);
            node.born[class as usize] += i32::from(segment.start == point + 1 && segment.end > point + 2);
        }
        node.growth = node.born;
        let mut seen = SmallVec::<[usize; 8]>::new();
        for (word, class) in it.sources.iter().flat_map(words) {
            if !seen.contains(&word) && ranges.segment_at(word, point).end == point + 1 {
                seen.push(word);
                let unneeded_from = self.uses[word].readers.last().map_or(0, |&reader| reader as usize + 1);
                node.freed.push((class, unneeded_from));
                node.growth[class as usize] -= i32::from(unneeded_from == 0);
            }
        }
        node
    }

    fn order_words(&mut self, it: &Instruction, index: u32) {
        for word in words_read(it) {
            if let Some(writer) = self.uses[word].writer {
                self.follow(writer, index, self.nodes[writer as usize].latency);
            }
            self.uses[word].readers.push(index);
        }
        for word in words_written(it) {
            let earlier =
                std::mem::replace(&mut self.uses[word], Uses { writer: Some(index), readers: SmallVec::new() });
            if let Some(writer) = earlier.writer {
                self.follow(writer, index, self.nodes[writer as usize].latency);
            }
            for reader in earlier.readers.into_iter().filter(|&reader| reader != index) {
                self.follow(reader, index, 0);
            }
        }
    }

    fn order_memory(&mut self, it: &Instruction, node: u32) {
        let (Some(space), Some(address)) = (it.space(), it.address()) else { return };
        if matches!(space, Space::Const | Space::Param) || it.has(Modifier::Nc) {
            return;
        }
        let base_writer = address.base.and_then(|base| indices(base).map(|word| self.uses[word].writer).max()?);
        // Old code passes values between the lanes of a warp through neighbouring words of shared memory.
        let place = (space == Space::Global).then_some((address, base_writer, it.ty().bytes()));
        let access = match it.opcode {
            Opcode::Ldgsts => Access { node, space: Space::Generic, writes: true, place: None },
            opcode => Access { node, space, writes: opcode.effect() == Effect::Store, place },
        };
        for earlier in (0..self.accesses.len()).rev() {
            let earlier = &self.accesses[earlier];
            if earlier.conflicts_with(&access) {
                // Whatever else conflicts came before a store that could be anywhere in the same space.
                let shields = earlier.writes && earlier.place.is_none() && earlier.space == access.space;
                self.follow(earlier.node, node, 0);
                if shields {
                    break;
                }
            }
        }
        self.accesses.push(access);
    }
}

impl Access {
    fn conflicts_with(&self, other: &Self) -> bool {
        let may_meet = self.space == other.space || self.space == Space::Generic || other.space == Space::Generic;
        let are_apart = self.place.zip(other.place).is_some_and(|((a, a_writer, a_bytes), (b, b_writer, b_bytes))| {
            let gap = i64::from(b.offset.wrapping_sub(a.offset) as i32);
            (a.base, a_writer) == (b.base, b_writer) && (gap >= a_bytes.into() || -gap >= b_bytes.into())
        });
        (self.writes || other.writes) && may_meet && !are_apart
    }
}
