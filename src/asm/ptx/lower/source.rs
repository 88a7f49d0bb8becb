//! The file being lowered: its lines, and messages that point into it.

use std::sync::Arc;

use crate::{
    asm::ptx::syntax::ast::{Expression, Word},
    diagnostic::{Diagnostic, SourceFile, Span},
};

/// An `Err` that is only a warning marks legal PTX that cannot run here.
pub type Result<T = ()> = std::result::Result<T, Diagnostic>;

pub struct Source<'a> {
    pub file: &'a Arc<SourceFile>,
    line_ends: Vec<u32>,
}

impl<'a> Source<'a> {
    pub fn new(file: &'a Arc<SourceFile>) -> Self {
        Self { file, line_ends: file.text.match_indices('\n').map(|(offset, _)| offset as u32).collect() }
    }

    pub fn text(&self, span: Span) -> &'a str {
        &self.file.text[span.range()]
    }

    pub fn line(&self, span: Span) -> u32 {
        self.line_ends.partition_point(|&end| end < span.start) as u32 + 1
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.file, span, "here")
    }

    pub fn refuse<T>(&self, span: Span, message: impl Into<String>) -> Result<T> {
        Err(self.error(span, message))
    }

    pub fn redefinition(&self, name: &str, span: Span, first: Span) -> Diagnostic {
        let error = Diagnostic::error(format!("`{name}` is defined twice"));
        error.at(self.file, span, "again here").at(self.file, first, "first here")
    }

    /// Legal PTX that cannot run here is a warning, which stops only the kernels that reach it.
    pub fn unsupported(&self, span: Span, feature: &str) -> Diagnostic {
        self.unrunnable(span, format!("unsupported: {feature} are not simulated"))
    }

    pub fn unrunnable(&self, span: Span, message: String) -> Diagnostic {
        Diagnostic::warning(message).at(self.file, span, "a kernel that uses this cannot run")
    }

    pub fn expect_name(&self, operand: &Expression<'a>) -> Result<Word<'a>> {
        operand.word().ok_or_else(|| self.error(operand.span, "a name belongs here"))
    }

    pub fn expect_integer(&self, operand: &Expression) -> Result<u64> {
        operand.integer().ok_or_else(|| self.error(operand.span, "a whole constant belongs here"))
    }
}

/// "1 operand", "2 operands".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
