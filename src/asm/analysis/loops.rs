//! Natural loops and how they nest. An irreducible cycle, which has several entries, is not a loop here.

use index_vec::IndexVec;

use super::{dominators::Dominators, forest::Forest};
use crate::asm::cfg::{BlockId, BlockMap, Cfg, ENTRY, Graph, Terminator};

/// How many times more often a loop's body is taken to run than the code around it.
const TRIPS: f32 = 8.0;

index_vec::define_index_type! {
    /// A loop has a lower number than those around it.
    pub struct LoopId = u32;
}

pub struct Loop {
    pub header: BlockId,
    pub parent: Option<LoopId>,
    /// 1 for a loop that is in no other.
    pub depth: u32,
    /// The blocks that are in no deeper loop, in reverse postorder.
    pub blocks: Vec<BlockId>,
    pub is_innermost: bool,
    /// The sources of its back edges.
    pub latches: Vec<BlockId>,
    /// The one block from which it is entered, if that leads nowhere else.
    pub preheader: Option<BlockId>,
}

pub struct Loops {
    pub all: IndexVec<LoopId, Loop>,
    /// The targets of the edges that close irreducible cycles.
    pub irreducible: Vec<BlockId>,
    pub dominators: Dominators,
    innermost: BlockMap<Option<LoopId>>,
    nesting: Forest<LoopId>,
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Self {
        let graph = cfg.graph();
        let dominators = Dominators::new(&graph, ENTRY);
        let mut finder = Finder { all: IndexVec::new(), innermost: cfg.block_map(None), outermost: IndexVec::new() };
        let mut irreducible = Vec::new();
        let mut seen = cfg.block_map(false);
        for &header in dominators.order.iter().rev() {
            seen[header] = true;
            let (latches, entries): (Vec<_>, Vec<_>) =
                graph.predecessors(header).partition(|&from| dominators.dominates(header, from));
            if entries.iter().any(|&from| seen[from]) {
                irreducible.push(header);
            }
            if !latches.is_empty() {
                let preheader = match entries[..] {
                    [only] if cfg[only].terminator == Terminator::Jump(header) => Some(only),
                    _ => None,
                };
                finder.add_loop(&graph, header, latches, preheader);
            }
        }

        let Finder { mut all, innermost, .. } = finder;
        let outermost_first: Vec<_> = all.indices().rev().collect();
        for &id in &outermost_first {
            all[id].depth = all[id].parent.map_or(1, |parent| all[parent].depth + 1);
        }
        for &block in &dominators.order {
            if let Some(id) = innermost[block] {
                all[id].blocks.push(block);
            }
        }
        let nesting = Forest::new(all.iter().map(|it| it.parent).collect(), &outermost_first);
        Self { all, irreducible, dominators, innermost, nesting }
    }

    /// Gives every loop a preheader, then finds the loops. The graph must have no phis.
    pub fn with_preheaders(cfg: &mut Cfg) -> Self {
        let loops = Self::new(cfg);
        if loops.all.iter().all(|it| it.preheader.is_some()) {
            return loops;
        }
        let graph = cfg.graph();
        for &Loop { header, .. } in loops.all.iter().filter(|it| it.preheader.is_none()) {
            let is_inside = |block: BlockId| loops.dominators.dominates(header, block);
            let entries: Vec<_> = graph.predecessors(header).filter(|&from| !is_inside(from)).collect();
            let first_entry = *entries.iter().min().expect("a loop is entered");
            // Where the loop is jumped into, the block before its header may fall into it from inside.
            let next = if is_inside(header - 1) && first_entry < header { first_entry + 1 } else { header };
            cfg.split_edges(&entries, header, next);
        }
        cfg.relayout();
        Self::new(cfg)
    }

    pub fn innermost(&self, block: BlockId) -> Option<LoopId> {
        self.innermost[block]
    }

    /// The loops around a block, from the inside out.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.innermost[block], |&id| self.all[id].parent)
    }

    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.innermost[block].is_some_and(|innermost| self.nesting.is_ancestor(id, innermost))
    }

    pub fn depth(&self, block: BlockId) -> u32 {
        self.innermost[block].map_or(0, |id| self.all[id].depth)
    }

    /// A guess at how often a block runs.
    pub fn frequency(&self, block: BlockId) -> f32 {
        TRIPS.powi(self.depth(block).min(8) as i32)
    }

    /// Whether the way from one block to another leaves no loop.
    pub fn stays_inside(&self, from: BlockId, to: BlockId) -> bool {
        self.innermost[from].is_none_or(|id| self.contains(id, to))
    }
}

/// Finds loops from the inside out.
struct Finder {
    all: IndexVec<LoopId, Loop>,
    innermost: BlockMap<Option<LoopId>>,
    /// A union-find that leads from each loop to the outermost one so far around it.
    outermost: IndexVec<LoopId, LoopId>,
}

impl Finder {
    /// Walks back from the latches to the header.
    fn add_loop(&mut self, graph: &Graph, header: BlockId, latches: Vec<BlockId>, preheader: Option<BlockId>) {
        let mut pending = latches.clone();
        let found = Loop { header, parent: None, depth: 0, blocks: Vec::new(), is_innermost: true, latches, preheader };
        let id = self.all.push(found);
        self.outermost.push(id);
        self.innermost[header] = Some(id);
        while let Some(block) = pending.pop() {
            let Some(mut inner) = self.innermost[block] else {
                self.innermost[block] = Some(id);
                pending.extend(graph.predecessors(block));
                continue;
            };
            while self.outermost[inner] != inner {
                inner = std::mem::replace(&mut self.outermost[inner], id);
            }
            if inner != id {
                self.outermost[inner] = id;
                self.all[inner].parent = Some(id);
                self.all[id].is_innermost = false;
                pending.extend(graph.predecessors(self.all[inner].header));
            }
        }
    }
}
