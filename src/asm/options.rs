//! What the user asks of the assembler.

use crate::{diagnostic::Diagnostic, gpu::Gpu};

/// How much is done to the code after lowering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptLevel {
    /// Only reconvergence is added: the registers stay those that the source named, for the debugger and checkers.
    Unallocated,
    /// `-O 0`: the code as written, on physical registers.
    AsWritten,
    /// `-O 1`.
    #[default]
    Optimised,
}

/// The loops that an `--unroll` speaks of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoopName {
    Every,
    Label(String),
    /// Any line from the loop's first instruction to its last, or the one before, where its label usually stands.
    Line(u32),
    /// A line of a file that `.loc` names, such as the CUDA source.
    Source {
        file: String,
        line: u32,
    },
}

impl From<&str> for LoopName {
    fn from(name: &str) -> Self {
        match name.rsplit_once(':').map(|(file, line)| (file, line.parse())) {
            Some((file, Ok(line))) => Self::Source { file: file.into(), line },
            _ => name.parse().map_or_else(|_| Self::Label(name.into()), Self::Line),
        }
    }
}

/// One `--unroll`: `N`, `LABEL=N`, `LINE=N` or `FILE:LINE=N`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unroll {
    pub name: LoopName,
    pub factor: u32,
}

impl Unroll {
    pub const MAX_FACTOR: u32 = 1024;

    /// What to say if it applied to no loop.
    pub(super) fn unused_warning(&self, level: OptLevel) -> Option<Diagnostic> {
        Some(Diagnostic::warning(match (&self.name, level) {
            (LoopName::Every, _) if self.factor == 1 => return None,
            (_, OptLevel::Unallocated) | (LoopName::Every, OptLevel::Optimised) => return None,
            (_, OptLevel::AsWritten) => "`-O 0` keeps the code as written, so `--unroll` does nothing".into(),
            (LoopName::Label(label), _) => format!("no innermost loop holds the label `{label}`"),
            (LoopName::Line(line), _) => {
                format!("no innermost loop holds line {line}; a line of CUDA is written `FILE.cu:{line}`")
            }
            (LoopName::Source { file, line }, _) => format!("no innermost loop holds line {line} of `{file}`"),
        }))
    }
}

impl std::str::FromStr for Unroll {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, factor) = match text.split_once('=') {
            None => (LoopName::Every, text),
            Some((name, factor)) => (LoopName::from(name), factor),
        };
        match factor.parse() {
            Ok(factor @ 1..=Self::MAX_FACTOR) => Ok(Self { name, factor }),
            _ => Err(format!("expected N, LABEL=N, LINE=N or FILE:LINE=N, with N from 1 to {}", Self::MAX_FACTOR)),
        }
    }
}

#[derive(Clone)]
pub struct AsmOptions<'a> {
    pub gpu: &'a Gpu,
    pub level: OptLevel,
    /// Loops that none of these names are unrolled as the GPU's own compiler would.
    pub unroll: Vec<Unroll>,
    pub max_registers: Option<u32>,
    /// Names of passes, or `all`.
    pub print_after: Vec<String>,
    /// The kernels to assemble, by their names in the source. The others are left out of the program.
    pub kernels: Option<Vec<String>>,
}

impl<'a> AsmOptions<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self {
            gpu,
            level: OptLevel::default(),
            unroll: Vec::new(),
            max_registers: None,
            print_after: Vec::new(),
            kernels: None,
        }
    }
}
