//! Natural loops and how they nest. A cycle with several entries is not a loop here.

use super::{Dominators, Forest};
use crate::asm::cfg::{BlockId, Cfg, ENTRY, End, Graph};

/// An index into [`Loops::all`].
pub type LoopId = usize;

pub struct Loop {
    pub header: BlockId,
    pub parent: Option<LoopId>,
    /// 1 for a loop that is in no other.
    pub depth: u32,
    /// The blocks that are in no deeper loop, in reverse postorder.
    pub blocks: Vec<BlockId>,
    pub is_innermost: bool,
    /// The blocks that go back to the header.
    pub latches: Vec<BlockId>,
    /// The one block from which it is entered, if that leads nowhere else.
    pub preheader: Option<BlockId>,
}

pub struct Loops {
    /// Each loop comes before those around it.
    pub all: Vec<Loop>,
    /// The targets of the edges that close cycles with several entries.
    pub irreducible: Vec<BlockId>,
    pub dominators: Dominators,
    innermost: Vec<Option<LoopId>>,
    nesting: Forest,
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Self {
        let graph = cfg.graph();
        let dominators = Dominators::new(&graph, ENTRY);
        let order = dominators.order.clone();
        let mut loops = Self {
            all: Vec::new(),
            irreducible: Vec::new(),
            dominators,
            innermost: vec![None; graph.len()],
            nesting: Forest::new(Vec::new(), &[]),
        };
        let (mut seen, mut outermost) = (vec![false; graph.len()], Vec::new());
        for &header in order.iter().rev() {
            seen[header] = true;
            let (latches, strays): (Vec<_>, Vec<_>) = graph
                .predecessors(header)
                .filter(|&from| seen[from])
                .partition(|&from| loops.dominators.dominates(header, from));
            if !strays.is_empty() {
                loops.irreducible.push(header);
            }
            if !latches.is_empty() {
                loops.gather(cfg, &graph, header, latches, &mut outermost);
            }
        }
        for id in (0..loops.all.len()).rev() {
            loops.all[id].depth = loops.all[id].parent.map_or(1, |parent| loops.all[parent].depth + 1);
        }
        let outermost_first: Vec<_> = (0..loops.all.len()).rev().collect();
        loops.nesting = Forest::new(loops.all.iter().map(|it| it.parent).collect(), &outermost_first);
        for block in order {
            if let Some(id) = loops.innermost[block] {
                loops.all[id].blocks.push(block);
            }
        }
        loops
    }

    /// Gives every loop a preheader, then finds the loops. The graph must have no phis.
    pub fn with_preheaders(cfg: &mut Cfg) -> Self {
        let (loops, graph) = (Self::new(cfg), cfg.graph());
        if loops.all.iter().all(|it| it.preheader.is_some()) {
            return loops;
        }
        for Loop { header, .. } in loops.all.iter().filter(|it| it.preheader.is_none()) {
            let entries: Vec<_> =
                graph.predecessors(*header).filter(|&from| !loops.dominators.dominates(*header, from)).collect();
            let first_entry = *entries.iter().min().expect("a loop is entered");
            // Where the loop is jumped into, the block before its header may fall into it from inside.
            let falls_in = loops.dominators.dominates(*header, header - 1);
            cfg.interpose(&entries, *header, if falls_in && first_entry < *header { first_entry + 1 } else { *header });
        }
        cfg.prune();
        Self::new(cfg)
    }

    /// Walks back from the latches. `outermost` leads from each loop found so far toward the outermost one around it.
    fn gather(
        &mut self,
        cfg: &Cfg,
        graph: &Graph,
        header: BlockId,
        latches: Vec<BlockId>,
        outermost: &mut Vec<LoopId>,
    ) {
        let id = self.all.len();
        outermost.push(id);
        self.innermost[header] = Some(id);
        let (mut pending, mut is_innermost) = (latches.clone(), true);
        while let Some(block) = pending.pop() {
            let Some(mut inner) = self.innermost[block] else {
                self.innermost[block] = Some(id);
                pending.extend(graph.predecessors(block));
                continue;
            };
            while outermost[inner] != inner {
                inner = std::mem::replace(&mut outermost[inner], id);
            }
            if inner != id {
                (outermost[inner], self.all[inner].parent, is_innermost) = (id, Some(id), false);
                pending.extend(graph.predecessors(self.all[inner].header));
            }
        }
        let mut entries = graph.predecessors(header).filter(|&from| !self.dominators.dominates(header, from));
        let preheader = entries.next().filter(|&from| entries.next().is_none() && cfg[from].end == End::Jump(header));
        self.all.push(Loop { header, parent: None, depth: 0, blocks: Vec::new(), is_innermost, latches, preheader });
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

    /// Whether the way from one block to another leaves no loop.
    pub fn stays_inside(&self, from: BlockId, to: BlockId) -> bool {
        self.innermost[from].is_none_or(|id| self.contains(id, to))
    }
}
