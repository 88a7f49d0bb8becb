//! The built-in descriptions.

use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::diagnostic::SourceFile;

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

pub fn for_target(target: Option<u32>) -> String {
    let file = built_in("common/targets").expect("the targets are built in");
    let Targets { default, older } = toml::from_str(&file.text).expect("a test reads the targets");
    let suits = |older: &OlderTargets| target.is_some_and(|target| target <= older.up_to);
    older.into_iter().find(suits).map_or(default, |older| older.gpu)
}
