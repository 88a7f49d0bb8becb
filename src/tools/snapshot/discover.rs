//! Finds the launch files under the paths that the user gives.

use std::{
    fs,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use walkdir::{DirEntry, WalkDir};

use super::file::Snapshot;
use crate::{diagnostic::Diagnostic, files};

#[derive(Default)]
pub struct Discovery {
    /// Each once, in the order of the paths given and then by name.
    pub launch_files: Vec<PathBuf>,
    /// Other programs' TOML, GPU descriptions, and links to folders, which could lead anywhere.
    pub passed_over: Vec<PathBuf>,
}

/// A file that is named outright is always taken.
pub fn discover(paths: &[PathBuf]) -> Result<Discovery, Diagnostic> {
    let mut launch_files = IndexMap::new();
    let mut passed_over = Vec::new();
    for root in paths {
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_searched) {
            let entry = entry.map_err(|error| unreadable(root, &error))?;
            let path = entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned();
            let is_named = entry.depth() == 0;
            if entry.path().is_dir() {
                if entry.path_is_symlink() && !is_named {
                    passed_over.push(path);
                }
            } else if is_named || is_launch_file(&path) {
                let resolved = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
                launch_files.entry(resolved).or_insert(path);
            } else if files::has_extension(&path, &["toml"]) {
                passed_over.push(path);
            }
        }
    }
    Ok(Discovery { launch_files: launch_files.into_values().collect(), passed_over })
}

fn unreadable(root: &Path, error: &walkdir::Error) -> Diagnostic {
    files::cannot_read(error.path().unwrap_or(root), error.io_error().map_or(error.to_string(), ToString::to_string))
}

/// Leaves out hidden entries, and caches such as Cargo's `target`.
fn is_searched(entry: &DirEntry) -> bool {
    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
    entry.depth() == 0 || !is_hidden && !entry.path().join("CACHEDIR.TAG").exists()
}

/// TOML that cannot be read counts, so that a damaged launch file fails rather than drops out of the run.
fn is_launch_file(path: &Path) -> bool {
    if !files::has_extension(path, &["toml"]) {
        return false;
    }
    let Some(table) = files::read_text(path).ok().and_then(|text| text.parse::<toml::Table>().ok()) else {
        return true;
    };
    // Cargo has a `[source]`, and a GPU description a `[launch]`.
    let has_key = |key| table.get(key).is_some_and(|value| !value.is_table());
    has_key("source") || has_key("launch") || table.contains_key("buffers") || Snapshot::path_for(path).exists()
}
