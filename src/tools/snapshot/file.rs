//! The snapshot file: TOML beside the launch file, meant to be committed and read in reviews.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::buffer::BufferRecord;
use crate::{
    diagnostic::{Diagnostic, SourceFile},
    files,
};

const FORMAT: u32 = 1;

const HEADING: &str =
    "# Written by `warpsim test --update`. A buffer without values is left as the launch file fills it.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    format: u32,
    /// How far cycles may differ, in percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub printed: String,
    /// Each launch's cycles, by a GPU's name or the path of its description from the launch file's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cycles: BTreeMap<String, Vec<u64>>,
    #[serde(default)]
    pub buffers: IndexMap<String, BufferRecord>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            format: FORMAT,
            tolerance: None,
            printed: String::new(),
            cycles: BTreeMap::new(),
            buffers: IndexMap::new(),
        }
    }
}

impl Snapshot {
    pub fn path_for(launch_file: &Path) -> PathBuf {
        launch_file.with_extension("snap")
    }

    /// The snapshot at `path`, if there is a file.
    pub fn read(path: &Path) -> Result<Option<Self>, Diagnostic> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        if !path.exists() {
            return Ok(None);
        }
        let name = path.display().to_string();
        let text = files::read_text(path)?;
        let Version { format } = parse(&name, &text)?;
        if format != FORMAT {
            let message = format!("`{name}` is a snapshot of format {format}, but this warpsim reads format {FORMAT}");
            return Err(Diagnostic::error(message).help("a newer warpsim may read it"));
        }
        let snapshot: Self = parse(&name, &text)?;
        snapshot.check().map_err(|why| damaged(&name, &why))?;
        Ok(Some(snapshot))
    }

    fn check(&self) -> Result<(), String> {
        if self.tolerance.is_some_and(|percent| !(0.0..f64::INFINITY).contains(&percent)) {
            return Err("`tolerance` must be a percentage of 0 or more".into());
        }
        self.buffers.iter().try_for_each(|(name, record)| record.check().map_err(|why| format!("in `{name}`, {why}")))
    }

    pub fn text(&self) -> String {
        format!("{HEADING}{}", toml::to_string(self).expect("a snapshot has nothing that TOML lacks"))
    }
}

fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Diagnostic> {
    toml::from_str(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        damaged(name, error.message()).at(&SourceFile::new(name, text), span.into(), "here")
    })
}

fn damaged(name: &str, why: &str) -> Diagnostic {
    Diagnostic::error(format!("the snapshot `{name}` is damaged: {why}"))
        .help("repair it, or delete it and record again")
}
