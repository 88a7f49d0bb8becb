//! What an expression gives: a type, and where in a thread's state its bits are.

use super::{
    dwarf::DebugInfo,
    scalar::{PrintFormat, ScalarValue},
    types::DataType,
};
use crate::{
    diagnostic::Diagnostic,
    emu::WarpView,
    isa::{self, Type, address::Space},
};

/// How many numbers of an array or a structure are shown.
const MAX_SHOWN: usize = 200;

#[derive(Clone, Copy)]
pub enum ObjectLocation {
    /// A register or a predicate.
    Register(isa::Value),
    Memory {
        space: Space,
        address: u64,
    },
    /// The result of arithmetic, which is nowhere.
    Temporary(u128),
}

#[derive(Clone)]
pub struct Object {
    pub ty: DataType,
    pub place: ObjectLocation,
}

impl From<ScalarValue> for Object {
    fn from(scalar: ScalarValue) -> Self {
        Self { ty: DataType::Scalar(scalar.ty), place: ObjectLocation::Temporary(scalar.bits) }
    }
}

impl Object {
    pub fn at_generic(ty: DataType, address: u64) -> Self {
        let (space, address) = Space::resolve(address);
        Self { ty, place: ObjectLocation::Memory { space, address } }
    }

    pub fn generic_address(&self) -> Result<u64, Diagnostic> {
        match self.place {
            ObjectLocation::Memory { space, address } => Ok(address.wrapping_add(space.window())),
            _ => Err(Diagnostic::error("this value is not in memory, so it has no address")),
        }
    }

    /// The member or element that starts at `offset`.
    pub fn part(&self, ty: &DataType, offset: u64) -> Result<Self, Diagnostic> {
        let place = match self.place {
            ObjectLocation::Memory { space, address } => {
                ObjectLocation::Memory { space, address: address.wrapping_add(offset) }
            }
            ObjectLocation::Temporary(bits) if offset < 16 => ObjectLocation::Temporary(bits >> (8 * offset)),
            whole if offset == 0 => whole,
            _ => return Err(Diagnostic::error("the compiler has not said where this part is")),
        };
        Ok(Self { ty: ty.clone(), place })
    }
}

/// One lane of a warp.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub warp: WarpView<'a>,
    pub lane: usize,
}

impl Thread<'_> {
    pub fn read(&self, object: &Object) -> Result<ScalarValue, Diagnostic> {
        let ty = object.ty.scalar().ok_or_else(|| Diagnostic::error("this value is not a number"))?;
        let bits = match object.place {
            ObjectLocation::Temporary(bits) => bits,
            ObjectLocation::Register(register) => {
                let words = (0..ty.words().into()).rev().map(|word| self.warp.word(register, word, self.lane));
                words.fold(0, |bits, word| bits << 32 | u128::from(word))
            }
            ObjectLocation::Memory { space, address } => {
                let missing = || Diagnostic::error(format!("there is no {} memory at {address:#x}", space.name()));
                self.warp.load(space, address, ty.bytes(), self.lane).ok_or_else(missing)?
            }
        };
        Ok(ScalarValue::new(ty, bits))
    }

    pub fn show(&self, object: &Object, format: PrintFormat, debug_info: &DebugInfo) -> Result<String, Diagnostic> {
        Printer { thread: *self, format, debug_info, budget: MAX_SHOWN }.show(object)
    }

    /// Such as `0x700000010 <x+16>`.
    fn show_address(&self, generic: u64) -> String {
        let (space, address) = Space::resolve(generic);
        let holder =
            self.warp.contents(space).into_iter().find(|(_, start, bytes)| address.wrapping_sub(*start) < *bytes);
        match holder {
            Some((name, start, _)) if start == address => format!("{generic:#x} <{}>", isa::names::short_name(&name)),
            Some((name, start, _)) => format!("{generic:#x} <{}+{}>", isa::names::short_name(&name), address - start),
            None => format!("{generic:#x}"),
        }
    }
}

struct Printer<'a> {
    thread: Thread<'a>,
    format: PrintFormat,
    debug_info: &'a DebugInfo,
    /// How many more members and elements may be shown.
    budget: usize,
}

impl Printer<'_> {
    fn show(&mut self, object: &Object) -> Result<String, Diagnostic> {
        let is_natural = matches!(self.format, PrintFormat::Natural);
        match &object.ty {
            DataType::Array { element, count } => {
                let offsets = (0..*count).map(|index| index.wrapping_mul(element.bytes()));
                self.show_parts(object, offsets.map(|offset| (None, &**element, offset)))
            }
            DataType::Struct { id, .. } => {
                let members = self.debug_info.members(*id).iter();
                self.show_parts(object, members.map(|member| (member.name.as_deref(), &member.ty, member.offset)))
            }
            DataType::Pointer { .. } | DataType::Reference { .. } if is_natural => {
                Ok(self.thread.show_address(self.thread.read(object)?.convert(Type::U64).bits as u64))
            }
            DataType::Enum { enumerators, .. } if is_natural => {
                let value = self.thread.read(object)?.integer();
                let named = enumerators.iter().find(|&&(_, known)| known == value);
                Ok(named.map_or_else(|| value.to_string(), |(name, _)| name.clone()))
            }
            _ => Ok(self.thread.read(object)?.show(self.format)),
        }
    }

    /// Each part has its name, its type and its offset.
    fn show_parts<'p>(
        &mut self,
        whole: &Object,
        parts: impl Iterator<Item = (Option<&'p str>, &'p DataType, u64)>,
    ) -> Result<String, Diagnostic> {
        let mut shown = Vec::new();
        for (name, ty, offset) in parts {
            if self.budget == 0 {
                shown.push("...".to_owned());
                break;
            }
            self.budget -= 1;
            let value = self.show(&whole.part(ty, offset)?)?;
            shown.push(name.map_or(value.clone(), |name| format!("{name} = {value}")));
        }
        Ok(format!("{{{}}}", shown.join(", ")))
    }
}
