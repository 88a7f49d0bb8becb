//! The module's `.global` and `.const` variables, seen as buffers.

use indexmap::IndexMap;

use super::{
    Element, Expectation, LaunchFile, Located,
    usage::{self, Root, Usage},
};
use crate::{
    diagnostic::Diagnostic,
    isa::{Kernel, Program, Variable, names},
};

/// How the names of a compiler's own variables start: string literals, tables of the maths library, virtual tables.
const COMPILER_PREFIXES: [&str; 4] = ["$", "_$", "__", "_ZT"];

#[derive(Clone, Debug)]
pub struct VariableBuffer {
    pub variable: Variable,
    pub element: Element,
    /// Whether the launch file names it. If `[symbols]` does not, its type is a guess.
    pub is_named: bool,
    pub has_stated_type: bool,
    /// Whether it belongs among the results, beside the buffers.
    pub is_result: bool,
}

impl VariableBuffer {
    pub fn count(&self) -> u64 {
        self.variable.bytes / self.element.bytes() as u64
    }

    /// The size of its whole elements.
    pub fn bytes(&self) -> usize {
        self.count() as usize * self.element.bytes()
    }
}

/// By their plain names.
#[derive(Clone, Debug, Default)]
pub struct VariableBuffers(IndexMap<String, VariableBuffer>);

impl VariableBuffers {
    pub fn iter(&self) -> impl Iterator<Item = (&String, &VariableBuffer)> {
        self.0.iter()
    }

    /// The one that a C++ or mangled name refers to, with its plain name.
    pub fn find(&self, name: &str) -> Result<(&String, &VariableBuffer), Diagnostic> {
        if let Some(found) = self.0.get_key_value(name) {
            return Ok(found);
        }
        match names::best_matches(name, &self.0, |(_, buffer)| &buffer.variable.name)[..] {
            [only] => Ok(only),
            [] => Err(Diagnostic::error(format!("there is no `.const` or `.global` variable `{name}`"))
                .suggest(name, self.0.keys())),
            ref several => {
                let names: Vec<_> = several.iter().map(|(name, _)| name.as_str()).collect();
                let error = Diagnostic::error(format!("several variables are called `{name}`"));
                Err(error.help(format!("choose among `{}`", names.join("`, `"))))
            }
        }
    }
}

impl LaunchFile {
    /// Finds the variables that `[symbols]` and `[expect]` name, and gives every variable a type. Afterwards `symbols`
    /// goes by the PTX names, and `expectations` by the plain ones.
    pub fn bind_variables(&mut self, program: &Program, launched: &[&Kernel]) -> Result<(), Diagnostic> {
        self.variables = self.guess_variables(program, launched);
        let mut symbols = IndexMap::new();
        for (written, contents) in std::mem::take(&mut self.symbols) {
            let name = self.variables.find(&written).map_err(|error| self.place(contents.span, error))?.0.clone();
            let buffer = &mut self.variables.0[&name];
            buffer.element = contents.value.element;
            buffer.has_stated_type = true;
            buffer.is_named = true;
            insert_once(&mut symbols, buffer.variable.name.clone(), contents, self)?;
        }
        let mut expectations = IndexMap::new();
        for (written, expectation) in std::mem::take(&mut self.expectations) {
            let name = self.resolve(&written).map_err(|error| self.place(expectation.span, error))?.to_owned();
            if let Some(buffer) = self.variables.0.get_mut(&name) {
                buffer.is_named = true;
                buffer.is_result = true;
                if !buffer.has_stated_type && !program.variable_types.contains_key(&buffer.variable.name) {
                    buffer.element = expected_element(&expectation.value, buffer.element);
                }
            }
            insert_once(&mut expectations, name, expectation, self)?;
        }
        self.symbols = symbols;
        self.expectations = expectations;
        Ok(())
    }

    fn guess_variables(&self, program: &Program, launched: &[&Kernel]) -> VariableBuffers {
        let mut buffers = IndexMap::new();
        if program.variables.is_empty() {
            return VariableBuffers(buffers);
        }
        let usages = usage::analyse(program, launched.iter().copied());
        for variable in &program.variables {
            let usage = usages.get(&Root::Variable(variable.address));
            let declared = program.variable_types.get(&variable.name).copied().and_then(Element::of);
            let element = declared.or(usage.and_then(Usage::pointee)).unwrap_or(Element::U32);
            let is_compilers = COMPILER_PREFIXES.iter().any(|prefix| variable.name.starts_with(prefix));
            let is_literal = !variable.initial.is_empty() && usage.and_then(Usage::pointee).is_none();
            let buffer = VariableBuffer {
                variable: variable.clone(),
                element: if variable.bytes.is_multiple_of(element.bytes() as u64) { element } else { Element::U8 },
                is_named: false,
                has_stated_type: false,
                is_result: usage.is_some() && !is_compilers && !is_literal,
            };
            let mut name = names::short_name(&variable.name);
            while self.buffers.contains_key(&name) || buffers.contains_key(&name) {
                name.push('_');
            }
            buffers.insert(name, buffer);
        }
        VariableBuffers(buffers)
    }

    /// The name under which a buffer or a variable is listed. A buffer hides a variable of the same name.
    pub fn resolve<'a>(&'a self, name: &'a str) -> Result<&'a str, Diagnostic> {
        if self.buffers.contains_key(name) {
            return Ok(name);
        }
        let found = self.variables.find(name).map_err(|error| {
            let known: Vec<_> = self.results().collect();
            let unknown = Diagnostic::error(format!("there is no buffer named `{name}`, and no one variable"));
            let help = error.help.unwrap_or_else(|| format!("the buffers are: {}", known.join(", ")));
            unknown.help(help).suggest(name, self.buffers.keys())
        });
        Ok(found?.0)
    }

    /// The names of what a run leaves: the buffers, and the global variables that the kernels use or the file expects.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        let variables = self.variables.iter().filter(|(_, buffer)| buffer.is_result).map(|(name, _)| name);
        self.buffers.keys().chain(variables).map(String::as_str)
    }

    /// The type and the number of the elements of a buffer or a variable, if it is known.
    pub fn layout(&self, name: &str) -> Option<(Element, u64)> {
        let buffer = self.buffers.get(name).map(|buffer| (buffer.value.element, buffer.value.count));
        buffer.or(self.variables.0.get(name).map(|buffer| (buffer.element, buffer.count())))
    }

    /// What a buffer or a variable holds before the first launch.
    pub fn initial_bytes(&self, name: &str) -> Result<Vec<u8>, Diagnostic> {
        if let Some(buffer) = self.buffers.get(name) {
            return buffer.value.to_vec();
        }
        let (_, buffer) = self.variables.find(name)?;
        let mut bytes = buffer.variable.initial.clone();
        bytes.resize(buffer.bytes(), 0);
        if let Some(contents) = self.symbols.get(&buffer.variable.name) {
            bytes.iter_mut().zip(contents.value.to_vec()?).for_each(|(byte, given)| *byte = given);
        }
        Ok(bytes)
    }
}

/// What is expected of an array of bytes says more of its type than the kernels' accesses do.
fn expected_element(expectation: &Expectation, guess: Element) -> Element {
    match expectation.file() {
        Some(file) if file.element.bytes() == guess.bytes() => file.element,
        _ if !expectation.lists_floats() || guess.is_float() => guess,
        _ => Element::named(&format!("f{}", 8 * guess.bytes())).unwrap_or(guess),
    }
}

fn insert_once<T>(
    entries: &mut IndexMap<String, Located<T>>,
    name: String,
    entry: Located<T>,
    file: &LaunchFile,
) -> Result<(), Diagnostic> {
    let span = entry.span;
    match entries.insert(name, entry) {
        Some(earlier) => Err(file.error(span, "this variable is named twice").at(&file.text, earlier.span, "and here")),
        None => Ok(()),
    }
}
