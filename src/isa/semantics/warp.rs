//! Instructions whose results come from several lanes. The enabled lanes are those that have converged.

use super::lanewise::{Operation, read, widest};
use crate::{
    bits::set_bits,
    isa::{
        Instruction, Modifier, Opcode, Type,
        registers::{LANES, Operands, RegisterFile, Vector},
    },
};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    use Modifier::{Bfly, Down, Idx, Up};
    Some(match instruction.opcode {
        Opcode::Shfl => match instruction.modifiers.which(&[Up, Down, Bfly, Idx])? {
            Up => shuffle(|lane, b, _| lane - b, |from, bound| from >= bound),
            Down => shuffle(|lane, b, _| lane + b, |from, bound| from <= bound),
            Bfly => shuffle(|lane, b, _| lane ^ b, |from, bound| from <= bound),
            _ => shuffle(|lane, b, segment| lane & segment | b & !segment, |from, bound| from <= bound),
        },
        Opcode::Vote => vote(instruction)?,
        Opcode::Match => match_values(instruction)?,
        Opcode::Redux => reduce(instruction)?,
        Opcode::Elect => Box::new(|registers, operands, enabled| {
            let members = *registers.get(operands.sources[0]);
            let leader = Vector::from_fn(|lane| (members.0[lane] & enabled).trailing_zeros());
            registers.set(operands.results[0], enabled, &leader);
            registers.set(
                operands.results[1],
                enabled,
                &Vector::from_fn(|lane| (leader.0[lane] == lane as u32).into()),
            );
        }),
        Opcode::Activemask => Box::new(|registers, operands, enabled| {
            registers.set(operands.results[0], enabled, &Vector::splat(enabled))
        }),
        Opcode::Movm => Box::new(transpose),
        _ => return None,
    })
}

/// `source` gives the lane to read from the own lane, `b` and the segment mask. A lane out of bounds reads itself.
fn shuffle(
    source: impl Fn(i32, i32, i32) -> i32 + Send + Sync + 'static,
    is_in_bounds: impl Fn(i32, i32) -> bool + Send + Sync + 'static,
) -> Operation {
    widest(
        #[inline(always)]
        move |registers, operands, enabled| {
            let a = registers.get(operands.sources[0]);
            let b = registers.get(operands.sources[1]);
            let c = registers.get(operands.sources[2]);
            let mut sources = Vector::ZERO;
            let mut valid = Vector::ZERO;
            for at in 0..LANES {
                let lane = at as i32;
                let clamp = c.0[at] as i32 & 31;
                let segment = c.0[at] as i32 >> 8 & 31;
                let from = source(lane, b.0[at] as i32 & 31, segment);
                let in_bounds = is_in_bounds(from, lane & segment | clamp & !segment);
                sources.0[at] = if in_bounds { from } else { lane } as u32;
                valid.0[at] = in_bounds.into();
            }
            let values = a.permuted(&sources);
            registers.set(operands.results[0], enabled, &values);
            registers.set(operands.results[1], enabled, &valid);
        },
    )
}

fn vote(instruction: &Instruction) -> Option<Operation> {
    use Modifier::{All, Any, Ballot, Uni};
    fn poll(verdict: impl Fn(u32, u32) -> u32 + Send + Sync + 'static) -> Operation {
        widest(
            #[inline(always)]
            move |registers, operands, enabled| {
                let votes = registers.get(operands.sources[0]).mask();
                let members = registers.get(operands.sources[1]);
                let verdicts =
                    Vector::from_fn(|lane| verdict(members.0[lane] & enabled & votes, members.0[lane] & enabled));
                registers.set(operands.results[0], enabled, &verdicts);
            },
        )
    }
    Some(match (instruction.modifiers.which(&[All, Any, Uni, Ballot])?, instruction.ty()) {
        (All, Type::Pred) => poll(|votes, voters| (votes == voters).into()),
        (Any, Type::Pred) => poll(|votes, _| (votes != 0).into()),
        (Uni, Type::Pred) => poll(|votes, voters| (votes == 0 || votes == voters).into()),
        (Ballot, ty) if ty.bits() == 32 => poll(|votes, _| votes),
        _ => return None,
    })
}

fn match_values(instruction: &Instruction) -> Option<Operation> {
    let needs_all = instruction.modifiers.which(&[Modifier::All, Modifier::Any])? == Modifier::All;
    let ty = Some(instruction.ty()).filter(|ty| ty.bits() >= 32)?;
    Some(Box::new(move |registers, operands, enabled| {
        let values: [u64; LANES] = std::array::from_fn(|lane| read(registers, operands.sources[0], ty, lane));
        let mut matches = Vector::ZERO;
        let mut all = Vector::ZERO;
        for lane in set_bits(enabled) {
            let members = registers.get(operands.sources[1]).0[lane] & enabled;
            let same = Vector::from_fn(|other| (values[other] == values[lane]).into()).mask() & members;
            all.0[lane] = (same == members).into();
            matches.0[lane] = if needs_all && same != members { 0 } else { same };
        }
        registers.set(operands.results[0], enabled, &matches);
        registers.set(operands.results[1], enabled, &all);
    }))
}

fn reduce(instruction: &Instruction) -> Option<Operation> {
    use Modifier::{Add, And, Max, Min, Or, Xor};
    let ty = Some(instruction.ty()).filter(|ty| matches!(ty, Type::B32 | Type::U32 | Type::S32))?;
    let combine: fn(u32, u32) -> u32 = match instruction.modifiers.which(&[Add, Min, Max, And, Or, Xor])? {
        Add => u32::wrapping_add,
        Min if ty.is_signed() => |a, b| (a as i32).min(b as i32) as u32,
        Max if ty.is_signed() => |a, b| (a as i32).max(b as i32) as u32,
        Min => u32::min,
        Max => u32::max,
        And => |a, b| a & b,
        Or => |a, b| a | b,
        _ => |a, b| a ^ b,
    };
    Some(Box::new(move |registers, operands, enabled| {
        let values = registers.get(operands.sources[0]);
        let members = registers.get(operands.sources[1]);
        // Lanes that name the same members share one reduction.
        let mut totals = Vector::ZERO;
        let mut left = enabled;
        while let Some(first) = set_bits(left).next() {
            let group = members.0[first];
            let total = set_bits(group & enabled).map(|member| values.0[member]).reduce(combine).unwrap_or(0);
            totals = Vector::from_fn(|lane| if members.0[lane] == group { total } else { totals.0[lane] });
            left &= Vector::from_fn(|lane| (members.0[lane] != group).into()).mask();
        }
        registers.set(operands.results[0], enabled, &totals);
    }))
}

/// `MOVM`: four lanes hold each row, two elements a lane.
fn transpose(registers: &mut RegisterFile, operands: &Operands, enabled: u32) {
    let matrix = registers.get(operands.sources[0]);
    let element = |row: usize, column: usize| matrix.0[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    let transposed =
        Vector::from_fn(|lane| element(lane % 4 * 2 + 1, lane / 4) << 16 | element(lane % 4 * 2, lane / 4));
    registers.set(operands.results[0], enabled, &transposed);
}
