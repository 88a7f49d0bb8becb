//! The size and alignment of what a declaration declares, and the bytes of its initialiser.

use super::{Outcome, source::Source};
use crate::{
    asm::ptx::syntax::{
        Constant,
        ast::{Declaration, Declarator, Expression, Qualifier, Reference, Term},
    },
    isa::Type,
};

const MAX_VARIABLE_BYTES: u64 = 1 << 31;
const MAX_INITIALISED_BYTES: u64 = 1 << 26;
const MAX_ALIGNMENT: u64 = 1 << 16;
const MAX_DIMENSIONS: usize = 32;
const OPAQUE_TYPES: [&str; 3] = ["texref", "samplerref", "surfref"];

#[derive(Clone, Debug)]
pub struct Shape {
    pub ty: Type,
    /// The `N` of `.vN`, or 1.
    pub lanes: u8,
    /// The first is 0 where its size is left open.
    pub dimensions: Vec<u64>,
    pub align: u32,
    pub bytes: u64,
}

/// Whether it declares textures, samplers or surfaces.
pub fn is_opaque(declaration: &Declaration) -> bool {
    let opaque =
        |qualifier: &Qualifier| matches!(qualifier, Qualifier::Word(word) if OPAQUE_TYPES.contains(&word.text));
    declaration.space.text == "tex" || declaration.qualifiers.iter().any(opaque)
}

/// Whether it declares a parameter with the attribute `.ptr.const`.
pub fn points_to_constants(declaration: &Declaration) -> bool {
    declaration.qualifiers.iter().any(|qualifier| matches!(qualifier, Qualifier::Word(word) if word.text == "const"))
}

impl Shape {
    pub fn of(source: &Source, declaration: &Declaration, variable: &Declarator) -> Outcome<Self> {
        let mut shape = Self::element(source, declaration)?;
        let name = variable.name;
        if variable.dimensions.len() > MAX_DIMENSIONS {
            return Err(source.error(name.span, format!("an array has at most {MAX_DIMENSIONS} dimensions")));
        }
        for (index, dimension) in variable.dimensions.iter().enumerate() {
            let size = match (dimension, variable.initialiser.as_ref().map(|it| &it.term)) {
                (Some(size), _) => size.value,
                (None, _) if index > 0 => {
                    return Err(source.error(name.span, "only the first dimension can be left open"));
                }
                (None, Some(Term::Braces(elements))) => elements.len() as u64,
                (None, _) => 0,
            };
            shape.dimensions.push(size);
            shape.bytes = shape.bytes.saturating_mul(size);
        }
        if shape.bytes > MAX_VARIABLE_BYTES || shape.dimensions.iter().any(|&size| size > MAX_VARIABLE_BYTES) {
            let limit = MAX_VARIABLE_BYTES >> 30;
            return Err(source.error(name.span, format!("`{}` is larger than the limit of {limit} GiB", name.text)));
        }
        Ok(shape)
    }

    fn element(source: &Source, declaration: &Declaration) -> Outcome<Self> {
        let (mut ty, mut lanes, mut align) = (None, 1, 1);
        // What follows `.ptr` describes the memory that a parameter points to.
        let mut pointee = false;
        for qualifier in &declaration.qualifiers {
            match qualifier {
                Qualifier::Align(count) if !count.value.is_power_of_two() || count.value > MAX_ALIGNMENT => {
                    return Err(
                        source.error(count.span, format!("an alignment is a power of two up to {MAX_ALIGNMENT}"))
                    );
                }
                Qualifier::Align(_) if pointee => {}
                Qualifier::Align(count) => align = count.value as u32,
                Qualifier::Word(word) => match word.text {
                    "v2" if lanes == 1 => lanes = 2,
                    "v4" if lanes == 1 => lanes = 4,
                    "ptr" => pointee = true,
                    "global" | "shared" | "local" | "const" if pointee => {}
                    text if OPAQUE_TYPES.contains(&text) => ty = ty.or(Some(Type::B64)),
                    text => match Type::named(text).filter(|&named| ty.is_none() && is_declarable(named)) {
                        Some(named) => ty = Some(named),
                        None => {
                            let error = source.error(word.span, format!("`.{text}` cannot stand in this declaration"));
                            let types = Type::ALL.iter().filter(|&&it| ty.is_none() && is_declarable(it));
                            return Err(error.suggest(&format!(".{text}"), types.map(|it| format!(".{}", it.name()))));
                        }
                    },
                },
            }
        }
        let place = declaration.space.span;
        let ty = ty.ok_or_else(|| source.error(place, "this declaration lacks a type, such as `.u32`"))?;
        let bytes = ty.bytes() * u32::from(lanes);
        if ty == Type::Pred && (declaration.space.text != "reg" || lanes > 1) {
            return Err(source.error(place, "a predicate can only be a single `.reg`"));
        }
        if bytes > 16 {
            return Err(source.error(place, format!("a vector has at most 16 bytes, not {bytes}")));
        }
        Ok(Self { ty, lanes, dimensions: Vec::new(), align: align.max(bytes), bytes: bytes.into() })
    }

    pub fn element_bytes(&self) -> u32 {
        self.ty.bytes() * u32::from(self.lanes)
    }

    /// The first bytes of a variable with this initialiser. `address` gives what a name in it stands for.
    pub fn initial(
        &self,
        source: &Source,
        initialiser: &Expression,
        address: &mut dyn FnMut(&Reference, &Expression) -> Outcome<u64>,
    ) -> Outcome<Vec<u8>> {
        let lanes = (self.lanes > 1).then_some(u64::from(self.lanes));
        let dimensions: Vec<_> = self.dimensions.iter().copied().chain(lanes).collect();
        let mut filler = Filler { source, ty: self.ty, address, bytes: Vec::new() };
        filler.fill(initialiser, &dimensions, 0, self.bytes)?;
        Ok(filler.bytes)
    }
}

fn is_declarable(ty: Type) -> bool {
    use Type::*;
    matches!(
        ty,
        Pred | B8 | B16 | B32 | B64 | B128 | U8 | U16 | U32 | U64 | S8 | S16 | S32 | S64 | F16 | F16x2 | F32 | F64
    )
}

struct Filler<'f> {
    source: &'f Source<'f>,
    ty: Type,
    address: &'f mut dyn FnMut(&Reference, &Expression) -> Outcome<u64>,
    bytes: Vec<u8>,
}

impl Filler<'_> {
    fn fill(&mut self, value: &Expression, dimensions: &[u64], offset: u64, bytes: u64) -> Outcome {
        let error = |message: String| Err(self.source.error(value.span, message));
        match (dimensions, &value.term) {
            ([size, ..], Term::Braces(elements)) if elements.len() as u64 > *size => {
                error(format!("{} values do not fit in {size} elements", elements.len()))
            }
            ([size, inner @ ..], Term::Braces(elements)) => {
                let mut elements = elements.iter().zip(0..);
                elements.try_for_each(|(it, index)| self.fill(it, inner, offset + index * (bytes / size), bytes / size))
            }
            ([_, ..], _) => error("the values of an array or a vector stand in braces".into()),
            ([], _) if offset >= MAX_INITIALISED_BYTES => {
                error(format!("an initialiser reaches at most {} MiB", MAX_INITIALISED_BYTES >> 20))
            }
            ([], _) => {
                let bits = u128::from(self.scalar(value.unwrapped())?);
                self.bytes.resize(offset as usize, 0);
                self.bytes.extend(&bits.to_le_bytes()[..self.ty.bytes() as usize]);
                Ok(())
            }
        }
    }

    fn scalar(&mut self, value: &Expression) -> Outcome<u64> {
        match &value.term {
            Term::Constant(constant) => {
                bits(*constant, self.ty).map_err(|message| self.source.error(value.span, message))
            }
            Term::Reference(reference)
                if !(reference.inverted || reference.negated || reference.selector.is_some()) =>
            {
                let address = (self.address)(reference, value)?.wrapping_add_signed(reference.offset);
                match reference.byte {
                    Some(byte) => Ok(address >> (8 * byte) & 0xff),
                    None if self.ty.bits() >= 32 && !self.ty.is_float() => Ok(address),
                    None => Err(self.source.error(value.span, "an address needs a `.u32` or a `.u64`")),
                }
            }
            _ => Err(self.source.error(value.span, "a constant or an address belongs here")),
        }
    }
}

/// A constant as a value of the type.
pub fn bits(constant: Constant, ty: Type) -> Result<u64, String> {
    match (constant.integer(), constant.float(), ty) {
        (Some(value), _, Type::Pred) => Ok((value != 0).into()),
        (Some(value), _, _) if !ty.is_float() => Ok(value & u64::MAX >> 64u32.saturating_sub(ty.bits())),
        (_, Some(value), Type::F32 | Type::B32) => Ok(match constant {
            Constant::Single(bits) => bits.into(),
            _ => (value as f32).to_bits().into(),
        }),
        (_, Some(value), Type::F64 | Type::B64) => Ok(value.to_bits()),
        (_, _, Type::F32 | Type::F64) => Err(format!("a `.{}` constant needs a decimal point, as in `1.0`", ty.name())),
        _ if ty.is_float() => {
            Err(format!("a `.{}` value cannot be a constant; move its bits to a register", ty.name()))
        }
        _ => Err(format!("a float stands where a `.{}` belongs", ty.name())),
    }
}
