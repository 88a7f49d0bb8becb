//! The object file: a [`Program`] as ELF. The manual's page on stored formats gives the layout.
//!
//! Nothing stored depends on the order of an enum or of `isa/machine.toml`: the file spells out the names that it uses.

mod elf;
mod error;
mod module;
mod words;

use std::sync::Arc;

use self::{
    error::damaged,
    module::StoredModule,
    words::{WordDecoder, WordEncoder},
};
use super::{Instruction, Location, Origin, Program};
use crate::diagnostic::{Diagnostic, Result, SourceFile, Span};

const VERSION: u32 = 1;

/// An instruction's row in the line table: its span, its line, and the file, line and column of its `.loc`.
type Line = (Span, u32, Option<[u32; 3]>);

impl Program {
    /// Whether the bytes are meant as an object rather than as text.
    pub fn is_object(bytes: &[u8]) -> bool {
        bytes.starts_with(b"\x7fELF")
    }

    pub fn to_object(&self) -> Result<Vec<u8>> {
        self.validate()
            .map_err(|violation| Diagnostic::error(format!("cannot store `{}`: {violation}", self.source.name)))?;
        let code = || self.kernels.iter().flat_map(|kernel| &kernel.code);
        let mut encoder = WordEncoder::default();
        let text: Vec<u8> = code().flat_map(|instruction| encoder.encode(instruction)).collect();
        let lines: Vec<Line> = code().map(line).collect();
        let data: Vec<u8> = self.variables.iter().flat_map(|variable| &variable.initial).copied().collect();
        Ok(elf::write(&[
            (".version", &VERSION.to_le_bytes()),
            (".module", &serde_json::to_vec(&StoredModule::of(self)).expect("its keys are numbers and text")),
            (".text", &text),
            (".literals", &encoder.literals()),
            (".names", encoder.names().as_bytes()),
            (".data", &data),
            (".lines", &postcard::to_stdvec(&lines).expect("a vector takes any write")),
            (".source", self.source.text.as_bytes()),
        ]))
    }

    /// Reads and validates an object. `name` is what messages call it.
    pub fn from_object(name: &str, bytes: &[u8]) -> Result<Self> {
        read(bytes).map_err(|why| Diagnostic::error(format!("`{name}` {why}")).into())
    }
}

fn line(instruction: &Instruction) -> Line {
    let Origin { span, line, location } = instruction.origin;
    (span, line, location.map(|Location { file, line, column }| [file, line, column]))
}

fn read(bytes: &[u8]) -> Result<Program, String> {
    let sections = elf::Sections::open(bytes)?;
    let version = u32::from_le_bytes(sections.bytes(".version")?.try_into().map_err(damaged)?);
    if version != VERSION {
        return Err(format!("is an object of version {version}, and this warpsim reads version {VERSION}"));
    }
    let module: StoredModule = serde_json::from_slice(sections.bytes(".module")?).map_err(damaged)?;
    let source = SourceFile::new(&module.source, sections.text(".source")?);
    let decoder = WordDecoder::new(sections.text(".names")?, sections.bytes(".literals")?)?;
    let mut code = decoder.decode(sections.bytes(".text")?)?;
    attach_lines(&mut code, sections.bytes(".lines")?, &source)?;
    let program = module.restore(source, code, sections.bytes(".data")?)?;
    program.validate().map_err(damaged)?;
    Ok(program)
}

fn attach_lines(code: &mut [Instruction], table: &[u8], source: &Arc<SourceFile>) -> Result<(), String> {
    let lines: Vec<Line> = postcard::from_bytes(table).map_err(damaged)?;
    if lines.len() != code.len() || lines.iter().any(|(span, ..)| source.text.get(span.range()).is_none()) {
        return Err(damaged("its line table does not fit its code and source"));
    }
    for (instruction, (span, line, location)) in code.iter_mut().zip(lines) {
        let location = location.map(|[file, line, column]| Location { file, line, column });
        instruction.origin = Origin { span, line, location };
    }
    Ok(())
}
