//! Instructions and operands as SASS-style text.

use std::fmt::{self, Display, Formatter};

use half::{bf16, f16};

use super::{Address, Bank, Guard, Instruction, Modifier, Opcode, Operand, Pred, Reg, Special, Type, Value};

/// Whole numbers up to this magnitude are counts and steps, which read best in decimal; larger ones are often masks.
const LARGEST_DECIMAL: u64 = 4096;

impl Bank {
    /// The `n` of `c[n][offset]`.
    pub fn number(self) -> u64 {
        match self {
            Self::Launch => 0,
            Self::Module => 3,
        }
    }

    pub fn numbered(number: u64) -> Option<Self> {
        [Self::Launch, Self::Module].into_iter().find(|bank| bank.number() == number)
    }
}

impl Type {
    /// The bits of an immediate that reach the registers of a value of this type.
    pub fn immediate_mask(self) -> u64 {
        match self.words() {
            _ if self == Self::Pred => 1,
            1 => u32::MAX.into(),
            _ => u64::MAX,
        }
    }

    /// The name as machine code spells it.
    pub fn suffix(self) -> String {
        self.name().to_uppercase()
    }
}

impl Opcode {
    /// How it is written: `IADD.type d, a, b, {c}`.
    pub fn synopsis(self) -> String {
        let definition = self.definition();
        let operands: Vec<String> = (definition.results.iter().chain(definition.sources))
            .map(|formal| if formal.optional { format!("{{{}}}", formal.name) } else { formal.name.into() })
            .collect();
        let types = ".type".repeat(definition.types.into());
        format!("{}{types} {}", self.name(), operands.join(", ")).trim_end().into()
    }
}

impl Special {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|special| special.name() == name)
    }
}

impl Instruction {
    /// An instruction without operands, or the index of the first unknown piece among those that dots separate.
    pub fn from_mnemonic(mnemonic: &str) -> Result<Self, usize> {
        let mut pieces = mnemonic.split('.');
        let mut instruction = Self::new(pieces.next().and_then(Opcode::named).ok_or(0usize)?, &[], &[], &[]);
        for (index, piece) in (1..).zip(pieces) {
            match Type::ALL.iter().find(|ty| ty.name().eq_ignore_ascii_case(piece)) {
                Some(&ty) => instruction.types.push(ty),
                None => instruction = instruction.with(Modifier::named(piece).ok_or::<usize>(index)?),
            }
        }
        Ok(instruction)
    }

    /// The opcode with its types and modifiers: `FFMA.F32.RN`.
    pub fn mnemonic(&self) -> String {
        let types = self.types.iter().map(|ty| format!(".{}", ty.suffix()));
        let modifiers = self.modifiers.iter().map(|modifier| format!(".{}", modifier.name()));
        types.chain(modifiers).fold(self.opcode.name().to_owned(), |text, suffix| text + &suffix)
    }

    /// The results and then the sources, each with its type where the form gives one.
    pub fn typed_operands(&self) -> impl Iterator<Item = (Operand, Option<Type>)> {
        let results = self.results.iter().enumerate().map(|(index, &result)| (result, self.result_type(index)));
        results.chain(self.sources.iter().enumerate().map(|(index, &source)| (source, self.source_type(index))))
    }

    /// Its text, with its target called `label` where one is given.
    pub fn with_label<'a>(&'a self, label: Option<&'a str>) -> impl Display {
        Labelled(self, label)
    }
}

struct Labelled<'a>(&'a Instruction, Option<&'a str>);

impl Display for Labelled<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let &Self(instruction, label) = self;
        if let Some(guard) = instruction.guard {
            write!(f, "{guard} ")?;
        }
        f.write_str(&instruction.mnemonic())?;
        for (index, (operand, ty)) in instruction.typed_operands().enumerate() {
            f.write_str(if index == 0 { " " } else { ", " })?;
            match (operand.value, label) {
                (Value::Label(_), Some(label)) => f.write_str(label)?,
                _ => write_operand(f, operand, ty)?,
            }
        }
        f.write_str(" ;")
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.with_label(None).fmt(f)
    }
}

/// Alone, an operand spells out its width and shows an immediate as bits.
impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_operand(f, *self, None)
    }
}

impl Display for Guard {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "@{}{}", if self.negated { "!" } else { "" }, self.pred)
    }
}

impl Display for Pred {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "P{}", self.0)
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_register(f, *self, 1)
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let sign = if self.offset < 0 { "-" } else { "+" };
        let magnitude = self.offset.unsigned_abs();
        match self.base {
            Some(base) if self.offset == 0 => write!(f, "[{base}]"),
            Some(base) => write!(f, "[{base}{sign}{magnitude:#x}]"),
            None => write!(f, "[{}{magnitude:#x}]", sign.trim_start_matches('+')),
        }
    }
}

fn write_operand(f: &mut Formatter, operand: Operand, ty: Option<Type>) -> fmt::Result {
    let is_predicate = ty == Some(Type::Pred) || operand.pred().is_some();
    let (open, close) = match operand.value {
        _ if operand.absolute => ("|", "|"),
        // `-(4)` is 4 with the operand's negation, which `.SAT` tells apart from the immediate `-4`.
        Value::Imm(_) if operand.negated && !is_predicate => ("(", ")"),
        _ => ("", ""),
    };
    if operand.negated {
        f.write_str(if is_predicate { "!" } else { "-" })?;
    }
    f.write_str(open)?;
    match operand.value {
        Value::Discard => f.write_str(if is_predicate { "PT" } else { "RZ" }),
        Value::Reg(reg) => write_register(f, reg, ty.map_or(1, Type::words)),
        Value::Pred(pred) => write!(f, "{pred}"),
        Value::Imm(bits) => write_immediate(f, bits, ty.unwrap_or(Type::B64)),
        Value::Const(bank, offset) => write!(f, "c[{:#x}][{offset:#x}]", bank.number()),
        Value::Address(address) => write!(f, "{address}"),
        Value::Special(special) => f.write_str(special.name()),
        Value::Label(pc) => write!(f, "L{pc}"),
    }?;
    f.write_str(close)
}

fn write_register(f: &mut Formatter, reg: Reg, implied_words: u8) -> fmt::Result {
    match reg.words == implied_words {
        true => write!(f, "R{}", reg.index),
        false => write!(f, "R{}.{}", reg.index, u32::from(reg.words) * 32),
    }
}

fn write_immediate(f: &mut Formatter, bits: u64, ty: Type) -> fmt::Result {
    let bits = bits & ty.immediate_mask();
    let negated = bits.wrapping_neg() & ty.immediate_mask();
    let narrow = u16::try_from(bits).ok();
    match (ty, narrow) {
        (Type::Pred, _) => f.write_str(if bits == 1 { "PT" } else { "PF" }),
        (Type::F64, _) => write_float(f, f64::from_bits(bits), bits),
        (Type::F32 | Type::Tf32, _) => write_float(f, f32::from_bits(bits as u32), bits),
        (Type::F16, Some(narrow)) => write_float(f, f16::from_bits(narrow).to_f32(), bits),
        (Type::Bf16, Some(narrow)) => write_float(f, bf16::from_bits(narrow).to_f32(), bits),
        _ if ty.is_float() => write!(f, "{bits:#x}"),
        _ if bits <= LARGEST_DECIMAL => write!(f, "{bits}"),
        _ if negated <= LARGEST_DECIMAL => write!(f, "-{negated}"),
        _ => write!(f, "{bits:#x}"),
    }
}

/// The shortest decimal that reads back as the same float. A NaN is shown as its bits, to keep its payload.
fn write_float(f: &mut Formatter, value: impl Copy + fmt::Debug + Into<f64>, bits: u64) -> fmt::Result {
    match value.into() {
        f64::INFINITY => f.write_str("INF"),
        f64::NEG_INFINITY => f.write_str("-INF"),
        wide if wide.is_nan() => write!(f, "{bits:#x}"),
        _ => write!(f, "{value:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reg(index: u32, words: u8) -> Operand {
        Reg::new(index, words).into()
    }

    #[test]
    fn shows_guard_types_modifiers_and_signs() {
        let sources = [reg(2, 1).negate(), Value::Const(Bank::Launch, 64).into(), Operand::imm(0x3fc0_0000)];
        let mut fma = Instruction::new(Opcode::Ffma, &[Type::F32], &[reg(4, 1)], &sources).with(Modifier::Rn);
        fma.guard = Some(Guard { pred: Pred(0), negated: true });
        assert_eq!(fma.to_string(), "@!P0 FFMA.F32.RN R4, -R2, c[0x0][0x40], 1.5 ;");
    }

    #[test]
    fn shows_only_the_widths_that_the_form_leaves_open() {
        let at = Address { base: Some(Reg::new(2, 2)), offset: -16 };
        let load = Instruction::new(Opcode::Ldg, &[Type::B128], &[reg(4, 4)], &[at.into()]);
        assert_eq!(load.to_string(), "LDG.B128 R4, [R2.64-0x10] ;");
        let wrong = Instruction::new(Opcode::Mov, &[Type::B64], &[reg(0, 2)], &[reg(2, 1)]);
        assert_eq!(wrong.to_string(), "MOV.B64 R0, R2.32 ;");
    }

    #[test]
    fn keeps_nan_payloads_and_negated_immediates() {
        let sources = [Operand::imm(0xffc0_0001), Operand::imm(0x8000_0000).negate()];
        let add = Instruction::new(Opcode::Fadd, &[Type::F32], &[Operand::DISCARD], &sources);
        assert_eq!(add.to_string(), "FADD.F32 RZ, 0xffc00001, -(-0.0) ;");
    }
}
