//! The command line: a thin file for each command.

mod completions;
mod gpus;
mod output;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::diagnostic::{ErrorKind, Result};

/// A GPU simulator: assembles, emulates and times PTX kernels, and says why they take that long.
#[derive(Parser)]
#[command(name = "warpsim", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
To start: warpsim examples --write . && warpsim run examples/saxpy/saxpy.toml

Exit status: 0; 1 where a kernel faults or an expectation is not met; 2 where the input is refused.";

#[derive(Subcommand)]
enum Command {
    Gpus(gpus::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Gpus(arguments) => arguments.run(),
            Self::Completions(arguments) => arguments.run(),
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Err(error) = Arguments::parse().command.run() else { return ExitCode::SUCCESS };
    terminal::explain(&error.diagnostics);
    ExitCode::from(match error.kind() {
        ErrorKind::Faulted => 1,
        ErrorKind::Refused => 2,
    })
}
