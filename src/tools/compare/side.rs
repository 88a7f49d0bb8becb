//! One side of a comparison: the launches of a report, or of a profiler's CSV.

use std::path::Path;

use serde::{Deserialize, de::IgnoredAny};

use super::{launch::ComparedLaunch, profiler};
use crate::{
    diagnostic::{Diagnostic, Result},
    files::{self, FileKind},
    report::{Report, SCHEMA},
};

const MAX_REPORT_BYTES: u64 = 4 << 30;

pub struct Side {
    pub name: String,
    /// The GPU of a report.
    pub gpu: Option<String>,
    pub launches: Vec<ComparedLaunch>,
}

/// What must be known of a JSON file before it is read as a report.
#[derive(Deserialize)]
struct Outline {
    schema: Option<u32>,
    points: Option<IgnoredAny>,
}

impl Side {
    pub fn read(path: &Path) -> Result<Self> {
        // A report of thousands of launches on a large GPU is far longer than any source.
        let text =
            if path.is_file() { files::read_text_at_most(MAX_REPORT_BYTES, path)? } else { files::read_text(path)? };
        let side = Self::parse(path.display().to_string(), &text);
        side.map_err(|error| FileKind::ReportOrProfile.explain(path, error))
    }

    /// A report is known by its opening brace.
    fn parse(name: String, text: &str) -> Result<Self, Diagnostic> {
        let side = if text.trim_start().starts_with('{') {
            let report = parse_report(&name, text)?;
            Self { name, gpu: Some(report.gpu), launches: report.launches.into_iter().map(Into::into).collect() }
        } else {
            Self { launches: profiler::read(&name, text)?, name, gpu: None }
        };
        if side.launches.is_empty() {
            let why = "it neither starts with `{`, nor has rows under a header with a column of kernel names";
            return Err(Diagnostic::error(format!("`{}` describes no launch: {why}", side.name))
                .help("each side is the output of `warpsim run --json`, `ncu --csv` or `nvprof --csv`"));
        }
        Ok(side)
    }
}

fn parse_report(name: &str, text: &str) -> Result<Report, Diagnostic> {
    let refuse = |why: String| Diagnostic::error(format!("`{name}` is not a report that this warpsim reads: {why}"));
    let unreadable = |error: serde_json::Error| refuse(error.to_string());
    let outline: Outline = serde_json::from_str(text).map_err(unreadable)?;
    if outline.points.is_some() {
        return Err(refuse("it is a sweep".into()).help("give each side one `warpsim run --json`"));
    }
    if let Some(schema) = outline.schema.filter(|&schema| schema != SCHEMA) {
        return Err(refuse(format!("its schema is {schema}, not {SCHEMA}")));
    }
    serde_json::from_str(text).map_err(unreadable)
}
