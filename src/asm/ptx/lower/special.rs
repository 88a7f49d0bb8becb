//! Special registers, such as `%tid.x` and `%clock`.

use super::{
    Outcome,
    builder::{Builder, op, part},
    operand::{Held, Want, lane_named},
};
use crate::{
    asm::ptx::syntax::ast::{Expression, Reference, Term},
    diagnostic::Span,
    isa::{Bank, Opcode, Operand, Special, Special::*, Type, Value, address, address::Space},
};

#[derive(Clone, Copy)]
enum Reading {
    Register(Special),
    /// A word of the launch's constant bank.
    Launch(u32),
    Fixed(u64),
    /// A word of a clock, or all of it.
    Timer(Special, Option<u32>),
    /// A word of the address of the counter with which cooperative groups synchronise a grid.
    GridWorkspace(u32),
    /// An address in the shared memory that the driver reserves, so many bytes from its start.
    ReservedShared(u64),
}

use Reading::*;

/// What cooperative groups count on, to synchronise tiles of several warps.
const RESERVED_SHARED_BYTES: u64 = 288;

const fn extent(at: u32) -> [Reading; 3] {
    [Launch(at), Launch(at + 4), Launch(at + 8)]
}

const BLOCK: [Reading; 3] = [Register(CtaidX), Register(CtaidY), Register(CtaidZ)];

/// Without a cluster launch, each block is a cluster of its own.
const VECTORS: &[(&str, [Reading; 3])] = &[
    ("%tid", [Register(TidX), Register(TidY), Register(TidZ)]),
    ("%ntid", extent(address::BLOCK_EXTENT)),
    ("%ctaid", BLOCK),
    ("%nctaid", extent(address::GRID_EXTENT)),
    ("%clusterid", BLOCK),
    ("%nclusterid", extent(address::GRID_EXTENT)),
    ("%cluster_ctaid", [Fixed(0); 3]),
    ("%cluster_nctaid", [Fixed(1); 3]),
];

const SCALARS: &[(&str, Type, Reading)] = &[
    ("%laneid", Type::U32, Register(LaneId)),
    ("%warpid", Type::U32, Register(WarpId)),
    ("%nwarpid", Type::U32, Register(WarpsPerSm)),
    ("%smid", Type::U32, Register(SmId)),
    ("%nsmid", Type::U32, Register(SmCount)),
    ("%gridid", Type::U64, Register(GridId)),
    ("%lanemask_eq", Type::U32, Register(LaneMaskEq)),
    ("%lanemask_lt", Type::U32, Register(LaneMaskLt)),
    ("%lanemask_le", Type::U32, Register(LaneMaskLe)),
    ("%lanemask_gt", Type::U32, Register(LaneMaskGt)),
    ("%lanemask_ge", Type::U32, Register(LaneMaskGe)),
    ("%clock", Type::U32, Timer(Clock, Some(0))),
    ("%clock_hi", Type::U32, Timer(Clock, Some(1))),
    ("%clock64", Type::U64, Timer(Clock, None)),
    ("%globaltimer_lo", Type::U32, Timer(Nanoseconds, Some(0))),
    ("%globaltimer_hi", Type::U32, Timer(Nanoseconds, Some(1))),
    ("%globaltimer", Type::U64, Timer(Nanoseconds, None)),
    ("%dynamic_smem_size", Type::U32, Launch(address::DYNAMIC_SHARED_BYTES)),
    ("%total_smem_size", Type::U32, Launch(address::TOTAL_SHARED_BYTES)),
    ("%aggr_smem_size", Type::U32, Launch(address::AGGREGATE_SHARED_BYTES)),
    ("%reserved_smem_offset_begin", Type::U32, ReservedShared(0)),
    ("%reserved_smem_offset_0", Type::U32, ReservedShared(0)),
    ("%reserved_smem_offset_1", Type::U32, ReservedShared(0)),
    ("%reserved_smem_offset_end", Type::U32, ReservedShared(RESERVED_SHARED_BYTES)),
    ("%reserved_smem_offset_cap", Type::U32, Fixed(RESERVED_SHARED_BYTES)),
    ("%cluster_ctarank", Type::U32, Fixed(0)),
    ("%cluster_nctarank", Type::U32, Fixed(1)),
    ("%is_explicit_cluster", Type::Pred, Fixed(0)),
    ("%current_graph_exec", Type::U64, Fixed(0)),
    ("%envreg1", Type::U32, GridWorkspace(1)),
    ("%envreg2", Type::U32, GridWorkspace(0)),
];

/// Numbered registers that read as zero: their prefix, their count and their suffix.
const ZEROS: &[(&str, u32, &str, Type)] =
    &[("%envreg", 32, "", Type::U32), ("%pm", 8, "", Type::U32), ("%pm", 8, "_64", Type::U64)];

pub fn names() -> impl Iterator<Item = String> {
    VECTORS.iter().map(|row| row.0).chain(SCALARS.iter().map(|row| row.0)).map(str::to_owned)
}

/// What PTX calls one of CUDA's built-in variables, written with or without a `%`.
pub fn for_cuda_name(name: &str) -> Option<&'static str> {
    Some(match name.trim_start_matches('%').to_ascii_lowercase().as_str() {
        "threadidx" => "%tid",
        "blockidx" => "%ctaid",
        "blockdim" => "%ntid",
        "griddim" => "%nctaid",
        "warpsize" => "WARP_SZ",
        _ => return None,
    })
}

pub fn is_special(name: &str) -> bool {
    vector(name).is_some() || scalar(name).is_some()
}

fn vector(name: &str) -> Option<[Reading; 4]> {
    VECTORS.iter().find(|row| row.0 == name).map(|&(_, [x, y, z])| [x, y, z, Fixed(0)])
}

fn scalar(name: &str) -> Option<(Type, Reading)> {
    let zero = ZEROS.iter().find(|(prefix, count, suffix, _)| {
        let number = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)?.parse::<u32>().ok());
        number.is_some_and(|number| number < *count)
    });
    SCALARS.iter().find(|row| row.0 == name).map(|row| (row.1, row.2)).or(zero.map(|row| (row.3, Fixed(0))))
}

impl<'a> Builder<'a, '_> {
    /// The special register that an operand names, unless a declaration hides it.
    pub fn special_in(&self, expression: &Expression<'a>) -> Option<Reference<'a>> {
        match expression.unwrapped().term {
            Term::Reference(it) if it.is_bare() && it.offset == 0 && self.find(it.name).is_none() => {
                is_special(it.name).then_some(it)
            }
            _ => None,
        }
    }

    /// An operand that may also be a special register.
    pub fn scalar_or_special(&mut self, expression: &Expression<'a>, want: Want) -> Outcome<Held> {
        match self.special_in(expression).filter(|_| !want.is_result) {
            Some(special) => Ok(Held { operand: self.read_special(&special, want, expression.span)?, ty: want.ty }),
            None => self.scalar(expression, want),
        }
    }

    /// Reads a special register as the wanted type.
    pub fn read_special(&mut self, reference: &Reference, want: Want, span: Span) -> Outcome<Operand> {
        let (name, ty) = (reference.name, want.ty);
        let (has, reading) = match (reference.selector.map(lane_named), vector(name), scalar(name)) {
            (Some(Some(lane)), Some(lanes), _) => (Type::U32, lanes[lane]),
            (None, _, Some(found)) => found,
            (_, Some(_), _) => return Err(self.source.error(span, format!("`{name}` needs `.x`, `.y` or `.z`"))),
            _ => return Err(self.source.error(span, format!("`{name}` has no elements"))),
        };
        // Old code reads some of them at fewer bits than they have today.
        let may_be_cut = want.may_be_wider || vector(name).is_some() || name == "%gridid";
        let fits = ty.bits() == has.bits() || ty.bits() < has.bits() && may_be_cut;
        if ty.is_float() || !fits || (ty == Type::Pred) != (has == Type::Pred) {
            let message = format!("`{name}` is a `.{}` register, expected `.{}`", has.name(), ty.name());
            return Err(self.source.error(span, message).help("`cvt` can read it and convert it"));
        }
        Ok(part(self.read(reading, ty), 0, ty.words()))
    }

    /// The four lanes of a register such as `%tid`.
    pub fn read_special_vector(&mut self, name: &str) -> Option<[Operand; 4]> {
        Some(vector(name)?.map(|reading| self.read(reading, Type::U32)))
    }

    fn read(&mut self, reading: Reading, ty: Type) -> Operand {
        let clock = |ty, special| op(Opcode::Cs2r, &[ty], &[Value::Special(special).into()]);
        match reading {
            Register(special) => {
                let word = self.compute(op(Opcode::S2r, &[], &[Value::Special(special).into()]));
                if ty.words() == 2 { self.widen(word) } else { word }
            }
            Launch(offset) => Value::Const(Bank::Launch, offset).into(),
            Fixed(value) => Operand::imm(value),
            Timer(special, Some(0)) => self.compute(clock(Type::U32, special)),
            Timer(special, Some(word)) => part(self.compute(clock(Type::U64, special)), word, 1),
            Timer(special, None) => self.compute(clock(Type::U64, special)),
            GridWorkspace(word) => {
                let workspace = self.module.hidden_static("%envreg", Space::Global, 8);
                part(Operand::imm(self.module.statics[workspace].variable.address), word, 1)
            }
            ReservedShared(offset) => {
                let reserve = self.module.hidden_static(address::RESERVED_SHARED, Space::Shared, RESERVED_SHARED_BYTES);
                Operand::imm(self.static_address(reserve) + offset)
            }
        }
    }
}
