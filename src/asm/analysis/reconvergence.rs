//! Each branch's reconvergence point, or *join*: its immediate post-dominator, with early exits left out of account.
//!
//! Nothing waits for a thread that has exited, so `if (a) { if (b) return; .. } tail` still reconverges at `tail`. To
//! that end each block is given to one *sink*, the most important way out that it can reach, and the edges that lead
//! to another sink are ignored.

use std::cmp::Reverse;

use super::Dominators;
use crate::{
    asm::cfg::{BlockId, BlockMap, Cfg, ENTRY, Graph, Terminator},
    isa::Opcode,
};

pub struct Reconvergence {
    /// For each block that branches, its join, unless that is only the exit or the return.
    pub joins: BlockMap<Option<Join>>,
    pub sink_of: BlockMap<Option<usize>>,
}

#[derive(Clone, Copy)]
pub struct Join {
    pub block: BlockId,
    /// Of two joins that lanes come to one after the other, the first has the higher rank.
    pub rank: u32,
}

impl Reconvergence {
    pub fn new(cfg: &Cfg) -> Self {
        let ends_thread = |block: BlockId| cfg[block].bare_exit().is_some_and(|opcode| opcode != Opcode::Ret);
        let edges: Vec<_> = cfg.edges().filter(|&(_, to)| !ends_thread(to)).collect();
        let graph = Graph::new(cfg.blocks.len(), edges.iter().copied());
        let sinks = sinks(cfg, &graph);
        let sink_of = first_sinks(&graph, &sinks);

        // Edges to a sink's head go to an extra node instead, so that an endless loop ends where it comes round.
        let mut block_of: BlockMap<BlockId> = cfg.ids().collect();
        let mut node_of = block_of.clone();
        let heads = sinks.concat();
        heads.iter().for_each(|&head| node_of[head] = block_of.push(head));
        let root = block_of.next_idx();
        let kept = edges.iter().filter(|&&(from, to)| sink_of[from] == sink_of[to]);
        let reversed = kept.map(|&(from, to)| (node_of[to], from)).chain(heads.iter().map(|&it| (root, node_of[it])));
        let post_dominators = Dominators::new(&Graph::new(block_of.len() + 1, reversed), root).tree;

        let join = |branch: BlockId| {
            let Terminator::Branch { taken, not_taken, .. } = cfg[branch].terminator else { return None };
            let stays = |next: BlockId| !ends_thread(next) && sink_of[next] == sink_of[branch];
            let node = post_dominators.parent(branch).filter(|&node| node != root)?;
            let block = block_of[node];
            let is_needed = stays(taken) && stays(not_taken) && cfg[block].bare_exit().is_none();
            is_needed.then_some(Join { block, rank: post_dominators.preorder_number(node) })
        };
        Self { joins: cfg.ids().map(join).collect(), sink_of }
    }
}

/// The heads of each sink, the most important first: all the returns together, then each block or endless loop from
/// which nothing leads on, by the number of merges and then of instructions on the way to it.
fn sinks(cfg: &Cfg, graph: &Graph) -> Vec<Vec<BlockId>> {
    let mut ranks = cfg.block_map(usize::MAX);
    graph.reverse_postorder(ENTRY).into_iter().enumerate().for_each(|(rank, block)| ranks[block] = rank);
    let mut component_of = cfg.block_map(0);
    let mut weights = cfg.block_map((0, 0));
    let mut heads = Vec::new();
    for (number, component) in (1..).zip(graph.components()) {
        let before = component.iter().flat_map(|&block| graph.predecessors(block)).map(|from| weights[from]).max();
        let (mut merges, mut instructions) = before.unwrap_or_default();
        merges += component.iter().filter(|&&block| graph.is_merge(block)).count();
        instructions += component.iter().map(|&block| cfg[block].code.len()).sum::<usize>();
        for &block in &component {
            component_of[block] = number;
            weights[block] = (merges, instructions);
        }
        if component.iter().flat_map(|&block| graph.successors(block)).all(|next| component_of[next] == number) {
            heads.extend(component.iter().min_by_key(|&&block| ranks[block]));
        }
    }
    let ends_in = |head: BlockId, opcode| cfg[head].terminator == Terminator::Exit(opcode);
    let (returns, mut others): (Vec<_>, Vec<_>) = heads.into_iter().partition(|&head| ends_in(head, Opcode::Ret));
    others.sort_by_key(|&head| (ends_in(head, Opcode::Trap), Reverse((weights[head], head))));
    [returns].into_iter().chain(others.into_iter().map(|head| vec![head])).collect()
}

/// The index of the first sink that each block reaches.
fn first_sinks(graph: &Graph, sinks: &[Vec<BlockId>]) -> BlockMap<Option<usize>> {
    let mut sink_of = graph.block_map(None);
    for (index, heads) in sinks.iter().enumerate() {
        let mut pending = heads.clone();
        while let Some(block) = pending.pop() {
            if sink_of[block].is_none() {
                sink_of[block] = Some(index);
                pending.extend(graph.predecessors(block));
            }
        }
    }
    sink_of
}
