//! `warpsim init`

use std::path::{self, PathBuf};

use super::{
    output::{Output, cannot_write, is_stdout},
    terminal,
};
use crate::{
    diagnostic::Result,
    host::launch::draft,
    host::simulation::{Module, kernel_named},
};

/// Write a launch file for a kernel, to edit
#[derive(clap::Args)]
pub struct Arguments {
    /// PTX, .sass text, an object, or a .cu file for nvcc
    source: PathBuf,
    /// The kernel, where the source has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Where to write it; `-` is standard output [default: beside the source, ending in .toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let module = Module::read(&self.source)?;
        let kernel = kernel_named(module.program(), self.kernel.as_deref())?;
        let path = self.output.unwrap_or_else(|| self.source.with_extension("toml"));
        if is_stdout(&path) {
            return terminal::print(draft(&self.source, module.program(), kernel));
        }
        let output = Output::claim_new(&path)?;
        let absolute = |relative| path::absolute(relative).map_err(|error| cannot_write(&path, error));
        let source = absolute(&self.source)?;
        let written = absolute(&path)?;
        let from_file = written.parent().and_then(|folder| source.strip_prefix(folder).ok()).unwrap_or(&source);
        output.write_all(draft(from_file, module.program(), kernel))?;
        terminal::print(format!("Wrote {0}. Edit it, then: warpsim run {0}\n", path.display()))
    }
}
