//! The tokens of PTX. Opcodes and modifiers are plain names here; the instruction table gives them meaning.

use logos::{FilterResult, Lexer, Logos};

pub type SpannedToken = (u32, Token, u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LexError {
    #[default]
    StrayCharacter,
    OpenComment,
    OpenSection,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(error = LexError)]
#[logos(skip r"[ \t\r\n\x0b\x0c\u{feff}]+")]
#[logos(skip(r"(//|@@DWARF|#[ \t]*(line|[0-9]))[^\r\n]*", allow_greedy = true))]
pub enum Token {
    #[regex(r"[a-zA-Z][a-zA-Z0-9_$]*|[_$%][a-zA-Z0-9_$]+")]
    Name,
    #[regex(r"\.([a-zA-Z_]|[0-9]+[dx])[a-zA-Z0-9_$]*(::[a-zA-Z0-9_]+)*")]
    Dotted,
    /// Anything that starts like a number, so that a malformed one is reported whole.
    #[regex(r"[0-9][a-zA-Z0-9_]*", priority = 1)]
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-][0-9]+")]
    Number,
    #[regex(r#""([^"\\\r\n]|\\[^\r\n])*""#)]
    Text,
    /// Never yielded: the callback skips it.
    #[token("/*", comment)]
    Comment,
    /// A whole `.section`, whose debugging data nothing here reads.
    #[token(".section", section)]
    Section,

    #[token(".reg")]
    #[token(".global")]
    #[token(".shared")]
    #[token(".local")]
    #[token(".const")]
    #[regex(r"\.const[ \t]*\[([0-9]|10)\]")]
    #[token(".param")]
    #[token(".tex")]
    Space,
    #[token(".extern")]
    #[token(".visible")]
    #[token(".weak")]
    #[token(".common")]
    Linkage,
    #[token(".version")]
    Version,
    #[token(".target")]
    Target,
    #[token(".address_size")]
    AddressSize,
    #[token(".file")]
    File,
    #[token(".loc")]
    Loc,
    #[token(".pragma")]
    Pragma,
    #[token(".entry")]
    Entry,
    #[token(".func")]
    Func,
    #[token(".alias")]
    Alias,
    #[token(".align")]
    Align,
    #[token(".attribute")]
    Attribute,
    #[token(".branchtargets")]
    BranchTargets,
    #[token(".calltargets")]
    CallTargets,
    #[token(".callprototype")]
    CallPrototype,

    #[token("_")]
    Sink,
    #[token("@")]
    At,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("=")]
    Assign,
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
    #[token("?")]
    Question,
    #[token("||")]
    OrElse,
    #[token("&&")]
    AndAlso,
    #[token("|")]
    Or,
    #[token("^")]
    Xor,
    #[token("&")]
    And,
    #[token("==")]
    #[token("!=")]
    Equality,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("<=")]
    #[token(">=")]
    OrEqual,
    #[token("<<")]
    #[token(">>")]
    Shift,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    #[token("/")]
    #[token("%")]
    Product,
    #[token("!")]
    Not,
    #[token("~")]
    Complement,
}

fn comment(lexer: &mut Lexer<Token>) -> FilterResult<(), LexError> {
    match lexer.remainder().find("*/") {
        Some(end) => {
            lexer.bump(end + 2);
            FilterResult::Skip
        }
        None => FilterResult::Error(LexError::OpenComment),
    }
}

fn section(lexer: &mut Lexer<Token>) -> Result<(), LexError> {
    let mut length = 0;
    for line in lexer.remainder().split_inclusive('\n') {
        let code = line.split_once("//").map_or(line, |(code, _)| code);
        if let Some(end) = code.find('}') {
            lexer.bump(length + end + 1);
            return Ok(());
        }
        length += line.len();
    }
    Err(LexError::OpenSection)
}
