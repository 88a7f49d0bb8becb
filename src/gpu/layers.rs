//! The layers of a description (defaults, the files that it extends, its own file, `--set`), merged key by key.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use serde::Deserialize;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::catalogue;
use crate::{
    diagnostic::{Diagnostic, Result, SourceFile, Span},
    files::{self, FileKind},
};

/// The version of the file format.
pub const FORMAT: i64 = 1;
const MAX_EXTENDS_DEPTH: usize = 16;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where a value came from. A file says so with one more part on the key: `count.published = 16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Stated by the vendor or in a paper.
    Published,
    /// Read directly off a microbenchmark on the real GPU.
    Measured,
    /// Adjusted until the model gave a measured figure.
    Fitted,
    Guessed,
    /// Written without an origin.
    Given,
}

impl Origin {
    fn named(name: &str) -> Option<Self> {
        [Self::Published, Self::Measured, Self::Fitted, Self::Guessed].into_iter().find(|origin| origin.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Measured => "measured",
            Self::Fitted => "fitted",
            Self::Guessed => "guessed",
            Self::Given => "given",
        }
    }
}

/// One key's value, and the line that gave it.
pub struct Setting {
    pub value: toml::Value,
    pub origin: Origin,
    pub file: Arc<SourceFile>,
    pub span: Span,
    /// Rises from the defaults to the last `--set`.
    pub layer: usize,
}

impl Setting {
    pub fn error(&self, message: String, label: impl fmt::Display) -> Diagnostic {
        Diagnostic::error(message).at(&self.file, self.span, label.to_string())
    }
}

/// Settings by their dotted keys.
pub type Settings = IndexMap<String, Setting, rustc_hash::FxBuildHasher>;

/// A description's text, and its path if it was read from a file.
pub struct Document {
    pub file: Arc<SourceFile>,
    pub path: Option<PathBuf>,
}

/// Merges a description with all that it extends, then applies `KEY=VALUE` overrides. Also gives the files read.
pub fn merge(document: Document, overrides: &[String]) -> Result<(Settings, Vec<PathBuf>)> {
    let (mut layers, mut paths) = (Vec::new(), Vec::new());
    let mut next = Some(document);
    while let Some(document) = next {
        let mut settings = parse(&document.file)?;
        next = settings.shift_remove("extends").map(|base| open_base(&base, &document, layers.len())).transpose()?;
        if let Some(path) = &document.path {
            add_own_about(&mut settings, path, &document.file);
        }
        layers.push(settings);
        paths.extend(document.path);
    }
    layers.push(parse(&catalogue::defaults())?);
    layers.reverse();
    for text in overrides {
        layers.push(parse_override(text)?);
    }
    let mut merged = Settings::default();
    for (layer, settings) in layers.into_iter().enumerate() {
        merged.extend(settings.into_iter().map(|(key, setting)| (key, Setting { layer, ..setting })));
    }
    Ok((merged, paths))
}

/// A user's file inherits neither the name nor the calibration of the GPU that it extends.
fn add_own_about(settings: &mut Settings, path: &Path, file: &Arc<SourceFile>) {
    let title = path.file_name().unwrap_or_default().display().to_string();
    for (key, value) in [("about.title", title.into()), ("about.provisional", true.into())] {
        let setting = Setting { value, origin: Origin::Given, file: file.clone(), span: Span::default(), layer: 0 };
        settings.entry(key.into()).or_insert(setting);
    }
}

/// Finds a built-in description, or else a file, counting from `folder`.
pub fn open(name_or_path: &str, folder: &Path) -> Result<Document, Diagnostic> {
    if let Some(file) = catalogue::built_in(name_or_path) {
        return Ok(Document { file, path: None });
    }
    let path = folder.join(name_or_path);
    if !path.exists() {
        let names = catalogue::names();
        return Err(Diagnostic::error(format!("`{name_or_path}` is neither a built-in GPU nor a file"))
            .help(format!("the built-in GPUs are {}", names.join(", ")))
            .suggest(name_or_path, names));
    }
    let text = files::read_text_at_most(MAX_FILE_BYTES, &path)?;
    Ok(Document { file: SourceFile::new(path.display().to_string(), text), path: Some(path) })
}

fn open_base(base: &Setting, from: &Document, depth: usize) -> Result<Document, Diagnostic> {
    let Some(name) = base.value.as_str() else {
        return Err(base.error("`extends` takes a GPU's name or a path".into(), "not a string"));
    };
    if depth >= MAX_EXTENDS_DEPTH {
        let message = format!("`extends` goes more than {MAX_EXTENDS_DEPTH} files deep");
        return Err(base.error(message, "does this description extend itself?"));
    }
    let folder = from.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    open(name, folder).map_err(|error| error.at(&base.file, base.span, "named here"))
}

fn parse(file: &Arc<SourceFile>) -> Result<Settings, Diagnostic> {
    let table = files::parse_toml(file)?;
    if table.is_empty() {
        return Err(Diagnostic::error(format!("`{}` is empty, so it describes no GPU", file.name)));
    }
    if table.contains_key("source") {
        return Err(FileKind::Description.mismatch(Path::new(&file.name), "a launch file"));
    }
    let mut settings = Settings::default();
    flatten(table, "", file, &mut settings)?;
    match settings.shift_remove("format") {
        Some(format) if format.value.as_integer() != Some(FORMAT) => {
            Err(format.error(format!("this version reads GPU descriptions of `format = {FORMAT}`"), "another format"))
        }
        _ => Ok(settings),
    }
}

fn flatten(table: DeTable, prefix: &str, file: &Arc<SourceFile>, settings: &mut Settings) -> Result<(), Diagnostic> {
    for (name, value) in table {
        let (origin, value_span) = (Origin::named(name.get_ref()).filter(|_| !prefix.is_empty()), value.span());
        let key = match origin {
            Some(_) => prefix.to_owned(),
            None if prefix.is_empty() => name.get_ref().to_string(),
            None => format!("{prefix}.{}", name.get_ref()),
        };
        let value = match value.into_inner() {
            DeValue::Table(inner) => {
                flatten(inner, &key, file, settings)?;
                continue;
            }
            leaf => toml::Value::deserialize(ValueDeserializer::from(toml::Spanned::new(value_span.clone(), leaf))),
        };
        let span = Span::from(name.span().start..value_span.end);
        let value = value.map_err(|error| Diagnostic::error(error.message().to_owned()).at(file, span, "here"))?;
        let setting = Setting { value, origin: origin.unwrap_or(Origin::Given), file: file.clone(), span, layer: 0 };
        if let Some(first) = settings.insert(key.clone(), setting) {
            return Err(first.error(format!("`{key}` is given twice"), "here").at(file, span, "and here"));
        }
    }
    Ok(())
}

/// A value that is not TOML is a string, so that names and micro-op sequences need no quotes.
fn parse_override(text: &str) -> Result<Settings, Diagnostic> {
    let (file, span) = (SourceFile::new("--set", text), Span::from(0..text.len()));
    let Some((key, value)) = text.split_once('=') else {
        return Err(Diagnostic::error("`--set` takes KEY=VALUE").at(&file, span, "no `=` here"));
    };
    let value = value.trim().parse().unwrap_or_else(|_| toml::Value::from(value.trim()));
    Ok(Settings::from_iter([(key.trim().to_owned(), Setting { value, origin: Origin::Given, file, span, layer: 0 })]))
}
