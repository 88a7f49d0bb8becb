//! The shape of finished code, for reports: its blocks, its loops, and where lanes can diverge and reconverge.

use std::ops::Range;

use super::Pc;

/// For each routine, the blocks that threads can reach, in order. The assembler finds them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelOutline {
    pub routines: Vec<Vec<OutlineBlock>>,
}

/// A basic block. It names others by their first pcs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutlineBlock {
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
