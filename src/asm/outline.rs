//! The shape of finished code, for drawing: its blocks, its loops, and where lanes can diverge and reconverge.

use std::ops::Range;

use super::{
    analysis::{Loops, Uniformity},
    cfg::{BlockId, Cfg, Terminator, build::build},
    passes::ssa,
};
use crate::isa::{Kernel, Pc};

/// A basic block. It names others by their first pcs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub code: Range<Pc>,
    /// Where its `BRA` leads.
    pub taken: Option<Pc>,
    /// The block that it falls into.
    pub next: Option<Pc>,
    /// The headers of the loops around it, from the inside out.
    pub loops: Vec<Pc>,
    /// Whether the lanes of a warp can disagree on its last instruction, a guarded branch or exit.
    pub diverges: bool,
    /// The reconvergence point of its branch, unless that is only the exit.
    pub join: Option<Pc>,
}

/// The blocks of a routine that threads can reach, in order. Registers may be virtual or physical.
pub fn outline(kernel: &Kernel, routine: usize) -> Vec<Piece> {
    let range = kernel.routine_range(routine);
    let mut cfg = build(kernel, routine, kernel.code[range.start as usize..range.end as usize].to_vec());
    // Gives each value a register of its own, so that one varying use of a register does not taint the others.
    if ssa::construct(&mut cfg).is_ok() {
        ssa::destruct(&mut cfg);
    }
    let loops = Loops::new(&cfg);
    let uniformity = Uniformity::new(&cfg);
    let piece = |id: BlockId| {
        let code = cfg[id].input.clone();
        let last = &kernel.code[code.end as usize - 1];
        let successors = cfg[id].terminator.successors();
        Piece {
            taken: last.target().filter(|_| last.opcode == crate::isa::Opcode::Bra),
            next: successors.iter().filter_map(|&next| start(&cfg, next)).find(|&next| next == code.end),
            loops: loops.around(id).filter_map(|it| start(&cfg, loops.all[it].header)).collect(),
            diverges: uniformity.diverges[id],
            join: uniformity.join(id).and_then(|join| start(&cfg, join)),
            code,
        }
    };
    cfg.ids().filter(|&id| !cfg[id].input.is_empty()).map(piece).collect()
}

/// The first pc of a block, looking through those that were added on an edge.
fn start(cfg: &Cfg, block: BlockId) -> Option<Pc> {
    match cfg[block].terminator {
        _ if !cfg[block].input.is_empty() => Some(cfg[block].input.start),
        Terminator::Jump(next) => start(cfg, next),
        _ => None,
    }
}
