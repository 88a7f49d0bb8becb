//! Names and what they stand for.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Outcome, passing::Parcel, source::Source, variable::Shape};
use crate::{
    asm::ptx::syntax::ast::{Declaration, Declarator, Table},
    diagnostic::Span,
    isa::Type,
};

/// The most names that one `name<N>` declares. Registers cost nothing until they are used.
const MAX_REGISTER_RANGE: u64 = 1 << 24;
const MAX_VARIABLE_RANGE: u64 = 1 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Symbol<'a> {
    /// `first` is the number of its first word or of its predicate, once it has been used.
    Register {
        ty: Type,
        lanes: u8,
        first: Option<u32>,
    },
    Variable {
        home: Home,
        element_bytes: u32,
    },
    Function(usize),
    Label(Label),
    Table(&'a Table<'a>),
    /// Something legal, such as a texture, whose use stops a kernel; the feature's name.
    Unsupported(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Home {
    /// An index into the module's statics.
    Static(usize),
    /// An offset in the routine's frame.
    Frame { offset: u32, align: u32 },
    /// A kernel's parameter.
    Launch { offset: u32, bytes: u32 },
    /// An argument or a result of a call, with its declaration.
    Parcel(Parcel, Span),
}

/// A place in the code, whose pc may not be known yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label(pub u32);

#[derive(Default)]
pub struct Scope<'a> {
    symbols: FxHashMap<Cow<'a, str>, (Symbol<'a>, Span)>,
    /// Registers declared as `prefix<count>`.
    ranges: FxHashMap<&'a str, (Symbol<'a>, Span, u64)>,
}

impl<'a> Scope<'a> {
    pub fn get(&self, name: &str) -> Option<Symbol<'a>> {
        self.declaration(name).map(|(symbol, _)| symbol)
    }

    pub fn declaration(&self, name: &str) -> Option<(Symbol<'a>, Span)> {
        self.symbols.get(name).copied().or_else(|| {
            self.ranges_around(name).find(|(.., count, index)| index < count).map(|(symbol, span, ..)| (symbol, span))
        })
    }

    /// The declarations `prefix<count>` whose prefix `name` has, each with the number that follows it there.
    pub fn ranges_around(&self, name: &str) -> impl Iterator<Item = (Symbol<'a>, Span, u64, u64)> {
        let digits = name.bytes().rev().take(10).take_while(u8::is_ascii_digit).count();
        (name.len() - digits..name.len()).filter_map(move |split| {
            let (prefix, index) = name.split_at(split);
            let &(symbol, span, count) = self.ranges.get(prefix).filter(|_| index == "0" || !index.starts_with('0'))?;
            Some((symbol, span, count, index.parse().ok()?))
        })
    }

    pub fn define(
        &mut self,
        source: &Source,
        name: impl Into<Cow<'a, str>>,
        span: Span,
        symbol: Symbol<'a>,
    ) -> Outcome {
        let name = name.into();
        match self.declaration(&name) {
            Some((_, other)) if other.start < span.start => return Err(source.redefinition(&name, span, other)),
            Some((_, other)) => return Err(source.redefinition(&name, other, span)),
            None => self.replace(name, span, symbol),
        }
        Ok(())
    }

    pub fn define_registers(
        &mut self,
        source: &Source,
        declaration: &Declaration,
        variable: &Declarator<'a>,
    ) -> Outcome {
        let name = variable.name;
        let shape = Shape::of(source, declaration, variable)?;
        if let Some(value) = &variable.initialiser {
            return Err(source.error(value.span, "a `.reg` variable takes no initialiser"));
        }
        if !shape.dimensions.is_empty() {
            let error = source.error(name.span, "registers do not form arrays");
            return Err(error.help(format!("`{}<N>` declares N numbered registers", name.text)));
        }
        let symbol = Symbol::Register { ty: shape.ty, lanes: shape.lanes, first: None };
        let Some(count) = variable.range else { return self.define(source, name.text, name.span, symbol) };
        if count.value > MAX_REGISTER_RANGE {
            return Err(source.error(count.span, format!("one declaration has at most {MAX_REGISTER_RANGE} registers")));
        }
        match self.ranges.insert(name.text, (symbol, name.span, count.value)) {
            Some((_, first, _)) => Err(source.redefinition(name.text, name.span, first)),
            None => Ok(()),
        }
    }

    pub fn replace(&mut self, name: impl Into<Cow<'a, str>>, span: Span, symbol: Symbol<'a>) {
        self.symbols.insert(name.into(), (symbol, span));
    }

    /// Gives a declared name a new meaning, which holds from its first declaration on.
    pub fn redefine(&mut self, name: &str, symbol: Symbol<'a>) {
        if let Some((meaning, _)) = self.symbols.get_mut(name) {
            *meaning = symbol;
        }
    }

    /// Candidates for a misspelt name.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let ranges =
            self.ranges.iter().flat_map(|(prefix, range)| (0..range.2.min(100)).map(move |n| format!("{prefix}{n}")));
        self.symbols.keys().map(|name| name.to_string()).chain(ranges)
    }
}

/// The names that a declarator of something other than registers declares.
pub fn names<'a>(source: &Source, variable: &Declarator<'a>) -> Outcome<Vec<Cow<'a, str>>> {
    let name = variable.name.text;
    match variable.range {
        None => Ok(vec![name.into()]),
        Some(count) if count.value > MAX_VARIABLE_RANGE || variable.initialiser.is_some() => Err(source
            .error(count.span, format!("`<N>` declares at most {MAX_VARIABLE_RANGE} variables, without initialisers"))),
        Some(count) => Ok((0..count.value).map(|index| format!("{name}{index}").into()).collect()),
    }
}
