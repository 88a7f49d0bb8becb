//! Turns a kernel's instructions into operations on rows, once a launch.

use rustc_hash::FxHashMap;

use super::{Launch, Machine, barrier::BARRIERS, spin};
use crate::{
    diagnostic::{Diagnostic, Result},
    isa::{
        Bank, Effect, Instruction, Modifier, Opcode, Operand, Pc, Special, Type, Value,
        address::Space,
        rows::{LANES, Row, Slot, Slots},
        semantics,
        semantics::{Operation, Update},
    },
};

/// The rows that a block's warps share start with those that live only within an instruction.
pub const STAGED: Slots = Slots {
    results: [Slot::constant(0), Slot::constant(2)],
    sources: [Slot::constant(4), Slot::constant(6), Slot::constant(8), Slot::constant(10)],
};
const ADJUSTED: u32 = 12;
const DISCARDED: u32 = 20;
const WIDEST_OPERAND: u32 = 16;
const ZEROS: u32 = DISCARDED + WIDEST_OPERAND;

/// Where a memory instruction goes.
#[derive(Clone, Copy)]
pub struct Place {
    pub space: Space,
    pub base: Slot,
    /// Whether the base is a pair of registers.
    pub is_wide: bool,
    pub offset: i64,
    /// What the address wraps at.
    pub wrap: u64,
    /// Whether it counts from the start of the running function's frame.
    pub in_frame: bool,
    pub bytes: u32,
    /// Whether a value narrower than a word is extended by its sign.
    pub is_signed: bool,
}

/// The tag is a byte of its own, so that telling the kinds apart takes one comparison.
#[repr(u8)]
pub enum Action {
    Compute(Operation),
    /// Waits for the lanes that the last source names, and then computes, if it has anything to.
    Collective(Option<Operation>),
    Load(Place),
    /// A load of whole words from a fixed place in a constant bank, whose rows the first source names.
    LoadConstant(Place),
    Store(Place),
    Branch(Pc),
    SetMeeting(Pc),
    Meet,
    Exit,
    Barrier {
        /// Its number, if that is fixed and the warp does no more than wait there for the whole block.
        simple: Option<u8>,
    },
    ReadSpecial(Special),
    Atomic {
        place: Place,
        global: Update,
        shared: Update,
    },
    LoadMatrices(Place),
    StoreMatrices(Place),
    Copy {
        to: Place,
        from: Place,
    },
    BarrierObject(Place),
    Call,
    Return,
    Fence,
    Sleep,
    Service,
    Trap,
    Nothing,
}

pub struct Op {
    pub action: Action,
    pub slots: Slots,
    /// The predicate, and what to exclusive-or its mask with.
    pub guard: Option<(Slot, u32)>,
    /// Put negated and absolute sources where `slots` expects them.
    pub adjustments: Box<[(Operation, Slots)]>,
    pub is_ordered: bool,
    /// Whether a timed or inspected turn ends before it, unless it is the first.
    pub starts_turn: bool,
    /// Whether a loop around it may be waiting for another thread.
    pub is_poll: bool,
    /// How many instructions, from this one on, only compute, load and store, and need their guard read only once.
    pub stretch: u32,
}

impl Op {
    fn is_straight(&self) -> bool {
        use Action::*;
        matches!(self.action, Compute(_) | Load(_) | LoadConstant(_) | Store(_) | Nothing)
    }

    fn shares_lanes_with(&self, next: &Self) -> bool {
        self.guard == next.guard && self.guard.is_none_or(|(pred, _)| !self.slots.results.contains(&pred))
    }
}

pub struct Code {
    pub ops: Vec<Op>,
    /// What each block's rows start with: scratch, then immediates and constants.
    pub shared_rows: Vec<Row>,
    /// Registers, then predicates, for each 32 lanes.
    pub own_rows: u32,
    /// `%tid` for each 32 threads of a block.
    pub thread_ids: Vec<[Row; 3]>,
    /// How far past the start of its frame any routine reaches.
    pub stack_reach: u64,
}

impl Code {
    pub fn decode(launch: &Launch, machine: &Machine, launch_bank: &[u8], module_bank: &[u8]) -> Result<Self> {
        let mut decoder = Decoder {
            launch,
            launch_bank,
            module_bank,
            shared_rows: vec![Row::ZERO; (ZEROS + WIDEST_OPERAND) as usize],
            constants: FxHashMap::default(),
        };
        let ops = (0..).zip(&launch.kernel.code).map(|(pc, instruction)| {
            decoder.op(pc, instruction).map_err(|why| {
                Diagnostic::error(why).at(&launch.program.source, instruction.origin.span, "cannot be run").into()
            })
        });
        let mut ops: Vec<Op> = ops.collect::<Result<_>>()?;
        for pc in spin::repeated_loads(&launch.kernel.code) {
            ops[pc as usize].is_poll = true;
        }
        let threads = launch.shape.warps_per_block(machine.warp_width) * machine.warp_width;
        let thread_ids = (0..u64::from(threads)).step_by(LANES).map(|first| {
            let positions: [_; LANES] = std::array::from_fn(|lane| launch.shape.block.position(first + lane as u64));
            [0, 1, 2].map(|axis| Row::from_fn(|lane| positions[lane].0[axis]))
        });
        let own_rows = launch.kernel.registers + launch.kernel.predicates;
        let frames = launch.kernel.routines.iter().map(|routine| u64::from(routine.frame_bytes));
        let stack_reach = frames.clone().max().unwrap_or(0) + frames.skip(1).max().unwrap_or(0);
        let mut code =
            Self { ops, shared_rows: decoder.shared_rows, own_rows, thread_ids: thread_ids.collect(), stack_reach };
        code.start_turns_at(|_| false);
        Ok(code)
    }

    /// Makes these instructions start a turn, as the ordered ones do.
    pub fn start_turns_at(&mut self, wanted: impl Fn(Pc) -> bool) {
        for pc in (0..self.ops.len()).rev() {
            let op = &self.ops[pc];
            let next = self.ops.get(pc + 1).filter(|next| !next.starts_turn && op.shares_lanes_with(next));
            let stretch = if op.is_straight() { 1 + next.map_or(0, |next| next.stretch) } else { 0 };
            (self.ops[pc].starts_turn, self.ops[pc].stretch) = (op.is_ordered || wanted(pc as Pc), stretch);
        }
    }
}

fn simple_barrier(instruction: &Instruction) -> Option<u8> {
    let [Operand { value: Value::Imm(number), .. }, Operand { value: Value::Imm(0), .. }] = instruction.sources[..]
    else {
        return None;
    };
    (number < BARRIERS as u64 && instruction.sources[0].is_plain() && !instruction.has(Modifier::Arrive))
        .then_some(number as u8)
}

struct Decoder<'a> {
    launch: &'a Launch<'a>,
    launch_bank: &'a [u8],
    module_bank: &'a [u8],
    shared_rows: Vec<Row>,
    constants: FxHashMap<(u128, u8), Slot>,
}

impl Decoder<'_> {
    fn op(&mut self, pc: Pc, instruction: &Instruction) -> Result<Op, String> {
        let mut slots = Slots { results: [Slot::constant(DISCARDED); 2], sources: [Slot::constant(ZEROS); 4] };
        for (slot, result) in slots.results.iter_mut().zip(&instruction.results) {
            *slot = self.own_slot(result.value).unwrap_or(*slot);
        }
        let mut adjustments = Vec::new();
        let negates_for_itself = semantics::reads_flags(instruction);
        for (index, &source) in instruction.sources.iter().enumerate() {
            let ty = instruction.source_type(index).unwrap_or(Type::B64);
            slots.sources[index] = self.source_slot(source, ty)?;
            if !source.is_plain() && !negates_for_itself {
                let adjusted = Slot::constant(ADJUSTED + 2 * index as u32);
                let operands = Slots { results: [adjusted; 2], sources: [slots.sources[index]; 4] };
                adjustments.push((semantics::adjust(ty, source.negated, source.absolute), operands));
                slots.sources[index] = adjusted;
            }
        }
        let mut action =
            self.action(pc, instruction).ok_or("this instruction has no meaning with these types and modifiers")?;
        if let Action::Load(place) = action
            && let Some(value) = self.fixed_constant(&place, instruction.ty())
        {
            (action, slots.sources[0]) = (Action::LoadConstant(place), value);
        }
        let guard = instruction.guard.and_then(|guard| {
            Some((self.own_slot(Value::Pred(guard.pred))?, if guard.negated { u32::MAX } else { 0 }))
        });
        let is_poll = match action {
            Action::Load(_) | Action::Atomic { .. } | Action::BarrierObject(_) => {
                instruction.is_ordered() && instruction.regs_written().next().is_some()
            }
            _ => instruction.opcode == Opcode::Nanosleep,
        };
        let is_ordered = instruction.is_ordered();
        Ok(Op {
            action,
            slots,
            guard,
            adjustments: adjustments.into(),
            is_ordered,
            starts_turn: is_ordered,
            is_poll,
            stretch: 0,
        })
    }

    fn action(&self, pc: Pc, instruction: &Instruction) -> Option<Action> {
        use Opcode::*;
        let place = |source, space| self.place(pc, instruction, source, space);
        let own_place = || place(0, instruction.space()?);
        let atomic = |space| semantics::atomic(instruction, space);
        Some(match instruction.opcode {
            S2r | Cs2r => match instruction.sources.first()?.value {
                Value::Special(special) => Action::ReadSpecial(special),
                _ => return None,
            },
            Shfl | Vote | Match | Redux | Elect => Action::Collective(Some(semantics::operation(instruction)?)),
            Warpsync => Action::Collective(None),
            Ldsm => Action::LoadMatrices(Place { bytes: 16, ..own_place()? }),
            Stsm => Action::StoreMatrices(Place { bytes: 16, ..own_place()? }),
            Ldgsts => Action::Copy { to: place(0, Space::Shared)?, from: place(1, Space::Global)? },
            Mbar => Action::BarrierObject(Place { bytes: 8, ..own_place()? }),
            Bar => Action::Barrier { simple: simple_barrier(instruction) },
            Membar => Action::Fence,
            Nanosleep => Action::Sleep,
            Service => Action::Service,
            Bra => Action::Branch(instruction.target()?),
            Bssy => Action::SetMeeting(instruction.target()?),
            Bsync => Action::Meet,
            Call => Action::Call,
            Ret => Action::Return,
            Exit => Action::Exit,
            Trap => Action::Trap,
            other => match other.effect() {
                Effect::Pure | Effect::Collective => Action::Compute(semantics::operation(instruction)?),
                Effect::Load => Action::Load(own_place()?),
                Effect::Store => Action::Store(own_place()?),
                Effect::Atomic => Action::Atomic {
                    place: own_place()?,
                    global: atomic(Space::Global)?,
                    shared: atomic(Space::Shared)?,
                },
                Effect::Order | Effect::Control => Action::Nothing,
            },
        })
    }

    fn place(&self, pc: Pc, instruction: &Instruction, source: usize, space: Space) -> Option<Place> {
        let Value::Address(address) = instruction.sources.get(source)?.value else { return None };
        let kernel = self.launch.kernel;
        let in_callee = instruction.has(Modifier::Callee);
        let own_frame = if in_callee { kernel.routines[kernel.routine_at(pc)].frame_bytes } else { 0 };
        let wraps =
            !matches!(space, Space::Global | Space::Generic) || address.base.is_some_and(|base| base.words == 1);
        Some(Place {
            space,
            base: address.base.map_or(Slot::constant(ZEROS), |base| Slot::own(base.index)),
            is_wide: !wraps,
            offset: address.offset.wrapping_add(own_frame.into()),
            wrap: if wraps { u32::MAX.into() } else { u64::MAX },
            in_frame: in_callee || instruction.has(Modifier::Frame),
            bytes: instruction.ty().bytes(),
            is_signed: instruction.ty().is_signed(),
        })
    }

    fn fixed_constant(&mut self, place: &Place, ty: Type) -> Option<Slot> {
        let bank = match place.space {
            Space::Param => Bank::Launch,
            Space::Const => Bank::Module,
            _ => return None,
        };
        let offset = place.offset.try_into().ok()?;
        let is_plain =
            place.base == Slot::constant(ZEROS) && place.bytes >= 4 && place.offset % i64::from(place.bytes) == 0;
        is_plain.then(|| self.source_slot(Value::Const(bank, offset).into(), ty).ok())?
    }

    fn own_slot(&self, value: Value) -> Option<Slot> {
        match value {
            Value::Reg(reg) => Some(Slot::own(reg.index)),
            Value::Pred(pred) => Some(Slot::own(self.launch.kernel.registers + pred.0)),
            _ => None,
        }
    }

    fn source_slot(&mut self, source: Operand, ty: Type) -> Result<Slot, String> {
        let bits = match source.value {
            Value::Imm(bits) if ty == Type::Pred => (bits != 0).into(),
            Value::Imm(bits) => bits.into(),
            Value::Const(bank, offset) => {
                let bank = if bank == Bank::Launch { self.launch_bank } else { self.module_bank };
                let bytes = bank.get(offset as usize..offset as usize + ty.bytes() as usize).ok_or_else(|| {
                    format!("offset {offset:#x} is outside the constant bank, which has {} bytes", bank.len())
                })?;
                bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
            }
            other => return Ok(self.own_slot(other).unwrap_or(Slot::constant(ZEROS))),
        };
        Ok(*self.constants.entry((bits, ty.words())).or_insert_with(|| {
            let slot = Slot::constant(self.shared_rows.len() as u32);
            self.shared_rows.extend((0..ty.words()).map(|word| Row::splat((bits >> (32 * word)) as u32)));
            slot
        }))
    }
}
