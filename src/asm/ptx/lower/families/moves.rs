//! Moves, conversions between integers, and conversions of addresses.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::{Builder, op, part},
            instruction::Checked,
            operand::Want,
            scope::Symbol,
        },
        syntax::ast::{Expression, Term},
    },
    isa::{
        Modifier, Opcode, Operand, Type,
        address::{Space, WINDOW_BYTES},
    },
};

impl<'a> Builder<'a, '_> {
    pub fn moves(&mut self, it: &Checked<'a>) -> Outcome {
        match it.opcode {
            "cvt" => self.convert_integer(it),
            "cvta" => self.convert_address(it)?,
            "isspacep" => self.test_space(it)?,
            _ if it.lanes() == 1 => self.move_scalar(it.ty(), it.written("d"), it.written("a"))?,
            _ => {
                // The two sides may share registers.
                let values: Vec<_> = it.elements("a").iter().map(|&value| self.copy_of(it.ty(), value)).collect();
                it.elements("d").iter().zip(values).for_each(|(&to, from)| self.copy(it.ty(), to, from));
            }
        }
        Ok(())
    }

    fn move_scalar(&mut self, ty: Type, to: &Expression<'a>, from: &Expression<'a>) -> Outcome {
        if let Some((count, element)) = self.parts_of(to, ty)? {
            let (parts, whole) = (self.vector(to, count, Want::result(element))?, self.moved(from, ty)?);
            for (held, index) in parts.iter().zip(0..) {
                match index * element.bytes() {
                    offset if offset % 4 == 0 => {
                        self.copy(element, held.operand, part(whole, offset / 4, element.words()))
                    }
                    offset => self.extract(held.operand, whole, offset, element),
                }
            }
            return Ok(());
        }
        let result = self.scalar(to, Want::result(ty))?.operand;
        if let Some((count, element)) = self.parts_of(from, ty)? {
            let parts: Vec<_> = self.vector(from, count, Want::source(element))?.iter().map(|it| it.operand).collect();
            let packed = self.temporary(ty);
            self.pack(packed, &parts, element);
            self.copy(ty, result, packed);
            return Ok(());
        }
        let value = self.moved(from, ty)?;
        self.copy(ty, result, value);
        Ok(())
    }

    /// The source of a `mov`, which may be a special register or a variable's address.
    fn moved(&mut self, from: &Expression<'a>, ty: Type) -> Outcome<Operand> {
        match self.names_variable(from) {
            true => self.address_value(from, ty),
            false => Ok(self.scalar_or_special(from, Want::source(ty))?.operand),
        }
    }

    fn names_variable(&self, operand: &Expression) -> bool {
        match &operand.term {
            Term::Reference(reference) => matches!(self.find(reference.name), Some(Symbol::Variable { .. })),
            term => matches!(term, Term::Element(..)),
        }
    }

    /// How many parts an operand of `mov` is written in, and their type, unless it is one value.
    fn parts_of(&self, operand: &Expression, whole: Type) -> Outcome<Option<(usize, Type)>> {
        let count = match (&operand.term, operand.word().and_then(|word| self.find(word.text))) {
            (Term::Braces(parts), _) => parts.len(),
            (_, Some(Symbol::Register { lanes, .. })) => lanes.into(),
            _ => 1,
        };
        let mut parts = [Type::B8, Type::B16, Type::B32, Type::B64].into_iter();
        match parts.find(|part| part.bits() as usize * count == whole.bits() as usize) {
            _ if count == 1 => Ok(None),
            Some(part) if whole.is_untyped() && count <= 4 => Ok(Some((count, part))),
            _ => Err(self
                .source
                .error(operand.span, "`mov` packs and unpacks a `.b` type, in 2 or 4 parts of 8 bits or more")),
        }
    }

    fn convert_integer(&mut self, it: &Checked) {
        let (to, from) = (it.types[0], it.types[1]);
        // Nothing reads the bits of a register past its declared width, so cutting a value down is a plain move.
        if to.bits() <= from.bits() && (to.bits() >= 32 || it.is_exact("d")) {
            self.copy(to, it.get("d"), part(it.get("a"), 0, to.words()));
        } else {
            self.emit(it.as_machine(Opcode::I2i));
        }
    }

    fn convert_address(&mut self, it: &Checked<'a>) -> Outcome {
        let (ty, written) = (it.ty(), it.written("a").unwrapped());
        self.module.has_short_addresses |= ty == Type::U32;
        let (address, window) = if self.names_variable(written) {
            let (declared, place) = self.variable_place(written, true)?;
            if it.has("to") || ![declared, place.space()].contains(&it.space()) {
                let (name, space) = (self.source.text(written.span), declared.name());
                return Err(self.source.error(written.span, format!("`{name}` is an address in {space} memory")));
            }
            (self.address_of(place, ty), place.space().window())
        } else {
            (self.value(written, ty)?, it.space().window() - self.module.pointer_bias(it.space()))
        };
        match if it.has("to") { window.wrapping_neg() } else { window } {
            0 => self.copy(ty, it.get("d"), address),
            shift => {
                self.assign(it.get("d"), op(Opcode::Iadd, &[ty], &[address, part(Operand::imm(shift), 0, ty.words())]))
            }
        }
        Ok(())
    }

    fn test_space(&mut self, it: &Checked<'a>) -> Outcome {
        let held = self.scalar(it.written("a"), Want { may_be_wider: true, ..Want::source(Type::U32) })?;
        let (ty, address) = match held.operand.reg() {
            Some(reg) if reg.words == 1 => (Type::U32, held.operand),
            _ => (Type::U64, self.value(it.written("a"), Type::U64)?),
        };
        // Global memory is all that lies outside the shared, local and constant windows, as parameters do on a GPU.
        let (start, end, test) = match it.space() {
            Space::Global => (Space::Shared.window(), Space::Param.window(), Modifier::Ge),
            space => (space.window(), space.window() + WINDOW_BYTES, Modifier::Lt),
        };
        let offset = self.compute(op(Opcode::Iadd, &[ty], &[address, Operand::imm(start).negate()]));
        self.assign(it.get("p"), op(Opcode::Isetp, &[ty], &[offset, Operand::imm(end - start)]).with(test));
        Ok(())
    }
}
