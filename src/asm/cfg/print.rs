//! The graph as text, for `--print-after`.

use std::fmt;

use super::{Cfg, Terminator};
use crate::isa::Opcode;

impl fmt::Display for Cfg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, block) in self.blocks.iter_enumerated() {
            let labels: String = block.labels.iter().map(|label| format!(" {label}:")).collect();
            writeln!(f, "{id}:{labels}")?;
            for phi in &block.phis {
                let sources = block.predecessors.iter().zip(&phi.sources).map(|(from, it)| format!("{from}: {it}"));
                writeln!(f, "    PHI {}, {}", phi.results[0], sources.collect::<Vec<_>>().join(", "))?;
            }
            for instruction in &block.code {
                match instruction.target().filter(|_| instruction.opcode == Opcode::Bssy) {
                    Some(join) => writeln!(f, "    BSSY B{join}")?,
                    None => writeln!(f, "    {instruction}")?,
                }
            }
            match block.terminator {
                Terminator::Jump(next) => writeln!(f, "    -> {next}")?,
                Terminator::Branch { guard, taken, not_taken } => {
                    let not = if guard.negated { "!" } else { "" };
                    writeln!(f, "    -> {taken} if {not}{}, else {not_taken}", guard.pred)?;
                }
                Terminator::Exit(opcode) => writeln!(f, "    {}", opcode.name())?,
            }
        }
        Ok(())
    }
}
