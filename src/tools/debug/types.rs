//! The types of the values that the debugger shows.

use std::rc::Rc;

use crate::isa::Type;

/// Names a structure in the debug information. A structure may point to itself, so types do not hold its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StructId(pub usize);

#[derive(Clone, Debug)]
pub enum DataType {
    Scalar(Type),
    /// Also `bool`.
    Enum {
        ty: Type,
        enumerators: Rc<[(String, i128)]>,
    },
    /// A generic address.
    Pointer {
        ty: Type,
        pointee: Rc<DataType>,
    },
    Reference {
        ty: Type,
        pointee: Rc<DataType>,
    },
    /// A count of 0 means that it is unknown.
    Array {
        element: Rc<DataType>,
        count: u64,
    },
    Struct {
        id: StructId,
        bytes: u64,
    },
    /// `void`, or a type that is not understood.
    Void,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// None for a base class or an anonymous union.
    pub name: Option<String>,
    pub offset: u64,
    pub ty: DataType,
}

impl DataType {
    pub fn pointer_to(pointee: Self) -> Self {
        Self::Pointer { ty: Type::B64, pointee: Rc::new(pointee) }
    }

    pub fn array_of(element: Self, count: u64) -> Self {
        Self::Array { element: Rc::new(element), count }
    }

    /// The type that holds it, if it is a single number.
    pub fn scalar(&self) -> Option<Type> {
        match *self {
            Self::Scalar(ty) | Self::Enum { ty, .. } | Self::Pointer { ty, .. } | Self::Reference { ty, .. } => {
                Some(ty)
            }
            Self::Array { .. } | Self::Struct { .. } | Self::Void => None,
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Array { element, count } => element.bytes().saturating_mul(*count),
            Self::Struct { bytes, .. } => *bytes,
            _ => self.scalar().map_or(1, |ty| ty.bytes().into()),
        }
    }
}
