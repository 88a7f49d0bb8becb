//! A forest that tells in constant time whether one node is above another.

use std::ops::Range;

pub struct Forest {
    parents: Vec<Option<usize>>,
    /// The positions that each node's subtree takes in a preorder walk.
    subtrees: Vec<Range<u32>>,
}

impl Forest {
    /// `top_down` has the nodes that belong to it, each after its parent.
    pub fn new(parents: Vec<Option<usize>>, top_down: &[usize]) -> Self {
        let mut sizes = vec![1; parents.len()];
        for &node in top_down.iter().rev() {
            if let Some(parent) = parents[node] {
                sizes[parent] += sizes[node];
            }
        }
        let mut subtrees = vec![0..0; parents.len()];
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

    pub fn parent(&self, node: usize) -> Option<usize> {
        self.parents[node]
    }

    /// Its position in a preorder walk, which is higher than its ancestors'.
    pub fn position(&self, node: usize) -> u32 {
        self.subtrees[node].start
    }

    /// Every node is its own ancestor.
    pub fn is_ancestor(&self, above: usize, below: usize) -> bool {
        self.subtrees[above].contains(&self.position(below))
    }
}
