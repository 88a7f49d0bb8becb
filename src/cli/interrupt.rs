//! Ctrl-C. A running kernel sees a flag, stops and says where it was; any other work is ended from here.

use std::{
    process,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use super::terminal;
use crate::{diagnostic::Diagnostic, files};

/// What a shell reports of a process that SIGINT ended.
pub const EXIT_STATUS: u8 = 130;

const POLL: Duration = Duration::from_millis(100);

/// How long a command has to stop by itself, or the debugger to clear the flag.
const GRACE: Duration = Duration::from_millis(700);

static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn flag() -> &'static AtomicBool {
    &FLAG
}

pub fn is_pending() -> bool {
    FLAG.load(Relaxed)
}

pub fn error() -> Diagnostic {
    Diagnostic::error("interrupted")
}

/// If this fails, Ctrl-C still ends the process.
pub fn catch() {
    if thread::Builder::new().spawn(end_process_if_ignored).is_ok() {
        let _ = signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&FLAG));
    }
}

fn end_process_if_ignored() {
    let mut ignored_for = Duration::ZERO;
    while ignored_for < GRACE {
        thread::sleep(POLL);
        ignored_for = if is_pending() { ignored_for + POLL } else { Duration::ZERO };
    }
    files::remove_temporaries();
    terminal::explain(&[error()]);
    process::exit(EXIT_STATUS.into());
}
