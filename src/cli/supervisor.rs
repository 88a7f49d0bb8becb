//! Watches over a running kernel: Ctrl-C, progress on a terminal, and what the kernel prints.

use std::{
    io::{self, IsTerminal},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::{interrupt, terminal};
use crate::{diagnostic::Result, emu::Controls};

/// A run that is over sooner shows no progress.
const QUIET: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);

pub struct Supervisor {
    /// In all launches together.
    pub blocks: u64,
    pub jobs: usize,
    pub max_instructions: Option<u64>,
    /// Whether standard output is taken, so that the kernel prints to standard error.
    pub prints_to_stderr: bool,
}

impl Supervisor {
    pub fn watch<T>(&self, work: impl FnOnce(&Controls) -> Result<T>) -> Result<T> {
        let (blocks_done, bar, failure) = (AtomicU64::new(0), OnceLock::<ProgressBar>::new(), OnceLock::new());
        let write = |bytes: &[u8]| match self.prints_to_stderr {
            true => terminal::note(bytes),
            false => terminal::print(bytes).unwrap_or_else(|error| drop(failure.set(error))),
        };
        let print = |bytes: &[u8]| bar.get().map_or_else(|| write(bytes), |bar| bar.suspend(|| write(bytes)));
        let Self { jobs, max_instructions, .. } = *self;
        let controls = Controls {
            jobs,
            max_instructions,
            interrupted: interrupt::flag(),
            blocks_done: &blocks_done,
            print: &print,
        };
        let result = thread::scope(|scope| {
            let (_working, ended) = mpsc::channel::<()>();
            if io::stderr().is_terminal() {
                scope.spawn(|| self.show_progress(ended, &blocks_done, &bar));
            }
            work(&controls)
        });
        failure.into_inner().map_or(result, Err)
    }

    fn show_progress(&self, ended: mpsc::Receiver<()>, blocks_done: &AtomicU64, bar: &OnceLock<ProgressBar>) {
        let goes_on = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        if !goes_on(QUIET) {
            return;
        }
        let style = ProgressStyle::with_template("{elapsed} [{bar:30}] {human_pos} of {human_len} blocks");
        let style = style.expect("the template is well formed").progress_chars("=> ");
        let bar = bar.get_or_init(|| ProgressBar::new(self.blocks).with_style(style).with_elapsed(QUIET));
        while goes_on(REDRAW) {
            bar.set_position(blocks_done.load(Relaxed));
            bar.tick();
        }
        bar.finish_and_clear();
    }
}
