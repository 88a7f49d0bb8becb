//! What every pass may assume and must keep. Debug builds, and `--print-after`, check it after each one.
//!
//! - Every block is reached from the entry, nothing leads back to the entry, and only a block's terminator leaves it.
//! - Every instruction is well formed and names only words that the graph has given out, each in one class.
//! - In SSA form a phi has a source for each edge into its block, all the writes of a word are in one
//!   block, and they dominate its reads. Otherwise there are no phis.

use super::{
    analysis::{Definitions, Dominators},
    cfg::{
        BlockId, Cfg, ENTRY, Graph, Position, RegForm,
        words::{indices, named, words_read, words_written},
    },
};
use crate::isa::{Effect, Opcode};

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

pub fn verify(cfg: &Cfg) -> Result<(), String> {
    let graph = cfg.graph();
    require!(graph.reverse_postorder(ENTRY).len() == cfg.blocks.len(), "a block is not reached");
    require!(graph.predecessors(ENTRY).next().is_none(), "something leads to the entry");
    for instruction in cfg.blocks.iter().flat_map(|block| &block.code) {
        instruction.validate().map_err(|flaw| format!("`{instruction}`: {flaw}"))?;
        let stays = matches!(instruction.opcode, Opcode::Call | Opcode::Bssy | Opcode::Bsync);
        require!(stays || instruction.opcode.effect() != Effect::Control, "`{instruction}` is inside a block");
    }
    if !matches!(cfg.form, RegForm::Physical { .. }) {
        verify_classes(cfg)?;
    }
    if cfg.form == RegForm::Ssa {
        return verify_ssa(cfg, &graph);
    }
    require!(cfg.blocks.iter().all(|block| block.phis.is_empty()), "a phi is left");
    Ok(())
}

fn verify_classes(cfg: &Cfg) -> Result<(), String> {
    let mut classes = vec![None; cfg.words as usize];
    for (reg, class) in cfg.mentions() {
        require!(reg.range().end <= cfg.words, "{reg} was never given out");
        require!(indices(reg).all(|word| *classes[word].get_or_insert(class) == class), "{reg} is also a predicate");
    }
    Ok(())
}

fn verify_ssa(cfg: &Cfg, graph: &Graph) -> Result<(), String> {
    let definitions = Definitions::new(cfg);
    let dominators = Dominators::new(graph, ENTRY);
    let is_ready = |word: usize, at: Position| {
        definitions.position(word).is_none_or(|written| {
            if written.block == at.block {
                written.index < at.index
            } else {
                dominators.dominates(written.block, at.block)
            }
        })
    };
    let end_of = |block: BlockId| Position { block, index: u32::MAX };
    for (position, instruction) in cfg.positions() {
        let in_this_block = |word| definitions.position(word).is_some_and(|last| last.block == position.block);
        require!(words_written(instruction).all(in_this_block), "`{instruction}` is not the only write");
        require!(
            cfg.is_phi(position) || words_read(instruction).all(|word| is_ready(word, position)),
            "`{instruction}` is early"
        );
    }
    for (id, block) in cfg.blocks.iter_enumerated() {
        let guard = block.terminator.guard();
        require!(guard.is_none_or(|guard| is_ready(guard.pred.0 as usize, end_of(id))), "{id} branches early");
        for phi in &block.phis {
            let edges = graph.predecessors(id).count();
            require!(phi.sources.len() == edges && block.predecessors.len() == edges, "a phi of {id} misses an edge");
            for (&from, &source) in block.predecessors.iter().zip(&phi.sources) {
                require!(cfg[from].terminator.successors().contains(&id), "{from} does not lead to {id}");
                let mut words = named(source).into_iter().flat_map(indices);
                require!(words.all(|word| is_ready(word, end_of(from))), "`{source}` does not reach {id}");
            }
        }
    }
    Ok(())
}
