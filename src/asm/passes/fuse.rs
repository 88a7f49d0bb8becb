//! Folds an instruction into its reader where the GPU does both in fewer issue slots: multiply-add, shift-add, the sum
//! and the logic of three, a comparison combined with a predicate, and a float result clamped to [0, 1].

use smallvec::SmallVec;

use crate::{
    asm::{
        analysis::{Definitions, count_reads},
        cfg::{
            Cfg,
            forms::{comparison, extended_word, immediate, integer_type, is_plain_integer},
            words::words_written,
        },
        pipeline::Context,
    },
    isa::{Instruction, Modifier, Modifiers, Opcode, Operand, Type},
};

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let (definitions, reads) = (Definitions::new(cfg), count_reads(cfg));
    let reads_clock = cfg.instructions().any(|it| it.opcode == Opcode::Cs2r);
    for id in cfg.ids() {
        let mut first_unfenced = 0;
        for site in cfg.code_sites(id) {
            if cfg[site].is_ordered() {
                first_unfenced = site.index;
            }
            let saving = |source: usize| {
                let reader = &cfg[site];
                let (from, producer) = definitions.instruction(cfg, reader.sources[source])?;
                let is_near = from.block == site.block && from.index >= first_unfenced;
                let dies = is_near && words_written(producer).all(|word| reads[word] == 1);
                // Scaling an index is worth repeating in each address, however far away.
                let scales = producer.has(Modifier::Wide) || matches!(producer.opcode, Opcode::Shl | Opcode::I2i);
                if !(dies || scales && (is_near || producer.has(Modifier::Wide) && !reads_clock)) {
                    return None;
                }
                let fused = fusions(reader, source, producer).into_iter().min_by_key(|it| context.slots(it))?;
                let before = 2 * context.slots(reader) + if dies { 2 * context.slots(producer) } else { 1 };
                Some((before.checked_sub(2 * context.slots(&fused) + 1)?, fused))
            };
            let is_reader = matches!(cfg[site].opcode, Opcode::Iadd | Opcode::Lop | Opcode::Plop | Opcode::F2f);
            let sources = if is_reader { cfg[site].sources.len() } else { 0 };
            if let Some((_, fused)) = (0..sources).filter_map(saving).max_by_key(|&(saved, _)| saved) {
                cfg[site] = fused;
            }
        }
    }
}

/// The instructions that do the work of `reader` and of the producer of one of its sources.
fn fusions(reader: &Instruction, source: usize, producer: &Instruction) -> SmallVec<[Instruction; 2]> {
    let (value, other) = (reader.sources[source], reader.sources.get(source ^ 1).copied());
    match (reader.opcode, other) {
        (Opcode::Plop, Some(other)) => combined_comparison(reader, value, other, producer).into_iter().collect(),
        (Opcode::F2f, None) => saturated(reader, producer).into_iter().collect(),
        _ if !is_plain_integer(reader) || !is_plain_integer(producer) => SmallVec::new(),
        (Opcode::Lop, _) => logic_of_three(reader, value, producer).into_iter().collect(),
        (Opcode::Iadd, Some(other)) if reader.sources.len() == 2 => sums(reader, value, other, producer),
        _ => SmallVec::new(),
    }
}

fn sums(reader: &Instruction, value: Operand, other: Operand, producer: &Instruction) -> SmallVec<[Instruction; 2]> {
    let form = |opcode, ty: Type, sources: &[Operand]| {
        let fused = Instruction { opcode, types: [ty][..].into(), sources: sources.into(), ..reader.clone() };
        if ty.bits() < reader.ty().bits() { fused.with(Modifier::Wide) } else { fused }
    };
    let ty = integer_type(producer.ty().bits(), producer.ty().is_signed());
    let (a, factor, ty) = match (producer.opcode, &producer.sources[..]) {
        (Opcode::Iadd, &[a, b]) if ty.bits() == 32 => {
            let [a, b] = if value.negated { [a.negate(), b.negate()] } else { [a, b] };
            return [form(Opcode::Iadd, ty, &[a, b, other])].into_iter().collect();
        }
        _ if value.negated || other.negated => return SmallVec::new(),
        (Opcode::Imul, &[a, b]) => (a, b, ty),
        (Opcode::Shl, &[a, count]) => match immediate(count) {
            Some(count @ ..31) => (a, Operand::imm(1 << count), ty),
            _ => return SmallVec::new(),
        },
        _ => match extended_word(producer) {
            Some((a, ty)) => (a, Operand::imm(1), ty),
            None => return SmallVec::new(),
        },
    };
    let shift = immediate(factor).filter(|&factor| factor.is_power_of_two() && factor < 1 << 31).map(u64::ilog2);
    let shift_add = shift.map(|shift| form(Opcode::Lea, ty, &[a, other, Operand::imm(shift.into())]));
    shift_add.into_iter().chain([form(Opcode::Imad, ty, &[a, factor, other])]).collect()
}

fn saturated(clamp: &Instruction, producer: &Instruction) -> Option<Instruction> {
    let only_clamps = clamp.types[..] == [Type::F32; 2] && clamp.sources[0].is_plain() && !clamp.has(Modifier::Rint);
    let can_clamp = matches!(producer.opcode, Opcode::Fadd | Opcode::Fmul | Opcode::Ffma) && producer.ty() == Type::F32;
    let flushes_alike = producer.has(Modifier::Ftz) || !clamp.has(Modifier::Ftz);
    (clamp.has(Modifier::Sat) && only_clamps && can_clamp && flushes_alike).then(|| Instruction {
        guard: clamp.guard,
        results: clamp.results.clone(),
        ..producer.clone().with(Modifier::Sat)
    })
}

/// The truth tables of a `LOP3`'s three sources.
const COLUMNS: [u8; 3] = [0xf0, 0xcc, 0xaa];

fn logic_of_three(reader: &Instruction, value: Operand, producer: &Instruction) -> Option<Instruction> {
    if producer.opcode != Opcode::Lop || reader.ty().bits() != 32 {
        return None;
    }
    let mut inputs: SmallVec<[Operand; 3]> = producer.sources.clone();
    inputs.extend(reader.sources.iter().copied().filter(|&source| source != value));
    let column = |source: Operand| COLUMNS[inputs.iter().position(|&input| input == source).unwrap_or(0)];
    let inner = truth_table(producer, column);
    let table = truth_table(reader, |source| if source == value { inner } else { column(source) });
    inputs.resize(3, Operand::imm(0));
    inputs.push(Operand::imm(table.into()));
    let (types, modifiers) = Default::default();
    Some(Instruction { opcode: Opcode::Lop3, types, modifiers, sources: inputs, ..reader.clone() })
}

fn truth_table(logic: &Instruction, column: impl Fn(Operand) -> u8) -> u8 {
    match (column(logic.sources[0]), logic.sources.get(1).map(|&b| column(b))) {
        (a, None) => !a,
        (a, Some(b)) if logic.has(Modifier::And) => a & b,
        (a, Some(b)) if logic.has(Modifier::Or) => a | b,
        (a, Some(b)) => a ^ b,
    }
}

fn combined_comparison(
    reader: &Instruction,
    value: Operand,
    other: Operand,
    compare: &Instruction,
) -> Option<Instruction> {
    if !matches!(compare.opcode, Opcode::Isetp | Opcode::Fsetp) || compare.sources.len() != 2 {
        return None;
    }
    let mut modifiers: Modifiers = compare.modifiers.iter().chain(reader.modifiers.iter()).collect();
    if value.negated {
        let [test, inverse, _] = comparison(compare)?;
        modifiers = modifiers.without(test).with(inverse);
    }
    let sources = [compare.sources[0], compare.sources[1], other].into();
    Some(Instruction { opcode: compare.opcode, types: compare.types.clone(), modifiers, sources, ..reader.clone() })
}
