//! Runs the grammar, and turns its errors into messages.

use std::convert::Infallible;

use lalrpop_util::{ParseError, lalrpop_mod};

use super::{
    ast::Item,
    lexer::{Token, tokens},
    mistake::Mistake,
};

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/sass.rs"
);

/// The items that could be read, and the mistakes in the rest.
pub fn parse(text: &str) -> (Vec<Item<'_>>, Vec<Mistake>) {
    let mut recovered = Vec::new();
    let (items, fatal) = match grammar::FileParser::new().parse(&mut recovered, tokens(text)) {
        Ok(items) => (items, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let errors = recovered.into_iter().map(|recovery| recovery.error).chain(fatal);
    (items, errors.map(|error| explain(text, error)).collect())
}

fn explain(text: &str, error: ParseError<usize, Token, Infallible>) -> Mistake {
    let ((start, token, end), expected) = match error {
        ParseError::UnrecognizedToken { token, expected } => (token, expected),
        ParseError::ExtraToken { token } => (token, Vec::new()),
        ParseError::InvalidToken { location } | ParseError::UnrecognizedEof { location, .. } => {
            return Mistake::new((location..location).into(), "the file ends inside a kernel")
                .help("close it with `}`");
        }
    };
    let written = &text[start..end];
    let message = match token {
        Token::End => "the statement ends too soon".to_owned(),
        Token::Unknown if written.starts_with("/*") => "this comment is never closed".to_owned(),
        Token::Unknown if written.starts_with('"') => "this quotation is never closed".to_owned(),
        _ => format!("unexpected `{written}`"),
    };
    let first_line = start..start + written.lines().next().map_or(0, str::len);
    let mistake = Mistake::new(first_line.into(), message);
    match describe(&expected) {
        _ if written == "%" => {
            mistake.help("registers are `R0`, `R1`, … and predicates `P0`, `P1`, …; PTX goes in a `.ptx` file")
        }
        Some(expected) => mistake.help(format!("expected {expected}")),
        None => mistake,
    }
}

/// What could have stood there, in few words. The grammar lists every token, each in double quotes.
fn describe(expected: &[String]) -> Option<String> {
    let allows = |token: &str| expected.iter().any(|quoted| quoted.trim_matches('"') == token);
    let choices = [
        ("an integer", if allows("|") { "an operand" } else { "a number" }),
        ("a name", "a name"),
        ("]", "`]`"),
        (")", "`)`"),
        (",", "`,`"),
        ("{", "`{`"),
        ("the end of the line", "the end of the line"),
    ];
    let is_wanted = |token: &str| allows(token) && !(token == "a name" && allows("|"));
    let choices: Vec<&str> = choices.into_iter().filter(|(token, _)| is_wanted(token)).map(|(_, text)| text).collect();
    (!choices.is_empty()).then(|| choices.join(" or "))
}
