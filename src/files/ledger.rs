//! The files that this process has read, and the temporary ones that it has made.
//!
//! Reading a file enters it here, so no command has to list its inputs in order to keep its outputs off them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

struct Ledger {
    inputs: BTreeSet<FileId>,
    temporaries: Vec<PathBuf>,
}

fn ledger() -> MutexGuard<'static, Ledger> {
    static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { inputs: BTreeSet::new(), temporaries: Vec::new() });
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same under every name of a file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FileId(#[cfg(unix)] [u64; 2], #[cfg(not(unix))] PathBuf);

impl FileId {
    #[cfg(unix)]
    fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        let metadata = fs::metadata(path).ok()?;
        Some(Self([metadata.dev(), metadata.ino()]))
    }

    #[cfg(not(unix))]
    fn of(path: &Path) -> Option<Self> {
        fs::canonicalize(path).ok().map(Self)
    }
}

/// Enters a file that is read, by us or by a program that we start.
pub fn note_input(path: &Path) {
    let id = FileId::of(path);
    ledger().inputs.extend(id);
}

pub fn is_input(path: &Path) -> bool {
    FileId::of(path).is_some_and(|id| ledger().inputs.contains(&id))
}

/// Enters a file or a folder with a random name, which its owner removes when it is dropped.
pub fn note_temporary(path: &Path) {
    ledger().temporaries.push(path.to_owned());
}

/// For a process that is about to end without dropping anything.
pub fn remove_temporaries() {
    for path in &ledger().temporaries {
        // Most are gone already.
        let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    }
}
