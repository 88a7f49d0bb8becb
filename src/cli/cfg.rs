//! `warpsim cfg`

use std::path::PathBuf;

use super::{disasm::CodeFlags, output::Output};
use crate::{
    asm::outline,
    diagnostic::{Diagnostic, Error, Result},
    files::has_extension,
    report::FlowGraph,
};

/// Draw the control-flow graph, with its loops, the branches that can diverge and where they reconverge
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    code: CodeFlags,
    /// Where to write the picture
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// [default: dot for an output that ends in .dot or .gv, otherwise svg]
    #[arg(long)]
    format: Option<Format>,
    /// The most instructions to show of each block
    #[arg(long, value_name = "N", default_value_t = 40)]
    lines: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Svg,
    Dot,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let program = self.code.load()?;
        let output = Output::claim(&self.output)?;
        if program.kernels.is_empty() {
            let mut errors = vec![Diagnostic::error(format!("`{}` has no kernel to draw", program.source.name))];
            errors.extend(program.unsupported.into_iter().map(|(_, why)| why));
            return Err(Error::refused(errors));
        }
        let outlines: Vec<_> = program.kernels.iter().map(outline).collect();
        let graph = FlowGraph::of(program.kernels.iter().zip(&outlines), self.lines);
        let is_dot = has_extension(&self.output, &["dot", "gv"]);
        let too_large = |why| Diagnostic::error(why).help("choose one `--kernel`, or `--format dot`");
        output.write_all(match self.format.unwrap_or(if is_dot { Format::Dot } else { Format::Svg }) {
            Format::Svg => graph.svg().map_err(too_large)?.into_string() + "\n",
            Format::Dot => graph.dot(),
        })
    }
}
