//! Assembling PTX ahead of a simulation.

use std::fmt;

use super::Gpu;
use crate::{
    diagnostic::{Result, SourceFile},
    host::simulation::{Assembly, Module},
};

/// Machine code for one GPU. It displays as `.sass` text.
#[derive(Clone)]
pub struct Program {
    pub(super) module: Module,
    pub(super) gpu: Gpu,
}

impl Program {
    /// Checks and assembles the text of a PTX module.
    pub fn assemble(ptx: &str, gpu: &Gpu) -> Result<Self> {
        let module = Module::from_ptx(&SourceFile::new("<ptx>", ptx))?;
        let assembled = module.assemble(&gpu.description, &Assembly::default(), None)?;
        Ok(Self { module: Module::assembled(assembled.program, assembled.diagnostics), gpu: gpu.clone() })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.module.program().fmt(f)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Program").field("gpu", &self.gpu).finish_non_exhaustive()
    }
}
