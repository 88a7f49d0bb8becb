//! TOML values that know their place, so that every complaint about one points at it.

use std::sync::Arc;

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Located, Number};
use crate::{
    diagnostic::{Diagnostic, SourceFile, Span},
    files,
};

pub type Parsed<T> = Result<T, Diagnostic>;

/// Parses `file`, and gives its top-level table to `read`.
pub fn read_document<T>(file: &Arc<SourceFile>, read: impl FnOnce(Table) -> T) -> Parsed<T> {
    Ok(read(Table { file, entries: &files::parse_toml(file)?, span: Span::default() }))
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    file: &'a Arc<SourceFile>,
    /// The key that holds it, or that holds its array.
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a Arc<SourceFile>,
    entries: &'a DeTable<'a>,
    pub span: Span,
}

impl<'a> Node<'a> {
    pub fn span(self) -> Span {
        self.value.span().into()
    }

    pub fn locate<T>(self, value: T) -> Located<T> {
        Located { value, span: self.span() }
    }

    pub fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.file, self.span(), "here")
    }

    fn expected(self, kind: &str) -> Diagnostic {
        let found = self.value.get_ref().type_str();
        Diagnostic::error(format!("`{}` takes {kind}", self.key)).at(self.file, self.span(), format!("found {found}"))
    }

    pub fn is_string(self) -> bool {
        self.value.get_ref().is_str()
    }

    pub fn is_array(self) -> bool {
        self.value.get_ref().is_array()
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn string(self) -> Parsed<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn name(self) -> Parsed<Located<String>> {
        Ok(self.locate(self.string()?.to_owned()))
    }

    pub fn number(self) -> Parsed<Number> {
        let number = Number::from_toml(self.value.get_ref()).ok_or_else(|| self.expected("a number"))?;
        number.map_err(|message| self.error(message))
    }

    /// A whole number from `least` to `most`.
    pub fn within<T: Copy + Into<i128> + TryFrom<i128>>(self, least: T, most: T) -> Parsed<T> {
        let range = least.into()..=most.into();
        let number = self.number()?;
        let value = number.whole().filter(|value| range.contains(value)).and_then(|value| value.try_into().ok());
        value.ok_or_else(|| {
            let (key, least, most) = (self.key, range.start(), range.end());
            self.error(format!("`{key}` takes a whole number from {least} to {most}, not {number}"))
        })
    }

    pub fn items(self) -> Parsed<impl ExactSizeIterator<Item = Node<'a>>> {
        let array = self.value.get_ref().as_array().ok_or_else(|| self.expected("an array"))?;
        Ok(array.iter().map(move |value| Self { value, ..self }))
    }

    /// A table whose keys are the user's own names.
    pub fn open_table(self) -> Parsed<Table<'a>> {
        let entries = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(Table { file: self.file, entries, span: self.span() })
    }

    /// A table with no keys but `known`.
    pub fn table(self, known: &[&str]) -> Parsed<Table<'a>> {
        self.open_table()?.only(known)
    }
}

impl<'a> Table<'a> {
    pub fn only(self, known: &[&str]) -> Parsed<Self> {
        match self.entries().find(|(name, _)| !known.contains(&name.value.as_str())) {
            None => Ok(self),
            Some((Located { value: key, span }, _)) => Err(Diagnostic::error(format!("unknown key `{key}`"))
                .at(self.file, span, "not a key of this table")
                .help(format!("the keys here are `{}`", known.join("`, `")))
                .suggest(&key, known)),
        }
    }

    pub fn entries(self) -> impl Iterator<Item = (Located<String>, Node<'a>)> {
        self.entries.iter().map(move |(key, value)| {
            let name = Located { value: key.get_ref().to_string(), span: key.span().into() };
            (name, Node { file: self.file, key: key.get_ref(), value })
        })
    }

    pub fn get(self, key: &'a str) -> Option<Node<'a>> {
        Some(Node { file: self.file, key, value: self.entries.get(key)? })
    }

    pub fn optional<T>(self, key: &'a str, read: impl FnOnce(Node<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn required(self, key: &'a str) -> Parsed<Node<'a>> {
        self.get(key).ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    /// The one of `keys` that is present, if any is.
    pub fn one_of(self, keys: &[&'a str]) -> Parsed<Option<Node<'a>>> {
        let mut present = keys.iter().filter_map(|key| self.get(key));
        match (present.next(), present.next()) {
            (Some(first), Some(second)) => {
                Err(second.error(format!("`{}` and `{}` exclude each other", first.key, second.key)))
            }
            (first, _) => Ok(first),
        }
    }

    pub fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.file, self.span, "in this table")
    }
}
