//! Picks, of the instructions that give one result, the cheapest on the GPU: a shift for a product by a power of two, a
//! 24-bit product for small factors, and the conversion that suits a small integer.

use smallvec::SmallVec;

use crate::{
    asm::{
        analysis::{Definitions, Dominators},
        cfg::{
            Cfg, ENTRY,
            patterns::{immediate, is_plain_integer, mask},
        },
        context::PassContext,
    },
    gpu::LimitsSpec,
    isa::{
        Bank, Effect, Instruction, Modifier, Opcode, Operand, Special, Type, Value,
        address::{BLOCK_EXTENT, GRID_EXTENT},
    },
};

pub fn run(cfg: &mut Cfg, context: &mut PassContext) {
    let definitions = Definitions::new(cfg);
    let mut bounds = Bounds { greatest: vec![u32::MAX; cfg.words as usize], limits: &context.gpu.limits };
    let price = |it: &Instruction| {
        let cost = context.gpu.cost(it);
        (cost.micro_ops.slots(), cost.latency)
    };
    for id in Dominators::new(&cfg.graph(), ENTRY).order {
        for position in cfg.code_positions(id) {
            let it = &cfg[position];
            if definitions.is_only_definition(it) {
                bounds.learn(it);
            }
            let better = match it.opcode {
                Opcode::Imul | Opcode::Imad if is_plain_integer(it) => {
                    let forms = shift_add(it).into_iter().chain(bounds.short_product(it));
                    forms.min_by_key(price).filter(|form| price(form) < price(it))
                }
                Opcode::I2f => {
                    let producer = definitions.instruction(cfg, it.sources[0]).map(|(_, producer)| producer);
                    let masked = producer.and_then(|producer| unmasked_conversion(it, producer));
                    masked.or_else(|| bounds.word_conversion(it).filter(|form| price(form) < price(it)))
                }
                _ => None,
            };
            if let Some(better) = better {
                cfg[position] = better;
            }
        }
    }
}

fn shift_add(it: &Instruction) -> Option<Instruction> {
    let [a, factor, addend] = it.sources[..] else { return None };
    let shift = immediate(factor).filter(|&factor| factor.is_power_of_two() && factor < 1 << 31)?.ilog2();
    Some(Instruction { opcode: Opcode::Lea, sources: [a, addend, Operand::imm(shift.into())].into(), ..it.clone() })
}

/// A conversion can take an unsigned word's low byte or half itself, which saves the mask.
fn unmasked_conversion(it: &Instruction, producer: &Instruction) -> Option<Instruction> {
    let masks = producer.opcode == Opcode::Lop && producer.has(Modifier::And) && it.types[1] == Type::U32;
    let kept = immediate(*producer.sources.get(1).filter(|_| masks)?)?;
    let mut narrow = it.clone();
    narrow.types[1] = [Type::U8, Type::U16].into_iter().find(|ty| mask(ty.bits()) == kept)?;
    narrow.sources[0] = producer.sources[0];
    Some(narrow)
}

/// The most that each word can hold, read as unsigned.
struct Bounds<'a> {
    greatest: Vec<u32>,
    limits: &'a LimitsSpec,
}

impl Bounds<'_> {
    fn of(&self, operand: Operand) -> u64 {
        let extent = |limits: [u32; 3], first: u32, offset: u32| {
            limits.into_iter().zip((first..).step_by(4)).find(|&(_, at)| at == offset).map(|(limit, _)| limit)
        };
        let greatest = match operand.value {
            _ if !operand.is_plain() => None,
            Value::Reg(reg) => Some(self.greatest[reg.index as usize]),
            Value::Imm(bits) => Some(bits as u32),
            Value::Const(Bank::Launch, offset) => {
                extent(self.limits.block, BLOCK_EXTENT, offset).or(extent(self.limits.grid, GRID_EXTENT, offset))
            }
            Value::Special(Special::TidX | Special::TidY | Special::TidZ) => Some(self.limits.threads_per_block),
            Value::Special(Special::CtaidX | Special::CtaidY | Special::CtaidZ) => self.limits.grid.into_iter().max(),
            _ => None,
        };
        greatest.unwrap_or(u32::MAX).into()
    }

    fn learn(&mut self, it: &Instruction) {
        let Some(result) = it.regs_written().next().filter(|reg| reg.words == 1) else { return };
        let sources: SmallVec<[u64; 4]> = it.sources.iter().map(|&source| self.of(source)).collect();
        let greatest = match (it.opcode, &sources[..]) {
            _ if it.opcode.effect() == Effect::Load && it.ty().is_unsigned() => mask(it.ty().bits()),
            _ if !is_plain_integer(it) => return,
            (Opcode::S2r, &[special]) => special,
            (Opcode::Lop, &[a, b]) if it.has(Modifier::And) => a.min(b),
            (Opcode::Iadd, terms) => terms.iter().sum(),
            (Opcode::Imul, &[a, b]) => a * b,
            (Opcode::Imad, &[a, b, c]) => a * b + c,
            (Opcode::Shl, &[a, count @ ..32]) => a << count,
            _ => return,
        };
        self.greatest[result.index as usize] = u32::try_from(greatest).unwrap_or(u32::MAX);
    }

    fn short_product(&self, it: &Instruction) -> Option<Instruction> {
        let is_short = it.sources[..2].iter().all(|&factor| self.of(factor) <= mask(24));
        (is_short && it.ty().bits() == 32 && !it.has(Modifier::Wide))
            .then(|| Instruction { types: [Type::U32][..].into(), ..it.clone().with(Modifier::M24) })
    }

    /// The conversion of a narrow integer as that of its whole word, if the rest of the word is zero.
    fn word_conversion(&self, it: &Instruction) -> Option<Instruction> {
        let mut whole = it.clone();
        let ty = std::mem::replace(&mut whole.types[1], Type::U32);
        (ty.is_unsigned() && ty.bits() < 32 && self.of(it.sources[0]) <= mask(ty.bits())).then_some(whole)
    }
}
