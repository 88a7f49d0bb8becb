//! From TOML to a [`LaunchFile`]. Each entry is read apart from the others, so that one run reports several mistakes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    Argument, Array, Contents, Element, Expectation, HostWrite, Launch, LaunchFile, Located, Number, VariableBuffers,
    document::{Node, Parsed, Table, read_document},
    expect::{Listed, Tolerance},
    file::{MAX_BUFFER_BYTES, MAX_LAUNCHES},
    npy::NpyFile,
};
use crate::{
    diagnostic::{Diagnostic, Error, MAX_ERRORS, Result, SourceFile},
    isa::Extent,
};

/// The newest format that this build reads.
const VERSION: u32 = 1;

type Buffers = IndexMap<String, Located<Array>>;

impl LaunchFile {
    /// Reads a launch file whose paths are relative to `folder`.
    pub fn parse(text: &Arc<SourceFile>, folder: &Path) -> Result<Self> {
        Self::parse_with(text, folder, |top| {
            let source = top.required("source")?;
            Ok(source.locate(folder.join(source.string()?)))
        })
    }

    /// Reads one for a program that is at hand already.
    pub fn parse_without_source(text: &Arc<SourceFile>) -> Result<Self> {
        Self::parse_with(text, Path::new(""), |top| Ok(Located { value: PathBuf::new(), span: top.span }))
    }

    fn parse_with(
        text: &Arc<SourceFile>,
        folder: &Path,
        source: impl Fn(Table) -> Parsed<Located<PathBuf>>,
    ) -> Result<Self> {
        let file = read_document(text, |top| {
            if top.get("extends").or(top.get("sm")).is_some() {
                return Err(crate::files::FileKind::LaunchFile
                    .mismatch(Path::new(&text.name), "a GPU description")
                    .into());
            }
            top.optional("version", version)?;
            top.only(&["version", "source", "gpu", "buffers", "symbols", "launch", "expect"])?;
            launch_file(top, text, folder, source(top)?)
        })??;
        file.check_sizes()?;
        Ok(file)
    }
}

fn launch_file(top: Table, text: &Arc<SourceFile>, folder: &Path, source: Located<PathBuf>) -> Result<LaunchFile> {
    let buffers = section(top, "buffers", |name, node| buffer_name(name, node).and_then(|()| array(node, folder)))?;
    Ok(LaunchFile {
        text: Arc::clone(text),
        folder: folder.to_owned(),
        source,
        gpu: top.optional("gpu", Node::name)?,
        symbols: section(top, "symbols", |_, node| symbol(node, folder))?,
        variables: VariableBuffers::default(),
        launches: launches(top, &buffers)?,
        expectations: section(top, "expect", |_, node| expectation(node, folder))?,
        buffers,
    })
}

fn version(node: Node) -> Parsed<()> {
    match node.within(1, u32::MAX)? {
        ..=VERSION => Ok(()),
        newer => Err(node.error(format!("this launch file has version {newer}; this warpsim reads up to {VERSION}"))),
    }
}

/// Every value, or the first errors.
fn all<T, C: FromIterator<T>>(results: impl Iterator<Item = Parsed<T>>) -> Result<C> {
    let mut errors = Vec::new();
    let kept = results.map_while(|result| {
        let value = result.map_err(|error| errors.push(error)).ok();
        (errors.len() < MAX_ERRORS).then_some(value)
    });
    let values = kept.flatten().collect();
    if errors.is_empty() { Ok(values) } else { Err(Error::refused(errors)) }
}

fn section<'a, T>(
    top: Table<'a>,
    key: &'a str,
    read: impl Fn(&str, Node) -> Parsed<T>,
) -> Result<IndexMap<String, Located<T>>> {
    let entries = top.optional(key, Node::open_table)?.into_iter().flat_map(Table::entries);
    all(entries.map(|(name, node)| read(&name.value, node).map(|value| (name.value, node.locate(value)))))
}

/// `--out` makes a file's name of it.
fn buffer_name(name: &str, node: Node) -> Parsed<()> {
    if name.is_empty() || name.contains(|c: char| c.is_control() || "/\\:".contains(c)) {
        return Err(node.error(format!("{name:?} cannot name a buffer, since it cannot name a file")));
    }
    Ok(())
}

fn find<'a>(name: &str, node: Node, buffers: &'a Buffers) -> Parsed<&'a Array> {
    buffers.get(name).map(|buffer| &buffer.value).ok_or_else(|| {
        let names: Vec<_> = buffers.keys().map(|name| format!("`{name}`")).collect();
        let help = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        let error = node.error(format!("there is no buffer named `{name}`"));
        error.help(format!("[buffers] declares {help}")).suggest(name, buffers.keys())
    })
}

fn element(node: Node) -> Parsed<Element> {
    node.string()?.parse().map_err(|message: String| node.error(message))
}

fn bits(node: Node, element: Element) -> Parsed<u64> {
    element.encode(node.number()?).map_err(|message| node.error(message))
}

/// With only a `type`, it leaves the variable's contents alone.
fn symbol(node: Node, folder: &Path) -> Parsed<Array> {
    match node.table(&["type"]) {
        Ok(table) => Ok(Array::of(element(table.required("type")?)?, Vec::new())),
        Err(_) => array(node, folder),
    }
}

fn array(node: Node, folder: &Path) -> Parsed<Array> {
    let table = node.table(&["type", "count", "fill", "values", "iota", "random", "file"])?;
    let count = |node: Node| node.within(0, MAX_BUFFER_BYTES);
    let given = table.one_of(&["fill", "values", "iota", "random", "file"])?;
    let array = match given {
        Some(given) if given.key == "file" => retyped(Array::from_file(npy_file(given, folder)?), table.get("type"))?,
        Some(given) if given.key == "values" => listed(given, element(table.required("type")?)?)?,
        _ => {
            let element = element(table.required("type")?)?;
            let contents = given.map_or(Ok(Contents::Fill(0)), |given| generated(given, element))?;
            Array { element, count: count(table.required("count")?)?, contents }
        }
    };
    match table.get("count") {
        Some(stated) if count(stated)? != array.count => {
            Err(stated.error(format!("`count` is {}, but {} elements are given", count(stated)?, array.count)))
        }
        _ => Ok(array),
    }
}

fn npy_file(node: Node, folder: &Path) -> Parsed<NpyFile> {
    NpyFile::open(&folder.join(node.string()?)).map_err(|error| node.error(error.message))
}

/// A file's elements under the stated type, which may only say that `u16` holds `bf16`.
fn retyped(array: Array, stated: Option<Node>) -> Parsed<Array> {
    let Some(stated) = stated else { return Ok(array) };
    match element(stated)? {
        element if element == array.element => Ok(array),
        Element::Bf16 if array.element == Element::U16 => Ok(Array { element: Element::Bf16, ..array }),
        element => Err(stated.error(format!("the file holds `{}`, not `{element}`", array.element))),
    }
}

fn values(node: Node, element: Element) -> Parsed<Vec<u8>> {
    let mut bytes = Vec::new();
    for item in node.items()? {
        element.store(bits(item, element)?, &mut bytes);
    }
    Ok(bytes)
}

fn listed(node: Node, element: Element) -> Parsed<Array> {
    Ok(Array::of(element, values(node, element)?))
}

fn generated(node: Node, element: Element) -> Parsed<Contents> {
    match node.key {
        "iota" => iota(node),
        "random" => random(node, element),
        _ => bits(node, element).map(Contents::Fill),
    }
}

fn iota(node: Node) -> Parsed<Contents> {
    let table = node.table(&["start", "step", "modulo"])?;
    let positive = |node: Node| match node.number()? {
        modulo if modulo.float() > 0.0 => Ok(modulo),
        modulo => Err(node.error(format!("`modulo` must be above zero, not {modulo}"))),
    };
    Ok(Contents::Iota {
        start: table.optional("start", Node::number)?.unwrap_or(Number::Integer(0)),
        step: table.optional("step", Node::number)?.unwrap_or(Number::Integer(1)),
        modulo: table.optional("modulo", positive)?,
    })
}

fn random(node: Node, element: Element) -> Parsed<Contents> {
    let table = node.table(&["seed", "min", "max"])?;
    let seed = table.required("seed")?.within(0, u64::MAX)?;
    let backwards = || node.error("`min` must not be above `max`");
    if element.is_float() {
        let fitting = |node: Node| bits(node, element).and(node.number()).map(Number::float);
        let min = table.optional("min", fitting)?.unwrap_or(0.0);
        let max = table.optional("max", fitting)?.unwrap_or(1.0);
        if !(max - min).is_finite() {
            return Err(node.error("the range from `min` to `max` must be finite"));
        }
        return if min <= max { Ok(Contents::RandomFloats { seed, min, max }) } else { Err(backwards()) };
    }
    if table.get("min").or(table.get("max")).is_none() {
        return Ok(Contents::RandomIntegers { seed, min: 0, choices: None });
    }
    let bound = |key| {
        let node = table.required(key).map_err(|error| error.help("integers take both `min` and `max`, or neither"))?;
        bits(node, element).and_then(|_| node.within(i128::MIN, i128::MAX))
    };
    let (min, max) = (bound("min")?, bound("max")?);
    if min > max {
        return Err(backwards());
    }
    if max - min >= 1 << (8 * element.bytes()) {
        return Err(node.error(format!("`{element}` has fewer values than lie from {min} to {max}")));
    }
    Ok(Contents::RandomIntegers { seed, min: min as u64, choices: u64::try_from(max - min + 1).ok() })
}

fn launches(top: Table, buffers: &Buffers) -> Result<Vec<Launch>> {
    let help = |error: Diagnostic| error.help("each launch starts with the line `[[launch]]`");
    let node = top.required("launch").map_err(help)?;
    let launches: Vec<_> = all(node.items().map_err(help)?.map(|node| launch(node, buffers)))?;
    match launches.iter().map(|launch| u64::from(launch.repeat)).sum::<u64>() {
        0 => Err(help(node.error("there is no launch")).into()),
        total if total > MAX_LAUNCHES.into() => {
            Err(node.error(format!("there are {total} launches, past the limit of {MAX_LAUNCHES}")).into())
        }
        _ => Ok(launches),
    }
}

fn launch(node: Node, buffers: &Buffers) -> Parsed<Launch> {
    let table = node.table(&["kernel", "grid", "block", "shared_bytes", "repeat", "args", "host_writes"])?;
    let shared_bytes = table.optional("shared_bytes", |node| Ok(node.locate(node.within(0, u32::MAX)?)))?;
    let arguments = table.optional("args", |node| Ok(node.locate(arguments(node, buffers)?)))?;
    let writes = |node: Node| node.items()?.map(|item| Ok(item.locate(host_write(item, buffers)?))).collect();
    Ok(Launch {
        span: node.span(),
        kernel: table.optional("kernel", Node::name)?,
        grid: extent(table.required("grid")?)?,
        block: extent(table.required("block")?)?,
        shared_bytes: shared_bytes.unwrap_or(node.locate(0)),
        repeat: table.optional("repeat", |node| node.within(1, MAX_LAUNCHES))?.unwrap_or(1),
        arguments: arguments.unwrap_or(node.locate(Vec::new())),
        host_writes: table.optional("host_writes", writes)?.unwrap_or_default(),
    })
}

fn extent(node: Node) -> Parsed<Located<Extent>> {
    let given: Vec<_> = if node.is_array() { node.items()?.collect() } else { vec![node] };
    if !(1..=3).contains(&given.len()) {
        return Err(node.error(format!("`{}` takes one, two or three sizes, not {}", node.key, given.len())));
    }
    let mut sizes = [1; 3];
    for (size, node) in sizes.iter_mut().zip(given) {
        *size = node.within(1, u32::MAX)?;
    }
    Ok(node.locate(Extent(sizes)))
}

fn arguments(node: Node, buffers: &Buffers) -> Parsed<Vec<Located<Argument>>> {
    node.items()?.map(|item| Ok(item.locate(argument(item, buffers)?))).collect()
}

fn argument(node: Node, buffers: &Buffers) -> Parsed<Argument> {
    let address = |node: Node, offset| {
        let name = node.string()?;
        find(name, node, buffers).map(|_| Argument::Buffer { name: name.to_owned(), offset })
    };
    if node.is_string() {
        return address(node, 0);
    }
    if !node.is_table() {
        return node.number().map(Argument::Number);
    }
    let forms = [&["buffer", "struct"][..], &Element::NAMES].concat();
    let table = node.table(&[&forms[..], &["offset"]].concat())?;
    let form = table.one_of(&forms)?.ok_or_else(|| node.error("an argument needs `buffer`, `struct` or a type"))?;
    match (Element::named(form.key), table.get("offset")) {
        (_, offset) if form.key == "buffer" => {
            address(form, offset.map_or(Ok(0), |offset| offset.within(i64::MIN, i64::MAX))?)
        }
        (_, Some(offset)) => Err(offset.error("only a `buffer` takes an `offset`")),
        (Some(element), None) => Ok(Argument::Scalar { element, bits: bits(form, element)? }),
        (None, None) => arguments(form, buffers).map(Argument::Struct),
    }
}

fn host_write(node: Node, buffers: &Buffers) -> Parsed<HostWrite> {
    let table = node.table(&["cycle", "buffer", "offset", "values"])?;
    let name = table.required("buffer")?;
    let buffer = find(name.string()?, name, buffers)?;
    Ok(HostWrite {
        cycle: table.required("cycle")?.within(0, 1 << 48)?,
        buffer: name.string()?.to_owned(),
        offset: table.optional("offset", |node| node.within(0, MAX_BUFFER_BYTES))?.unwrap_or(0),
        bytes: values(table.required("values")?, buffer.element)?,
    })
}

fn expectation(node: Node, folder: &Path) -> Parsed<Expectation> {
    let table = node.table(&["sha256", "values", "file", "rtol", "atol", "every"])?;
    let given = table.one_of(&["sha256", "values", "file"])?;
    let given = given.ok_or_else(|| node.error("an expectation needs `sha256`, `values` or `file`"))?;
    let listed = match given.key {
        "values" => Listed::Numbers(given.items()?.map(|item| Ok(item.locate(item.number()?))).collect::<Parsed<_>>()?),
        "file" => Listed::File(npy_file(given, folder)?),
        _ => return table.only(&["sha256"]).and_then(|_| digest(given)),
    };
    let tolerance = |node: Node| match node.number()?.float() {
        tolerance if tolerance >= 0.0 => Ok(tolerance),
        _ => Err(node.error(format!("`{}` must be zero or more", node.key))),
    };
    let (relative, absolute) = (table.optional("rtol", tolerance)?, table.optional("atol", tolerance)?);
    let tolerance = Tolerance { relative: relative.unwrap_or(0.0), absolute: absolute.unwrap_or(0.0) };
    let every = table.optional("every", |node| node.within(1, MAX_BUFFER_BYTES))?.unwrap_or(1);
    Ok(Expectation::Elements { listed, every, tolerance: relative.or(absolute).map(|_| tolerance) })
}

fn digest(node: Node) -> Parsed<Expectation> {
    let digits = node.string()?;
    if digits.len() != 64 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(node.error("a SHA-256 digest has 64 hexadecimal digits"));
    }
    Ok(Expectation::Digest(digits.to_ascii_lowercase()))
}
