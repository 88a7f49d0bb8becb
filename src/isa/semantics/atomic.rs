//! The values that atomic operations leave in memory.

use super::{
    double::pass_nan,
    float::{MinMax, canonical, flush},
    format::Precision,
    lanewise::wrap,
};
use crate::isa::{Instruction, Modifier, Type, address::Space};

/// From the old value, the operand `a` and the operand `new` to the value left. Bits past the type's width mean nothing.
pub type Update = Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

/// The executor swaps 128-bit values itself. `space` is where the address leads, since global and shared memory add floats differently.
pub fn atomic(instruction: &Instruction, space: Space) -> Option<Update> {
    use Modifier::*;
    let operator = instruction.modifiers.which(&[Add, Min, Max, Inc, Dec, And, Or, Xor, Exch, Cas])?;
    let ty = instruction.ty();
    let widest = if matches!(operator, Exch | Cas) { 128 } else { 64 };
    if !(16..=widest).contains(&ty.bits()) || (operator == Cas) != (instruction.sources.len() == 3) {
        return None;
    }
    let number = move |bits: u64| wrap(bits.into(), ty);
    Some(match operator {
        Exch => Box::new(|_, a, _| a),
        Cas => Box::new(move |old, a, new| if number(old) == number(a) { new } else { old }),
        _ if ty.is_float() => on_floats(instruction, operator, space)?,
        And => Box::new(|old, a, _| old & a),
        Or => Box::new(|old, a, _| old | a),
        Xor => Box::new(|old, a, _| old ^ a),
        _ if matches!(ty, Type::U16x2 | Type::S16x2) => return None,
        Add => Box::new(|old, a, _| old.wrapping_add(a)),
        Min => Box::new(move |old, a, _| number(old).min(number(a)) as u64),
        Max => Box::new(move |old, a, _| number(old).max(number(a)) as u64),
        Inc => Box::new(move |old, a, _| if number(old) >= number(a) { 0 } else { old.wrapping_add(1) }),
        _ => Box::new(move |old, a, _| if number(old) == 0 || number(old) > number(a) { a } else { old - 1 }),
    })
}

/// Global memory has adders of its own, which flush floats and do not quiet a double's NaN.
fn on_floats(instruction: &Instruction, operator: Modifier, space: Space) -> Option<Update> {
    let single = |bits: u64| f32::from_bits(bits as u32);
    let double = f64::from_bits;
    Some(match (instruction.ty(), operator, space == Space::Shared) {
        (Type::F32, Modifier::Add, true) => Box::new(move |old, a, _| canonical(single(old) + single(a)).into()),
        (Type::F32, Modifier::Add, false) => {
            Box::new(move |old, a, _| canonical(flush(flush(single(old)) + flush(single(a)))).into())
        }
        (Type::F64, Modifier::Add, true) => {
            Box::new(move |old, a, _| pass_nan(double(old) + double(a), [double(a), double(old)]))
        }
        (Type::F64, Modifier::Add, false) => Box::new(move |old, a, _| {
            let nan = [a, old].into_iter().find(|&bits| double(bits).is_nan());
            nan.unwrap_or_else(|| pass_nan(double(old) + double(a), []))
        }),
        (ty, ..) => {
            let p = Precision::of(instruction, ty).filter(|p| p.format.bits() == 16 || ty == Type::F32)?;
            let min_max = if operator == Modifier::Add { None } else { Some(MinMax::of(instruction)?) };
            let part = move |old: u64, a: u64| match min_max {
                Some(min_max) => u64::from(min_max.pick(p, old as u32, a as u32)),
                None => p.round(p.direction.sum(p.read(old as u32), p.read(a as u32))).into(),
            };
            Box::new(move |old, a, _| {
                part(old, a) | if ty.is_packed_float() { part(old >> 16, a >> 16) << 16 } else { 0 }
            })
        }
    })
}
