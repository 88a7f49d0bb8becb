//! Choosing the GPU to simulate.

use std::fmt;

use crate::{diagnostic::Result, gpu};

/// A GPU's description.
#[derive(Clone)]
pub struct Gpu {
    pub(super) description: gpu::Gpu,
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
