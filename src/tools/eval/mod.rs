//! Runs a few PTX instructions on constants, through the same assembler and emulator as any kernel.

mod kernel;
mod value;

use std::{fmt, path::Path, sync::Arc};

use serde::Serialize;

use self::kernel::Operands;
use crate::{
    diagnostic::{Diagnostic, Result, SourceFile},
    emu::Controls,
    host::launch::LaunchFile,
    host::simulation::{Assembly, Choices, Module, Recording, Simulation},
    isa::Type,
};

/// One warp runs the instructions.
const LANES: usize = 32;

#[derive(Serialize)]
pub struct Evaluation {
    instructions: String,
    /// Its constants, as the instructions take them.
    sources: Vec<Shown>,
    results: Vec<Shown>,
}

#[derive(Serialize)]
struct Shown {
    /// A result's register, or a constant as it was written.
    name: String,
    /// Only where lanes differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    lane: Option<usize>,
    #[serde(rename = "type")]
    ty: &'static str,
    hex: String,
    decimal: String,
}

impl Shown {
    fn new(name: &str, lane: Option<usize>, ty: Type, bits: u64) -> Self {
        let bits = value::own_bits(bits, ty);
        let (hex, decimal) = (value::hexadecimal(bits, ty), value::decimal(bits, ty));
        Self { name: name.to_owned(), lane, ty: ty.name(), hex, decimal }
    }
}

pub fn evaluate(instructions: &str, controls: &Controls) -> Result<Evaluation> {
    let text = instructions.trim().trim_end_matches(';');
    if text.is_empty() {
        return Err(Diagnostic::error("there is no instruction to run").help("try `add.s32 d, 1, 2`").into());
    }
    let source = SourceFile::new("eval", text);
    let operands = Operands::of(&source)?;
    let stored = operands.with_kernel(&source, |kernel| run(kernel, operands.results.len(), controls))?;
    let sources = operands.literals.iter().map(|it| Shown::new(&text[it.place.clone()], None, it.ty, it.bits));
    let results = operands.results.iter().zip(stored.chunks(LANES)).flat_map(|((name, &ty), lanes)| {
        let is_uniform = lanes.iter().all(|&bits| bits == lanes[0]);
        let shown = lanes.iter().enumerate().take(if is_uniform { 1 } else { LANES });
        shown.map(move |(lane, &bits)| Shown::new(name, (!is_uniform).then_some(lane), ty, bits))
    });
    Ok(Evaluation { instructions: text.to_owned(), sources: sources.collect(), results: results.collect() })
}

fn run(kernel: &Arc<SourceFile>, results: usize, controls: &Controls) -> Result<Vec<u64>> {
    let count = results * LANES;
    let launch = format!(
        "source = 'eval.ptx'\nbuffers.results = {{ type = 'u64', count = {count} }}\n\
         [[launch]]\ngrid = 1\nblock = {LANES}\nargs = ['results']\n"
    );
    let file = LaunchFile::parse(&SourceFile::new("eval", launch), Path::new(""))?;
    let gpu = Choices::default().load_gpu(None)?;
    let simulation = Simulation::assemble(file, Module::from_ptx(kernel)?, gpu, &Assembly::default())?;
    let finished = simulation.emulate(controls, Recording::default())?;
    let (element, bytes) = finished.buffers.get("results")?;
    Ok((0..count).map(|index| element.load(bytes, index)).collect())
}

/// The instructions, then a line for each constant and each result.
impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sources = self.sources.iter().map(|source| ("in  ".to_owned(), source));
        let results = self.results.iter().map(|result| match result.lane {
            Some(lane) => (format!("{}[{lane}] =", result.name), result),
            None => (format!("{} =", result.name), result),
        });
        let rows: Vec<_> = sources.chain(results).collect();
        let widest = |width: fn(&(String, &Shown)) -> usize| rows.iter().map(width).max().unwrap_or(0);
        let (labels, digits) = (widest(|row| row.0.len()), widest(|row| row.1.hex.len()));
        let numbers = widest(|row| row.1.decimal.len());
        writeln!(f, "{}", self.instructions)?;
        rows.iter().try_for_each(|(label, Shown { hex, decimal, ty, .. })| {
            writeln!(f, "  {label:>labels$} {hex:digits$}  {decimal:numbers$}  .{ty}")
        })
    }
}
