//! The public API. Its types wrap the crate's own, so that those stay free to change.

mod device;
mod outcome;
mod simulation;

use std::fmt;

pub use device::{Device, Launch, Module};
pub use outcome::{Outcome, Report, Scalar};
pub use simulation::Simulation;

use crate::{
    diagnostic::{Result, SourceFile},
    gpu,
    host::simulation::{self as host, Assembly},
};

/// A GPU's description.
#[derive(Clone)]
pub struct Gpu {
    description: gpu::Gpu,
    name_or_path: String,
    overrides: Vec<String>,
}

impl Gpu {
    /// Loads a built-in GPU, such as `"h100"` or `"gtx480"`, or a description file.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::load_with(name_or_path.to_owned(), Vec::new())
    }

    /// Overrides a key of the description, as `--set KEY=VALUE` does.
    ///
    /// ```
    /// let small = warpsim::Gpu::load("gtx480")?.set("sm.count", 4)?;
    /// assert!(small.set("sm.cuont", 4).is_err());
    /// # Ok::<(), warpsim::Error>(())
    /// ```
    pub fn set(mut self, key: &str, value: impl fmt::Display) -> Result<Self> {
        self.overrides.push(format!("{key}={value}"));
        Self::load_with(self.name_or_path, self.overrides)
    }

    fn load_with(name_or_path: String, overrides: Vec<String>) -> Result<Self> {
        Ok(Self { description: gpu::Gpu::load(&name_or_path, &overrides)?, name_or_path, overrides })
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.name_or_path).field(&self.overrides).finish()
    }
}

/// Machine code for one GPU. It displays as `.sass` text.
#[derive(Clone)]
pub struct Program {
    module: host::Module,
    gpu: Gpu,
}

impl Program {
    /// Checks and assembles the text of a PTX module.
    pub fn assemble(ptx: &str, gpu: &Gpu) -> Result<Self> {
        let module = host::Module::from_ptx(&SourceFile::new("<ptx>", ptx))?;
        let assembled = module.assemble(&gpu.description, &Assembly::default(), None)?;
        Ok(Self { module: host::Module::assembled(assembled.program, assembled.diagnostics), gpu: gpu.clone() })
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
