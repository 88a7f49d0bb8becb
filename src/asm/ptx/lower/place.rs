//! Where data lies: address operands, the addresses of variables, and loads and stores to either.

use super::{
    Outcome,
    builder::{Builder, op, part, raw},
    instruction::Checked,
    module::function_address,
    scope::{Home, Symbol},
};
use crate::{
    asm::ptx::syntax::ast::{Expression, Reference, Term},
    diagnostic::Span,
    isa::{
        Address, Instruction, Modifier, Modifiers, Opcode, Operand, Reg, SharedReference, Special, Type, Value,
        address::Space,
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// `frame` is the modifier that makes a local address count from a frame.
    Memory { space: Space, address: Address, frame: Option<Modifier> },
    /// A `.param` variable of so many bytes that is held in registers from `first` on, and an offset into it.
    Registers { first: u32, bytes: u32, offset: i64 },
}

impl Place {
    pub fn fixed(space: Space, offset: u64, frame: Option<Modifier>) -> Self {
        Self::Memory { space, address: Address { base: None, offset: offset as i64 }, frame }
    }

    pub fn plus(mut self, bytes: i64) -> Self {
        let (Self::Memory { address: Address { offset, .. }, .. } | Self::Registers { offset, .. }) = &mut self;
        *offset = offset.wrapping_add(bytes);
        self
    }

    pub fn space(self) -> Space {
        match self {
            Self::Memory { space, .. } => space,
            Self::Registers { .. } => Space::Param,
        }
    }

    /// Its address; only instructions that can name `.param` see a place that has none.
    pub fn address(self) -> Address {
        match self {
            Self::Memory { address, .. } => address,
            Self::Registers { offset, .. } => Address { base: None, offset },
        }
    }
}

/// The type under which so many bytes are loaded and stored.
pub fn memory_type(bytes: u32, signed: bool) -> Type {
    match (bytes, signed) {
        (1, false) => Type::U8,
        (1, true) => Type::S8,
        (2, false) => Type::U16,
        (2, true) => Type::S16,
        (4, _) => Type::B32,
        (8, _) => Type::B64,
        _ => Type::B128,
    }
}

/// Adds those of `modifiers` that the instruction's opcode has.
pub fn carrying(instruction: Instruction, modifiers: Modifiers) -> Instruction {
    let allowed = instruction.opcode.definition().modifiers;
    modifiers.iter().filter(|&it| allowed.has(it)).fold(instruction, Instruction::with)
}

impl<'a> Builder<'a, '_> {
    /// An operand in brackets, for an access to `space`.
    pub fn place_at(&mut self, expression: &Expression<'a>, space: Space) -> Outcome<Place> {
        let (inner, span) = match &expression.term {
            Term::Brackets(inner) if inner.len() == 1 => (inner[0].unwrapped(), inner[0].span),
            Term::Element(..) => (expression, expression.span),
            _ => {
                let error = self.source.error(expression.span, "an address in brackets belongs here");
                return Err(
                    error.help(format!("write `[{}]`", self.source.text(expression.span).trim_matches(['[', ']'])))
                );
            }
        };
        match &inner.term {
            Term::Constant(_) if space == Space::Local => Ok(Place::fixed(space, self.whole_constant(inner)?, None)),
            Term::Constant(_) => {
                let error = self.source.error(span, "only an address in local memory can be a bare number");
                Err(error.help("name a variable, or move the number to a register"))
            }
            Term::Reference(it) if it.is_bare() && matches!(self.lookup(it.name, span)?, Symbol::Register { .. }) => {
                let space = self.accessed(space);
                let address = Address { base: Some(self.base_register(it, span, space)?), offset: it.offset };
                let space = if self.module.pointer_bias(space) != 0 { Space::Generic } else { space };
                Ok(Place::Memory { space, address, frame: None })
            }
            _ => {
                let (declared, place) = self.variable_place(inner, space != Space::Param)?;
                let is_implied = space == Space::Generic && !matches!(declared, Space::Const | Space::Param);
                if space != declared && !is_implied {
                    let (name, has, wanted) = (self.source.text(span), declared.name(), space.name());
                    return Err(self
                        .source
                        .error(span, format!("`{name}` is in {has} memory, not in {wanted} memory")));
                }
                Ok(place)
            }
        }
    }

    /// Outside a kernel, the address of a parameter is that of its copy in local memory.
    pub fn accessed(&self, space: Space) -> Space {
        if space == Space::Param && !self.in_kernel() { Space::Local } else { space }
    }

    fn base_register(&mut self, reference: &Reference<'a>, span: Span, space: Space) -> Outcome<Reg> {
        let held = self.register(reference, span)?;
        let spans_all = matches!(space, Space::Global | Space::Generic);
        self.module.has_short_addresses |= spans_all && held.ty.bits() == 32;
        match held.operand.reg().filter(|_| !held.ty.is_float() && (8..=64).contains(&held.ty.bits())) {
            Some(reg) if spans_all && held.ty.bits() >= self.module.address_bits() => Ok(reg),
            Some(reg) if self.module.pointer_bias(space) != 0 && held.ty.bits() >= 32 => Ok(reg),
            Some(reg) if !spans_all && held.ty.bits() >= 32 => Ok(reg.part(0, 1)),
            Some(reg) if !spans_all => {
                let word = self.temporary(Type::U32);
                self.extract(word, reg.into(), 0, held.ty);
                Ok(word.reg().unwrap_or(reg))
            }
            _ => {
                let bits = if spans_all && self.module.address_size == Some(64) { "64" } else { "32 or 64" };
                let (name, ty, space) = (reference.name, held.ty.name(), space.name());
                Err(self.source.error(
                    span,
                    format!("`{name}` is a `.{ty}` register, but a {space} address is an integer of {bits} bits"),
                ))
            }
        }
    }

    /// The declared space and the place of `name`, `name+offset` or `name[index]`.
    pub fn variable_place(&mut self, expression: &Expression<'a>, needs_address: bool) -> Outcome<(Space, Place)> {
        let span = expression.span;
        let (name, offset, index) = match &expression.term {
            Term::Reference(it) if it.is_bare() && it.selector.is_none() => (it.name, it.offset, None),
            Term::Element(name, index) => (name.text, 0, Some(index.unwrapped())),
            _ => return Err(self.source.error(span, "an address is a register or a variable, plus a constant")),
        };
        let Symbol::Variable { home, element_bytes } = self.lookup(name, span)? else {
            return Err(self.source.error(span, format!("`{name}` is not a variable")));
        };
        let (space, place) = self.home_place(home, span, needs_address || index.is_some())?;
        if space == Space::Shared {
            let variable = place.address().offset as u64;
            self.kernel.shared_references.push(SharedReference { statement: self.origin.span, variable });
        }
        let place = match index {
            Some(index) => self.element_place(place, index, element_bytes)?,
            None => place.plus(offset),
        };
        Ok((space, place))
    }

    /// Asking for it has the variable laid out in the kernel.
    pub fn static_address(&mut self, index: usize) -> u64 {
        self.uses.statics.insert(index);
        self.layout.get(&index).copied().unwrap_or(self.module.statics[index].variable.address)
    }

    pub fn home_place(&mut self, home: Home, span: Span, needs_address: bool) -> Outcome<(Space, Place)> {
        Ok(match home {
            Home::Static(index) => {
                let address = self.static_address(index);
                let (found, variable) = (&self.module.statics[index], &self.module.statics[index].variable);
                if found.is_external && variable.space != Space::Shared {
                    return Err(self
                        .source
                        .unrunnable(span, format!("`{}` is defined in another module", variable.name)));
                }
                (variable.space, Place::fixed(variable.space, address, None))
            }
            Home::Frame { offset, align } => (Space::Local, self.frame_place(offset, align)),
            Home::Launch { offset, .. } => (Space::Param, Place::fixed(Space::Param, offset.into(), None)),
            Home::Parcel(parcel, declaration) => match parcel.place {
                // It is in memory when the function is lowered for a kernel, so any address serves the check.
                Place::Registers { .. } if needs_address => {
                    self.module.addressed_parameters.insert(declaration);
                    (Space::Param, Place::fixed(Space::Local, 0, None))
                }
                place => (Space::Param, place),
            },
        })
    }

    pub fn frame_place(&mut self, offset: u32, align: u32) -> Place {
        let place = Place::fixed(Space::Local, offset.into(), (!self.in_kernel_frame()).then_some(Modifier::Frame));
        if align <= 16 || self.in_kernel_frame() {
            return place;
        }
        let furthest = self.address_of(place.plus(i64::from(align) - 16), Type::U32);
        let mask = Operand::imm(align.wrapping_neg().into());
        let base = self.compute(op(Opcode::Lop, &[Type::B32], &[furthest, mask]).with(Modifier::And)).reg();
        Place::Memory { space: Space::Local, address: Address { base, offset: 0 }, frame: None }
    }

    fn element_place(&mut self, array: Place, index: &Expression<'a>, element_bytes: u32) -> Outcome<Place> {
        let bytes = |elements: i64| elements.wrapping_mul(element_bytes.into());
        let Term::Reference(reference @ Reference { inverted: false, negated: false, .. }) = &index.term else {
            return Ok(array.plus(bytes(self.whole_constant(index)? as i64)));
        };
        let index = self.base_register(reference, index.span, Space::Shared)?.into();
        let start = self.address_of(array, Type::U32);
        let base = self.compute(op(Opcode::Imad, &[Type::U32], &[index, Operand::imm(element_bytes.into()), start]));
        let address = Address { base: base.reg(), offset: bytes(reference.offset) };
        Ok(Place::Memory { space: array.space(), address, frame: None })
    }

    /// The place that lies `count * bytes` further on.
    pub fn displace(&mut self, place: Place, count: Operand, bytes: Operand) -> Place {
        let pointer =
            if place.space() == Space::Global && self.module.address_bits() == 64 { Type::U64 } else { Type::U32 };
        let (base, offset) = match place.address() {
            Address { base: Some(base), offset } => (base.into(), offset),
            _ => {
                let address = self.address_of(place, pointer);
                (self.copy_of(pointer, address), 0)
            }
        };
        let sum = op(Opcode::Imad, &[Type::U32], &[count, bytes, base]);
        let sum =
            self.compute(if base.reg().is_some_and(|reg| reg.words == 2) { sum.with(Modifier::Wide) } else { sum });
        Place::Memory { space: place.space(), address: Address { base: sum.reg(), offset }, frame: None }
    }

    /// The address in shared memory of the operand `at`, for instructions that have no generic form.
    pub fn shared_address(&self, it: &Checked) -> Outcome<Operand> {
        let Address { base, offset } = it.place("at").address();
        let window = match it.place("at").space() {
            Space::Shared => 0,
            Space::Generic => Space::Shared.window() as i64,
            _ => return Err(self.source.error(it.written("at").span, "this must lie in shared memory")),
        };
        Ok(Address { base: base.map(|base| base.part(0, 1)), offset: offset.wrapping_sub(window) }.into())
    }

    /// A variable's address in its own space, as an integer of the type.
    pub fn address_of(&mut self, place: Place, ty: Type) -> Operand {
        let Address { base, offset } = place.address();
        let offset = Operand::imm(offset as u64);
        let base = match (place, base) {
            (Place::Memory { frame: Some(_), .. }, _) => {
                self.compute(op(Opcode::S2r, &[], &[Value::Special(Special::Frame).into()]))
            }
            (_, Some(base)) => base.into(),
            (_, None) => return part(offset, 0, ty.words()),
        };
        let word = self.compute(op(Opcode::Iadd, &[Type::U32], &[base, part(offset, 0, 1)]));
        if ty.words() == 2 { self.widen(word) } else { word }
    }

    /// The value of an operand that names a variable or a function.
    pub fn address_value(&mut self, expression: &Expression<'a>, ty: Type) -> Outcome<Operand> {
        if ty.is_float() || !(16..=64).contains(&ty.bits()) {
            let name = self.source.text(expression.span);
            let error =
                self.source.error(expression.span, format!("`{name}` is an address, expected `.{}`", ty.name()));
            return Err(error.help(format!("`ld` reads the value at `[{name}]`")));
        }
        if let Some(Symbol::Function(function)) = expression.word().and_then(|word| self.find(word.text)) {
            self.module.pointed_to.insert(function);
            return Ok(Operand::imm(function_address(function)));
        }
        let (_, place) = self.variable_place(expression, true)?;
        Ok(self.address_of(place.plus(self.module.pointer_bias(place.space()) as i64), ty))
    }

    /// Loads a [`memory_type`] from memory, or from the registers that stand for it.
    pub fn load(&mut self, place: Place, ty: Type, result: Operand, modifiers: Modifiers) {
        match place {
            Place::Memory { .. } => self.assign(result, load_instruction(place, ty, modifiers)),
            Place::Registers { first, offset, .. } => {
                let (word, within) = (first + offset as u32 / 4, offset as u32 % 4);
                match ty.words() {
                    1 => self.extract(result, Reg::new(word, 1).into(), within, ty),
                    words => self.copy_words(result, Reg::new(word, words).into(), words),
                }
            }
        }
    }

    pub fn store(&mut self, place: Place, ty: Type, value: Operand, modifiers: Modifiers) {
        match place {
            Place::Memory { space, address, frame } => {
                let opcode = match space {
                    Space::Global => Opcode::Stg,
                    Space::Shared => Opcode::Sts,
                    Space::Local => Opcode::Stl,
                    _ => Opcode::St,
                };
                let ty = memory_type(ty.bytes(), false);
                let value = if ty == Type::B128 && value.reg().is_none() { self.copy_of(ty, value) } else { value };
                let store = frame.into_iter().fold(op(opcode, &[ty], &[address.into(), value]), Instruction::with);
                self.emit(carrying(store, modifiers));
            }
            Place::Registers { first, bytes, offset } => {
                let words = Reg::new(first + offset as u32 / 4, ty.words()).into();
                if ty.bytes() >= bytes.min(4) {
                    return self.copy_words(words, value, ty.words());
                }
                let [start, length] = [offset as u64 % 4 * 8, ty.bits().into()].map(Operand::imm);
                self.assign(words, op(Opcode::Bfi, &[Type::B32], &[value, words, start, length]));
            }
        }
    }

    /// Copies in pairs where both sides are aligned for it.
    fn copy_words(&mut self, to: Operand, from: Operand, words: u8) {
        let paired = words > 1 && [to, from].iter().all(|side| side.reg().is_none_or(|reg| reg.index % 2 == 0));
        let ty = raw(if paired { Type::B64 } else { Type::B32 });
        for word in (0..words.into()).step_by(ty.words().into()) {
            self.copy(ty, part(to, word, ty.words()), part(from, word, ty.words()));
        }
    }
}

pub fn load_instruction(place: Place, ty: Type, modifiers: Modifiers) -> Instruction {
    let (opcode, bank) = match (place.space(), place) {
        (Space::Global, _) => (Opcode::Ldg, None),
        (Space::Shared, _) => (Opcode::Lds, None),
        (Space::Local, Place::Memory { frame, .. }) => (Opcode::Ldl, frame),
        (Space::Const, _) => (Opcode::Ldc, None),
        (Space::Param, _) => (Opcode::Ldc, Some(Modifier::Param)),
        _ => (Opcode::Ld, None),
    };
    carrying(bank.into_iter().fold(op(opcode, &[ty], &[place.address().into()]), Instruction::with), modifiers)
}
