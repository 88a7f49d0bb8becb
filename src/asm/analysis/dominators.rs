//! The dominator tree, by the simple version of Lengauer and Tarjan's algorithm, in O(n log n).
//!
//! petgraph's takes quadratic time when thousands of branches share a target: see `benches/assemble.rs`.

use super::{forest::Forest, lists::Lists};
use crate::asm::cfg::{BlockId, BlockMap, Graph};

pub struct Dominators {
    /// The blocks that the root reaches, in reverse postorder.
    pub order: Vec<BlockId>,
    pub tree: Forest<BlockId>,
}

impl Dominators {
    pub fn new(graph: &Graph, root: BlockId) -> Self {
        let order = graph.reverse_postorder(root);
        let tree = Forest::new(immediate_dominators(graph, root), &order);
        Self { order, tree }
    }

    /// Every block dominates itself.
    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        self.tree.is_ancestor(above, below)
    }

    /// The blocks, each followed at once by all those that it dominates.
    pub fn preorder(&self) -> Vec<BlockId> {
        let mut blocks = self.order.clone();
        blocks.sort_unstable_by_key(|&block| self.tree.preorder_number(block));
        blocks
    }

    /// Each block's dominance frontier, unless they have more than `limit` members in all.
    pub fn frontiers(&self, graph: &Graph, limit: usize) -> Option<Lists<BlockId, BlockId>> {
        let mut pairs = Vec::new();
        let mut last_merge = graph.block_map(None);
        for &merge in self.order.iter().filter(|&&block| graph.is_merge(block)) {
            for predecessor in graph.predecessors(merge) {
                for block in std::iter::successors(Some(predecessor), |&block| self.tree.parent(block)) {
                    if Some(block) == self.tree.parent(merge) || last_merge[block] == Some(merge) {
                        break;
                    }
                    last_merge[block] = Some(merge);
                    pairs.push((block, merge));
                }
            }
            if pairs.len() > limit {
                return None;
            }
        }
        Some(Lists::new(last_merge.len(), pairs))
    }
}

/// Inside, blocks go by their numbers in the preorder of a depth-first search.
fn immediate_dominators(graph: &Graph, root: BlockId) -> BlockMap<Option<BlockId>> {
    let mut numbers = graph.block_map(None);
    let mut blocks = Vec::new();
    let mut parents = Vec::new();
    let mut pending = vec![(root, 0)];
    while let Some((block, parent)) = pending.pop() {
        if numbers[block].is_none() {
            numbers[block] = Some(blocks.len());
            pending.extend(graph.successors(block).map(|next| (next, blocks.len())));
            blocks.push(block);
            parents.push(parent);
        }
    }

    let count = blocks.len();
    let mut links = Links { ancestors: parents.clone(), labels: (0..count).collect(), semi: (0..count).collect() };
    let mut buckets = vec![Vec::new(); count];
    let mut dominators = vec![0; count];
    for node in (1..count).rev() {
        for predecessor in graph.predecessors(blocks[node]).filter_map(|block| numbers[block]) {
            let least = links.eval(predecessor, node + 1);
            links.semi[node] = links.semi[node].min(links.semi[least]);
        }
        buckets[links.semi[node]].push(node);
        for waiting in std::mem::take(&mut buckets[parents[node]]) {
            let least = links.eval(waiting, node);
            dominators[waiting] = if links.semi[least] < links.semi[waiting] { least } else { parents[node] };
        }
    }

    let mut by_block = graph.block_map(None);
    for node in 1..count {
        if dominators[node] != links.semi[node] {
            dominators[node] = dominators[dominators[node]];
        }
        by_block[blocks[node]] = Some(blocks[dominators[node]]);
    }
    by_block
}

/// The search tree with its paths compressed, and each node's semidominator.
struct Links {
    ancestors: Vec<usize>,
    labels: Vec<usize>,
    semi: Vec<usize>,
}

impl Links {
    /// The node with the least semidominator on the way up from `node`, among those from `first_linked` on.
    fn eval(&mut self, node: usize, first_linked: usize) -> usize {
        let mut path = Vec::new();
        let mut top = node;
        while self.ancestors[top] >= first_linked {
            path.push(top);
            top = self.ancestors[top];
        }
        for below in path.into_iter().rev() {
            let above = self.ancestors[below];
            if self.semi[self.labels[above]] < self.semi[self.labels[below]] {
                self.labels[below] = self.labels[above];
            }
            self.ancestors[below] = self.ancestors[above];
        }
        self.labels[node]
    }
}

#[cfg(test)]
mod tests {
    use petgraph::{algo::dominators::simple_fast, graph::DiGraph};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_petgraph(edges in prop::collection::vec((0..12usize, 0..12usize), 0..30)) {
            let block_edges = edges.iter().map(|&(from, to)| (BlockId::new(from), BlockId::new(to)));
            let ours = Dominators::new(&Graph::new(12, block_edges), BlockId::new(0));
            let graph = DiGraph::<(), (), usize>::from_edges(edges.iter().chain(&[(11, 11)]));
            let theirs = simple_fast(&graph, 0.into());
            for &block in &ours.order {
                let expected: Vec<_> = theirs.dominators(block.index().into()).unwrap().map(|it| it.index()).collect();
                prop_assert_eq!(ours.tree.parent(block).map(BlockId::index), expected.get(1).copied());
                for &above in &ours.order {
                    prop_assert_eq!(ours.dominates(above, block), expected.contains(&above.index()));
                }
            }
        }
    }
}
