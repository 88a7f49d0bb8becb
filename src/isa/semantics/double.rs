//! Arithmetic on doubles. Unlike narrower floats, they pass a source's NaN on.

use rustc_apfloat::{Float, Round, StatusAnd, ieee::Double};

use super::{
    format::power_of_two,
    lanewise::{Operation, inlined, scalar, vector},
};
use crate::isa::{Instruction, Modifier, Opcode, Rounding};

pub const QUIET: u64 = 1 << 51;

/// What an invalid operation on numbers gives.
const INVALID: u64 = 0xfff8 << 48;

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    use Modifier::{Ftz, Max, Min, Nan, Relu, Sat, Xorsign};
    if instruction.modifiers.which(&[Ftz, Sat, Relu, Nan, Xorsign]).is_some() {
        return None;
    }
    Some(match instruction.opcode {
        Opcode::Fneg => vector(|a: f64| pass_nan(-a, [a])),
        Opcode::Fabs => vector(|a: f64| pass_nan(a.abs(), [a])),
        Opcode::Fcopysign => vector(|from: f64, magnitude: f64| magnitude.copysign(from)),
        Opcode::Fmnmx => {
            let is_min = instruction.modifiers.which(&[Min, Max])? == Min;
            inlined!(|a: f64, b: f64| {
                let takes_a = !a.is_nan() & (b.is_nan() | (a.total_cmp(&b).is_lt() == is_min));
                let picked = if takes_a { a } else { b };
                pass_nan(picked, [picked])
            })
        }
        _ if instruction.modifiers.rounding() != Rounding::NearestEven => directed(instruction)?,
        Opcode::Fadd => inlined!(|a: f64, b: f64| pass_nan(a + b, [a, b])),
        Opcode::Fmul => inlined!(|a: f64, b: f64| pass_nan(a * b, [a, b])),
        Opcode::Ffma => vector(fused),
        Opcode::Fdiv => inlined!(|a: f64, b: f64| pass_nan(a / b, [b, a])),
        Opcode::Frcp => inlined!(|a: f64| pass_nan(1.0 / a, [a])),
        Opcode::Fsqrt => inlined!(|a: f64| pass_nan(a.sqrt(), [a])),
        _ => return None,
    })
}

#[inline(always)]
pub fn fused(a: f64, b: f64, c: f64) -> u64 {
    pass_nan(a.mul_add(b, c), [a, c, b])
}

/// The bits of a result. If it is a NaN, they are those of the last NaN among `sources`, quieted.
#[inline(always)]
pub fn pass_nan<const N: usize>(result: f64, sources: [f64; N]) -> u64 {
    let mut nan = INVALID;
    for source in sources {
        nan = if source.is_nan() { source.to_bits() } else { nan };
    }
    if result.is_nan() { nan | QUIET } else { result.to_bits() }
}

fn directed(instruction: &Instruction) -> Option<Operation> {
    let function: fn([f64; 3], Rounding) -> u64 = match instruction.opcode {
        Opcode::Fadd => |[a, b, _], to| pass_nan(hard(soft(a).add_r(soft(b), mode(to))), [a, b]),
        Opcode::Fmul => |[a, b, _], to| pass_nan(hard(soft(a).mul_r(soft(b), mode(to))), [a, b]),
        Opcode::Ffma => |[a, b, c], to| fused_toward(a, b, c, to),
        Opcode::Fdiv => |[a, b, _], to| pass_nan(hard(soft(a).div_r(soft(b), mode(to))), [b, a]),
        Opcode::Frcp => |[a, ..], to| pass_nan(hard(soft(1.0).div_r(soft(a), mode(to))), [a]),
        Opcode::Fsqrt => |[a, ..], to| pass_nan(root_toward(a, to), [a]),
        _ => return None,
    };
    let rounding = instruction.modifiers.rounding();
    Some(scalar(instruction, move |[a, b, c, _]| {
        function([a, b, c].map(|bits| f64::from_bits(bits as u64)), rounding).into()
    }))
}

pub fn fused_toward(a: f64, b: f64, c: f64, rounding: Rounding) -> u64 {
    pass_nan(hard(soft(a).mul_add_r(soft(b), soft(c), mode(rounding))), [a, c, b])
}

pub fn from_integer(value: i128, rounding: Rounding) -> f64 {
    hard(Double::from_i128_r(value, mode(rounding)))
}

/// The nearest root, moved by one step where its square shows that it lies on the wrong side.
fn root_toward(a: f64, rounding: Rounding) -> f64 {
    // Scaling keeps the difference from underflowing.
    let root = a.sqrt();
    let scale = if a < 1.0 { power_of_two(256) } else { 1.0 };
    let excess = (root * scale).mul_add(root * scale, -(a * scale * scale));
    match rounding {
        Rounding::Up if excess < 0.0 => root.next_up(),
        Rounding::Down | Rounding::Zero if excess > 0.0 => root.next_down(),
        _ => root,
    }
}

fn soft(x: f64) -> Double {
    Double::from_bits(x.to_bits().into())
}

fn hard(result: StatusAnd<Double>) -> f64 {
    f64::from_bits(result.value.to_bits() as u64)
}

fn mode(rounding: Rounding) -> Round {
    match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::NearestAway => Round::NearestTiesToAway,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}
