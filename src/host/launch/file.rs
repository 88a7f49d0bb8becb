//! What a launch file says.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{Argument, Array, Contents, Expectation, VariableBuffers};
use crate::{
    diagnostic::{Diagnostic, Error, Result, SourceFile, Span},
    files::{self, FileKind},
    isa::{Extent, LaunchShape},
};

/// Parsing TOML takes many times its size. Long lists belong in `.npy` files.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The most that a file's buffers may hold together.
pub const MAX_BUFFER_BYTES: u64 = 16 << 30;

/// The most launches in a file, counting repeats.
pub const MAX_LAUNCHES: u32 = 100_000;

/// A value, and where the launch file gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Located<T> {
    pub value: T,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct LaunchFile {
    /// The text that every span points into.
    pub text: Arc<SourceFile>,
    /// What the paths in the text are relative to. The paths here already start with it.
    pub folder: PathBuf,
    pub source: Located<PathBuf>,
    pub gpu: Option<Located<String>>,
    pub buffers: IndexMap<String, Located<Array>>,
    pub symbols: IndexMap<String, Located<Array>>,
    /// Empty until [`Self::bind_variables`].
    pub variables: VariableBuffers,
    pub launches: Vec<Launch>,
    pub expectations: IndexMap<String, Located<Expectation>>,
}

#[derive(Clone, Debug)]
pub struct Launch {
    /// Its `[[launch]]` header.
    pub span: Span,
    pub kernel: Option<Located<String>>,
    pub grid: Located<Extent>,
    pub block: Located<Extent>,
    pub shared_bytes: Located<u32>,
    pub repeat: u32,
    pub arguments: Located<Vec<Located<Argument>>>,
    pub host_writes: Vec<Located<HostWrite>>,
}

/// Bytes that the host puts into a buffer while a launch runs.
#[derive(Clone, Debug, PartialEq)]
pub struct HostWrite {
    /// Counted from the start of the launch.
    pub cycle: u64,
    pub buffer: String,
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Launch {
    pub fn shape(&self) -> LaunchShape {
        LaunchShape { grid: self.grid.value, block: self.block.value, dynamic_shared_bytes: self.shared_bytes.value }
    }
}

impl LaunchFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = SourceFile::new(path.display().to_string(), files::read_text_at_most(MAX_FILE_BYTES, path)?);
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::parse(&text, folder).map_err(|error| FileKind::LaunchFile.explain(path, error))
    }

    /// The files that it names.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let arrays = self.buffers.values().chain(self.symbols.values()).map(|array| &array.value);
        let loaded = arrays.filter_map(|array| match &array.contents {
            Contents::File(file) => Some(file),
            _ => None,
        });
        let expected = self.expectations.values().filter_map(|expectation| expectation.value.file());
        loaded.chain(expected).map(|file| file.path.as_path()).chain([self.source.value.as_path()])
    }

    /// In all launches together.
    pub fn blocks(&self) -> u64 {
        let each = self.launches.iter().map(|launch| launch.grid.value.count().saturating_mul(launch.repeat.into()));
        each.fold(0, u64::saturating_add)
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        self.place(span, Diagnostic::error(message))
    }

    /// Points a diagnostic that has no place of its own into this file.
    pub fn place(&self, span: Span, diagnostic: Diagnostic) -> Diagnostic {
        if diagnostic.file.is_some() { diagnostic } else { diagnostic.at(&self.text, span, "here") }
    }

    pub fn place_all(&self, span: Span, mut error: Error) -> Error {
        error.diagnostics = error.diagnostics.into_iter().map(|diagnostic| self.place(span, diagnostic)).collect();
        error
    }

    /// Checks what depends on the buffers' sizes, which a sweep may change after parsing.
    pub fn check_sizes(&self) -> Result<()> {
        for array in self.buffers.values().chain(self.symbols.values()) {
            array.value.check_range().map_err(|message| self.error(array.span, message))?;
        }
        let mut total = 0u64;
        for buffer in self.buffers.values() {
            total = total.saturating_add(buffer.value.bytes());
            if total > MAX_BUFFER_BYTES {
                let limit = MAX_BUFFER_BYTES >> 30;
                let message = format!("the buffers take {total} bytes together, past the limit of {limit} GiB");
                return Err(self.error(buffer.span, message).into());
            }
        }
        for Located { value: write, span } in self.launches.iter().flat_map(|launch| &launch.host_writes) {
            let (end, size) = (write.offset + write.bytes.len() as u64, self.buffers[&write.buffer].value.bytes());
            if end > size {
                let message = format!("this write ends at byte {end} of `{}`, which has {size}", write.buffer);
                return Err(self.error(*span, message).into());
            }
        }
        self.expectations.keys().try_for_each(|name| self.check_expectation(name))?;
        Ok(())
    }
}
