//! The graph as text, for `--print-after`.

use std::fmt;

use super::{Cfg, End};
use crate::isa::Opcode;

impl fmt::Display for Cfg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, block) in self.blocks.iter().enumerate() {
            let labels: String = block.labels.iter().map(|label| format!(" {label}:")).collect();
            writeln!(f, "B{id}:{labels}")?;
            for phi in &block.phis {
                let sources = block.arrivals.iter().zip(&phi.sources).map(|(from, it)| format!("B{from}: {it}"));
                writeln!(f, "    PHI {}, {}", phi.results[0], sources.collect::<Vec<_>>().join(", "))?;
            }
            for instruction in &block.code {
                match instruction.target().filter(|_| instruction.opcode == Opcode::Bssy) {
                    Some(join) => writeln!(f, "    BSSY B{join}")?,
                    None => writeln!(f, "    {instruction}")?,
                }
            }
            match block.end {
                End::Jump(next) => writeln!(f, "    -> B{next}")?,
                End::Branch { guard, taken, otherwise } => {
                    let not = if guard.negated { "!" } else { "" };
                    writeln!(f, "    -> B{taken} if {not}{}, else B{otherwise}", guard.pred)?;
                }
                End::Leave(opcode) => writeln!(f, "    {}", opcode.name())?,
            }
        }
        Ok(())
    }
}
