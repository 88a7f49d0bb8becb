//! A source of any kind, read and checked but not yet assembled for a GPU.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use crate::{
    asm::{self, Assembled, Level, Unroll},
    diagnostic::{Diagnostic, Result, SourceFile},
    files,
    gpu::Gpu,
    host::launch::LaunchFile,
    isa::Program,
};

/// What the user asks of the assembler, whatever the GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assembly {
    pub level: Level,
    pub unroll: Vec<Unroll>,
    pub max_registers: Option<u32>,
    pub print_after: Vec<String>,
}

impl Assembly {
    /// The code as written, on registers that keep their names and values.
    pub fn for_inspection() -> Self {
        Self { level: Level::Unallocated, ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Module {
    program: Program,
    warnings: Vec<Diagnostic>,
    /// Whether it came as machine code, which runs exactly as written.
    is_assembled: bool,
}

impl Module {
    /// The launch file's `source`.
    pub fn of(file: &LaunchFile) -> Result<Self> {
        Self::read(&file.source.value).map_err(|error| file.place_all(file.source.span, error))
    }

    /// An object is known by its contents, `.sass` and `.cu` by their names; all else is PTX.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = (path.display().to_string(), files::read_bytes(path)?);
        if Program::is_object(&bytes) {
            return Ok(Self::assembled(Program::from_object(&name, &bytes)?, Vec::new()));
        }
        let text = |name, bytes: &[u8]| SourceFile::new(name, String::from_utf8_lossy(bytes));
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "cu" => Self::from_ptx(&text(format!("{name}.ptx"), &compile_cuda(path)?)),
            Some(extension) if extension == "sass" => {
                let (program, warnings) = asm::sass::assemble(&text(name, &bytes))?;
                Ok(Self::assembled(program, warnings))
            }
            _ => Self::from_ptx(&text(name, &bytes)),
        }
    }

    pub fn assembled(program: Program, warnings: Vec<Diagnostic>) -> Self {
        Self { program, warnings, is_assembled: true }
    }

    pub fn from_ptx(source: &Arc<SourceFile>) -> Result<Self> {
        let (program, warnings) = asm::ptx::lower(source)?;
        Ok(Self { program, warnings, is_assembled: false })
    }

    /// Its kernels' names and parameters are final; their code may not be.
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn is_assembled(&self) -> bool {
        self.is_assembled
    }

    pub fn target(&self) -> u32 {
        self.program.target
    }

    /// Assembles the named kernels, or all of them.
    pub fn assemble(self, gpu: &Gpu, assembly: &Assembly, kernels: Option<Vec<String>>) -> Result<Assembled> {
        let Self { program, mut warnings, is_assembled } = self;
        let Assembly { level, unroll, max_registers, print_after } = assembly.clone();
        if !is_assembled {
            let options = asm::Options { level, unroll, max_registers, print_after, kernels, ..asm::Options::new(gpu) };
            let assembled = asm::finish(program, &options)?;
            warnings.extend(assembled.diagnostics);
            return Ok(Assembled { diagnostics: warnings, ..assembled });
        }
        if !unroll.is_empty() || max_registers.is_some() {
            let message = "machine code runs as it is written, so `--unroll` and `--max-registers` change nothing";
            warnings.push(Diagnostic::warning(message));
        }
        Ok(Assembled { program, diagnostics: warnings, remarks: Vec::new(), printed: String::new() })
    }
}

/// The PTX of a CUDA file, with its line numbers. `NVCC_APPEND_FLAGS` passes nvcc more options.
fn compile_cuda(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let failed = |error: io::Error| {
        Diagnostic::error(format!("`{}` is CUDA source, and `nvcc` could not compile it: {error}", path.display()))
    };
    let folder = tempfile::tempdir().map_err(failed)?;
    let ptx = folder.path().join("compiled.ptx");
    let mut nvcc = Command::new("nvcc");
    // An absolute path cannot be taken for an option.
    nvcc.args(["-ptx", "-lineinfo", "-arch=compute_90", "-o"])
        .arg(&ptx)
        .arg(std::path::absolute(path).map_err(failed)?);
    let output = nvcc.stdin(Stdio::null()).output().map_err(|error| {
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        failed(if is_missing { io::Error::other("it is not on the PATH") } else { error })
            .help("put `nvcc` on the PATH, or give the PTX that `nvcc -ptx -lineinfo` makes of it")
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return Err(failed(io::Error::other(format!("\n{}", said.trim_end()))));
    }
    files::read_bytes(&ptx)
}
