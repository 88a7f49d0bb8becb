//! A kernel decoded for timing: for each pc, the slots that it takes, what it waits for and what it does.

use std::ops::Range;

use indexmap::IndexSet;
use smallvec::SmallVec;

use super::{AccessKind, port::Ticks};
use crate::{
    diagnostic::Diagnostic,
    gpu::{Class, Cost, Gpu, Pipeline},
    isa::{Bank, Effect, Instruction, Kernel, Modifier, Opcode, Pred, Reg, Value, address::Space},
};

/// The most instructions that a scoreboard entry can name as its producer.
pub const PC_BITS: u32 = 22;

/// Scoreboard entries that pad the lists of an [`Op`]: one that is never written, and one that is never read.
const ALWAYS_READY: u16 = 0;
const DISCARDED: u16 = 1;
const FIRST_REGISTER: u32 = 2;

/// A longer recipe stands for a subroutine, whose code its callers share.
const MOST_INLINE_SLOTS: u32 = 24;

/// How many instructions back the writer of an operand is looked for: as far as its latency could still be felt, and
/// as far as a constant is likely to be moved out of a loop.
const CROSSING_REACH: usize = 6;
const COUNT_REACH: usize = 1024;

/// Scoreboard entries. Most instructions name few, and those are walked without a branch.
pub struct Entries<const FEW: usize> {
    pub few: [u16; FEW],
    pub more: Box<[u16]>,
}

impl<const FEW: usize> Entries<FEW> {
    fn new(mut entries: SmallVec<[u16; 8]>, padding: u16) -> Self {
        entries.sort_unstable();
        entries.dedup();
        let few = std::array::from_fn(|index| entries.get(index).copied().unwrap_or(padding));
        Self { few, more: entries.get(FEW..).unwrap_or_default().into() }
    }
}

/// One turn of a scheduler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub pipeline: Pipeline,
    /// Whether it is an access that may leave the SM, which cannot issue while requests are backed up.
    pub may_leave_sm: bool,
    /// Whether other SMs could tell when it happens, so that it must wait until they have caught up.
    pub is_ordered: bool,
    /// From here to the recipe's next slot; in the last, to the result.
    pub latency: u32,
    /// How long it holds the pipeline.
    pub work: Ticks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Each enabled lane names a row of a matrix.
    Matrix,
    /// From global to shared memory, with no register to wait for.
    Copy,
}

/// What an atomic does, as far as its cost depends on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Adds one to an integer and wants no result, so lanes on one address need only be counted.
    Count,
    /// An integer operation whose lanes could be combined beforehand.
    Associative,
    /// Any other integer operation.
    Integer,
    Float,
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryOp {
    pub space: Space,
    pub kind: AccessKind,
    pub form: Form,
    /// For each lane.
    pub bytes: u8,
    pub has_result: bool,
    /// Whether a global load may use the L1.
    pub uses_l1: bool,
    /// Whether it must see other SMs' stores, and so goes to its address's own partition.
    pub is_coherent: bool,
    pub update: Update,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Compute,
    Memory(MemoryOp),
    Branch,
    Barrier { waits: bool },
    Fence { is_device_wide: bool },
    CommitCopies,
    AwaitCopies { pending: u32 },
    Sleep,
}

pub struct Op {
    pub action: Action,
    /// None for an instruction that takes no slot.
    pub first: Option<Slot>,
    /// The other slots, in [`Code::slots`].
    pub rest: Range<u32>,
    /// The least time from the first slot to the result.
    pub latency: u32,
    /// Sources, and results too, since an earlier write must land first.
    pub awaits: Entries<4>,
    pub results: Entries<2>,
    /// Its guard's entry, and how much later than other operands that is ready.
    pub guard: (u16, u32),
    /// Whether the warp's earlier accesses must be answered first.
    pub releases: bool,
    /// Its line of the instruction cache, counted from the kernel's start.
    pub line: u32,
    /// Its constant operand's place in [`Code::constants`]; 0 for none.
    pub constant: u32,
}

pub struct Code {
    pub ops: Vec<Op>,
    pub slots: Vec<Slot>,
    /// The lines that constant operands read, by their space and first byte.
    pub constants: IndexSet<(Space, u64)>,
    pub scoreboard_entries: usize,
    /// What one thread's stack takes of the local memory's addresses.
    pub stack_bytes: u64,
    /// Instructions that the GPU never had, one of each class.
    pub emulated: Vec<(Class, usize)>,
}

impl Code {
    pub fn decode(gpu: &Gpu, kernel: &Kernel) -> Result<Self, Diagnostic> {
        let scoreboard_entries = u64::from(FIRST_REGISTER) + u64::from(kernel.registers) + u64::from(kernel.predicates);
        if kernel.code.len() > 1 << PC_BITS || scoreboard_entries > u16::MAX.into() {
            let limits = format!("{} instructions, and {} registers and predicates", 1 << PC_BITS, u16::MAX - 2);
            return Err(Diagnostic::error(format!("`{}` is too large to time: the limits are {limits}", kernel.name)));
        }
        let mut code = Self {
            ops: Vec::with_capacity(kernel.code.len()),
            slots: Vec::new(),
            constants: IndexSet::from([(Space::Generic, 0)]),
            scoreboard_entries: scoreboard_entries as usize,
            stack_bytes: kernel.routines.iter().map(|routine| u64::from(routine.frame_bytes)).sum(),
            emulated: Vec::new(),
        };
        // Instructions with the same recipe share its slots.
        let mut recipes: Vec<(Cost, Range<u32>)> = Vec::new();
        let mut address = 0;
        for (pc, instruction) in kernel.code.iter().enumerate() {
            let cost = gpu.cost(instruction);
            let known = recipes.iter().position(|(known, _)| *known == cost).unwrap_or_else(|| {
                if cost.recipe.emulated && code.emulated.iter().all(|&(class, _)| class != cost.class) {
                    code.emulated.push((cost.class, pc));
                }
                recipes.push((cost.clone(), code.add_slots(gpu, &cost)));
                recipes.len() - 1
            });
            let line = address / u64::from(gpu.fetch.instructions.line_bytes);
            code.add_op(gpu, kernel, instruction, &recipes[known], line as u32);
            code.relate_to_earlier(gpu, &kernel.code[..pc], instruction);
            address += u64::from(cost.recipe.slots().min(MOST_INLINE_SLOTS) * gpu.fetch.instruction_bytes);
        }
        Ok(code)
    }

    /// The instruction-cache lines that the kernel takes.
    pub fn lines(&self) -> u32 {
        self.ops.last().map_or(0, |op| op.line + 1)
    }

    /// Notes what follows, for the last op and for earlier ones, from where its operands come from.
    fn relate_to_earlier(&mut self, gpu: &Gpu, earlier: &[Instruction], instruction: &Instruction) {
        let writer_of = |reg: Reg, within: usize| {
            let writes = |pc: &usize| earlier[*pc].regs_written().any(|it| it.range().contains(&reg.range().start));
            (0..earlier.len()).rev().take(within).find(writes)
        };
        let op = self.ops.last_mut().expect("the instruction has its op");
        if let Action::Memory(MemoryOp { update: update @ Update::Associative, has_result: false, .. }) = &mut op.action
            && instruction.has(Modifier::Add)
            && let Some(writer) = instruction.sources.get(1).and_then(|it| writer_of(it.reg()?, COUNT_REACH))
            && earlier[writer].opcode == Opcode::Mov
            && earlier[writer].sources[0].value == Value::Imm(1)
        {
            *update = Update::Count;
        }
        let Some(Slot { pipeline, .. }) = op.first.filter(|_| gpu.sm.crossing_latency > 0) else { return };
        for writer in instruction.regs_read().filter_map(|reg| writer_of(reg, CROSSING_REACH)) {
            let cost = gpu.cost(&earlier[writer]);
            let source = cost.recipe.parts.last().map_or(pipeline, |part| part.pipeline);
            if source != pipeline && !gpu.pipeline(source).decoupled && cost.recipe.slots() == 1 {
                self.ops[writer].latency = cost.latency + gpu.sm.crossing_latency;
            }
        }
    }

    fn add_slots(&mut self, gpu: &Gpu, cost: &Cost) -> Range<u32> {
        let (recipe, start) = (&cost.recipe, self.slots.len());
        for part in &recipe.parts {
            let spec = gpu.pipeline(part.pipeline);
            let lanes = if spec.private { spec.lanes / f64::from(gpu.sm.schedulers) } else { spec.lanes };
            let work = Ticks::of(f64::from(gpu.sm.warp_width) / lanes * part.slowdown);
            let slot = Slot { pipeline: part.pipeline, work, ..Slot::default() };
            self.slots.extend(std::iter::repeat_n(slot, part.count as usize));
        }
        if let Some((last, earlier)) = self.slots[start..].split_last_mut() {
            last.latency = gpu.pipeline(last.pipeline).latency.min(recipe.latency.unwrap_or(u32::MAX));
            let spread = recipe.latency.filter(|_| recipe.serial).map_or(0, |latency| latency - last.latency);
            let gaps = earlier.len() as u32;
            for (gap, slot) in (0..).zip(earlier) {
                slot.latency = spread * (gap + 1) / gaps - spread * gap / gaps;
            }
        }
        start as u32..self.slots.len() as u32
    }

    fn add_op(
        &mut self,
        gpu: &Gpu,
        kernel: &Kernel,
        instruction: &Instruction,
        recipe: &(Cost, Range<u32>),
        line: u32,
    ) {
        let (cost, mut rest) = (&recipe.0, recipe.1.clone());
        let may_leave_sm = matches!(instruction.space(), Some(Space::Global | Space::Local | Space::Generic));
        let is_ordered = instruction.is_ordered() && (may_leave_sm || instruction.opcode == Opcode::Service);
        let first = rest.next().map(|slot| Slot { may_leave_sm, is_ordered, ..self.slots[slot as usize] });
        let entry = |index: u32| (FIRST_REGISTER + index) as u16;
        let predicate = |pred: Pred| entry(kernel.registers + pred.0);
        let written = instruction.regs_written().flat_map(|reg| reg.range()).map(entry);
        let results: SmallVec<_> = written.chain(instruction.preds_written().map(predicate)).collect();
        let read = instruction.regs_read().flat_map(|reg| reg.range()).map(entry);
        let awaits = read.chain(instruction.preds_read().map(predicate)).chain(results.iter().copied()).collect();
        let constant = constant_operand(instruction).map_or(0, |(space, offset)| {
            self.constants.insert_full((space, offset & !u64::from(gpu.fetch.constants.line_bytes - 1))).0
        });
        self.ops.push(Op {
            action: action(gpu, instruction),
            first,
            rest,
            latency: cost.recipe.latency.unwrap_or(0),
            awaits: Entries::new(awaits, ALWAYS_READY),
            results: Entries::new(results, DISCARDED),
            guard: instruction.guard.map_or((ALWAYS_READY, 0), |guard| (predicate(guard.pred), gpu.sm.guard_latency)),
            releases: instruction.has(Modifier::Release) && !instruction.has(Modifier::Cta),
            line,
            constant: constant as u32,
        });
    }
}

fn constant_operand(instruction: &Instruction) -> Option<(Space, u64)> {
    instruction.sources.iter().find_map(|source| match source.value {
        Value::Const(Bank::Launch, offset) => Some((Space::Param, offset.into())),
        Value::Const(Bank::Module, offset) => Some((Space::Const, offset.into())),
        _ => None,
    })
}

fn action(gpu: &Gpu, instruction: &Instruction) -> Action {
    if let Some(op) = MemoryOp::of(gpu, instruction) {
        return Action::Memory(op);
    }
    match instruction.opcode {
        Opcode::Bar => Action::Barrier { waits: !instruction.has(Modifier::Arrive) },
        Opcode::Membar => Action::Fence { is_device_wide: !instruction.has(Modifier::Cta) },
        Opcode::Ldgdepbar => Action::CommitCopies,
        Opcode::Depbar => match instruction.sources.first().map(|pending| pending.value) {
            Some(Value::Imm(pending)) => Action::AwaitCopies { pending: pending.min(u32::MAX.into()) as u32 },
            _ => Action::AwaitCopies { pending: 0 },
        },
        Opcode::Nanosleep => Action::Sleep,
        Opcode::Bra | Opcode::Call | Opcode::Ret | Opcode::Exit | Opcode::Bsync => Action::Branch,
        _ => Action::Compute,
    }
}

impl MemoryOp {
    pub fn of(gpu: &Gpu, instruction: &Instruction) -> Option<Self> {
        let space = instruction.space()?;
        let form = match instruction.opcode {
            Opcode::Ldsm | Opcode::Stsm => Form::Matrix,
            Opcode::Ldgsts => Form::Copy,
            _ => Form::Plain,
        };
        let kind = match instruction.opcode.effect() {
            _ if form == Form::Copy => AccessKind::Load,
            Effect::Load => AccessKind::Load,
            Effect::Store => AccessKind::Store,
            _ => AccessKind::Atomic,
        };
        let is_coherent = instruction.is_ordered() && !instruction.has(Modifier::Cta);
        let is_cacheable = gpu.l1.caches_global_loads || instruction.has(Modifier::Nc);
        Some(Self {
            space,
            kind,
            form,
            bytes: if form == Form::Matrix { 16 } else { instruction.ty().bytes() as u8 },
            has_result: instruction.regs_written().next().is_some(),
            uses_l1: is_cacheable && !is_coherent && !instruction.has(Modifier::Cg),
            is_coherent,
            update: Update::of(instruction),
        })
    }
}

impl Update {
    fn of(instruction: &Instruction) -> Self {
        if instruction.ty().is_float() {
            Self::Float
        } else if [Modifier::Exch, Modifier::Cas, Modifier::Inc, Modifier::Dec]
            .into_iter()
            .any(|it| instruction.has(it))
        {
            Self::Integer
        } else {
            Self::Associative
        }
    }
}
