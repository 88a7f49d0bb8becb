//! PTX's rules for the types of operands.

use smallvec::SmallVec;

use crate::isa::{Operand, Type};

/// The names of a vector's components.
pub const COMPONENTS: [[&str; 4]; 2] = [["x", "y", "z", "w"], ["r", "g", "b", "a"]];

pub fn component_named(selector: &str) -> Option<usize> {
    COMPONENTS.iter().find_map(|names| names.iter().position(|&name| name == selector))
}

/// A value, and the type of the register that holds it.
#[derive(Clone, Copy, Debug)]
pub struct Typed {
    pub operand: Operand,
    pub ty: Type,
}

/// The elements of a vector, or a scalar alone.
pub type Elements = SmallVec<[Typed; 4]>;

/// What an operand has to be.
#[derive(Clone, Copy)]
pub struct Constraint {
    pub ty: Type,
    pub may_be_wider: bool,
    pub is_result: bool,
}

impl Constraint {
    pub fn source(ty: Type) -> Self {
        Self { ty, may_be_wider: false, is_result: false }
    }

    pub fn result(ty: Type) -> Self {
        Self { is_result: true, ..Self::source(ty) }
    }

    pub fn admits(self, register: Type) -> bool {
        let ty = self.ty;
        if ty == Type::Pred || register == Type::Pred {
            return ty == register;
        }
        let both_floats = ty.is_float() && register.is_float();
        let both_integers = !ty.is_float() && !register.is_float();
        let kinds_agree = ty == register || both_integers || ty.is_untyped() || register.is_untyped();
        let is_wider = self.may_be_wider && !both_floats && (ty.bits()..=64).contains(&register.bits());
        kinds_agree && (register.bits() == ty.bits() || is_wider)
    }
}
