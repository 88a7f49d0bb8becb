//! The dominator tree, by the iteration of Cooper, Harvey and Kennedy.
//!
//! petgraph's version takes quadratic time when thousands of branches share a target. This one walks each edge of the
//! tree once for all of a block's predecessors.

use std::ops::Range;

use super::Lists;
use crate::asm::cfg::{BlockId, Graph};

const UNKNOWN: usize = usize::MAX;

pub struct Dominators {
    /// The blocks that the root reaches, in reverse postorder.
    pub order: Vec<BlockId>,
    parents: Vec<Option<BlockId>>,
    /// The places that each block's subtree takes in a preorder walk.
    subtrees: Vec<Range<usize>>,
}

impl Dominators {
    pub fn new(graph: &Graph, root: BlockId) -> Self {
        let order = graph.reverse_postorder(root);
        let parent_ranks = parent_ranks(graph, &order);
        let mut sizes = vec![1; order.len()];
        (1..order.len()).rev().for_each(|rank| sizes[parent_ranks[rank]] += sizes[rank]);

        let (mut parents, mut subtrees) = (vec![None; graph.len()], vec![0..0; graph.len()]);
        let mut next_place = vec![1; order.len()];
        subtrees[root] = 0..order.len();
        for (rank, &block) in order.iter().enumerate().skip(1) {
            let parent = parent_ranks[rank];
            let place = next_place[parent];
            (next_place[parent], next_place[rank]) = (place + sizes[rank], place + 1);
            (parents[block], subtrees[block]) = (Some(order[parent]), place..place + sizes[rank]);
        }
        Self { order, parents, subtrees }
    }

    /// The immediate dominator.
    pub fn parent(&self, block: BlockId) -> Option<BlockId> {
        self.parents[block]
    }

    /// Every block dominates itself.
    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        self.subtrees[above].contains(&self.subtrees[below].start)
    }

    /// The blocks, each followed at once by all those that it dominates.
    pub fn preorder(&self) -> Vec<BlockId> {
        let mut blocks = self.order.clone();
        self.order.iter().for_each(|&block| blocks[self.subtrees[block].start] = block);
        blocks
    }

    /// For each block, the merges where its dominance ends.
    pub fn frontiers(&self, graph: &Graph) -> Lists<BlockId> {
        let (mut pairs, mut last_merge) = (Vec::new(), vec![UNKNOWN; graph.len()]);
        for &merge in self.order.iter().filter(|&&block| graph.is_merge(block)) {
            for from in graph.predecessors(merge) {
                let mut runner = Some(from);
                while let Some(block) = runner.filter(|&it| runner != self.parent(merge) && last_merge[it] != merge) {
                    pairs.push((block, merge));
                    (last_merge[block], runner) = (merge, self.parent(block));
                }
            }
        }
        Lists::new(graph.len(), pairs)
    }
}

/// The immediate dominator of each block, both given by their ranks in `order`.
fn parent_ranks(graph: &Graph, order: &[BlockId]) -> Vec<usize> {
    let mut ranks = vec![UNKNOWN; graph.len()];
    order.iter().enumerate().for_each(|(rank, &block)| ranks[block] = rank);
    let edges = order.iter().flat_map(|&from| graph.successors(from).map(move |to| (from, to)));
    let predecessors = Lists::new(order.len(), edges.map(|(from, to)| (ranks[to], ranks[from])));

    let mut parents = vec![UNKNOWN; order.len()];
    parents[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut walked_for = vec![UNKNOWN; order.len()];
        for rank in 1..order.len() {
            let mut is_new = |node: usize| std::mem::replace(&mut walked_for[node], rank) != rank;
            let known = predecessors[rank].iter().copied().filter(|&from| parents[from] != UNKNOWN);
            let parent = known.reduce(|a, b| common_ancestor(&parents, a, b, &mut is_new)).unwrap_or(UNKNOWN);
            changed |= std::mem::replace(&mut parents[rank], parent) != parent;
        }
    }
    parents
}

/// A node that is not new was passed on the way up to `a`, so `a` is above it.
fn common_ancestor(parents: &[usize], mut a: usize, mut b: usize, mut is_new: impl FnMut(usize) -> bool) -> usize {
    while a != b {
        if a > b {
            is_new(a);
            a = parents[a];
        } else if is_new(b) {
            b = parents[b];
        } else {
            break;
        }
    }
    a
}

#[cfg(test)]
mod tests {
    use petgraph::{algo::dominators::simple_fast, graph::DiGraph};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_petgraph(edges in prop::collection::vec((0..12usize, 0..12usize), 0..30)) {
            let ours = Dominators::new(&Graph::new(12, edges.iter().copied()), 0);
            let graph = DiGraph::<(), (), usize>::from_edges(edges.iter().chain(&[(11, 11)]));
            let theirs = simple_fast(&graph, 0.into());
            for &block in &ours.order {
                prop_assert_eq!(ours.parent(block), theirs.immediate_dominator(block.into()).map(|it| it.index()));
                for &above in &ours.order {
                    let expected = theirs.dominators(block.into()).unwrap().any(|it| it.index() == above);
                    prop_assert_eq!(ours.dominates(above, block), expected);
                }
            }
        }
    }
}
