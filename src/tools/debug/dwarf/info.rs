//! What the debugger keeps of the DWARF.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{
    isa::Location,
    tools::debug::types::{DataType, Member, StructId},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LexicalBlockId(pub(super) usize);

/// A function's body, a block in braces, or an inlined call.
pub struct LexicalBlock {
    pub parent: Option<LexicalBlockId>,
    pub inlined_call: Option<InlinedCall>,
    pub variables: Vec<SourceVariable>,
}

pub struct InlinedCall {
    pub function: String,
    pub site: Location,
    /// The line of the PTX on which it starts.
    pub first_line: u32,
}

#[derive(Clone)]
pub struct SourceVariable {
    pub name: String,
    pub ty: DataType,
    pub is_parameter: bool,
    /// Where it is while these lines of the PTX run.
    pub(super) storage: Vec<(Range<u32>, VariableLocation)>,
}

#[derive(Clone)]
pub enum VariableLocation {
    /// The PTX register of that name.
    Register(String),
    /// In the PTX variable or parameter of that name.
    Symbol {
        name: String,
        offset: u64,
    },
    /// At this offset from the local address in `%SPL`, where compilers keep a function's stack variables.
    Stack(u64),
    Constant(u64),
}

#[derive(Default)]
pub struct DebugInfo {
    /// Whether it is that of a debug build. Optimised code describes only inlined calls.
    pub is_full: bool,
    pub(super) blocks: Vec<LexicalBlock>,
    /// The innermost block of each line of the PTX.
    pub(super) block_by_line: Vec<Option<LexicalBlockId>>,
    /// The variables that stay in one PTX variable for a whole launch, whatever their scope.
    pub statics: Vec<SourceVariable>,
    pub(super) members: FxHashMap<StructId, Vec<Member>>,
    pub enumerators: FxHashMap<String, i128>,
}

impl SourceVariable {
    pub fn storage_at(&self, line: u32) -> Option<&VariableLocation> {
        self.storage.iter().find(|(lines, _)| lines.contains(&line)).map(|(_, storage)| storage)
    }
}

impl DebugInfo {
    pub fn block_at(&self, line: u32) -> Option<LexicalBlockId> {
        self.block_by_line.get(line as usize).copied().flatten()
    }

    /// A block and those around it, innermost first.
    pub fn enclosing(&self, block: Option<LexicalBlockId>) -> impl Iterator<Item = &LexicalBlock> {
        let get = |id: Option<LexicalBlockId>| id.map(|id| &self.blocks[id.0]);
        std::iter::successors(get(block), move |block| get(block.parent))
    }

    /// The variables that are in scope in a block, innermost first. An inlined function does not see its caller's.
    pub fn variables(&self, block: Option<LexicalBlockId>) -> impl Iterator<Item = &SourceVariable> {
        let inside_call = self.enclosing(block).take_while(|block| block.inlined_call.is_none()).count();
        self.enclosing(block).take(inside_call + 1).flat_map(|block| &block.variables)
    }

    pub fn members(&self, id: StructId) -> &[Member] {
        self.members.get(&id).map_or(&[], Vec::as_slice)
    }
}
