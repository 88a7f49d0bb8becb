//! Folds an instruction into its reader where the GPU does both in fewer issue slots: multiply-add, shift-add, the sum
//! and the logic of three, a comparison combined with a predicate, and a float result clamped to [0, 1].

use smallvec::SmallVec;

use crate::{
    asm::{
        analysis::{Definitions, count_reads},
        cfg::{
            Cfg,
            patterns::{comparison, extended_word, immediate, integer_type, inverse, is_plain_integer},
            words::words_written,
        },
        context::PassContext,
    },
    isa::{Instruction, Modifier, Modifiers, Opcode, Operand, Type},
};

pub fn run(cfg: &mut Cfg, context: &mut PassContext) {
    let definitions = Definitions::new(cfg);
    let reads = count_reads(cfg);
    let reads_clock = cfg.instructions().any(|it| it.opcode == Opcode::Cs2r);
    let slots = |it: &Instruction| context.gpu.cost(it).micro_ops.slots();
    for id in cfg.ids() {
        let mut first_unfenced = 0;
        for position in cfg.code_positions(id) {
            let reader = &cfg[position];
            if reader.is_ordered() {
                first_unfenced = position.index;
            }
            if !matches!(reader.opcode, Opcode::Iadd | Opcode::Lop | Opcode::Plop | Opcode::F2f) {
                continue;
            }
            let fuse = |source: usize| {
                let (from, producer) = definitions.instruction(cfg, reader.sources[source])?;
                let is_near = from.block == id && from.index >= first_unfenced;
                let dies = is_near && words_written(producer).all(|word| reads[word] == 1);
                // Scaling an index is worth repeating in each address, however far away.
                let scales = producer.has(Modifier::Wide) || matches!(producer.opcode, Opcode::Shl | Opcode::I2i);
                if !(dies || scales && (is_near || producer.has(Modifier::Wide) && !reads_clock)) {
                    return None;
                }
                let fused = fusions(reader, source, producer).into_iter().min_by_key(slots)?;
                // In half slots. A producer that lives on may still die once its other readers are fused.
                let before = 2 * slots(reader) + if dies { 2 * slots(producer) } else { 1 };
                let saved = before.checked_sub(2 * slots(&fused) + 1)?;
                Some((saved, fused))
            };
            if let Some((_, fused)) = (0..reader.sources.len()).filter_map(fuse).max_by_key(|&(saved, _)| saved) {
                cfg[position] = fused;
            }
        }
    }
}

/// The instructions that do the work of `reader` and of the producer of one of its sources.
fn fusions(reader: &Instruction, source: usize, producer: &Instruction) -> SmallVec<[Instruction; 2]> {
    let value = reader.sources[source];
    let other = reader.sources.get(source ^ 1).copied();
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
    let logic = Instruction::new(Opcode::Lop3, &[], &reader.results, &inputs);
    Some(Instruction { guard: reader.guard, origin: reader.origin, ..logic })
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
        let test = comparison(compare)?;
        modifiers = modifiers.without(test).with(inverse(test));
    }
    let sources = [compare.sources[0], compare.sources[1], other].into();
    Some(Instruction { opcode: compare.opcode, types: compare.types.clone(), modifiers, sources, ..reader.clone() })
}
