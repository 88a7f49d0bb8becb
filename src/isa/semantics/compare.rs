//! Comparisons, and the tests of a float's class.

use std::num::FpCategory;

use super::{
    format::{Format, Precision},
    lanewise::{Operation, by_type, inlined, scalar, vector},
};
use crate::isa::{Instruction, Modifier, Modifiers, Opcode, Type};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    match instruction.opcode {
        Opcode::Isetp => integers(instruction),
        Opcode::Fsetp => floats(instruction),
        _ => class(instruction),
    }
}

/// A comparison, as its answer to each way in which two values can stand.
#[derive(Clone, Copy)]
pub struct Relation {
    less: u32,
    equal: u32,
    greater: u32,
    unordered: u32,
}

impl Relation {
    pub fn of(modifiers: Modifiers) -> Option<Self> {
        use Modifier::*;
        let [less, equal, greater, unordered] = modifiers.iter().find_map(|modifier| match modifier {
            Eq => Some([0, 1, 0, 0]),
            Ne => Some([1, 0, 1, 0]),
            Lt => Some([1, 0, 0, 0]),
            Le => Some([1, 1, 0, 0]),
            Gt => Some([0, 0, 1, 0]),
            Ge => Some([0, 1, 1, 0]),
            Num => Some([1, 1, 1, 0]),
            Equ => Some([0, 1, 0, 1]),
            Neu => Some([1, 0, 1, 1]),
            Ltu => Some([1, 0, 0, 1]),
            Leu => Some([1, 1, 0, 1]),
            Gtu => Some([0, 0, 1, 1]),
            Geu => Some([0, 1, 1, 1]),
            Unordered => Some([0, 0, 0, 1]),
            _ => None,
        })?;
        Some(Self { less, equal, greater, unordered })
    }

    /// 1 or 0, for values that are always ordered. A choice among the fields would be compiled to a gather from them.
    #[inline(always)]
    pub fn of_integers<T: Ord>(self, a: T, b: T) -> u32 {
        self.less & u32::from(a < b) | self.equal & u32::from(a == b) | self.greater & u32::from(a > b)
    }

    #[inline(always)]
    fn of_narrow(self, p: Precision, a: u32, b: u32) -> u32 {
        self.of_floats(p.read(a), p.read(b))
    }

    #[inline(always)]
    fn of_floats<T: PartialOrd>(self, a: T, b: T) -> u32 {
        let unequal = if a > b { self.greater } else { self.unordered };
        let not_less = if a == b { self.equal } else { unequal };
        if a < b { self.less } else { not_less }
    }
}

/// How an outcome is combined with `c`. Each operator is a sum, modulo 2, of `outcome & c` and `outcome ^ c`.
#[derive(Clone, Copy)]
struct Combination {
    both: u32,
    one: u32,
}

impl Combination {
    fn of(instruction: &Instruction) -> Option<Self> {
        use Modifier::{And, Or, Xor};
        let (both, one) = match (instruction.modifiers.which(&[And, Or, Xor]), instruction.sources.len()) {
            (Some(And), 3) => (1, 0),
            (Some(Or), 3) => (1, 1),
            // An absent `c` reads as zero.
            (Some(Xor), 3) | (None, 2) => (0, 1),
            _ => return None,
        };
        Some(Self { both, one })
    }

    #[inline(always)]
    fn apply(self, outcome: u32, c: u32) -> u32 {
        outcome & c & self.both ^ (outcome ^ c) & self.one
    }
}

fn integers(instruction: &Instruction) -> Option<Operation> {
    let relation = Relation::of(instruction.modifiers)?;
    let combination = Combination::of(instruction)?;
    let ty = Some(instruction.ty()).filter(|ty| !ty.is_float() && !matches!(ty, Type::U16x2 | Type::S16x2))?;
    if ty.bits() == 32 && instruction.sources.len() == 2 {
        return by_type!(ty, [i32 u32], |T| vector(move |a: T, b: T| relation.of_integers(a, b)));
    }
    by_type!(ty, [i16 u16 i32 u32 i64 u64], |T| {
        inlined!(|a: T, b: T, c: u32| combination.apply(relation.of_integers(a, b), c))
    })
}

fn floats(instruction: &Instruction) -> Option<Operation> {
    let relation = Relation::of(instruction.modifiers)?;
    let combination = Combination::of(instruction)?;
    let ty = instruction.ty();
    let has_upper = instruction.results.len() == 2;
    if has_upper && !ty.is_packed_float() {
        return None;
    }
    if ty == Type::F64 {
        return Some(inlined!(|a: f64, b: f64, c: u32| combination.apply(relation.of_floats(a, b), c)));
    }
    let p = Precision::of(instruction, ty).filter(|p| matches!(p.format.bits(), 16 | 32))?;
    Some(match ty {
        Type::F32 if instruction.sources.len() == 2 && !instruction.has(Modifier::Ftz) => {
            inlined!(|a: f32, b: f32| relation.of_floats(a, b))
        }
        Type::F32 => inlined!(|a: u32, b: u32, c: u32| {
            let read = |bits| f32::from_bits(Format::F32.flushed(bits, p.flush));
            combination.apply(relation.of_floats(read(a), read(b)), c)
        }),
        _ if !has_upper => inlined!(|a: u32, b: u32, c: u32| combination.apply(relation.of_narrow(p, a, b), c)),
        _ => inlined!(|a: u32, b: u32, c: u32| {
            let upper = combination.apply(relation.of_narrow(p, a >> 16, b >> 16), c);
            (combination.apply(relation.of_narrow(p, a, b), c), upper != 0)
        }),
    })
}

/// `FTEST`. Zero counts as normal.
fn class(instruction: &Instruction) -> Option<Operation> {
    use FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let accepted: &[FpCategory] = instruction.modifiers.iter().find_map(|modifier| match modifier {
        Modifier::Finite => Some(&[Zero, Subnormal, Normal][..]),
        Modifier::Infinite => Some(&[Infinite]),
        Modifier::Num => Some(&[Zero, Subnormal, Normal, Infinite]),
        Modifier::Nan => Some(&[Nan]),
        Modifier::Normal => Some(&[Zero, Normal]),
        Modifier::Subnormal => Some(&[Subnormal]),
        _ => None,
    })?;
    let classify: fn(i128) -> FpCategory = match instruction.ty() {
        Type::F32 => |bits| f32::from_bits(bits as u32).classify(),
        Type::F64 => |bits| f64::from_bits(bits as u64).classify(),
        _ => return None,
    };
    Some(scalar(instruction, move |[a, ..]| accepted.contains(&classify(a)).into()))
}
