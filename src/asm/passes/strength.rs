//! Turns division by a constant into shifts, or into a multiplication by its reciprocal (Granlund and Montgomery, 1994).

use std::mem::take;

use crate::{
    asm::cfg::{
        Cfg,
        patterns::{InstBuilder, copy, immediate, is_plain_integer, mask},
    },
    isa::{
        Instruction,
        Modifier::{And, Hi},
        Opcode::*,
        Operand,
    },
};

pub fn run(cfg: &mut Cfg) {
    for id in cfg.ids() {
        if !cfg[id].code.iter().any(|instruction| divisor(instruction).is_some()) {
            continue;
        }
        let mut code = Vec::new();
        for instruction in take(&mut cfg[id].code) {
            let Some(divisor) = divisor(&instruction) else {
                code.push(instruction);
                continue;
            };
            let mut writer = InstBuilder { cfg, code, ty: instruction.ty(), origin: instruction.origin };
            let value = divide(&mut writer, &instruction, divisor);
            code = writer.code;
            code.push(copy(instruction.results[0], value, instruction.origin));
        }
        cfg[id].code = code;
    }
}

/// The divisor of an unguarded division, if it is a constant of 2 or more.
fn divisor(it: &Instruction) -> Option<u64> {
    if !matches!(it.opcode, Idiv | Irem) || !is_plain_integer(it) || it.guard.is_some() || it.results[0].reg().is_none()
    {
        return None;
    }
    let bits = it.ty().bits();
    let greatest = mask(bits - u32::from(it.ty().is_signed()));
    immediate(it.sources[1]).map(|value| value & mask(bits)).filter(|value| (2..=greatest).contains(value))
}

fn divide(writer: &mut InstBuilder, it: &Instruction, divisor: u64) -> Operand {
    let dividend = it.sources[0];
    let is_signed = it.ty().is_signed();
    if it.opcode == Irem && !is_signed && divisor.is_power_of_two() {
        return writer.value(Lop, &[And], &[dividend, writer.imm(divisor - 1)]);
    }
    let quotient = if is_signed {
        signed_quotient(writer, dividend, divisor)
    } else {
        unsigned_quotient(writer, dividend, divisor)
    };
    match it.opcode {
        Irem => writer.value(Imad, &[], &[quotient, writer.imm(divisor.wrapping_neg()), dividend]),
        _ => quotient,
    }
}

fn unsigned_quotient(writer: &mut InstBuilder, dividend: Operand, divisor: u64) -> Operand {
    let bits = writer.ty.bits();
    let shift = divisor.ilog2();
    let count = Operand::imm(shift.into());
    if divisor.is_power_of_two() {
        return writer.value(Shr, &[], &[dividend, count]);
    }
    let divisor = u128::from(divisor);
    let scale = 1u128 << (bits + shift);
    let reciprocal = scale.div_ceil(divisor);
    if reciprocal * divisor - scale <= 1 << shift {
        let high = writer.value(Imul, &[Hi], &[dividend, writer.imm(reciprocal as u64)]);
        return writer.value(Shr, &[], &[high, count]);
    }
    // The reciprocal needs one bit more than a register has, so its leading one is added apart.
    let rest = (((2 << shift) - divisor) << bits) / divisor + 1;
    let high = writer.value(Imul, &[Hi], &[dividend, writer.imm(rest as u64)]);
    let gap = writer.value(Iadd, &[], &[dividend, high.negate()]);
    let half = writer.value(Shr, &[], &[gap, Operand::imm(1)]);
    let sum = writer.value(Iadd, &[], &[half, high]);
    writer.value(Shr, &[], &[sum, count])
}

fn signed_quotient(writer: &mut InstBuilder, dividend: Operand, divisor: u64) -> Operand {
    let bits = writer.ty.bits();
    let shift = (divisor - 1).ilog2();
    let sign = writer.value(Shr, &[], &[dividend, Operand::imm((bits - 1).into())]);
    if divisor.is_power_of_two() {
        let rounding = writer.value(Lop, &[And], &[sign, writer.imm(divisor - 1)]);
        let sum = writer.value(Iadd, &[], &[dividend, rounding]);
        return writer.value(Shr, &[], &[sum, Operand::imm(divisor.ilog2().into())]);
    }
    let reciprocal = (1u128 << (bits + shift)) / u128::from(divisor) + 1;
    let high = writer.value(Imad, &[Hi], &[dividend, writer.imm(reciprocal as u64), dividend]);
    let floor = writer.value(Shr, &[], &[high, Operand::imm(shift.into())]);
    writer.value(Iadd, &[], &[floor, sign.negate()])
}
