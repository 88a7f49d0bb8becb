//! Moves, logic, shifts and bit fields.

use super::{
    integer::shift_pair_left,
    lanewise::{Lane, Operation, by_type, by_width, immediate, inlined, scalar, vector},
};
use crate::{
    bits::set_bits,
    isa::{Instruction, Modifier, Opcode, Type},
};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    let ty = instruction.ty();
    let wraps = instruction.has(Modifier::Wrap);
    let width = ty.bits();
    let count = move |count: u32| if wraps { count % 32 } else { count.min(32) };
    Some(match instruction.opcode {
        Opcode::Mov => {
            by_width!(ty, [i16 u16 u32 u64], |T| vector(|a: T| a)).unwrap_or_else(|| scalar(instruction, |[a, ..]| a))
        }
        Opcode::Sel => by_width!(ty, [i16 u16 u32 u64], |T| vector(|a: T, b: T, p: bool| if p { a } else { b }))
            .unwrap_or_else(|| scalar(instruction, |[a, b, p, _]| if p != 0 { a } else { b })),
        Opcode::Lop => logic(instruction, ty)?,
        Opcode::Plop => logic(instruction, Type::Pred)?,
        Opcode::Lop3 => lookup(immediate(instruction, 3)? as u8),
        _ if ty.is_float() || width < 16 => return None,
        Opcode::Shl => shift_left(instruction)?,
        Opcode::Shr => by_type!(ty, [i16 u16 i32 u32 i64 u64], |T| vector(|a: T, count: u32| a.unbounded_shr(count)))?,
        Opcode::Shf if instruction.has(Modifier::Left) => {
            vector(move |low: u32, high: u32, by| high.unbounded_shl(count(by)) | low.unbounded_shr(32 - count(by)))
        }
        Opcode::Shf => {
            vector(move |low: u32, high: u32, by| low.unbounded_shr(count(by)) | high.unbounded_shl(32 - count(by)))
        }
        Opcode::Popc => by_width!(ty, [u32 u64], |T| vector(T::count_ones))?,
        Opcode::Clz => by_width!(ty, [u32 u64], |T| vector(T::leading_zeros))?,
        Opcode::Brev if width == 32 => vector(u32::reverse_bits),
        Opcode::Brev => scalar(instruction, move |[a, ..]| a.reverse_bits() >> (128 - width)),
        Opcode::Flo => find_leading_one(instruction),
        Opcode::Bfe => extract_field(instruction),
        Opcode::Bfi => insert_field(instruction),
        Opcode::Fns => scalar(instruction, |[mask, base, nth, _]| {
            find_nth_set(mask as u32, base as u32, nth as i32).map_or(-1, |bit| bit as i128)
        }),
        Opcode::Sgxt => by_type!(ty, [i32 u32], |T| {
            vector(move |a: T, bits| a.unbounded_shl(32 - count(bits)).unbounded_shr(32 - count(bits)))
        })?,
        Opcode::Bmsk => vector(move |start, length| low_ones(count(length)).unbounded_shl(count(start))),
        Opcode::Prmt => permute(instruction),
        _ => return None,
    })
}

#[inline(always)]
fn low_ones(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
}

fn logic(instruction: &Instruction, ty: Type) -> Option<Operation> {
    use Modifier::{And, Not, Or, Xor};
    match (instruction.modifiers.which(&[And, Or, Xor, Not])?, instruction.sources.len()) {
        (And, 2) => by_width!(ty, [i16 u16 u32 u64], |T| vector(|a: T, b: T| a & b)),
        (Or, 2) => by_width!(ty, [i16 u16 u32 u64], |T| vector(|a: T, b: T| a | b)),
        (Xor, 2) => by_width!(ty, [i16 u16 u32 u64], |T| vector(|a: T, b: T| a ^ b)),
        (Not, 1) if ty == Type::Pred => Some(vector(|a: bool| !a)),
        (Not, 1) => by_width!(ty, [i16 u16 u32 u64], |T| vector(|a: T| !a)),
        _ => None,
    }
}

/// `LOP3`: bit `4a + 2b + c` of the table, for each position.
fn lookup(table: u8) -> Operation {
    let entry: [u32; 8] = std::array::from_fn(|at| u32::from(table >> at & 1).wrapping_neg());
    inlined!(|a: u32, b: u32, c: u32| {
        let pick = |by: u32, clear: u32, set: u32| clear & !by | set & by;
        let without_a = pick(b, pick(c, entry[0], entry[1]), pick(c, entry[2], entry[3]));
        pick(a, without_a, pick(b, pick(c, entry[4], entry[5]), pick(c, entry[6], entry[7])))
    })
}

fn shift_left(instruction: &Instruction) -> Option<Operation> {
    match (instruction.ty().bits(), immediate(instruction, 1)) {
        (64, Some(count @ 0..32)) => Some(vector(move |a: u64| shift_pair_left(a, count as u32))),
        _ => by_width!(instruction.ty(), [i16 u16 u32 u64], |T| vector(|a: T, count: u32| a.unbounded_shl(count))),
    }
}

/// `FLO`: all ones where every bit is a sign bit.
fn find_leading_one(instruction: &Instruction) -> Operation {
    let top = instruction.ty().bits() - 1;
    let as_shift = instruction.has(Modifier::Shiftamt);
    let answer = move |zeros: u32| match (zeros > top, as_shift) {
        (true, _) => u32::MAX,
        (false, true) => zeros,
        (false, false) => top - zeros,
    };
    match instruction.ty() {
        Type::U32 => vector(move |a: u32| answer(a.leading_zeros())),
        _ => scalar(instruction, move |[a, ..]| answer(a.max(!a).leading_zeros() - (127 - top)).into()),
    }
}

/// The 32-bit form reads only the low byte of its start and length; the 64-bit form reads all of them.
fn extract_field(instruction: &Instruction) -> Operation {
    let signed = instruction.ty().is_signed();
    let words = by_type!(instruction.ty(), [i32 u32], |T| inlined!(|a: T, start: u8, length: u8| {
        let unused = 32 - u32::from(length).min(32);
        a.unbounded_shr(start.into()).unbounded_shl(unused).unbounded_shr(unused)
    }));
    words.unwrap_or_else(|| {
        scalar(instruction, move |[a, start, length, _]| {
            let unused = 128 - length.min(64) as u32;
            let field = (a >> start.min(64)).unbounded_shl(unused);
            if signed { field.unbounded_shr(unused) } else { (field as u128).unbounded_shr(unused) as i128 }
        })
    })
}

fn insert_field(instruction: &Instruction) -> Operation {
    match instruction.ty().bits() {
        32 => inlined!(|field: u32, into: u32, start: u8, length: u8| {
            let mask = low_ones(length.into()).unbounded_shl(start.into());
            into & !mask | field.unbounded_shl(start.into()) & mask
        }),
        _ => scalar(instruction, |[field, into, start, length]| {
            let mask = !(-1 << length.min(64)) << start.min(64);
            into & !mask | field << start.min(64) & mask
        }),
    }
}

/// Counts upward from `base` for a positive `nth` and downward for a negative one; 0 asks about `base` itself.
fn find_nth_set(mask: u32, base: u32, nth: i32) -> Option<usize> {
    let base_bit = 1_u32.checked_shl(base)?;
    let skipped = nth.unsigned_abs().saturating_sub(1) as usize;
    match nth {
        0 => set_bits(mask & base_bit).next(),
        1.. => set_bits(mask & !low_ones(base)).nth(skipped),
        _ => set_bits((mask & low_ones(base + 1)).reverse_bits()).nth(skipped).map(|bit| 31 - bit),
    }
}

fn permute(instruction: &Instruction) -> Operation {
    use Modifier::{B4e, Ecl, Ecr, F4e, Rc8, Rc16};
    // Each mode is four plain selectors, of which the low two bits of the operand choose one.
    let selectors: [u32; 4] = match instruction.modifiers.which(&[F4e, B4e, Rc8, Ecl, Ecr, Rc16]) {
        None => return vector(pick_bytes),
        Some(F4e) => [0x3210, 0x4321, 0x5432, 0x6543],
        Some(B4e) => [0x5670, 0x6701, 0x7012, 0x0123],
        Some(Rc8) => [0x0000, 0x1111, 0x2222, 0x3333],
        Some(Ecl) => [0x3210, 0x3211, 0x3222, 0x3333],
        Some(Ecr) => [0x0000, 0x1110, 0x2210, 0x3210],
        Some(_) => [0x1010, 0x3232, 0x1010, 0x3232],
    };
    scalar(instruction, move |[a, b, choice, _]| {
        pick_bytes(a as u32, b as u32, selectors[choice as usize % 4]).to_bits().into()
    })
}

/// Each nibble of `selector` names a byte of `b:a`; its top bit asks for that byte's sign instead.
#[inline(always)]
fn pick_bytes(a: u32, b: u32, selector: u32) -> u32 {
    let mut result = 0;
    for at in 0..4 {
        let nibble = selector >> (4 * at);
        let byte = (if nibble & 4 == 0 { a } else { b }) >> (8 * (nibble & 3));
        let byte = if nibble & 8 == 0 { byte } else { (byte >> 7 & 1).wrapping_neg() };
        result |= (byte & 0xff) << (8 * at);
    }
    result
}
