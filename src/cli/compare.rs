//! `warpsim compare`

use std::path::PathBuf;

use super::{output::Output, terminal};
use crate::{
    diagnostic::Result,
    tools::compare::{self, RunComparison, Side},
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
    /// Show every launch and metric, and the figures that did not change too
    #[arg(long)]
    all: bool,
    /// Write the comparison as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let comparison = RunComparison::new(&Side::read(&self.a)?, &Side::read(&self.b)?)?;
        if let Some(json) = Output::claim_optional(&self.json)? {
            json.write(|out| {
                serde_json::to_writer_pretty(&mut *out, &comparison)?;
                writeln!(out)
            })?;
        }
        if terminal::stdout_is_claimed() { Ok(()) } else { terminal::print(compare::text(&comparison, self.all)) }
    }
}
