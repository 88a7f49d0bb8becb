//! Writes launch files: from command-line flags, and as a first draft for a kernel.

use std::{fmt::Write, path::Path};

use super::{
    Element, Number,
    arguments::{declaration, scalar_type},
};
use crate::{
    diagnostic::Diagnostic,
    isa::{Extent, Kernel, Parameter},
};

const DRAFT_BLOCK: u32 = 256;
const DRAFT_GRID: u32 = 4;

/// One launch, with each argument in the short form of `--arg`.
pub struct Sketch<'a> {
    pub source: &'a Path,
    pub kernel: Option<&'a str>,
    pub grid: Extent,
    pub block: Extent,
    pub shared_bytes: u32,
    pub arguments: &'a [String],
}

impl Sketch<'_> {
    /// The launch file that says the same.
    pub fn text(&self) -> Result<String, Diagnostic> {
        let (mut buffers, mut arguments) = (String::new(), Vec::new());
        for (position, written) in self.arguments.iter().enumerate() {
            let unnamed = format!("arg{position}");
            let (name, value) = match written.split_once('=') {
                Some((name, value)) if is_name(name) => (name, value),
                _ => (unnamed.as_str(), written.as_str()),
            };
            let entry = buffer_entry(value, position).map_err(|problem| refuse(written, problem))?;
            arguments.push(match entry {
                Some(entry) => {
                    let _ = writeln!(buffers, "{name} = {{ {entry} }}");
                    quote(name)
                }
                None => scalar(value).ok_or_else(|| refuse(written, "it is neither a number nor a buffer"))?,
            });
        }
        let mut text = format!("source = {}\n\n[buffers]\n{buffers}\n", quote(&self.source.to_string_lossy()));
        text += &launch_head(self.kernel, self.grid, self.block);
        if self.shared_bytes > 0 {
            let _ = writeln!(text, "shared_bytes = {}", self.shared_bytes);
        }
        Ok(text + &format!("args = [{}]\n", arguments.join(", ")))
    }
}

fn refuse(written: &str, problem: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot pass `--arg {written}`: {problem}"))
        .help("write 7, 2.5, u64:7, x=f32[1024], x=f32[1024]:random, :iota, :1.5, x=f32:1,2,3 or x=data.npy")
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn quote(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A number as TOML spells it.
fn number(text: &str) -> Option<String> {
    match text.parse::<toml::Value>() {
        Ok(toml::Value::Integer(_) | toml::Value::Float(_)) => Some(text.to_owned()),
        _ => text
            .parse::<i128>()
            .map(|value| value.to_string())
            .ok()
            .or_else(|| text.parse::<f64>().ok().map(|value| toml::Value::from(value).to_string())),
    }
}

/// The inside of a `[buffers]` entry, if `value` describes a buffer.
fn buffer_entry(value: &str, seed: usize) -> Result<Option<String>, &'static str> {
    if value.ends_with(".npy") {
        return Ok(Some(format!("file = {}", quote(value))));
    }
    let (head, contents) = value.split_once(':').unwrap_or((value, "0"));
    let Some((element, count)) = head.strip_suffix(']').and_then(|head| head.split_once('[')) else {
        if Element::named(head).is_none() || !contents.contains(',') {
            return Ok(None);
        }
        let values: Option<Vec<_>> = contents.trim_end_matches(',').split(',').map(number).collect();
        return Ok(Some(format!(
            "type = {}, values = [{}]",
            quote(head),
            values.ok_or("a value is no number")?.join(", ")
        )));
    };
    let contents = match contents {
        "iota" => "iota = {}".to_owned(),
        "random" => format!("random = {{ seed = {seed} }}"),
        fill => format!("fill = {}", number(fill).ok_or("a buffer holds a number, `iota` or `random`")?),
    };
    Ok(Some(format!(
        "type = {}, count = {}, {contents}",
        quote(element),
        number(count).ok_or("its count is no number")?
    )))
}

/// An entry of `args` that declares no buffer: a number, a typed number, an earlier buffer or an inline table.
fn scalar(value: &str) -> Option<String> {
    match value.split_once(':') {
        _ if value.starts_with('{') => Some(value.parse::<toml::Value>().ok()?.to_string()),
        Some((element, value)) => Some(format!("{{ {} = {} }}", Element::named(element)?, number(value)?)),
        None => number(value).or_else(|| is_name(value).then(|| quote(value))),
    }
}

fn launch_head(kernel: Option<&str>, grid: Extent, block: Extent) -> String {
    let sizes = |extent: Extent| match extent.0 {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("[{x}, {y}]"),
        [x, y, z] => format!("[{x}, {y}, {z}]"),
    };
    let kernel = kernel.map(|name| format!("kernel = {}\n", quote(name))).unwrap_or_default();
    format!("[[launch]]\n{kernel}grid = {}\nblock = {}\n", sizes(grid), sizes(block))
}

/// A launch file to edit. It guesses that integers as wide as `pointer_bytes` are pointers and that others are counts.
pub fn draft(source: &Path, kernel: &Kernel, pointer_bytes: u32) -> String {
    let threads = kernel.max_threads.map_or(DRAFT_BLOCK, |most| most.min(DRAFT_BLOCK));
    let block = kernel.required_block.unwrap_or(Extent([threads, 1, 1]));
    let count = block.count().saturating_mul(DRAFT_GRID.into());
    let (mut buffers, mut arguments) = (String::new(), String::new());
    for (position, parameter) in kernel.parameters.iter().enumerate() {
        let argument = match scalar_type(parameter, Number::Integer(0)) {
            Some(element) if element.is_float() => "1.0".to_owned(),
            Some(_) if parameter.bytes == pointer_bytes => {
                let name = buffer_name(parameter, kernel, position);
                let _ = writeln!(
                    buffers,
                    "{name} = {{ type = \"f32\", count = {count}, random = {{ seed = {position} }} }}"
                );
                quote(&name)
            }
            Some(element) => if element.bytes() < 4 { 1 } else { count }.to_string(),
            None => {
                format!("{{ struct = [{}] }}", vec!["{ u32 = 0 }"; (parameter.bytes as usize / 4).min(64)].join(", "))
            }
        };
        let _ = writeln!(arguments, "    {argument}, # {}", declaration(parameter));
    }
    format!(
        "# A first draft: PTX does not say what a pointer points to, so check each type, count and argument.\n\
         source = {}\n\n[buffers]\n{buffers}\n{}args = [\n{arguments}]\n\n\
         # [expect]\n# NAME = {{ file = \"expected.npy\", rtol = 1e-6 }}\n",
        quote(&source.to_string_lossy()),
        launch_head(Some(&kernel.name), Extent([DRAFT_GRID, 1, 1]), block),
    )
}

/// Compilers call parameters `KERNEL_param_N`, which says no more than the position.
fn buffer_name(parameter: &Parameter, kernel: &Kernel, position: usize) -> String {
    if is_name(&parameter.name) && !parameter.name.starts_with(&format!("{}_param_", kernel.name)) {
        parameter.name.clone()
    } else {
        format!("arg{position}")
    }
}
