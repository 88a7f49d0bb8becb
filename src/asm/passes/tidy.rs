//! Sends branches past empty blocks, and joins each block to a successor that nothing else reaches.

use std::mem::{replace, take};

use crate::asm::{
    cfg::{BlockId, Cfg, ENTRY, End},
    pipeline::Context,
};

pub fn run(cfg: &mut Cfg, _: &mut Context) {
    skip_empty_blocks(cfg);
    cfg.prune();
    join_chains(cfg);
    cfg.prune();
}

fn skip_empty_blocks(cfg: &mut Cfg) {
    let mut destinations: Vec<Option<BlockId>> = vec![None; cfg.blocks.len()];
    let mut path = Vec::new();
    for start in cfg.ids() {
        let mut block = start;
        // Each block stands for itself until its path is resolved, which ends the walk round an empty cycle.
        while destinations[block].is_none() {
            destinations[block] = Some(block);
            if let End::Jump(next) = cfg[block].end
                && cfg[block].code.is_empty()
                && block != ENTRY
            {
                path.push(replace(&mut block, next));
            }
        }
        let destination = destinations[block].unwrap_or(block);
        for skipped in path.drain(..) {
            destinations[skipped] = Some(destination);
            let (labels, keep_rolled) = (take(&mut cfg[skipped].labels), cfg[skipped].keep_rolled);
            cfg[destination].labels.extend(labels);
            cfg[destination].keep_rolled |= keep_rolled;
        }
    }
    cfg.blocks.iter_mut().for_each(|block| block.end.retarget(|next| destinations[next].unwrap_or(next)));
}

fn join_chains(cfg: &mut Cfg) {
    let graph = cfg.graph();
    for id in graph.reverse_postorder(ENTRY) {
        while let End::Jump(next) = cfg[id].end
            && next != id
            && !graph.is_merge(next)
        {
            let follower = &mut cfg[next];
            let (code, origin, keep_rolled) = (take(&mut follower.code), follower.end_origin, follower.keep_rolled);
            let end = replace(&mut follower.end, End::Jump(next));
            let block = &mut cfg[id];
            if block.code.is_empty() {
                block.code = code
            } else {
                block.code.extend(code)
            }
            (block.end, block.end_origin, block.keep_rolled) = (end, origin, block.keep_rolled || keep_rolled);
        }
    }
}
