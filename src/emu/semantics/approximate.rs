//! The approximate functions of the special-function unit, and the divisions built on its reciprocal.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2, TAU};

use super::{
    Operation,
    double::pass_nan,
    float::{canonical, flush, flushed_product},
    format::{Format, Precision, is_packed, power_of_two},
    integer::low_word,
    lanewise::{inlined, scalar},
};
use crate::isa::{Instruction, Modifier, Opcode, Rounding, Type};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    use Modifier::{Cos, Ex2, Lg2, Rcp, Rsq, Sin, Sqrt, Tanh};
    let ty = instruction.ty();
    if instruction.opcode == Opcode::Fdiv {
        return (ty == Type::F32).then(|| divide(instruction));
    }
    let function = instruction.modifiers.which(&[Rcp, Rsq, Sqrt, Sin, Cos, Ex2, Lg2, Tanh])?;
    if ty == Type::F64 {
        return on_double(instruction, function);
    }
    let p = Precision::of(instruction, ty)?;
    if p.format.bits() == 16 {
        let function = if function == Ex2 { exp2 } else { (function == Tanh).then_some(tanh)? };
        let part = move |bits: i128| i128::from(p.round(function(p.read(bits as u32))));
        return Some(scalar(instruction, move |[a, ..]| part(a) | if is_packed(ty) { part(a >> 16) << 16 } else { 0 }));
    }
    Some(match function {
        _ if ty != Type::F32 => return None,
        Rcp => inlined!(|a: u32| p.round(1.0 / p.read(a))),
        Rsq => inlined!(|a: u32| p.round(1.0 / p.read(a).sqrt())),
        Sqrt => inlined!(|a: u32| p.round(p.read(a).sqrt())),
        Sin => inlined!(|a: f32| canonical(sine(turns(a)) as f32)),
        Cos => inlined!(|a: f32| canonical(sine(0.25 - turns(a).abs().fract()) as f32)),
        Ex2 => inlined!(|a: u32| p.round(exp2(p.read(a)))),
        Lg2 => inlined!(|a: u32| p.round(log2(p.read(a)))),
        _ => inlined!(|a: u32| p.round(tanh(p.read(a)))),
    })
}

fn divide(instruction: &Instruction) -> Operation {
    let (flushes, is_full) = (instruction.has(Modifier::Ftz), instruction.has(Modifier::Full));
    inlined!(|a: f32, b: f32| {
        let (a, b) = if flushes { (flush(a), flush(b)) } else { (a, b) };
        let scale = if is_full & (b.abs() > power_of_two(126) as f32) { 0.25 } else { 1.0 };
        let scale = if b.abs() < f32::MIN_POSITIVE { power_of_two(24) as f32 } else { scale };
        let reciprocal = flush(1.0 / (b * scale));
        if flushes { flushed_product(a * scale, reciprocal) } else { canonical(a * scale * reciprocal) }
    })
}

fn on_double(instruction: &Instruction, function: Modifier) -> Option<Operation> {
    let function: fn(f64) -> f64 = match function {
        Modifier::Rcp => |x| 1.0 / x,
        Modifier::Rsq => |x| 1.0 / x.sqrt(),
        _ => return None,
    };
    let flushes = instruction.has(Modifier::Ftz);
    let upper_word = |x: f64| f64::from_bits(x.to_bits() & if x.is_subnormal() { 1 << 63 } else { u64::MAX << 32 });
    Some(scalar(instruction, move |[a, ..]| {
        let x = f64::from_bits(a as u64);
        if flushes { pass_nan(upper_word(function(upper_word(x))), [x]) } else { pass_nan(function(x), [x]) }.into()
    }))
}

#[inline(always)]
fn turns(radians: f32) -> f64 {
    let p = Precision { flush: true, ..Precision::plain(Format::F32, Rounding::Zero) };
    p.read(p.round(f64::from(radians) * f64::from((1.0 / TAU) as f32)))
}

#[inline(always)]
fn sine(turns: f64) -> f64 {
    let x = (turns - turns.round_ties_even()) * TAU;
    let mut sum = 1.0;
    for n in (1..12).rev() {
        sum = 1.0 - sum * x * x * (1.0 / f64::from(2 * n * (2 * n + 1)));
    }
    x * sum
}

#[inline(always)]
fn exp2(x: f64) -> f64 {
    let x = x.clamp(-200.0, 200.0);
    let whole = x.round_ties_even();
    let mut sum = 1.0;
    for n in (1..12).rev() {
        sum = 1.0 + sum * (x - whole) * (LN_2 / f64::from(n));
    }
    sum * power_of_two(low_word(whole) as i32)
}

#[inline(always)]
fn log2(x: f64) -> f64 {
    let exponent = ((x * SQRT_2).to_bits() >> 52) as i32 - 1023;
    let near_one = x * power_of_two(-exponent);
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let mut sum = 0.0;
    for n in (0..8).rev() {
        sum = sum * ratio * ratio + 1.0 / f64::from(2 * n + 1);
    }
    let special = if x == 0.0 { f64::NEG_INFINITY } else { x.sqrt() };
    if (x > 0.0) & x.is_finite() { f64::from(exponent) + 2.0 * LOG2_E * ratio * sum } else { special }
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    if x.abs() < power_of_two(-13) { x } else { 1.0 - 2.0 / (exp2(2.0 * LOG2_E * x) + 1.0) }
}
