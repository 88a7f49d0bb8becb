//! The assembler: PTX is checked and lowered to machine instructions, which then go through the [`pipeline`].

mod allocate;
mod analysis;
mod cfg;
mod options;
mod outline;
mod passes;
mod pipeline;
pub mod ptx;
pub mod sass;
mod verify;

pub use options::{Level, LoopName, Options, Unroll};
pub use outline::{Piece, outline};
pub use pipeline::pass_names;

use crate::{
    diagnostic::{Diagnostic, Result},
    isa::Program,
};

pub struct Assembled {
    pub program: Program,
    /// Warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// For each loop, what was done or why not.
    pub remarks: Vec<Diagnostic>,
    /// The code after each pass that [`Options::print_after`] names.
    pub printed: String,
}

/// Takes a program from lowering to machine code.
pub fn finish(mut program: Program, options: &Options) -> Result<Assembled> {
    if let Some(wanted) = &options.kernels {
        program.kernels.retain(|kernel| wanted.contains(&kernel.name));
    }
    options.check(&program)?;
    if options.level != Level::Unallocated {
        program.address_bits = program.address_bits.min(options.gpu.memory.address_bits);
    }
    let mut kernels = std::mem::take(&mut program.kernels);
    let mut context = pipeline::Context::new(&program, options);
    kernels.iter_mut().try_for_each(|kernel| pipeline::run(kernel, &mut context))?;
    let (diagnostics, remarks, printed) = context.conclude();
    Ok(Assembled { program: Program { kernels, ..program }, diagnostics, remarks, printed })
}
