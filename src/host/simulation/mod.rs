//! Ties a launch file, a GPU and the assembler to the emulator and the timing model. Nothing here prints.

mod emulate;
mod module;
mod nvcc;
mod plan;
mod time;
mod trial;

pub use emulate::Recording;
pub use module::{Assembly, Module};
pub use plan::{Buffers, find_kernel, kernel_named};
pub use time::{TimingOptions, replay, replay_gpu};
pub use trial::{Baseline, trial_cycles};

use crate::{
    diagnostic::{Diagnostic, Error, Result},
    gpu::Gpu,
    host::launch::LaunchFile,
    isa::Program,
    report::Report,
};

/// What the command line says beside the launch file.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// A built-in name or a path. It wins over the launch file's.
    pub gpu: Option<String>,
    /// Each `KEY=VALUE`.
    pub overrides: Vec<String>,
    pub assembly: Assembly,
}

/// What a simulation is for, which decides the GPU where none is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The newest GPU, whose limits are the widest. A block's registers need not fit it.
    Results,
    /// A GPU as old as the source's `.target`.
    Timing,
}

impl Purpose {
    /// The `.target` that picks the GPU, if one does.
    pub fn target(self, module: &Module) -> Option<u32> {
        (self == Self::Timing).then(|| module.target())
    }
}

/// A launch file, assembled for a GPU.
#[derive(Clone)]
pub struct Simulation {
    pub file: LaunchFile,
    pub gpu: Gpu,
    pub program: Program,
    /// From the assembler.
    pub warnings: Vec<Diagnostic>,
    /// What the assembler did with each loop.
    pub remarks: Vec<Diagnostic>,
    /// Whether a load out of bounds gives zero and a warning, rather than a fault.
    pub allows_stray_reads: bool,
}

/// What a simulation leaves when no kernel faults.
pub struct Finished {
    pub report: Report,
    pub buffers: Buffers,
    pub warnings: Vec<Diagnostic>,
    /// An error for each expectation that is not met.
    pub unmet: Vec<Diagnostic>,
}

impl Simulation {
    pub fn new(file: LaunchFile, choices: &Choices, purpose: Purpose) -> Result<Self> {
        let module = Module::of(&file)?;
        let gpu = choose_gpu(&file, choices, purpose.target(&module))?;
        Self::assemble(file, module, gpu, &choices.assembly)
    }

    /// Assembles those of the module's kernels that the file launches.
    pub fn assemble(mut file: LaunchFile, module: Module, gpu: Gpu, assembly: &Assembly) -> Result<Self> {
        let launched = file.launches.iter().map(|launch| plan::find_kernel(&file, launch, module.program()));
        let mut launched: Vec<_> = launched.collect::<Result<_, _>>()?;
        launched.sort_by_key(|kernel| &kernel.name);
        launched.dedup_by_key(|kernel| &kernel.name);
        file.bind_variables(module.program(), &launched)?;
        let kernels = launched.iter().map(|kernel| kernel.name.clone()).collect();
        let assembled = module.assemble(&gpu, assembly, Some(kernels))?;
        Ok(Self {
            file,
            gpu,
            program: assembled.program,
            warnings: assembled.diagnostics,
            remarks: assembled.remarks,
            allows_stray_reads: false,
        })
    }
}

/// The GPU that the choices name, or else the file, or else the one for `.target sm_NN`, or else the newest.
pub fn choose_gpu(file: &LaunchFile, choices: &Choices, target: Option<u32>) -> Result<Gpu> {
    let (None, Some(named)) = (&choices.gpu, &file.gpu) else { return choices.load_gpu(target) };
    let is_built_in = Gpu::built_in_names().iter().any(|name| name.eq_ignore_ascii_case(&named.value));
    let beside = file.folder.join(&named.value);
    let name = if is_built_in || !beside.exists() { named.value.as_str().into() } else { beside.to_string_lossy() };
    Gpu::load(&name, &choices.overrides).map_err(|error| file.place_all(named.span, error))
}

impl Choices {
    /// The GPU that they name, or else the one for `.target sm_NN`, or else the newest.
    pub fn load_gpu(&self, target: Option<u32>) -> Result<Gpu> {
        Gpu::load(&self.gpu.clone().unwrap_or_else(|| Gpu::default_name(target)), &self.overrides)
    }
}

impl Finished {
    /// Fails where an expectation is not met.
    pub fn check(&self) -> Result<()> {
        if self.unmet.is_empty() { Ok(()) } else { Err(Error::faulted(self.unmet.clone())) }
    }
}
