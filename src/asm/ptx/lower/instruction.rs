//! Checks one PTX instruction against its form, resolves its operands, and hands it to its family.

use std::ops::Deref;

use smallvec::SmallVec;

use super::{
    Outcome,
    builder::{Builder, op},
    form::Spelling,
    operand::{Held, Want},
    place::{Place, carrying},
    table::{Dialect, Family, Form, Formal, Kind, machine_modifiers},
};
use crate::{
    asm::ptx::syntax::{
        ast,
        ast::{Expression, Term},
    },
    isa::{Guard, Instruction, Modifier, Modifiers, Opcode, Operand, Type, address::Space},
};

/// An instruction that fits a form. Its operands go by their names in the table.
pub struct Checked<'a> {
    spelling: Spelling<'a>,
    /// The machine modifiers that its own stand for.
    pub carried: Modifiers,
    pub syntax: &'a ast::Instruction<'a>,
    arguments: SmallVec<[Argument<'a>; 5]>,
}

struct Argument<'a> {
    formal: &'static Formal,
    expression: &'a Expression<'a>,
    values: SmallVec<[Operand; 1]>,
    /// Whether each register is exactly as wide as its type.
    is_exact: bool,
    place: Option<Place>,
}

/// A result that is computed in a word and then extended into a wider register.
struct Extension {
    to: Operand,
    from: Operand,
    signed: bool,
}

impl<'a> Deref for Checked<'a> {
    type Target = Spelling<'a>;

    fn deref(&self) -> &Spelling<'a> {
        &self.spelling
    }
}

impl<'a> Checked<'a> {
    fn argument(&self, name: &str) -> Option<&Argument<'a>> {
        self.arguments.iter().find(|argument| argument.formal.name == name)
    }

    fn required(&self, name: &str) -> &Argument<'a> {
        self.argument(name).expect("a family names only operands that its forms require")
    }

    pub fn optional(&self, name: &str) -> Option<Operand> {
        self.argument(name).map(|argument| argument.values[0])
    }

    pub fn get(&self, name: &str) -> Operand {
        self.required(name).values[0]
    }

    pub fn elements(&self, name: &str) -> &[Operand] {
        self.argument(name).map_or(&[], |argument| &argument.values)
    }

    pub fn is_exact(&self, name: &str) -> bool {
        self.required(name).is_exact
    }

    pub fn place(&self, name: &str) -> Place {
        self.required(name).place.expect("a family takes as a place only what its forms call an address")
    }

    pub fn written(&self, name: &str) -> &'a Expression<'a> {
        self.required(name).expression
    }

    pub fn written_if_any(&self, name: &str) -> Option<&'a Expression<'a>> {
        self.argument(name).map(|argument| argument.expression)
    }

    /// A machine instruction with those of this one's modifiers that it has.
    pub fn op(&self, opcode: Opcode, types: &[Type], sources: &[Operand]) -> Instruction {
        carrying(op(opcode, types, sources), self.carried)
    }

    /// The machine instruction that takes the same types and operands.
    pub fn as_machine(&self, opcode: Opcode) -> Instruction {
        let definition = opcode.definition();
        let operands = |results| {
            self.arguments
                .iter()
                .filter(move |it| it.formal.is_result == results)
                .flat_map(|it| it.values.iter().copied())
        };
        let sources: SmallVec<[Operand; 4]> = operands(false).take(definition.sources.len()).collect();
        let required = definition.results.iter().filter(|formal| !formal.optional).count();
        let results = operands(true).chain([Operand::DISCARD]).take(required).collect();
        Instruction { results, ..self.op(opcode, &self.types[..definition.types.into()], &sources) }
    }
}

impl Spelling<'_> {
    pub fn ty(&self) -> Type {
        self.types.first().copied().unwrap_or(Type::B32)
    }

    /// The state space that it names.
    pub fn space(&self) -> Space {
        let named = self.modifiers.iter().find_map(|word| match word.text.split("::").next()? {
            "global" => Some(Space::Global),
            "shared" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "const" => Some(Space::Const),
            "param" => Some(Space::Param),
            _ => None,
        });
        named.unwrap_or(Space::Generic)
    }

    pub fn lanes(&self) -> usize {
        self.which(&["v2", "v4", "v8"]).and_then(|vector| vector[1..].parse().ok()).unwrap_or(1)
    }
}

impl<'a> Builder<'a, '_> {
    #[inline(never)] // Blocks recurse through the caller, whose frame should stay small.
    pub fn instruction(&mut self, syntax: &'a ast::Instruction<'a>) -> Outcome {
        let spelling = Spelling::of(syntax);
        let (family, form) = spelling.find(self.source, self.module.dialect)?;
        if let Some(written) = &syntax.guard {
            let guard = self.value(written, Type::Pred)?;
            let pred = guard.pred().ok_or_else(|| self.source.error(written.span, "a guard is a `.pred` register"))?;
            self.guard = Some(Guard { pred, negated: guard.negated });
        }
        let mut extensions = Vec::new();
        let bound = spelling.bind(self.source, form, &syntax.operands)?.into_iter();
        let arguments = bound.map(|(formal, written)| {
            self.check_manner(&spelling, form, formal, written)?;
            self.argument(&spelling, formal, written, &mut extensions)
        });
        let arguments = arguments.collect::<Outcome<_>>()?;
        let checked = Checked { carried: self.carried(&spelling), spelling, syntax, arguments };

        match (form.machine, family) {
            (Some((opcode, modifiers)), _) => self.emit(carrying(checked.as_machine(opcode), modifiers)),
            (None, Family::Integer) => self.integer(&checked),
            (None, Family::Bits) => self.bits(&checked),
            (None, Family::Float) => self.float(&checked),
            (None, Family::Compare) => self.comparison(&checked)?,
            (None, Family::Moves) => self.moves(&checked)?,
            (None, Family::Memory) => self.memory(&checked)?,
            (None, Family::Sync) => self.synchronisation(&checked)?,
            (None, Family::Control) => self.control(&checked)?,
            (None, Family::Matrix) => self.matrix(&checked)?,
            (None, Family::Video) => self.video(&checked)?,
        }
        for Extension { to, from, signed } in extensions {
            let types = if signed { [Type::S64, Type::S32] } else { [Type::U64, Type::U32] };
            self.assign(to, op(Opcode::I2i, &types, &[from]));
        }
        Ok(())
    }

    fn carried(&self, spelling: &Spelling) -> Modifiers {
        let written = spelling.modifiers.iter().flat_map(|word| machine_modifiers(word.text).iter());
        let Dialect { target, version } = self.module.dialect;
        let is_single = |&ty: &Type| ty == Type::F32 || ty == Type::F64 && self.module.demotes_doubles;
        // The first GPUs have no single-precision subnormals, so code for them flushes without saying so.
        let flushes = target < 20 && spelling.types.iter().any(is_single);
        let modifiers: Modifiers = written.chain(flushes.then_some(Modifier::Ftz)).collect();
        // An erratum of PTX up to 1.4, which `ptxas` keeps.
        let never_flushes =
            version <= (1, 4) && spelling.opcode == "cvt" && spelling.types.iter().any(|ty| ty.bits() == 64);
        if never_flushes { modifiers.without(Modifier::Ftz) } else { modifiers }
    }

    /// Refuses a way of writing an operand that only other instructions allow.
    fn check_manner(&self, spelling: &Spelling, form: &Form, formal: &Formal, written: &Expression) -> Outcome {
        let (opcode, bounds) = (spelling.opcode, &formal.bounds);
        let discards =
            ["atom", "lop3", "mbarrier", "setp"].contains(&opcode) || form.operands.iter().any(|it| it.after_bar);
        let takes_braces =
            ["cvt", "mbarrier"].contains(&opcode) || spelling.types.iter().any(|ty| ty.name().starts_with("bf"));
        let message = match (&written.term, formal.kind) {
            (Term::Sink, _) if formal.is_result && !discards => format!("`{opcode}` cannot discard its result"),
            (Term::Braces(_), Kind::Value(..)) if !takes_braces => format!("`{opcode}` takes no braces here"),
            (Term::Constant(constant), _) if constant.integer().is_some_and(|value| !bounds.contains(&value)) => {
                match (bounds.start(), bounds.end()) {
                    (least, most) if least == most => format!("`{}` must be {least}", formal.name),
                    (least, most) => format!("`{}` must be from {least} to {most}", formal.name),
                }
            }
            _ => return Ok(()),
        };
        Err(self.source.error(written.span, message))
    }

    fn argument(
        &mut self,
        spelling: &Spelling,
        formal: &'static Formal,
        expression: &'a Expression<'a>,
        extensions: &mut Vec<Extension>,
    ) -> Outcome<Argument<'a>> {
        let mut argument = Argument { formal, expression, values: SmallVec::new(), is_exact: true, place: None };
        let (typing, may_be_wider, count) = match formal.kind {
            Kind::Value(typing, wider) => (typing, wider, None),
            Kind::Vector(typing, wider) => (typing, wider, Some(spelling.lanes())),
            Kind::Constant => {
                argument.values.push(Operand::imm(self.whole_constant(expression)?));
                return Ok(argument);
            }
            Kind::Address(space) => {
                argument.place = Some(self.place_at(expression, space.unwrap_or(spelling.space()))?);
                return Ok(argument);
            }
            Kind::Other => return Ok(argument),
        };
        let want = Want { ty: typing.of(&spelling.types), may_be_wider, is_result: formal.is_result };
        let reads_specials = !formal.is_result
            && match spelling.opcode {
                "cvt" => !spelling.has("pack") && !spelling.ty().is_float(),
                opcode => opcode == "mov",
            };
        if let Some(special) = self.special_in(expression).filter(|_| reads_specials) {
            match self.read_special_vector(special.name).filter(|_| count == Some(4) && want.ty.words() == 1) {
                Some(lanes) => argument.values.extend(lanes),
                None if count.is_none() => argument.values.push(self.read_special(&special, want, expression.span)?),
                None => return Err(self.source.error(expression.span, "this special register is not such a vector")),
            }
            return Ok(argument);
        }
        let elements = match count {
            Some(count) => self.vector(expression, count, want)?,
            None => [self.scalar(expression, want)?].into_iter().collect(),
        };
        argument.is_exact = elements.iter().all(|held| held.ty.bits() == want.ty.bits());
        for held in elements {
            let keeps_sink = count.is_some() || formal.after_bar;
            argument.values.push(self.fit(held, want, keeps_sink, extensions));
        }
        Ok(argument)
    }

    /// The operand that has exactly the words of the wanted type.
    fn fit(&mut self, held: Held, want: Want, keeps_sink: bool, extensions: &mut Vec<Extension>) -> Operand {
        if held.operand == Operand::DISCARD && !keeps_sink {
            return self.temporary(want.ty);
        }
        if want.is_result && held.ty.words() > want.ty.words() {
            let from = self.temporary(want.ty);
            extensions.push(Extension { to: held.operand, from, signed: want.ty.is_signed() });
            return from;
        }
        held.low(want.ty)
    }
}
