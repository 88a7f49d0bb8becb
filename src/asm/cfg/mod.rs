//! The control-flow graph of one routine, on which every pass works.
//!
//! In here registers and predicates share one numbering, a number a *word*, so that each analysis is written once.

mod build;
mod edit;
mod emit;
pub mod forms;
mod graph;
mod numbering;
mod print;
pub mod words;

use std::ops::{Index, IndexMut, Range};

pub use emit::emit;
pub use graph::Graph;
use numbering::Numbering;
use smallvec::{SmallVec, smallvec};

use crate::isa::{Guard, Instruction, Opcode, Origin, Pc, Pred, Reg};

/// An index into [`Cfg::blocks`].
pub type BlockId = usize;

/// Where threads start. Nothing branches to it.
pub const ENTRY: BlockId = 0;

/// How a block ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Jump(BlockId),
    Branch {
        guard: Guard,
        taken: BlockId,
        otherwise: BlockId,
    },
    /// `EXIT`, `RET` or `TRAP`.
    Leave(Opcode),
}

impl End {
    pub fn successors(self) -> SmallVec<[BlockId; 2]> {
        match self {
            Self::Jump(next) => smallvec![next],
            Self::Branch { taken, otherwise, .. } => smallvec![taken, otherwise],
            Self::Leave(_) => smallvec![],
        }
    }

    pub fn guard(self) -> Option<Guard> {
        match self {
            Self::Branch { guard, .. } => Some(guard),
            _ => None,
        }
    }

    pub fn guard_mut(&mut self) -> Option<&mut Guard> {
        match self {
            Self::Branch { guard, .. } => Some(guard),
            _ => None,
        }
    }

    /// Maps its successors. A branch whose two ways become one becomes a jump.
    pub fn retarget(&mut self, mut map: impl FnMut(BlockId) -> BlockId) {
        *self = match *self {
            Self::Jump(next) => Self::Jump(map(next)),
            Self::Branch { guard, taken, otherwise } => match (map(taken), map(otherwise)) {
                (taken, otherwise) if taken == otherwise => Self::Jump(taken),
                (taken, otherwise) => Self::Branch { guard, taken, otherwise },
            },
            leave => leave,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    /// In [`Form::Single`] only: each is a `MOV` with a source for each of `arrivals`, `Discard` where it is undefined.
    pub phis: Vec<Instruction>,
    pub arrivals: Vec<BlockId>,
    /// The label of a `BSSY` is a [`BlockId`]; that of a `CALL` is still the callee's pc in the input.
    pub code: Vec<Instruction>,
    pub end: End,
    pub end_origin: Origin,
    pub labels: Vec<String>,
    pub keep_rolled: bool,
    /// The part of the input that it was built from; empty for a block that was added.
    pub input: Range<Pc>,
    /// An added block goes before this one when the graph is next [pruned](Cfg::prune).
    goes_before: Option<BlockId>,
}

impl Block {
    pub fn new(end: End, end_origin: Origin) -> Self {
        Self {
            phis: Vec::new(),
            arrivals: Vec::new(),
            code: Vec::new(),
            end,
            end_origin,
            labels: Vec::new(),
            keep_rolled: false,
            input: 0..0,
            goes_before: None,
        }
    }

    pub fn unlabelled(&self) -> Self {
        Self { labels: Vec::new(), ..self.clone() }
    }

    /// The `EXIT`, `RET` or `TRAP` of a block that does nothing else. A branch to it is emitted as that, guarded.
    pub fn lone_leave(&self) -> Option<Opcode> {
        match self.end {
            End::Leave(opcode) if self.code.is_empty() => Some(opcode),
            _ => None,
        }
    }

    /// Where its code starts in the source.
    pub fn first_origin(&self) -> Origin {
        self.code.first().map_or(self.end_origin, |first| first.origin)
    }

    /// The phis, then the code. A [`Site`] counts in this order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.phis.iter().chain(&self.code)
    }

    pub fn instructions_mut(&mut self) -> impl Iterator<Item = &mut Instruction> {
        self.phis.iter_mut().chain(&mut self.code)
    }
}

/// The place of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    pub block: u32,
    pub index: u32,
}

impl Site {
    pub fn new(block: BlockId, index: usize) -> Self {
        Self { block: block as u32, index: index as u32 }
    }

    pub fn block(self) -> BlockId {
        self.block as BlockId
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Virtual registers, written any number of times.
    Virtual,
    /// Static single assignment: one write of each word, which dominates its reads. The exception is a guarded write,
    /// which follows copies of the old value into the same words.
    Single,
    /// Allocated, with registers and predicates numbered apart.
    Physical { registers: u32, predicates: u32 },
}

#[derive(Clone, Debug)]
pub struct Cfg {
    /// In the order in which they are emitted.
    pub blocks: Vec<Block>,
    pub form: Form,
    /// Every register and predicate is below this.
    pub words: u32,
    /// It holds until a pass renames words.
    pub numbering: Numbering,
    /// The kernel's last register, which the pipeline adds to code that will not be allocated.
    pub spare_register: Reg,
    pub is_kernel: bool,
    pub frame_bytes: u32,
}

impl Cfg {
    pub fn ids(&self) -> Range<BlockId> {
        0..self.blocks.len()
    }

    /// Whether a pass can afford to try several ways and keep the best.
    pub fn is_short(&self) -> bool {
        self.instructions().nth(4096).is_none()
    }

    /// The most steps that an analysis may take beyond those linear in the code. It is reached only where more values are
    /// live, on average, than any GPU has registers.
    pub fn analysis_limit(&self) -> usize {
        (1 << 16) + 384 * self.blocks.len()
    }

    pub fn new_reg(&mut self, words: u8) -> Reg {
        let reg = Reg::new(self.words.next_multiple_of(words.into()), words);
        self.words = reg.range().end;
        reg
    }

    pub fn new_pred(&mut self) -> Pred {
        Pred(self.new_reg(1).index)
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(Block::instructions)
    }

    pub fn instructions_mut(&mut self) -> impl Iterator<Item = &mut Instruction> {
        self.blocks.iter_mut().flat_map(Block::instructions_mut)
    }

    pub fn sites(&self) -> impl Iterator<Item = (Site, &Instruction)> {
        self.blocks.iter().enumerate().flat_map(|(id, block)| {
            block.instructions().enumerate().map(move |(index, instruction)| (Site::new(id, index), instruction))
        })
    }

    /// The sites of a block's code, without its phis.
    pub fn code_sites(&self, id: BlockId) -> impl Iterator<Item = Site> + use<> {
        let (phis, code) = (self[id].phis.len(), self[id].code.len());
        (phis..phis + code).map(move |index| Site::new(id, index))
    }

    /// The word that each branch tests, with its block.
    pub fn branch_guards(&self) -> impl Iterator<Item = (usize, BlockId)> {
        self.ids().filter_map(|id| Some((self[id].end.guard()?.pred.0 as usize, id)))
    }

    pub fn is_phi(&self, site: Site) -> bool {
        (site.index as usize) < self[site.block()].phis.len()
    }
}

impl Index<BlockId> for Cfg {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id]
    }
}

impl IndexMut<BlockId> for Cfg {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id]
    }
}

impl Index<Site> for Cfg {
    type Output = Instruction;

    fn index(&self, site: Site) -> &Instruction {
        let (block, index) = (&self[site.block()], site.index as usize);
        block.phis.get(index).unwrap_or_else(|| &block.code[index - block.phis.len()])
    }
}

impl IndexMut<Site> for Cfg {
    fn index_mut(&mut self, site: Site) -> &mut Instruction {
        let (block, index) = (&mut self[site.block()], site.index as usize);
        match index.checked_sub(block.phis.len()) {
            Some(index) => &mut block.code[index],
            None => &mut block.phis[index],
        }
    }
}
