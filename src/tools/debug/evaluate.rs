//! Evaluates an expression in one thread.

use super::{
    expression::{Infix, Node},
    scalar::{Operator, ScalarValue},
    scope::NameScope,
    types::DataType,
    value::{Object, ObjectLocation},
};
use crate::{diagnostic::Diagnostic, isa::Type};

/// How deep a member is sought in base classes and anonymous unions.
const MAX_MEMBER_DEPTH: u32 = 8;

pub fn evaluate(scope: &NameScope, node: &Node) -> Result<Object, Diagnostic> {
    match node {
        Node::Literal(scalar) => Ok((*scalar).into()),
        Node::Name(name) => scope.lookup(name),
        Node::Member(whole, name) => match dotted_name(scope, whole, name) {
            Some(object) => Ok(object),
            None => member(scope, &evaluate(scope, whole)?, name, 0)
                .ok_or_else(|| Diagnostic::error(format!("this value has no member `{name}`"))),
        },
        Node::Index(array, index) => element(scope, evaluate(scope, array)?, number(scope, index)?.integer()),
        Node::Negate(operand) => Ok(number(scope, operand)?.negate().into()),
        Node::Dereference(pointer) => element(scope, evaluate(scope, pointer)?, 0),
        Node::AddressOf(operand) => {
            let object = evaluate(scope, operand)?;
            Ok(pointer(object.ty.clone(), object.generic_address()?))
        }
        Node::Cast(ty, operand) => {
            let converted = number(scope, operand)?.convert(ty.scalar().unwrap_or(Type::B64));
            Ok(Object { ty: ty.clone(), place: ObjectLocation::Temporary(converted.bits) })
        }
        Node::Binary(Infix::AndAlso, a, b) => Ok(truth(number(scope, a)?.is_true() && number(scope, b)?.is_true())),
        Node::Binary(Infix::OrElse, a, b) => Ok(truth(number(scope, a)?.is_true() || number(scope, b)?.is_true())),
        Node::Binary(Infix::Repeat, first, count) => {
            let first = evaluate(scope, first)?;
            let count = number(scope, count)?.integer().clamp(0, u32::MAX.into()) as u64;
            Ok(Object::at_generic(DataType::array_of(first.ty.clone(), count), first.generic_address()?))
        }
        Node::Binary(Infix::Arithmetic(operator), a, b) => {
            arithmetic(scope, *operator, decay(evaluate(scope, a)?)?, decay(evaluate(scope, b)?)?)
        }
    }
}

/// The value of an expression that must be a number or a pointer.
pub fn number(scope: &NameScope, node: &Node) -> Result<ScalarValue, Diagnostic> {
    scope.thread.read(&decay(evaluate(scope, node)?)?)
}

/// Refuses a name that is not in scope, without reading anything.
pub fn check_names(scope: &NameScope, node: &Node) -> Result<(), Diagnostic> {
    match node {
        Node::Literal(_) => Ok(()),
        Node::Name(name) if scope.variables().any(|variable| variable.name == *name) => Ok(()),
        Node::Name(name) => scope.lookup(name).map(drop),
        Node::Member(whole, name) if dotted_name(scope, whole, name).is_some() => Ok(()),
        Node::Member(inner, _)
        | Node::Negate(inner)
        | Node::Dereference(inner)
        | Node::AddressOf(inner)
        | Node::Cast(_, inner) => check_names(scope, inner),
        Node::Index(a, b) | Node::Binary(_, a, b) => check_names(scope, a).and(check_names(scope, b)),
    }
}

/// `%tid.x`, `R4.64` and the elements of vector registers are names of their own.
fn dotted_name(scope: &NameScope, whole: &Node, part: &str) -> Option<Object> {
    let Node::Name(whole) = whole else { return None };
    let name = format!("{whole}.{part}");
    scope.special(&name).or_else(|| scope.register(&name))
}

fn truth(holds: bool) -> Object {
    ScalarValue::int(holds.into()).into()
}

fn pointer(pointee: DataType, address: u64) -> Object {
    Object { ty: DataType::pointer_to(pointee), place: ObjectLocation::Temporary(address.into()) }
}

/// An array stands for a pointer to its first element.
fn decay(object: Object) -> Result<Object, Diagnostic> {
    match &object.ty {
        DataType::Array { element, .. } => Ok(pointer((**element).clone(), object.generic_address()?)),
        _ => Ok(object),
    }
}

fn member(scope: &NameScope, whole: &Object, name: &str, depth: u32) -> Option<Object> {
    let DataType::Struct { id, .. } = whole.ty else { return None };
    scope.source.debug_info.members(id).iter().find_map(|candidate| {
        let part = whole.part(&candidate.ty, candidate.offset).ok()?;
        match &candidate.name {
            Some(known) if known == name => Some(part),
            None if depth < MAX_MEMBER_DEPTH => member(scope, &part, name, depth + 1),
            _ => None,
        }
    })
}

fn element(scope: &NameScope, array: Object, index: i128) -> Result<Object, Diagnostic> {
    let offset = |element: &DataType| (index as u64).wrapping_mul(element.bytes());
    match &array.ty {
        DataType::Array { count, .. } if *count > 0 && !(0..(*count).into()).contains(&index) => {
            Err(Diagnostic::error(format!("this array has {count} elements, and no element {index}")))
        }
        DataType::Array { element, .. } => array.part(element, offset(element)),
        DataType::Pointer { pointee, .. } | DataType::Reference { pointee, .. } => {
            let address = scope.thread.read(&array)?.bits as u64;
            Ok(Object::at_generic((**pointee).clone(), address.wrapping_add(offset(pointee))))
        }
        // A buffer may have a single element.
        DataType::Scalar(_) if index == 0 && matches!(array.place, ObjectLocation::Memory { .. }) => Ok(array),
        _ => Err(Diagnostic::error("this value is neither an array nor a pointer")
            .help("a cast makes a pointer of an address, as in `*(float *)%rd1`")),
    }
}

fn arithmetic(scope: &NameScope, operator: Operator, a: Object, b: Object) -> Result<Object, Diagnostic> {
    let left = scope.thread.read(&a)?;
    let right = scope.thread.read(&b)?;
    let moved = |pointee: &DataType, start: ScalarValue, elements: i128| {
        pointer(pointee.clone(), (start.bits as u64).wrapping_add((elements as u64).wrapping_mul(pointee.bytes())))
    };
    Ok(match (&a.ty, operator, &b.ty) {
        (DataType::Pointer { pointee, .. }, Operator::Subtract, DataType::Pointer { .. }) => {
            ScalarValue::from_integer((left.integer() - right.integer()) / i128::from(pointee.bytes().max(1))).into()
        }
        (DataType::Pointer { pointee, .. }, Operator::Add, _) => moved(pointee, left, right.integer()),
        (DataType::Pointer { pointee, .. }, Operator::Subtract, _) => {
            moved(pointee, left, right.integer().wrapping_neg())
        }
        (_, Operator::Add, DataType::Pointer { pointee, .. }) => moved(pointee, right, left.integer()),
        _ => left.apply(operator, right)?.into(),
    })
}
