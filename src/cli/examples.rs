//! `warpsim examples`

use std::{
    fs,
    path::{Path, PathBuf},
};

use include_dir::{Dir, File, include_dir};

use super::{
    output::{Output, cannot_write},
    terminal,
};
use crate::{
    diagnostic::{Diagnostic, Result},
    files::has_extension,
    report::words::table,
};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples");

/// List the built-in examples, or write them out
#[derive(clap::Args)]
pub struct Arguments {
    /// Only these folders of examples
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Write them to DIR/examples
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let folders: Vec<_> = match self.names.as_slice() {
            [] => EXAMPLES.dirs().collect(),
            names => names.iter().map(|name| folder(name)).collect::<Result<_, _>>()?,
        };
        let files: Vec<_> = folders.into_iter().flat_map(files_in).collect();
        if let Some(destination) = &self.write {
            write(&files, &destination.join("examples"))?;
        }
        let launch_files = files.iter().filter(|file| has_extension(file.path(), &["toml"]));
        let rows = launch_files.map(|file| [format!("examples/{}", file.path().display()), purpose(file).to_owned()]);
        terminal::print(table(&["launch file", "shows"], rows))
    }
}

fn folder(name: &str) -> Result<&'static Dir<'static>, Diagnostic> {
    EXAMPLES.get_dir(name).ok_or_else(|| {
        let error =
            Diagnostic::error(format!("there is no example named `{name}`")).help("`warpsim examples` lists them");
        error.suggest(name, EXAMPLES.dirs().map(|folder| folder.path().to_string_lossy()))
    })
}

fn files_in(folder: &'static Dir) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(files_in)).collect()
}

/// The comment that opens a launch file.
fn purpose(file: &'static File) -> &'static str {
    file.contents_utf8().and_then(|text| text.lines().next()?.strip_prefix("# ")).unwrap_or_default()
}

/// Writes nothing if that would lose an edit.
fn write(files: &[&File], folder: &Path) -> Result<()> {
    let differs = |file: &&&File| fs::read(folder.join(file.path())).is_ok_and(|found| found != file.contents());
    if let Some(edited) = files.iter().find(differs) {
        return Err(cannot_write(&folder.join(edited.path()), "it exists with other contents"));
    }
    files.iter().try_for_each(|file| Output::claim_within(folder, file.path())?.write_all(file.contents()))
}
