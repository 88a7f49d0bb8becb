//! Launch files: the source, the buffers, the launches and the expected results of a run.

mod arguments;
mod contents;
mod document;
mod draft;
mod element;
mod expect;
mod file;
mod flags;
pub mod npy;
mod parameters;
mod parse;
#[cfg(test)]
mod tests;
mod usage;
mod variables;

pub use arguments::{Argument, Packer};
pub use contents::{Array, Contents};
pub use draft::draft;
pub use element::{Element, Number};
pub use expect::{Expectation, sha256};
pub use file::{HostWrite, Launch, LaunchFile, Located, MAX_BUFFER_BYTES};
pub use flags::FlagLaunch;
pub use parameters::{ParameterKind, infer_parameters};
pub use variables::{VariableBuffer, VariableBuffers};
