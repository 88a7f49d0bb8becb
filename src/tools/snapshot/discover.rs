//! Finds the launch files under the paths that the user gives.

use std::{
    fs,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;

use crate::{diagnostic::Diagnostic, files};

/// Each file once, in the order of `paths` and then by name. A file that is named outright is always taken.
pub fn discover(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() { search(path, &mut found)? } else { found.push(path.clone()) }
    }
    let mut distinct = IndexMap::new();
    for path in found {
        let resolved = fs::canonicalize(&path).map_err(|error| files::cannot_read(&path, error))?;
        distinct.entry(resolved).or_insert_with(|| path.strip_prefix(".").unwrap_or(&path).to_owned());
    }
    Ok(distinct.into_values().collect())
}

/// Leaves out hidden entries, caches such as Cargo's `target`, and links to folders, which could lead in a circle.
fn search(folder: &Path, found: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = listing.map_err(|error| files::cannot_read(folder, error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for path in entries.iter().map(fs::DirEntry::path) {
        if path.is_dir() && !path.is_symlink() && !path.join("CACHEDIR.TAG").exists() {
            search(&path, found)?;
        } else if path.is_file() && path.extension().is_some_and(|end| end == "toml") && is_launch_file(&path) {
            found.push(path);
        }
    }
    Ok(())
}

/// Judged by its lines, not by parsing, so that a launch file with a mistake fails rather than drops out of the run.
fn is_launch_file(path: &Path) -> bool {
    let Ok(bytes) = files::read_bytes(path) else { return true };
    let text = files::decode(&bytes).replace([' ', '\t'], "");
    let mut top_level = text.lines().take_while(|line| !line.starts_with('['));
    top_level.any(|line| line.starts_with("source=")) || text.lines().any(|line| line.starts_with("[[launch]]"))
}
