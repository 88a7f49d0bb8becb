//! A forest that tells in constant time whether one node is above another.

use std::ops::Range;

use index_vec::{Idx, IndexVec, index_vec};

pub struct Forest<I: Idx> {
    parents: IndexVec<I, Option<I>>,
    /// The preorder numbers of each node's subtree.
    subtrees: IndexVec<I, Range<u32>>,
}

impl<I: Idx> Forest<I> {
    /// `top_down` has the nodes that belong to it, each after its parent.
    pub fn new(parents: IndexVec<I, Option<I>>, top_down: &[I]) -> Self {
        let mut sizes: IndexVec<I, u32> = index_vec![1; parents.len()];
        for &node in top_down.iter().rev() {
            if let Some(parent) = parents[node] {
                sizes[parent] += sizes[node];
            }
        }
        let mut subtrees: IndexVec<I, Range<u32>> = index_vec![0..0; parents.len()];
        let mut next_root = 0;
        for &node in top_down {
            // A subtree's range grows as its children are placed.
            let next_free = parents[node].map_or(&mut next_root, |parent| &mut subtrees[parent].end);
            let start = *next_free;
            *next_free += sizes[node];
            subtrees[node] = start..start + 1;
        }
        Self { parents, subtrees }
    }

    pub fn parent(&self, node: I) -> Option<I> {
        self.parents[node]
    }

    /// It is higher than its ancestors'.
    pub fn preorder_number(&self, node: I) -> u32 {
        self.subtrees[node].start
    }

    /// Every node is its own ancestor.
    pub fn is_ancestor(&self, above: I, below: I) -> bool {
        self.subtrees[above].contains(&self.preorder_number(below))
    }
}
