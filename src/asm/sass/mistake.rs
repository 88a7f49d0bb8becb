//! Errors and warnings, before they know their file.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Severity, SourceFile, Span};

/// Past this many, messages bury the first, which is the one to read.
pub const MAX_MESSAGES: usize = 25;

pub type Result<T = ()> = std::result::Result<T, Mistake>;

pub struct Mistake {
    diagnostic: Box<Diagnostic>,
    pub span: Span,
}

impl Mistake {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { diagnostic: Box::new(Diagnostic::error(message)), span }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { diagnostic: Box::new(Diagnostic::warning(message)), span }
    }

    pub fn is_error(&self) -> bool {
        self.diagnostic.severity == Severity::Error
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { diagnostic: Box::new(self.diagnostic.help(help)), ..self }
    }

    pub fn suggest<S: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = S>) -> Self {
        Self { diagnostic: Box::new(self.diagnostic.suggest(written, known)), ..self }
    }

    pub fn in_file(self, file: &Arc<SourceFile>) -> Diagnostic {
        self.diagnostic.at(file, self.span, "here")
    }
}
