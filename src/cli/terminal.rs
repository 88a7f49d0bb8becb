//! The standard streams. Nothing here panics when one is closed or full, as `println!` would.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::Path,
};

use super::output::cannot_write;
use crate::diagnostic::{Diagnostic, Result};

/// Standard output. Once its reader has gone, as `head` does, it drops the rest.
pub struct Stdout;

fn unless_closed<T>(result: io::Result<T>, dropped: T) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(dropped) } else { Err(error) })
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(io::stdout().flush(), ())
    }
}

/// Writes to standard output.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    Stdout.write_all(text.as_ref()).and_then(|()| Stdout.flush()).map_err(|error| cannot_write(Path::new("-"), error))
}

/// Writes to standard error, whose own failure has nowhere to be reported.
pub fn note(text: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(text.as_ref());
}

/// Writes diagnostics to standard error.
pub fn explain(diagnostics: &[Diagnostic]) {
    let colour = wants_colour(&io::stderr());
    diagnostics.iter().for_each(|diagnostic| note(diagnostic.render(colour)));
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
