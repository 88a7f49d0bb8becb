//! The standard streams. Nothing here panics when one is closed or full, as `println!` would.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anstream::{AutoStream, ColorChoice, stream::RawStream};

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
    let written = Stdout.write_all(text.as_ref()).and_then(|()| Stdout.flush());
    Ok(written.map_err(|error| Diagnostic::error(format!("cannot write standard output: {error}")))?)
}

static STDOUT_IS_CLAIMED: AtomicBool = AtomicBool::new(false);

/// Gives standard output to one of the command's outputs. False if another has it.
pub fn claim_stdout() -> bool {
    !STDOUT_IS_CLAIMED.swap(true, Relaxed)
}

pub fn stdout_is_claimed() -> bool {
    STDOUT_IS_CLAIMED.load(Relaxed)
}

/// Writes to standard output, or to standard error if an output has claimed that.
pub fn show(text: impl AsRef<[u8]>) -> Result<()> {
    if !stdout_is_claimed() {
        return print(text);
    }
    note(text);
    Ok(())
}

/// Writes to standard error, whose own failure has nowhere to be reported.
pub fn note(text: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(text.as_ref());
}

/// Writes diagnostics to standard error. Each takes time in line with its whole file, so only the first are shown.
pub fn explain(diagnostics: &[Diagnostic]) {
    const MAX_SHOWN: usize = 200;
    let colour = wants_colour(&io::stderr());
    diagnostics.iter().take(MAX_SHOWN).for_each(|diagnostic| note(diagnostic.render(colour)));
    if diagnostics.len() > MAX_SHOWN {
        note(format!("and {} more\n", diagnostics.len() - MAX_SHOWN));
    }
}

pub fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}
