//! The scopes, variables and types that `nvcc -G` describes in a module's DWARF sections.
//!
//! Code addresses are line numbers of the PTX here, since the assembler moves instructions but keeps their lines.

mod info;
mod read;
mod sections;

pub use self::{
    info::{DebugInfo, LexicalBlockId, SourceVariable, VariableLocation},
    read::read,
};
