//! `tidy`, which simplifies the CFG: sends branches past empty blocks, and merges each block with a successor that has
//! no other predecessor.

use std::mem::{replace, take};

use crate::asm::cfg::{Cfg, ENTRY, Terminator};

pub fn run(cfg: &mut Cfg) {
    skip_empty_blocks(cfg);
    cfg.relayout();
    merge_blocks(cfg);
    cfg.relayout();
}

fn skip_empty_blocks(cfg: &mut Cfg) {
    let mut destinations = cfg.block_map(None);
    let mut path = Vec::new();
    for start in cfg.ids() {
        let mut block = start;
        // Each block stands for itself until its path is resolved, which ends the walk round an empty cycle.
        while destinations[block].is_none() {
            destinations[block] = Some(block);
            if let Terminator::Jump(next) = cfg[block].terminator
                && cfg[block].code.is_empty()
                && block != ENTRY
            {
                path.push(replace(&mut block, next));
            }
        }
        let destination = destinations[block].unwrap_or(block);
        for skipped in path.drain(..) {
            destinations[skipped] = Some(destination);
            let labels = take(&mut cfg[skipped].labels);
            cfg[destination].labels.extend(labels);
            cfg[destination].keep_rolled |= cfg[skipped].keep_rolled;
        }
    }
    cfg.blocks.iter_mut().for_each(|block| block.terminator.retarget(|next| destinations[next].unwrap_or(next)));
}

fn merge_blocks(cfg: &mut Cfg) {
    let graph = cfg.graph();
    for id in graph.reverse_postorder(ENTRY) {
        while let Terminator::Jump(next) = cfg[id].terminator
            && next != id
            && !graph.is_merge(next)
        {
            let code = take(&mut cfg[next].code);
            cfg[id].code.extend(code);
            cfg[id].terminator = replace(&mut cfg[next].terminator, Terminator::Jump(next));
            cfg[id].terminator_origin = cfg[next].terminator_origin;
            cfg[id].keep_rolled |= cfg[next].keep_rolled;
        }
    }
}
