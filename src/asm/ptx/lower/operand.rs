//! Registers and constants as operands: looking them up, numbering them, and checking their types.

use smallvec::SmallVec;

use super::{
    Outcome,
    builder::{Builder, op, part},
    scope::{Label, Symbol},
    special, variable,
};
use crate::{
    asm::ptx::syntax::{
        Constant,
        ast::{Expression, Reference, Term},
    },
    diagnostic::{Diagnostic, Span},
    isa::{NamedRegister, Opcode, Operand, Pred, Reg, Type},
};

const LANE_NAMES: [[&str; 4]; 2] = [["x", "y", "z", "w"], ["r", "g", "b", "a"]];

/// A value, and the type of the register that holds it.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub operand: Operand,
    pub ty: Type,
}

pub type Elements = SmallVec<[Held; 4]>;

/// What an operand has to be.
#[derive(Clone, Copy)]
pub struct Want {
    pub ty: Type,
    pub may_be_wider: bool,
    pub is_result: bool,
}

impl Want {
    pub fn source(ty: Type) -> Self {
        Self { ty, may_be_wider: false, is_result: false }
    }

    pub fn result(ty: Type) -> Self {
        Self { is_result: true, ..Self::source(ty) }
    }

    fn admits(self, held: Type) -> bool {
        let ty = self.ty;
        if ty == Type::Pred || held == Type::Pred {
            return ty == held;
        }
        let both_floats = ty.is_float() && held.is_float();
        let kinds_agree = ty == held || ty.is_untyped() || held.is_untyped() || !(ty.is_float() || held.is_float());
        let wider = self.may_be_wider && !both_floats && (ty.bits()..=64).contains(&held.bits());
        kinds_agree && (held.bits() == ty.bits() || wider)
    }
}

pub fn lane_named(selector: &str) -> Option<usize> {
    LANE_NAMES.iter().find_map(|names| names.iter().position(|&name| name == selector))
}

/// A constant as an operand. Unlike an initialiser, it is not converted to fit an untyped place.
fn immediate(constant: Constant, ty: Type) -> Result<u64, String> {
    match (constant, ty) {
        (Constant::Double(_), Type::B32) => Err("a `.b32` takes a float as its bits, as in `0f3F800000`".into()),
        (Constant::Single(_), Type::B64) => Err("a `.b64` takes a float of 64 bits".into()),
        // `ptxas` pads these bits with zeros, and does not widen the number.
        (Constant::Single(bits), Type::F64) => Ok(bits.into()),
        _ => variable::bits(constant, ty),
    }
}

pub fn lane_of(ty: Type, first: u32, lane: u32) -> Held {
    let operand = match ty {
        Type::Pred => Pred(first).into(),
        _ => Reg::new(first + lane * u32::from(ty.words()), ty.words()).into(),
    };
    Held { operand, ty }
}

impl<'a> Builder<'a, '_> {
    pub fn find(&self, name: &str) -> Option<Symbol<'a>> {
        self.activation.scopes.iter().rev().chain([&self.module.scope]).find_map(|scope| scope.get(name))
    }

    pub fn lookup(&self, name: &str, span: Span) -> Outcome<Symbol<'a>> {
        let local = self.activation.scopes.iter().rev().find_map(|scope| scope.get(name));
        match local.map_or_else(|| self.module.visible_at(name, span), |symbol| Ok(Some(symbol)))? {
            Some(Symbol::Unsupported(feature)) => Err(self.source.unsupported(span, feature)),
            Some(symbol) => Ok(symbol),
            None => Err(self.undeclared(name, span)),
        }
    }

    fn undeclared(&self, name: &str, span: Span) -> Diagnostic {
        if special::is_special(name) {
            let error = self
                .source
                .error(span, format!("only `mov` and an integer `cvt` can read `{name}`, and nothing can write it"));
            return error.help("move it to a register first");
        }
        let error = self.source.error(span, format!("`{name}` is not declared"));
        if let Some(special) = special::for_cuda_name(name) {
            let selector = self.source.text(span).split_once(name).map_or("", |(_, after)| after);
            return error.help(format!("PTX calls it `{special}{selector}`"));
        }
        let scopes = || self.activation.scopes.iter().rev().chain([&self.module.scope]);
        match scopes().find_map(|scope| scope.ranges_around(name).next()) {
            Some((_, declaration, count, _)) => {
                let (prefix, last) = (self.source.text(declaration), count.saturating_sub(1));
                error.at(self.source.file, declaration, format!("this declares `{prefix}0` to `{prefix}{last}`"))
            }
            None => error.suggest(name, scopes().flat_map(|scope| scope.names()).chain(special::names())),
        }
    }

    pub fn label_named(&self, name: &str, span: Span) -> Outcome<Label> {
        match self.find(name) {
            Some(Symbol::Label(label)) => Ok(label),
            Some(_) => Err(self.source.error(span, format!("`{name}` is not a label"))),
            None => {
                let known = self.activation.scopes.iter().flat_map(|scope| scope.names());
                let labels = known.filter(|it| matches!(self.find(it), Some(Symbol::Label(_))));
                Err(self.source.error(span, format!("there is no label `{name}` in scope")).suggest(name, labels))
            }
        }
    }

    /// The lanes of a register, which gets its number when it is first used.
    pub fn register_lanes(&mut self, name: &'a str, span: Span) -> Outcome<Elements> {
        let Symbol::Register { ty, lanes, first } = self.lookup(name, span)? else {
            return Err(self.source.error(span, format!("`{name}` is not a register")));
        };
        let first = first.unwrap_or_else(|| self.first_use(name, ty, lanes));
        Ok((0..lanes.into()).map(|lane| lane_of(ty, first, lane)).collect())
    }

    fn first_use(&mut self, name: &'a str, ty: Type, lanes: u8) -> u32 {
        let mut scopes = self.activation.scopes.iter().enumerate().rev();
        let Some((depth, span)) = scopes.find_map(|(depth, scope)| Some((depth, scope.declaration(name)?.1))) else {
            return self.module_register(name, ty, lanes);
        };
        let first = self.number(name, ty, lanes);
        self.activation.scopes[depth].replace(name, span, Symbol::Register { ty, lanes, first: Some(first) });
        first
    }

    pub fn number(&mut self, name: &'a str, ty: Type, lanes: u8) -> u32 {
        let words = u32::from(ty.words());
        let first =
            if ty == Type::Pred { self.new_predicate().0 } else { self.reserve(words * u32::from(lanes), words) };
        for lane in (0..lanes).filter(|_| !self.is_checking) {
            let mut name = if lanes > 1 { format!("{name}.{}", LANE_NAMES[0][lane as usize]) } else { name.to_owned() };
            if self.activation.is_inlined {
                name = format!("{}::{name}", self.module.functions[self.activation.function].syntax.name.text);
            }
            let (routine, value) = (self.kernel.routines.len(), lane_of(ty, first, lane.into()).operand.value);
            self.kernel.named_registers.push(NamedRegister { name, ty, routine, value });
        }
        first
    }

    /// A scalar register, or one lane of a vector.
    pub fn register(&mut self, reference: &Reference<'a>, span: Span) -> Outcome<Held> {
        let (name, lanes) = (reference.name, self.register_lanes(reference.name, span)?);
        let message = match (reference.selector, lanes.as_slice()) {
            (None, [only]) => return Ok(*only),
            (None, _) => format!("`{name}` is a vector; name one element, as in `{name}.x`"),
            (Some(selector), _) => match lane_named(selector).and_then(|lane| lanes.get(lane)) {
                Some(held) if lanes.len() > 1 => return Ok(*held),
                _ => format!("`{name}` has no element `.{selector}`"),
            },
        };
        Err(self.source.error(span, message))
    }

    pub fn check_type(&self, held: Held, want: Want, span: Span) -> Outcome<Held> {
        if want.admits(held.ty) {
            return Ok(held);
        }
        let (name, has, wanted) = (self.source.text(span), held.ty, want.ty);
        let predicate = has == Type::Pred || wanted == Type::Pred;
        let message = match has.bits() {
            bits if bits != wanted.bits() && !predicate => {
                format!("`{name}` is {bits} bits wide, expected {}", wanted.bits())
            }
            _ => format!("`{name}` is a `.{}` register, expected `.{}`", has.name(), wanted.name()),
        };
        let error = self.source.error(span, message);
        Err(if predicate {
            error
        } else {
            error.help("`cvt` converts a value, and `mov.b32` or `mov.b64` keeps its bits")
        })
    }

    /// A register or a constant. A result may be `_`.
    pub fn scalar(&mut self, expression: &Expression<'a>, want: Want) -> Outcome<Held> {
        let (expression, ty) = (expression.unwrapped(), want.ty);
        let error = |message: &str| Err(self.source.error(expression.span, message));
        match &expression.term {
            Term::Sink if want.is_result => Ok(Held { operand: Operand::DISCARD, ty }),
            Term::Constant(constant) if !want.is_result => match immediate(*constant, ty) {
                Ok(bits) => Ok(Held { operand: Operand::imm(bits), ty }),
                Err(message) => error(&message),
            },
            Term::Reference(reference) => match self.lookup(reference.name, expression.span)? {
                Symbol::Register { .. } => self.register_operand(reference, expression.span, want),
                _ if want.is_result => error(&format!("`{}` is not a register", reference.name)),
                Symbol::Variable { .. } if reference.offset == 0 => {
                    let name = reference.name;
                    let help = format!("`ld` reads the value at `[{name}]`, and `mov` takes the address");
                    error(&format!("`{name}` is a variable in memory, not a register")).map_err(|it| it.help(help))
                }
                _ => Ok(Held { operand: self.address_value(expression, ty)?, ty }),
            },
            Term::Brackets(_) => {
                error("only loads, stores and atomics take an address; load the value into a register")
            }
            _ if want.is_result => error("a register belongs here").map_err(|it| it.help("the result comes first")),
            _ => error("a register or a constant belongs here"),
        }
    }

    fn register_operand(&mut self, reference: &Reference<'a>, span: Span, want: Want) -> Outcome<Held> {
        let held = self.register(reference, span)?;
        let held = self.check_type(held, want, span)?;
        let inverts = reference.inverted && want.ty == Type::Pred && !want.is_result;
        let takes_offset = !want.is_result && !want.ty.is_float() && (8..=64).contains(&held.ty.bits());
        let is_bare = Reference { inverted: reference.inverted && !inverts, ..*reference }.is_bare();
        if !is_bare || reference.offset != 0 && !takes_offset {
            return Err(self.source.error(span, "an operator cannot be applied to a register here"));
        }
        if reference.offset != 0 {
            let ty = if held.ty.words() == 2 { Type::U64 } else { Type::U32 };
            let offset = part(Operand::imm(reference.offset as u64), 0, ty.words());
            return Ok(Held { operand: self.compute(op(Opcode::Iadd, &[ty], &[held.operand, offset])), ..held });
        }
        Ok(Held { operand: Operand { negated: inverts, ..held.operand }, ..held })
    }

    /// A source of exactly this type.
    pub fn value(&mut self, expression: &Expression<'a>, ty: Type) -> Outcome<Operand> {
        Ok(self.scalar(expression, Want::source(ty))?.operand)
    }

    /// `count` scalars in braces, or a vector register.
    pub fn vector(&mut self, expression: &Expression<'a>, count: usize, want: Want) -> Outcome<Elements> {
        let elements: Elements = match (&expression.term, expression.word()) {
            (Term::Braces(list), _) => {
                let has_register = list.iter().any(|it| matches!(it.term, Term::Reference(_)));
                list.iter().map(|it| self.element(it, want, has_register)).collect::<Outcome<_>>()?
            }
            (_, Some(word)) if count > 1 => {
                let lanes = self.register_lanes(word.text, word.span)?;
                lanes.into_iter().map(|held| self.check_type(held, want, word.span)).collect::<Outcome<_>>()?
            }
            _ => [self.scalar(expression, want)?].into_iter().collect(),
        };
        if elements.len() != count {
            let message =
                format!("expected {count} element{}, not {}", if count == 1 { "" } else { "s" }, elements.len());
            return Err(self.source.error(expression.span, message));
        }
        Ok(elements)
    }

    /// Beside a register in braces, `ptxas` takes a float constant for an integer: its bits, cut or padded to fit.
    fn element(&mut self, expression: &Expression<'a>, want: Want, has_register: bool) -> Outcome<Held> {
        let takes_bits = has_register && !want.is_result && !want.ty.is_float() && want.ty.bits() >= 32;
        let bits = match expression.term {
            Term::Constant(Constant::Double(value)) if takes_bits => value.to_bits(),
            Term::Constant(Constant::Single(bits)) if takes_bits => bits.into(),
            _ => return self.scalar_or_special(expression, want),
        };
        Ok(Held { operand: part(Operand::imm(bits), 0, want.ty.words()), ty: want.ty })
    }

    pub fn whole_constant(&self, expression: &Expression) -> Outcome<u64> {
        let value = match expression.unwrapped().term {
            Term::Constant(constant) => constant.integer(),
            _ => None,
        };
        value.ok_or_else(|| self.source.error(expression.span, "a whole constant belongs here"))
    }
}

impl Held {
    /// The words that a value of `ty` takes of the register.
    pub fn low(self, ty: Type) -> Operand {
        part(self.operand, 0, ty.words())
    }
}
