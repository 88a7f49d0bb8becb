//! Reading the user's files, with errors that name them.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::diagnostic::Diagnostic;

/// The size of the largest source or object. A million instructions of PTX take a fifth of it.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    read_at_most(MAX_FILE_BYTES, path)
}

fn read_at_most(limit: u64, path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let read = || {
        let file = File::open(path)?;
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
        file.take(limit + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
        }
        Ok(bytes)
    };
    read().map_err(|error| cannot_read(path, error))
}

pub fn read_text(path: &Path) -> Result<String, Diagnostic> {
    read_text_at_most(MAX_FILE_BYTES, path)
}

pub fn read_text_at_most(limit: u64, path: &Path) -> Result<String, Diagnostic> {
    String::from_utf8(read_at_most(limit, path)?)
        .map_err(|error| cannot_read(path, format!("it is not UTF-8 text ({error})")))
}

pub fn cannot_read(path: &Path, reason: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read `{}`: {reason}", path.display()))
}
