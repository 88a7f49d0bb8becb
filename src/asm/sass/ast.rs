//! A `.sass` file as it is written.

use crate::diagnostic::Span;

#[derive(Clone, Copy, Debug)]
pub struct Spanned<T> {
    pub span: Span,
    pub it: T,
}

pub enum Item<'a> {
    Statement(Spanned<Statement<'a>>),
    Kernel(Spanned<Atom<'a>>, Vec<Spanned<Statement<'a>>>),
}

pub enum Statement<'a> {
    Label(Spanned<Atom<'a>>),
    Instruction(Instruction<'a>),
    Directive(Directive<'a>),
    Declaration(Box<Declaration<'a>>),
}

pub struct Instruction<'a> {
    pub guard: Option<Spanned<Operand<'a>>>,
    pub mnemonic: Spanned<&'a str>,
    pub operands: Vec<Spanned<Operand<'a>>>,
}

pub struct Directive<'a> {
    pub name: Spanned<&'a str>,
    pub arguments: Vec<Spanned<Sum<'a>>>,
}

/// `.space .ty name[count] @ address = { values }`.
pub struct Declaration<'a> {
    pub space: Spanned<&'a str>,
    pub ty: Spanned<&'a str>,
    pub name: Spanned<Atom<'a>>,
    /// `Some(None)` for empty brackets.
    pub count: Option<Option<Spanned<Sum<'a>>>>,
    pub address: Option<Spanned<Sum<'a>>>,
    pub values: Option<Vec<Spanned<Sum<'a>>>>,
}

pub struct Operand<'a> {
    /// The minus of `-R1` or `-1` is not here, but in the sum.
    pub sign: Option<Sign>,
    pub absolute: bool,
    pub value: Value<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Minus,
    Not,
}

pub enum Value<'a> {
    Sum(Sum<'a>),
    Address(Sum<'a>),
    /// `c[bank][offset]`, or `c[offset]` where a name in the offset tells the bank.
    Constant {
        letter: Spanned<&'a str>,
        bank: Option<Sum<'a>>,
        offset: Sum<'a>,
    },
}

/// At least one term.
pub type Sum<'a> = Vec<Term<'a>>;

#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub minus: bool,
    pub atom: Spanned<Atom<'a>>,
}

#[derive(Clone, Copy)]
pub enum Atom<'a> {
    Word(&'a str),
    /// With its quotes and escapes.
    Quoted(&'a str),
    Integer(&'a str),
    Float(&'a str),
}

pub fn span_of(sum: &[Term]) -> Span {
    Span { start: sum[0].atom.span.start, end: sum[sum.len() - 1].atom.span.end }
}
