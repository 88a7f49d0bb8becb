//! The edges of a control-flow graph, as petgraph holds them.

use petgraph::{
    Direction,
    algo::kosaraju_scc,
    graph::{DiGraph, NodeIndex},
    visit::{DfsPostOrder, Walker},
};

use super::block::{BlockId, BlockMap};

pub struct Graph(DiGraph<(), ()>);

fn block_of(node: NodeIndex) -> BlockId {
    BlockId::new(node.index())
}

impl Graph {
    pub fn new(blocks: usize, edges: impl IntoIterator<Item = (BlockId, BlockId)>) -> Self {
        let mut graph = DiGraph::with_capacity(blocks, 2 * blocks);
        for _ in 0..blocks {
            graph.add_node(());
        }
        graph.extend_with_edges(edges.into_iter().map(|(from, to)| (from.raw(), to.raw())));
        Self(graph)
    }

    pub fn block_map<T: Clone>(&self, value: T) -> BlockMap<T> {
        index_vec::index_vec![value; self.0.node_count()]
    }

    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.0.neighbors(block.raw().into()).map(block_of)
    }

    pub fn predecessors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.0.neighbors_directed(block.raw().into(), Direction::Incoming).map(block_of)
    }

    /// Whether it has several predecessors.
    pub fn is_merge(&self, block: BlockId) -> bool {
        self.predecessors(block).nth(1).is_some()
    }

    pub fn reverse_postorder(&self, root: BlockId) -> Vec<BlockId> {
        let mut order: Vec<_> = DfsPostOrder::new(&self.0, root.raw().into()).iter(&self.0).map(block_of).collect();
        order.reverse();
        order
    }

    /// The strongly connected components, in topological order.
    pub fn components(&self) -> Vec<Vec<BlockId>> {
        kosaraju_scc(&self.0).into_iter().rev().map(|nodes| nodes.into_iter().map(block_of).collect()).collect()
    }
}
