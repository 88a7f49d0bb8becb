//! What an instruction makes of each operand, for a caller that declares the registers itself.

use std::sync::Arc;

use super::{
    Outcome,
    form::Spelling,
    source::Source,
    table::{Dialect, Family, Kind},
};
use crate::{
    asm::ptx::syntax::ast::{Expression, Instruction, Term},
    diagnostic::SourceFile,
    isa::Type,
};

#[derive(Clone, Copy)]
pub enum Role {
    Result(Type),
    Source(Type),
}

/// Each operand that may be a register, and each element of one in braces, in the order written. There is none for an
/// instruction that touches memory, steers or has no result.
pub fn operand_roles<'a>(
    instruction: &'a Instruction<'a>,
    file: &'a Arc<SourceFile>,
    (target, version): (u32, (u32, u32)),
) -> Outcome<Option<Vec<(&'a Expression<'a>, Role)>>> {
    let (source, spelling) = (Source::new(file), Spelling::of(instruction));
    let (family, form) = spelling.find(&source, Dialect { target, version })?;
    let has_result = form.operands.iter().any(|formal| formal.is_result);
    if !has_result || matches!(family, Family::Memory | Family::Control) {
        return Ok(None);
    }
    let mut roles = Vec::new();
    for (position, (formal, operand)) in spelling.bind(&source, form, &instruction.operands)?.into_iter().enumerate() {
        let elements =
            if let Term::Braces(elements) = &operand.term { elements } else { std::slice::from_ref(operand) };
        let ty = match formal.kind {
            Kind::Address(_) => return Ok(None),
            Kind::Constant => continue,
            Kind::Value(typing, _) | Kind::Vector(typing, _) => typing.of(&spelling.types),
            Kind::Other => unlisted_type(family, &spelling.types, position, elements.len()),
        };
        let role = if formal.is_result { Role::Result(ty) } else { Role::Source(ty) };
        roles.extend(elements.iter().map(|element| (element, role)));
    }
    Ok(Some(roles))
}

/// The type of an operand that the table leaves to its family.
fn unlisted_type(family: Family, types: &[Type], position: usize, elements: usize) -> Type {
    let first = types.first().copied().unwrap_or(Type::B64);
    match (family, types.get(position)) {
        (Family::Matrix, Some(Type::F16)) => Type::F16x2,
        (Family::Matrix, Some(Type::Bf16)) => Type::Bf16x2,
        (Family::Matrix, Some(&ty)) if ty.bits() >= 32 => ty,
        (Family::Video, _) if position == 0 && types.len() == 3 => first,
        (Family::Matrix | Family::Video, _) => Type::B32,
        _ if elements > 1 => Type::named(&format!("b{}", first.bits() as usize / elements)).unwrap_or(first),
        _ => first,
    }
}
