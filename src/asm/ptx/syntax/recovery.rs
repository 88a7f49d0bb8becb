//! Turns the parser's failures into messages, and finds the `;` that a line lacks.

use std::sync::Arc;

use lalrpop_util::ParseError;

use super::token::{SpannedToken, Token};
use crate::diagnostic::{Diagnostic, SourceFile, Span, alternatives};

pub type Failure = ParseError<u32, Token, &'static str>;

const DIRECTIVES: &str = ".reg .global .shared .local .const .param .extern .visible .weak .version .target \
                          .address_size .file .loc .pragma .entry .func .alias .section";

pub struct Recovery<'a> {
    pub file: &'a Arc<SourceFile>,
    pub tokens: &'a [SpannedToken],
}

impl Recovery<'_> {
    /// The index of the token before which a `;` is missing, if that is what explains the failure.
    pub fn missing_semicolon(&self, failure: &Failure) -> Option<usize> {
        let (found, expected) = self.unexpected(failure);
        let ends_statement = self.starts_line(found) || self.kind(found) == Some(Token::CloseBrace);
        let previous = self.kind(found.checked_sub(1)?);
        let in_statement = !matches!(previous, Some(Token::Semicolon | Token::OpenBrace | Token::CloseParenthesis));
        if ends_statement && in_statement && expected.contains(&"`;`".into()) && !expected.contains(&"`{`".into()) {
            return Some(found);
        }
        // An instruction without operands takes the next line's first word for one, and the parser fails only later.
        let line = (0..=found).rfind(|&index| self.starts_line(index))?;
        let opcode = (0..line).rfind(|&index| !matches!(self.kind(index), Some(Token::Dotted | Token::Space)))?;
        let guarded = matches!(self.kind(opcode.checked_sub(2)?), Some(Token::At | Token::Not));
        let starts_statement = guarded
            || matches!(
                self.kind(opcode - 1),
                Some(Token::Semicolon | Token::Colon | Token::OpenBrace | Token::CloseBrace)
            )
            || self.kind(opcode - 1) == Some(Token::Number) && self.starts_line(opcode);
        let bare = self.kind(opcode) == Some(Token::Name) && starts_statement;
        let next = if ends_statement { found } else { line };
        (bare && self.kind(next) != Some(Token::OpenParenthesis) && (next == line || next == opcode + 1))
            .then_some(next)
    }

    pub fn explain(&self, failure: &Failure) -> Diagnostic {
        let (found, expected) = self.unexpected(failure);
        if matches!(self.kind(found), None | Some(Token::Entry | Token::Func))
            && let Some(brace) = self.open_brace(found)
        {
            return Diagnostic::error("a `{` is never closed").at(self.file, self.span(brace), "this has no `}`");
        }
        let label = match expected.len() {
            1..=7 => format!("expected {}", alternatives(expected)),
            _ => "a statement cannot go on like this".into(),
        };
        let Some(kind) = self.kind(found) else {
            return Diagnostic::error("the file ends too early").at(self.file, self.span(found - 1), label);
        };
        let text = self.file.text[self.span(found).range()].lines().next().unwrap_or_default();
        let error = Diagnostic::error(format!("unexpected `{text}`")).at(self.file, self.span(found), label);
        if kind == Token::Dotted { error.suggest(text, DIRECTIVES.split_whitespace()) } else { error }
    }

    /// The index of the token at which the parser failed, and what it would have taken, in words.
    fn unexpected(&self, failure: &Failure) -> (usize, Vec<String>) {
        let (found, expected) = match failure {
            ParseError::UnrecognizedToken { token, expected } => {
                (self.tokens.partition_point(|it| (it.0, it.2) < (token.0, token.2)), expected.as_slice())
            }
            ParseError::UnrecognizedEof { expected, .. } => (self.tokens.len(), expected.as_slice()),
            _ => (self.tokens.len(), [].as_slice()),
        };
        let offers = |token: &str| expected.iter().any(|it| it.trim_matches('"') == token);
        if offers("~") {
            let ending = ["`;`".to_owned()].into_iter().filter(|_| offers(";"));
            return (found, ["an operand".to_owned()].into_iter().chain(ending).collect());
        }
        let is_operator = |token: &str| token.chars().all(|it| "?|&^<>+-*=".contains(it)) && token != "=";
        let words = expected.iter().map(|it| it.trim_matches('"')).filter(|it| !(offers("*") && is_operator(it)));
        let in_words = |token: &str| match token {
            "space" => "a state space".into(),
            "name" | "modifier" | "number" | "string" | "linkage" => format!("a {token}"),
            _ => format!("`{token}`"),
        };
        (found, words.map(in_words).collect())
    }

    /// The innermost `{` that is still open before a token.
    fn open_brace(&self, before: usize) -> Option<usize> {
        let mut depth = 0;
        (0..before).rfind(|&index| {
            depth += i32::from(self.tokens[index].1 == Token::CloseBrace);
            depth -= i32::from(self.tokens[index].1 == Token::OpenBrace);
            depth < 0
        })
    }

    fn starts_line(&self, index: usize) -> bool {
        match (index.checked_sub(1), self.tokens.get(index)) {
            (Some(previous), Some(token)) => {
                self.file.text[self.tokens[previous].2 as usize..token.0 as usize].contains('\n')
            }
            _ => true,
        }
    }

    fn kind(&self, index: usize) -> Option<Token> {
        self.tokens.get(index).map(|token| token.1)
    }

    pub fn span(&self, index: usize) -> Span {
        Span { start: self.tokens[index].0, end: self.tokens[index].2 }
    }
}
