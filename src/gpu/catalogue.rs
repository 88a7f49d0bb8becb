//! The built-in descriptions, and loading a GPU.

use std::{path::Path, sync::Arc};

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::{
    Gpu,
    layers::{self, Document},
    reader::Reader,
    rules,
};
use crate::{
    diagnostic::{Result, SourceFile},
    files::FileKind,
};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/isa/gpus");

/// `common/targets.toml`: the GPU that a kernel runs on when none is named.
#[derive(Deserialize)]
struct Targets {
    default: String,
    older: Vec<OlderTargets>,
}

#[derive(Deserialize)]
struct OlderTargets {
    up_to: u32,
    gpu: String,
}

pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = FILES.files().filter_map(|file| file.path().file_stem()?.to_str()).collect();
    names.sort_unstable();
    names
}

pub fn built_in(name: &str) -> Option<Arc<SourceFile>> {
    let path = format!("{}.toml", name.to_lowercase());
    let text = FILES.get_file(&path)?.contents_utf8()?;
    Some(SourceFile::new(format!("isa/gpus/{path}"), text))
}

pub fn defaults() -> Arc<SourceFile> {
    built_in("common/defaults").expect("the defaults are built in")
}

fn targets() -> Targets {
    let file = built_in("common/targets").expect("the targets are built in");
    toml::from_str(&file.text).expect("a test reads the targets")
}

impl Gpu {
    /// Loads a built-in GPU by its name, in any case, or a description file; then applies `KEY=VALUE` overrides.
    pub fn load(name_or_path: &str, overrides: &[String]) -> Result<Self> {
        let document = layers::open(name_or_path, Path::new(""))?;
        let name = match &document.path {
            Some(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            None => name_or_path.to_lowercase(),
        };
        let gpu = Self::from_document(name, document, overrides);
        gpu.map_err(|error| FileKind::Description.explain(Path::new(name_or_path), error))
    }

    /// Loads a description from its text, such as `to_toml` gives.
    pub(crate) fn parse(name: &str, text: &str, overrides: &[String]) -> Result<Self> {
        Self::from_document(name.into(), Document { file: SourceFile::new(name, text), path: None }, overrides)
    }

    fn from_document(name: String, document: Document, overrides: &[String]) -> Result<Self> {
        let (settings, files) = layers::merge(document, overrides)?;
        let mut reader = Reader::new(settings);
        let gpu = Self::read(name, &mut reader);
        let entries = reader.finish(|| rules::broken(&gpu))?;
        Ok(Self { entries, files, ..gpu })
    }

    pub(crate) fn built_in_names() -> Vec<&'static str> {
        names()
    }

    /// The name of the GPU that stands in when none is named: for `.target sm_NN`, or for any code.
    pub(crate) fn default_name(target: Option<u32>) -> String {
        let Targets { default, older } = targets();
        let suits = |older: &OlderTargets| target.is_some_and(|target| target <= older.up_to);
        older.into_iter().find(suits).map_or(default, |older| older.gpu)
    }
}
