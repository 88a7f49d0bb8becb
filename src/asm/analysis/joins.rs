//! Where the two ways of a branch meet again: its immediate post-dominator, with early exits left out of account.
//!
//! A thread that exits leaves every meeting, so `if (a) { if (b) return; .. } tail` still meets at `tail`. To that
//! end each block is given to one *destination*, the most important way out that it can reach, and the edges that lead
//! to another destination are ignored.

use std::cmp::Reverse;

use super::Dominators;
use crate::{
    asm::cfg::{BlockId, Cfg, ENTRY, End, Graph},
    isa::Opcode,
};

pub struct Joins {
    /// For each block that branches, the block at which its lanes meet, unless that is only the exit or the return.
    pub of_branch: Vec<Option<Join>>,
    pub destination_of: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
pub struct Join {
    pub block: BlockId,
    /// Of two joins that lanes come to one after the other, the first has the higher rank.
    pub rank: u32,
}

impl Joins {
    pub fn new(cfg: &Cfg) -> Self {
        let count = cfg.blocks.len();
        let ends_thread = |block: BlockId| cfg[block].lone_leave().is_some_and(|opcode| opcode != Opcode::Ret);
        let edges: Vec<_> = cfg.edges().filter(|&(_, to)| !ends_thread(to)).collect();
        let graph = Graph::new(count, edges.iter().copied());
        let destinations = destinations(cfg, &graph);
        let (destination_of, heads) = assign(&graph, &destinations);

        // Node `count + n` is the arrival at head `n`. Edges from inside an endless loop to its head end there.
        let (arrival, root) = (|head: usize| count + head, count + heads.len());
        let kept = edges.iter().filter(|&&(from, to)| destination_of[from] == destination_of[to]);
        let mut head_of = vec![None; count];
        heads.iter().enumerate().for_each(|(index, &head)| head_of[head] = Some(index));
        let reversed = kept
            .map(|&(from, to)| (head_of[to].map_or(to, arrival), from))
            .chain((0..heads.len()).map(|head| (root, arrival(head))));
        let post_dominators = Dominators::new(&Graph::new(root + 1, reversed), root);

        let join = |block: BlockId| {
            let End::Branch { taken, otherwise, .. } = cfg[block].end else { return None };
            let stays = |next: BlockId| !ends_thread(next) && destination_of[next] == destination_of[block];
            let node =
                post_dominators.tree.parent(block).filter(|&node| node != root && stays(taken) && stays(otherwise))?;
            let join = node.checked_sub(count).map_or(node, |head| heads[head]);
            cfg[join].lone_leave().is_none().then_some(Join { block: join, rank: post_dominators.tree.position(node) })
        };
        Self { of_branch: cfg.ids().map(join).collect(), destination_of }
    }
}

/// The ways out, the most important first: all the returns together, then each block or endless loop from which nothing
/// leads on, by the number of merges and then of instructions on the way to it.
fn destinations(cfg: &Cfg, graph: &Graph) -> Vec<Vec<BlockId>> {
    let mut ranks = vec![usize::MAX; graph.len()];
    graph.reverse_postorder(ENTRY).into_iter().enumerate().for_each(|(rank, block)| ranks[block] = rank);
    let (mut component_of, mut weights) = (vec![0; graph.len()], vec![(0, 0); graph.len()]);
    let (mut returns, mut others) = (Vec::new(), Vec::new());
    for (number, component) in (1..).zip(graph.components()) {
        let before = component.iter().flat_map(|&block| graph.predecessors(block)).map(|from| weights[from]).max();
        let weight = component.iter().fold(before.unwrap_or_default(), |(merges, size), &block| {
            (merges + usize::from(graph.is_merge(block)), size + cfg[block].code.len())
        });
        component.iter().for_each(|&block| (component_of[block], weights[block]) = (number, weight));
        if component.iter().flat_map(|&block| graph.successors(block)).all(|next| component_of[next] == number) {
            let head = *component.iter().min_by_key(|&&block| ranks[block]).expect("a component has a block");
            if cfg[head].end == End::Leave(Opcode::Ret) { returns.push(head) } else { others.push(head) }
        }
    }
    others.sort_by_key(|&head| (cfg[head].end == End::Leave(Opcode::Trap), Reverse((weights[head], head))));
    [returns].into_iter().chain(others.into_iter().map(|head| vec![head])).collect()
}

/// The first destination that each block reaches, and the heads of all of them.
fn assign(graph: &Graph, destinations: &[Vec<BlockId>]) -> (Vec<Option<usize>>, Vec<BlockId>) {
    let mut destination_of = vec![None; graph.len()];
    for (index, heads) in destinations.iter().enumerate() {
        let mut pending = heads.clone();
        while let Some(block) = pending.pop() {
            if destination_of[block].is_none() {
                destination_of[block] = Some(index);
                pending.extend(graph.predecessors(block));
            }
        }
    }
    (destination_of, destinations.concat())
}
