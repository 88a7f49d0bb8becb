//! The names of parameters, variables and functions, and sums of them and numbers.

use std::collections::BTreeMap;

use super::{
    ast::{Atom, Spanned, Sum, Term},
    mistake::{Mistake, Result},
};
use crate::{
    diagnostic::Span,
    isa::{
        address::{self, Space},
        is_reserved,
    },
};

#[derive(Clone, Copy)]
pub struct Symbol {
    /// `None` for a function.
    pub space: Option<Space>,
    pub address: u64,
    pub bytes: u64,
}

/// A sum's value, and the last name that was added in.
pub struct Evaluated {
    pub value: i128,
    pub symbol: Option<Symbol>,
}

pub struct Scope<'a> {
    /// `None` where several things have the name, as PTX's nested scopes allow.
    symbols: BTreeMap<String, Option<Symbol>>,
    outer: Option<&'a Scope<'a>>,
}

impl Scope<'_> {
    pub fn module() -> Self {
        Self { symbols: BTreeMap::new(), outer: None }
    }

    /// A kernel's scope. It starts with the launch's shape, which lies before the parameters and is read as they are.
    pub fn kernel(&self) -> Scope<'_> {
        let extents = [("ntid", address::BLOCK_EXTENT), ("nctaid", address::GRID_EXTENT)].into_iter();
        let words = extents
            .flat_map(|(name, start)| {
                (0..).zip(['x', 'y', 'z']).map(move |(n, axis)| (format!("{name}.{axis}"), start + 4 * n))
            })
            .chain([("dynamic_smem_size".into(), address::DYNAMIC_SHARED_BYTES)]);
        let symbol = |offset: u32| Symbol { space: Some(Space::Param), address: offset.into(), bytes: 4 };
        Scope { symbols: words.map(|(name, offset)| (name, Some(symbol(offset)))).collect(), outer: Some(self) }
    }

    /// Says whether the name is new.
    pub fn define(&mut self, name: &str, symbol: Symbol) -> bool {
        self.symbols.entry(name.into()).and_modify(|known| *known = None).or_insert(Some(symbol)).is_some()
    }

    pub fn evaluate(&self, sum: &[Term]) -> Result<Evaluated> {
        let mut total = Evaluated { value: 0, symbol: None };
        for &Term { minus, atom } in sum {
            let value = match atom.it {
                Atom::Integer(literal) => integer(literal, atom.span)?,
                Atom::Word("RZ") => 0,
                Atom::Float(_) => return Err(Mistake::new(atom.span, "expected a whole number")),
                Atom::Word(word) if is_reserved(word) => {
                    return Err(Mistake::new(atom.span, format!("`{word}` cannot be part of a sum")));
                }
                Atom::Word(_) | Atom::Quoted(_) => total.symbol.insert(self.look_up(atom)?).address,
            };
            total.value += if minus { -i128::from(value) } else { value.into() };
        }
        Ok(total)
    }

    fn look_up(&self, atom: Spanned<Atom>) -> Result<Symbol> {
        let name = atom.name()?;
        let scopes = || std::iter::successors(Some(self), |scope| scope.outer);
        match scopes().find_map(|scope| scope.symbols.get(&name)) {
            Some(&Some(symbol)) => Ok(symbol),
            Some(None) => Err(Mistake::new(atom.span, format!("several things are called `{name}`"))),
            None => {
                let capitals = Some(name.to_uppercase()).filter(|capitals| is_reserved(capitals));
                let known = scopes().flat_map(|scope| scope.symbols.keys()).chain(&capitals);
                let mistake = Mistake::new(atom.span, format!("`{name}` is not declared"));
                Err(match name.split_once('.') {
                    Some(("threadIdx", axis)) => mistake.help(format!("`S2R` reads `SR_TID.{}`", axis.to_uppercase())),
                    Some(("blockIdx", axis)) => mistake.help(format!("`S2R` reads `SR_CTAID.{}`", axis.to_uppercase())),
                    Some(("blockDim", axis)) => mistake.help(format!("write `ntid.{axis}`")),
                    Some(("gridDim", axis)) => mistake.help(format!("write `nctaid.{axis}`")),
                    _ => mistake.suggest(&name, known),
                })
            }
        }
    }
}

impl Spanned<Atom<'_>> {
    pub fn name(self) -> Result<String> {
        match self.it {
            Atom::Word(word) if is_reserved(word) => {
                Err(Mistake::new(self.span, format!("`{word}` is reserved"))
                    .help(format!("as a name, write `\"{word}\"`")))
            }
            Atom::Word(word) => Ok(word.into()),
            Atom::Quoted(quoted) => serde_json::from_str(quoted)
                .map_err(|_| Mistake::new(self.span, "this has an unknown escape").help("escapes are as in JSON")),
            Atom::Integer(_) | Atom::Float(_) => Err(Mistake::new(self.span, "expected a name")),
        }
    }
}

pub fn name_of(argument: &Spanned<Sum>) -> Result<String> {
    match argument.it[..] {
        [Term { minus: false, atom }] => atom.name(),
        _ => Err(Mistake::new(argument.span, "expected a name")),
    }
}

/// The digits and the radix of an integer literal.
pub fn digits(literal: &str) -> (&str, u32) {
    match literal.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (literal, 10),
    }
}

fn integer(literal: &str, span: Span) -> Result<u64> {
    let (digits, radix) = digits(literal);
    u64::from_str_radix(digits, radix).map_err(|_| Mistake::new(span, "this number does not fit in 64 bits"))
}
