//! Reading the user's files, with errors that name them.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use toml::de::DeTable;

use crate::diagnostic::{Diagnostic, SourceFile};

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

/// TOML whose values know their places.
pub fn parse_toml(file: &Arc<SourceFile>) -> Result<DeTable<'_>, Diagnostic> {
    DeTable::parse(&file.text).map(toml::Spanned::into_inner).map_err(|error| {
        let span = error.span().unwrap_or_default();
        // Text that was copied from a page has spaces and quotes that only look like TOML's.
        let mut near = file.text.get(span.start..).unwrap_or_default().chars().take(span.len() + 1);
        let stranger = near.find(|character| !character.is_ascii());
        let help = stranger
            .map(|it| format!("`{it}` is U+{:04X}; outside strings and comments, only ASCII will do", u32::from(it)));
        let error = Diagnostic::error(format!("this is not valid TOML: {}", error.message()));
        Diagnostic { help, ..error.at(file, span.into(), "here") }
    })
}

pub fn cannot_read(path: &Path, reason: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read `{}`: {reason}", path.display()))
}
