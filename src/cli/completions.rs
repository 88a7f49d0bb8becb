//! `warpsim completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::terminal;
use crate::diagnostic::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Arguments::command(), "warpsim", &mut script);
        terminal::print(script)
    }
}
