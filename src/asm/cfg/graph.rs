//! The edges of a control-flow graph, as petgraph holds them.

use petgraph::{
    Direction,
    algo::kosaraju_scc,
    graph::{DiGraph, NodeIndex},
    visit::DfsPostOrder,
};

use super::{BlockId, Cfg};

pub struct Graph(DiGraph<(), ()>);

impl Graph {
    pub fn new(nodes: usize, edges: impl IntoIterator<Item = (BlockId, BlockId)>) -> Self {
        let mut graph = DiGraph::with_capacity(nodes, 2 * nodes);
        for _ in 0..nodes {
            graph.add_node(());
        }
        graph.extend_with_edges(edges.into_iter().map(|(from, to)| (from as u32, to as u32)));
        Self(graph)
    }

    pub fn len(&self) -> usize {
        self.0.node_count()
    }

    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.0.neighbors(NodeIndex::new(block)).map(NodeIndex::index)
    }

    pub fn predecessors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.0.neighbors_directed(NodeIndex::new(block), Direction::Incoming).map(NodeIndex::index)
    }

    /// Whether several edges lead to it.
    pub fn is_merge(&self, block: BlockId) -> bool {
        self.predecessors(block).nth(1).is_some()
    }

    /// What `root` reaches, each block before its successors except along the edges that close cycles.
    pub fn reverse_postorder(&self, root: BlockId) -> Vec<BlockId> {
        let mut search = DfsPostOrder::new(&self.0, NodeIndex::new(root));
        let mut order: Vec<_> = std::iter::from_fn(|| search.next(&self.0)).map(NodeIndex::index).collect();
        order.reverse();
        order
    }

    /// The strongly connected components, each before those that it leads to.
    pub fn components(&self) -> Vec<Vec<BlockId>> {
        let components = kosaraju_scc(&self.0).into_iter().rev();
        components.map(|component| component.into_iter().map(NodeIndex::index).collect()).collect()
    }
}

impl Cfg {
    pub fn edges(&self) -> impl Iterator<Item = (BlockId, BlockId)> {
        self.ids().flat_map(|from| self[from].end.successors().into_iter().map(move |to| (from, to)))
    }

    pub fn graph(&self) -> Graph {
        Graph::new(self.blocks.len(), self.edges())
    }
}
