//! What the names that a user types stand for: registers, special registers, parameters and memory.

use super::format::Typed;
use crate::{
    diagnostic::Diagnostic,
    emu::{WarpView, quoted},
    isa::{NamedRegister, Pred, Reg, Type, Value, address::Space},
};

/// Elements in memory.
pub struct Place {
    pub space: Space,
    pub address: u64,
    /// How much of it was named.
    pub bytes: u64,
    pub ty: Type,
}

const SPACES: [Space; 5] = [Space::Shared, Space::Global, Space::Const, Space::Param, Space::Local];

fn register(view: &WarpView, name: &str) -> Option<NamedRegister> {
    declared_register(view, name).cloned().or_else(|| machine_register(view, name))
}

/// `R4`, the pair `R4.64` or `P0`, as listings write them.
pub fn machine_register(view: &WarpView, name: &str) -> Option<NamedRegister> {
    let kernel = view.launch().kernel;
    let (number, ty) = name.strip_suffix(".64").map_or((name, Type::B32), |number| (number, Type::B64));
    let (ty, value) = match number.split_at_checked(1)? {
        ("R", digits) => {
            let fits = |&index: &u32| index < kernel.registers.saturating_sub(u32::from(ty.words()) - 1);
            (ty, Value::Reg(Reg::new(digits.parse().ok().filter(fits)?, ty.words())))
        }
        ("P", digits) => (Type::Pred, Value::Pred(Pred(digits.parse().ok().filter(|&it| it < kernel.predicates)?))),
        _ => return None,
    };
    Some(NamedRegister { name: name.into(), ty, routine: kernel.routine_at(view.pc()), value })
}

/// Of several registers with this name, as nested scopes and inlined functions give, the one used nearest to here.
fn declared_register<'a>(view: &WarpView<'a>, name: &str) -> Option<&'a NamedRegister> {
    let kernel = view.launch().kernel;
    let distance = |register: &NamedRegister| {
        let uses = (0_u32..).zip(&kernel.code).filter(|(_, instruction)| {
            instruction.results.iter().chain(&instruction.sources).any(|operand| {
                match (register.value, operand.reg()) {
                    (Value::Reg(named), Some(used)) => named.overlaps(used),
                    (named, _) => named == operand.value,
                }
            })
        });
        (
            register.routine != kernel.routine_at(view.pc()),
            uses.map(|(pc, _)| pc.abs_diff(view.pc())).min().unwrap_or(u32::MAX),
        )
    };
    let mut candidates = kernel.named_registers.iter().filter(|register| register.name == name).peekable();
    let first = candidates.next()?;
    if candidates.peek().is_none() {
        Some(first)
    } else {
        candidates.chain([first]).min_by_key(|register| distance(register))
    }
}

pub fn register_value(view: &WarpView, register: &NamedRegister, lane: usize) -> Typed {
    let words = (0..register.ty.words().into()).rev().map(|word| view.word(register.value, word, lane));
    Typed::new(register.ty, words.fold(0, |bits, word| bits << 32 | u128::from(word)))
}

fn special(view: &WarpView, name: &str, lane: usize) -> Option<u32> {
    if name == "%laneid" {
        return Some(lane as u32 % 32);
    }
    let (name, axis) = name.split_once('.')?;
    let extent = match name {
        "%tid" | "threadIdx" => view.thread_position(lane),
        "%ctaid" | "blockIdx" => view.block_position(),
        "%ntid" | "blockDim" => view.launch().shape.block,
        "%nctaid" | "gridDim" => view.launch().shape.grid,
        _ => return None,
    };
    ["x", "y", "z"].into_iter().zip(extent.0).find(|&(letter, _)| letter == axis).map(|(_, value)| value)
}

fn literal(text: &str) -> Option<Typed> {
    let integer = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i128::from_str_radix(digits, 16));
    let float = || text.parse::<f64>().ok().filter(|_| !text.starts_with(char::is_alphabetic));
    let float = || float().map(|float| Typed::new(Type::F64, float.to_bits().into()));
    integer.ok().map(|integer| Typed::new(Type::B128, integer as u128)).or_else(float)
}

/// A number, a register, a special register, a parameter or an element of memory, in one lane.
pub fn value(view: &WarpView, name: &str, lane: usize) -> Result<Typed, Diagnostic> {
    let held = literal(name)
        .or_else(|| register(view, name).map(|register| register_value(view, &register, lane)))
        .or_else(|| special(view, name, lane).map(|value| Typed::new(Type::U32, value.into())));
    held.map_or_else(|| named_place(view, name, lane)?.load(view, 0, lane), Ok)
}

/// `NAME`, `NAME[INDEX]`, or an address: generic, or after `SPACE:` in that space.
pub fn place(view: &WarpView, text: &str, lane: usize) -> Result<Place, Diagnostic> {
    let in_space = |space: Space| Some((space, text.strip_prefix(space.name())?.strip_prefix(':')?));
    let (space, name) = SPACES.into_iter().find_map(in_space).unwrap_or((Space::Generic, text));
    if literal(name).is_none() && register(view, name).is_none() {
        return named_place(view, name, lane);
    }
    let address = value(view, name, lane)?.bits as u64;
    let (space, address) = if space == Space::Generic { Space::resolve(address) } else { (space, address) };
    Ok(Place { space, address, bytes: 4, ty: Type::B32 })
}

fn named_place(view: &WarpView, text: &str, lane: usize) -> Result<Place, Diagnostic> {
    let indexed = text.strip_suffix(']').and_then(|text| text.split_once('['));
    let name = indexed.map_or(text, |(name, _)| name);
    let things =
        || SPACES.into_iter().flat_map(|space| view.contents(space).into_iter().map(move |thing| (space, thing)));
    let Some((space, (_, start, bytes))) = things().find(|(_, (known, ..))| known == name) else {
        let registers = view.launch().kernel.named_registers.iter().map(|register| register.name.clone());
        let unknown =
            Diagnostic::error(format!("`{name}` is no register, parameter, buffer or variable that this kernel uses"));
        return Err(unknown.suggest(name, registers.chain(things().map(|(_, (name, ..))| name))));
    };
    let parameter =
        view.launch().kernel.parameters.iter().find(|parameter| space == Space::Param && parameter.name == name);
    let ty = parameter.map(|parameter| parameter.ty).or(view.element_type(start).filter(|_| space == Space::Global));
    let ty = ty.unwrap_or(if bytes < 4 { Type::B8 } else { Type::B32 });
    let Some((_, index)) = indexed else { return Ok(Place { space, address: start, bytes, ty }) };
    let (index, count) = (value(view, index.trim(), lane)?.integer(), bytes / u64::from(ty.bytes()));
    match u64::try_from(index) {
        Ok(index) if index < count => {
            Ok(Place { space, address: start + index * u64::from(ty.bytes()), bytes: ty.bytes().into(), ty })
        }
        _ => Err(Diagnostic::error(format!(
            "{} has {count} elements of type {}, and no element {index}",
            quoted(name),
            ty.name()
        ))),
    }
}

impl Place {
    pub fn load(&self, view: &WarpView, element: u32, lane: usize) -> Result<Typed, Diagnostic> {
        let address = self.address.wrapping_add(u64::from(element) * u64::from(self.ty.bytes()));
        let bits = view.load(self.space, address, self.ty.bytes(), lane);
        let bits =
            bits.ok_or_else(|| Diagnostic::error(format!("there is no {} memory at {address:#x}", self.space.name())))?;
        Ok(Typed::new(self.ty, bits))
    }
}
