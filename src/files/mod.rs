//! Reading the user's files, with errors that name them.

mod document;
mod kind;
mod ledger;
mod number;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub use document::{Located, TomlNode, TomlValue};
pub use kind::{FileKind, has_extension};
pub use ledger::{is_input, note_input, note_temporary, remove_temporaries};
pub use number::Number;

use crate::diagnostic::Diagnostic;

/// The size of the largest source or object. A million instructions of PTX take a fifth of it.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Opens an input, which no output may then replace.
pub fn open(path: &Path) -> io::Result<File> {
    note_input(path);
    File::open(path)
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    read_at_most(MAX_FILE_BYTES, path)
}

fn read_at_most(limit: u64, path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let read = || {
        let file = open(path)?;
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
    Ok(decode(&read_at_most(limit, path)?))
}

/// Where the file that a `.file` names may be: there, or beside the PTX if the two have moved together.
pub fn compiled_paths(named: &str, ptx: &Path) -> [PathBuf; 2] {
    let named = Path::new(named);
    [named.to_owned(), ptx.with_file_name(named.file_name().unwrap_or_default())]
}

/// The text of the file that a `.file` names, if it is at hand.
pub fn read_compiled(named: &str, ptx: &str) -> Option<String> {
    let paths = compiled_paths(named, Path::new(ptx));
    paths.iter().filter(|path| path.is_file()).find_map(|path| read_text(path).ok())
}

/// UTF-8, or UTF-16 after its byte-order mark. Stray bytes, as in a Latin-1 comment, become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// A path as compilers quote it, with C's escapes. Any other backslash is a Windows separator, and stays.
pub fn unescape_path(quoted: &[u8]) -> Vec<u8> {
    let mut path = Vec::new();
    let mut rest = quoted;
    loop {
        let (byte, after) = match rest {
            [] => return path,
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] => (*byte, after),
            [b'\\', b'n', after @ ..] if quoted.starts_with(b"/") => (b'\n', after),
            [b'\\', b't', after @ ..] if quoted.starts_with(b"/") => (b'\t', after),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', after @ ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, after)
            }
            [byte, after @ ..] => (*byte, after),
        };
        path.push(byte);
        rest = after;
    }
}

pub fn cannot_read(path: &Path, reason: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read `{}`: {reason}", path.display()))
}
