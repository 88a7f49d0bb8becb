//! `warpsim compare`

use std::path::{Path, PathBuf};

use super::{
    output::{Output, is_stdout},
    terminal,
};
use crate::{
    diagnostic::Result,
    files,
    tools::compare::{Comparison, Side},
};

/// Say what changed between two runs, and which stalls account for it
///
/// Each side is a report from `--json`, or the output of `ncu --csv` or `nvprof --csv`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The run before
    a: PathBuf,
    /// The run after
    b: PathBuf,
    /// Show every launch, and the figures that did not change too
    #[arg(long)]
    all: bool,
    /// Write the comparison as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let comparison = Comparison::new(&read(&self.a)?, &read(&self.b)?)?;
        if let Some(json) = Output::claim_optional(&self.json)? {
            json.write(|out| {
                serde_json::to_writer_pretty(&mut *out, &comparison).map_err(Into::into).and_then(|()| writeln!(out))
            })?;
        }
        if self.json.as_deref().is_some_and(is_stdout) { Ok(()) } else { terminal::print(comparison.text(self.all)) }
    }
}

fn read(path: &Path) -> Result<Side> {
    let side = Side::parse(&path.display().to_string(), &files::read_text(path)?);
    side.map_err(|error| files::FileKind::ReportOrProfile.explain(path, error))
}
