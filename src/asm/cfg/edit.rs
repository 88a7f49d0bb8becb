//! Changes to the shape of the graph.

use super::{Block, BlockId, Cfg, ENTRY, End, forms::as_copy};

impl Cfg {
    /// Adds a block, which the next [`Self::prune`] puts just before `place`.
    pub fn add_before(&mut self, place: BlockId, block: Block) -> BlockId {
        let goes_before = self.blocks.get(place).and_then(|it| it.goes_before).unwrap_or(place);
        self.blocks.push(Block { goes_before: Some(goes_before), input: 0..0, ..block });
        self.blocks.len() - 1
    }

    /// Makes the edges from `sources` to `target` pass through a new, empty block. It leaves phis to the caller.
    pub fn interpose(&mut self, sources: &[BlockId], target: BlockId, place: BlockId) -> BlockId {
        let added = self.add_before(place, Block::new(End::Jump(target), self[sources[0]].end_origin));
        for &source in sources {
            self[source].end.retarget(|next| if next == target { added } else { next });
        }
        added
    }

    /// Drops the blocks that nothing reaches and puts added blocks in their places, which renumbers them all.
    pub fn prune(&mut self) {
        let mut kept = self.graph().reverse_postorder(ENTRY);
        kept.sort_by_key(|&id| self[id].goes_before.map_or((id, usize::MAX), |place| (place, id)));
        let mut renumbered = vec![None; self.blocks.len()];
        kept.iter().enumerate().for_each(|(new, &old)| renumbered[old] = Some(new));
        for &id in &kept {
            self.drop_arrivals(id, |from| renumbered[from].is_some());
        }
        let mut old: Vec<_> = self.blocks.drain(..).map(Some).collect();
        self.blocks = kept.iter().filter_map(|&id| old[id].take()).collect();
        let new_id = |id: BlockId| renumbered[id].expect("what a kept block names is kept");
        for block in &mut self.blocks {
            block.goes_before = None;
            block.end.retarget(new_id);
            block.arrivals.iter_mut().for_each(|from| *from = new_id(*from));
        }
    }

    /// Drops the copies of registers into themselves.
    pub fn drop_idle_copies(&mut self) {
        self.blocks
            .iter_mut()
            .for_each(|block| block.code.retain(|it| as_copy(it).is_none_or(|(to, from)| to != from)));
    }

    /// Drops the sources of phis whose edges are gone.
    fn drop_arrivals(&mut self, id: BlockId, is_reached: impl Fn(BlockId) -> bool) {
        let arrives = |&from: &BlockId| is_reached(from) && self[from].end.successors().contains(&id);
        let stays: Vec<bool> = self[id].arrivals.iter().map(arrives).collect();
        let block = &mut self[id];
        for phi in &mut block.phis {
            phi.sources = phi.sources.iter().zip(&stays).filter_map(|(&it, &stays)| stays.then_some(it)).collect();
        }
        block.arrivals = block.arrivals.iter().zip(&stays).filter_map(|(&it, &stays)| stays.then_some(it)).collect();
    }
}
