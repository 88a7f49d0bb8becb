//! Writes the first draft of a launch file for a kernel.

use std::{fmt::Write, path::Path};

use super::{
    arguments::declaration,
    element::Element,
    flags::is_identifier,
    parameters::{ParameterKind, infer_parameters},
};
use crate::isa::{Extent, Kernel, Parameter, Program, names};

const BLOCK: u32 = 256;
const GRID: u64 = 4;

/// A launch file to edit. Each buffer has an element for each thread, and each integer is that count.
pub fn draft(source: &Path, program: &Program, kernel: &Kernel) -> String {
    let threads = kernel.max_threads.map_or(BLOCK, |most| most.min(BLOCK));
    let block = kernel.required_block.unwrap_or(Extent([threads, 1, 1]));
    let mut draft = Draft { count: block.count().saturating_mul(GRID), buffers: String::new() };
    let mut arguments = String::new();
    let kinds = infer_parameters(program, kernel);
    for (position, (parameter, kind)) in kernel.parameters.iter().zip(&kinds).enumerate() {
        let argument = match kind {
            ParameterKind::Scalar(element) if element.bytes() >= 4 => draft.number(*element),
            _ => draft.typed_argument(kind, &buffer_name(parameter, kernel, position), position),
        };
        let _ = writeln!(arguments, "    {argument}, # {}", declaration(parameter));
    }
    let block = match block.0 {
        [x, 1, 1] => x.to_string(),
        sizes => format!("{sizes:?}"),
    };
    format!(
        "# A first draft: check each type, count and argument.\n\
         source = {}\n\n\
         [buffers]\n{}\n\
         [[launch]]\nkernel = {}\ngrid = {GRID}\nblock = {block}\nargs = [\n{arguments}]\n\n\
         # [expect]\n# NAME = {{ file = \"expected.npy\", rtol = 1e-6 }}\n",
        quote(&source.to_string_lossy()),
        draft.buffers,
        quote(&kernel_name(program, kernel)),
    )
}

struct Draft {
    count: u64,
    /// The lines of `[buffers]`.
    buffers: String,
}

impl Draft {
    fn number(&self, element: Element) -> String {
        match element {
            _ if element.is_float() => "1.0".to_owned(),
            _ if element.bytes() < 4 => "1".to_owned(),
            _ => self.count.to_string(),
        }
    }

    /// Declares a buffer called `name` if it is a pointer.
    fn typed_argument(&mut self, kind: &ParameterKind, name: &str, seed: usize) -> String {
        match kind {
            ParameterKind::Scalar(element) => format!("{{ {element} = {} }}", self.number(*element)),
            ParameterKind::Pointer { element, width } => {
                let count = self.count.saturating_mul(*width);
                // Small positive integers are safe as indices, divisors and counts.
                let range = if element.is_float() { "" } else { ", min = 1, max = 100" };
                let contents = format!("random = {{ seed = {seed}{range} }}");
                let _ = writeln!(self.buffers, "{name} = {{ type = \"{element}\", count = {count}, {contents} }}");
                quote(name)
            }
            ParameterKind::Struct(fields) => {
                let field = |(index, field)| self.typed_argument(field, &format!("{name}_{index}"), seed + index);
                let fields: Vec<_> = fields.iter().enumerate().map(field).collect();
                format!("{{ struct = [{}] }}", fields.join(", "))
            }
        }
    }
}

fn quote(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The shortest name that finds it. In an anonymous namespace, the mangled name changes with each compilation.
fn kernel_name(program: &Program, kernel: &Kernel) -> String {
    let symbols = program.kernels.iter().map(|kernel| &kernel.name).chain(program.unsupported.iter().map(|it| &it.0));
    let finds_it = |name: &String| names::best_matches(name, symbols.clone(), |symbol| symbol) == [&kernel.name];
    let spellings = [names::short_name(&kernel.name), names::signature(&kernel.name)];
    spellings.into_iter().find(finds_it).unwrap_or_else(|| kernel.name.clone())
}

/// Compilers call parameters `KERNEL_param_N`, which says no more than the position.
fn buffer_name(parameter: &Parameter, kernel: &Kernel, position: usize) -> String {
    if is_identifier(&parameter.name) && !parameter.name.starts_with(&format!("{}_param_", kernel.name)) {
        parameter.name.clone()
    } else {
        format!("arg{position}")
    }
}
