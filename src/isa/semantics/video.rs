//! The video instructions, which work on bytes and halves of words.

use super::{
    compare::Relation,
    lanewise::{Operation, immediate, scalar},
};
use crate::isa::{Instruction, Modifier, Opcode};

pub fn operation(instruction: &Instruction) -> Option<Operation> {
    let selectors = Selectors(immediate(instruction, 3)?);
    let signed = [0, 1, 2].map(|at| instruction.types[at].is_signed());
    match instruction.opcode {
        Opcode::Vsimd => on_all_parts(instruction, selectors, signed),
        _ if instruction.has(Modifier::Mad) => multiply_add(instruction, selectors, signed),
        _ => on_one_part(instruction, selectors, signed),
    }
}

#[derive(Clone, Copy)]
struct Selectors(u64);

impl Selectors {
    fn nibble(self, at: u32) -> u32 {
        (self.0 >> (4 * at) & 15) as u32
    }

    /// The part of a word that one of `VSCALAR`'s nibbles names.
    fn field(self, at: u32, signed: bool) -> Option<Field> {
        match self.nibble(at) {
            0 => Some(Field::nth(0, 32, signed)),
            byte @ 1..=4 => Some(Field::nth(byte - 1, 8, signed)),
            half @ 5..=6 => Some(Field::nth(half - 5, 16, signed)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Field {
    start: u32,
    bits: u32,
    signed: bool,
}

impl Field {
    fn nth(index: u32, bits: u32, signed: bool) -> Self {
        Self { start: index * bits, bits, signed }
    }

    fn least(self) -> i128 {
        if self.signed { -1 << (self.bits - 1) } else { 0 }
    }

    fn ones(self) -> i128 {
        (1 << self.bits) - 1
    }

    fn read(self, word: i128) -> i128 {
        (((word >> self.start) - self.least()) & self.ones()) + self.least()
    }

    fn clamp(self, value: i128) -> i128 {
        value.clamp(self.least(), self.least() + self.ones())
    }

    fn merge(self, value: i128, into: i128) -> i128 {
        into & !(self.ones() << self.start) | (value & self.ones()) << self.start
    }
}

type Operator = Box<dyn Fn(i128, i128) -> i128 + Send + Sync>;

fn operator(instruction: &Instruction) -> Option<Operator> {
    use Modifier::{Absdiff, Add, Avg, Max, Min, Shl, Shr, Sub};
    if let Some(relation) = Relation::of(instruction.modifiers) {
        return Some(Box::new(move |a, b| relation.of_integers(a, b).into()));
    }
    let wraps = instruction.has(Modifier::Wrap);
    let count = move |b: i128| if wraps { b as u32 % 32 } else { (b as u32).min(32) };
    Some(match instruction.modifiers.which(&[Add, Sub, Avg, Absdiff, Min, Max, Shl, Shr])? {
        Add => Box::new(|a, b| a + b),
        Sub => Box::new(|a, b| a - b),
        Avg => Box::new(|a, b| (a + b + i128::from(a + b >= 0)) >> 1),
        Absdiff => Box::new(|a, b| (a - b).abs()),
        Min => Box::new(i128::min),
        Max => Box::new(i128::max),
        Shl => Box::new(move |a, b| a << count(b)),
        _ => Box::new(move |a, b| a >> count(b)),
    })
}

fn on_all_parts(instruction: &Instruction, selectors: Selectors, signed: [bool; 3]) -> Option<Operation> {
    let parts = if instruction.modifiers.which(&[Modifier::X2, Modifier::X4])? == Modifier::X2 { 2 } else { 4 };
    let field = |index: u32, operand: usize| Field::nth(index % (2 * parts), 32 / parts, signed[operand]);
    let written: Vec<[Field; 3]> = (0..parts)
        .filter(|part| selectors.nibble(8) >> part & 1 != 0)
        .map(|part| [field(part, 0), field(selectors.nibble(part), 1), field(selectors.nibble(4 + part), 2)])
        .collect();
    let operator = operator(instruction)?;
    let saturates = instruction.has(Modifier::Sat);
    let accumulates = instruction.has(Modifier::Accumulate);
    Some(scalar(instruction, move |[a, b, c, _]| {
        let both = b << 32 | a;
        written.iter().fold(c, |word, [to, left, right]| {
            let value = operator(left.read(both), right.read(both));
            let value = if saturates { to.clamp(value) } else { value };
            if accumulates { word + value } else { to.merge(value, word) }
        })
    }))
}

/// The H100 has no scalar video instructions. NVIDIA's assembler emulates them, and this follows it where it departs
/// from the manual: in the helpers below, and in taking `.h1` from the upper half of the value.
fn on_one_part(instruction: &Instruction, selectors: Selectors, signed: [bool; 3]) -> Option<Operation> {
    let left = selectors.field(0, signed[1])?;
    let right = selectors.field(1, signed[2])?;
    let is_comparison = Relation::of(instruction.modifiers).is_some();
    let to = selectors.field(2, signed[usize::from(is_comparison)])?;
    let dropped = if (to.start, to.bits) == (16, 16) { 16 } else { 0 };
    let operator = operator(instruction)?;
    let limit = saturation(instruction, to);
    let second = second_operation(instruction, selectors.nibble(3), to.signed)?;
    Some(scalar(instruction, move |[a, b, c, _]| {
        to.merge(second(limit(operator(left.read(a), right.read(b))), c) >> dropped, c)
    }))
}

fn saturation(instruction: &Instruction, to: Field) -> Box<dyn Fn(i128) -> i128 + Send + Sync> {
    let word = Field::nth(0, 32, to.signed);
    match instruction.modifiers.which(&[Modifier::Shl, Modifier::Shr]) {
        _ if !instruction.has(Modifier::Sat) => Box::new(|value| value),
        // A shifted value keeps 34 bits, and is clamped to a word whichever part is written.
        Some(_) => Box::new(move |value| word.clamp(Field::nth(0, 34, true).read(value))),
        // A negative value counts as too great for a byte or a half.
        None if to.bits < 32 => Box::new(move |value| to.clamp((value as u64).into())),
        None if to.signed => Box::new(move |value| word.clamp(value)),
        // An unsigned word is clamped only from below.
        None => Box::new(|value| value.max(0)),
    }
}

/// Extremes compare 64 bits by the result's sign, to which a sum, a difference or a clamped shift comes as a signed word.
fn second_operation(instruction: &Instruction, code: u32, signed: bool) -> Option<Operator> {
    let is_any = |operators| instruction.modifiers.which(operators).is_some();
    let is_clamped_shift = instruction.has(Modifier::Sat) && is_any(&[Modifier::Shl, Modifier::Shr]);
    let is_cut = is_clamped_shift || is_any(&[Modifier::Add, Modifier::Sub]);
    let first = Field::nth(0, if is_cut { 32 } else { 64 }, true);
    let pair = Field::nth(0, 64, signed);
    let min_max = match code {
        0 => return Some(Box::new(|value, _| value)),
        1 => return Some(Box::new(|value, c| value + c)),
        2 => i128::min,
        3 => i128::max,
        _ => return None,
    };
    Some(Box::new(move |value, c| min_max(pair.read(first.read(value)), Field::nth(0, 32, signed).read(c))))
}

/// Whatever their types, the three sources count as signed words, in a sum of 64 bits.
fn multiply_add(instruction: &Instruction, selectors: Selectors, signed: [bool; 3]) -> Option<Operation> {
    let left = selectors.field(0, signed[1])?;
    let right = selectors.field(1, signed[2])?;
    let [negates_product, negates_c, plus_one] = [1, 2, 4].map(|flag| selectors.nibble(5) & flag != 0);
    let is_signed = signed[1] || signed[2] || negates_product || negates_c;
    let shift = selectors.nibble(4);
    let saturates = instruction.has(Modifier::Sat);
    let word = |value: i128| i128::from(value as i32);
    Some(scalar(instruction, move |[a, b, c, _]| {
        let product = word(left.read(a)) * word(right.read(b));
        let sum = if negates_product { -product } else { product } + if negates_c { -word(c) } else { word(c) };
        let scaled = Field::nth(0, 64, is_signed || shift == 0).read(sum + i128::from(plus_one)) >> shift;
        if saturates { Field::nth(0, 32, is_signed).clamp(scaled) } else { scaled }
    }))
}
