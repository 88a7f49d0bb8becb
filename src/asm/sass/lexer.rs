//! The tokens of `.sass`. A statement ends at a semicolon or with its line.

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\x0c\u{feff}]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum Token<'a> {
    /// With any dotted suffixes: `FADD.F32`, `R2.64`, `SR_TID.X`.
    #[regex(r"[A-Za-z_$][A-Za-z0-9_$]*(\.[A-Za-z0-9_]+)*")]
    Word(&'a str),
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Quoted(&'a str),
    #[regex(r"\.[A-Za-z_][A-Za-z0-9_]*")]
    Directive(&'a str),
    #[regex(r"0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]+")]
    Integer(&'a str),
    #[regex(r"[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+")]
    Float(&'a str),
    #[token(";")]
    #[token("\n")]
    End,
    #[token(".kernel")]
    Kernel,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("@")]
    At,
    #[token("!")]
    Not,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("=")]
    Equals,
    #[token("|")]
    Bar,
    #[token("(")]
    OpenParenthesis,
    #[token(")")]
    CloseParenthesis,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    /// No rule of the grammar takes it, so the parser reports it and recovers as from any other mistake.
    Unknown,
}

/// The tokens with their byte ranges, with an `End` exactly where a statement may end.
pub fn tokens(text: &str) -> Vec<(usize, Token<'_>, usize)> {
    let mut tokens: Vec<(usize, Token, usize)> = Vec::new();
    let mut in_values = false;
    for (token, range) in Token::lexer(text).spanned() {
        let token = token.unwrap_or(Token::Unknown);
        let last = tokens.last().map(|&(_, last, _)| last);
        match token {
            Token::End if &text[range.clone()] == ";" => in_values = false,
            Token::End if in_values || matches!(last, Some(Token::End | Token::Equals)) => continue,
            Token::OpenBrace if last == Some(Token::Equals) => in_values = true,
            Token::OpenBrace if last == Some(Token::End) => drop(tokens.pop()),
            Token::CloseBrace if in_values => in_values = false,
            Token::CloseBrace => tokens.push((range.start, Token::End, range.start)),
            _ => {}
        }
        tokens.push((range.start, token, range.end));
    }
    let end = text.trim_end().len();
    tokens.push((end, Token::End, end));
    tokens
}
