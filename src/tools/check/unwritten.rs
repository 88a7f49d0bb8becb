//! Follows values that nothing wrote through registers and memory, until one reaches a store, an address or a branch.
//!
//! A word counts as written if any of its bytes is, so that copying a structure's padding is no finding.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::{
    isa::{Effect, Instruction, Kernel, Modifier, Opcode, Operand, Pc, Value},
    trace::LaneMask,
};

/// Words of heap allocations, by address.
pub type HeapWords = FxHashSet<u64>;

/// The lanes in which a word holds nothing, and the instruction that first read it so.
#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub lanes: LaneMask,
    pub origin: Option<Pc>,
    /// Whether a constant has just cleared some of its bits, as before a bit field is set.
    pub is_masked: bool,
}

impl Taint {
    pub const UNWRITTEN: Self = Self { lanes: LaneMask::MAX, origin: None, is_masked: false };

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        Self { lanes: self.lanes | other.lanes, ..if self.lanes != 0 { self } else { other } }
    }

    #[inline(always)]
    pub fn within(self, lanes: LaneMask) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }
}

/// An instruction's operands as indices of registers and, after them, predicates.
pub struct Flow {
    pub guard: Option<u32>,
    pub sources: SmallVec<[std::ops::Range<u32>; 3]>,
    pub reads: SmallVec<[u32; 6]>,
    pub writes: SmallVec<[u32; 4]>,
    /// Whether it does no more than compute from its own lane.
    pub is_plain: bool,
}

impl Flow {
    pub fn of(kernel: &Kernel, instruction: &Instruction) -> Self {
        let rows = |operand: &Operand| match (operand.value, operand.reg()) {
            (Value::Pred(pred), _) => kernel.registers + pred.0..kernel.registers + pred.0 + 1,
            (_, reg) => reg.map_or(0..0, |reg| reg.range()),
        };
        Self {
            guard: instruction.guard.map(|guard| kernel.registers + guard.pred.0),
            sources: instruction.sources.iter().map(rows).collect(),
            reads: instruction.sources.iter().flat_map(rows).collect(),
            writes: instruction.results.iter().flat_map(rows).collect(),
            is_plain: instruction.opcode.effect() == Effect::Pure,
        }
    }
}

/// One warp's registers and predicates.
#[derive(Default)]
pub struct Registers {
    words: Vec<Taint>,
}

impl Registers {
    pub fn reset(&mut self, kernel: &Kernel) {
        self.words.clear();
        self.words.resize((kernel.registers + kernel.predicates) as usize, Taint::UNWRITTEN);
    }

    /// What the instruction at `pc` finds in these words.
    #[inline(always)]
    pub fn read(&self, pc: Pc, words: impl IntoIterator<Item = u32>, lanes: LaneMask) -> Taint {
        let all = words.into_iter().fold(Taint::default(), |all, word| all.or(self.words[word as usize].within(lanes)));
        Taint { origin: all.origin.or(Some(pc)), ..all }
    }

    #[inline(always)]
    pub fn write(&mut self, word: u32, lanes: LaneMask, taint: Taint) {
        let old = &mut self.words[word as usize];
        *old = taint.within(lanes).or(old.within(!lanes));
    }

    /// A pure instruction. `holds` gives the lanes in which a predicate source is true, for `SEL` and `PLOP`.
    #[inline(always)]
    pub fn compute(
        &mut self,
        pc: Pc,
        instruction: &Instruction,
        flow: &Flow,
        lanes: LaneMask,
        holds: impl Fn(usize) -> LaneMask,
    ) {
        if flow.reads.iter().all(|&word| self.words[word as usize].lanes & lanes == 0) {
            flow.writes.iter().for_each(|&word| self.words[word as usize].lanes &= !lanes);
        } else {
            self.spread(pc, instruction, flow, lanes, &holds);
        }
    }

    fn spread(
        &mut self,
        pc: Pc,
        instruction: &Instruction,
        flow: &Flow,
        lanes: LaneMask,
        holds: &dyn Fn(usize) -> LaneMask,
    ) {
        let source = |index: usize| self.read(pc, flow.sources[index].clone(), lanes);
        let whole = self.read(pc, flow.reads.iter().copied(), lanes);
        let taint = match instruction.opcode {
            Opcode::Mov if flow.reads.len() == flow.writes.len() => {
                for (&from, &to) in flow.reads.iter().zip(&flow.writes) {
                    self.write(to, lanes, self.read(pc, [from], lanes));
                }
                return;
            }
            Opcode::Sel => source(2).or(source(0).within(holds(2))).or(source(1).within(!holds(2))),
            Opcode::Plop if !instruction.has(Modifier::Xor) => {
                let flip = if instruction.has(Modifier::And) { LaneMask::MAX } else { 0 };
                let decides = |index| !source(index).lanes & (holds(index) ^ flip);
                whole.within(!decides(0) & !decides(1))
            }
            // These pack two values into a word.
            Opcode::Prmt | Opcode::Bfi if !flow.sources[0].is_empty() && !flow.sources[1].is_empty() => {
                whole.within(source(0).lanes & source(1).lanes)
            }
            Opcode::Lop if instruction.has(Modifier::And) && flow.sources.iter().any(|words| words.is_empty()) => {
                Taint { is_masked: true, ..whole }
            }
            Opcode::Lop if instruction.has(Modifier::Or) && whole.is_masked => {
                Taint { is_masked: false, ..whole.within(source(0).lanes & source(1).lanes) }
            }
            _ => Taint { is_masked: false, ..whole },
        };
        flow.writes.iter().for_each(|&word| self.write(word, lanes, taint));
    }
}

/// Shared or local memory: for each word, which bytes are written.
#[derive(Default)]
pub struct WrittenBytes {
    words: Vec<u8>,
}

impl WrittenBytes {
    pub fn clear(&mut self) {
        self.words.clear();
    }

    #[inline(always)]
    fn bits(address: u64, bytes: u32) -> u8 {
        ((1 << bytes) - 1) << (address % 4)
    }

    /// Of up to four bytes within one word.
    #[inline(always)]
    pub fn any(&self, address: u64, bytes: u32) -> bool {
        self.words.get(address as usize / 4).is_some_and(|word| word & Self::bits(address, bytes) != 0)
    }

    #[inline(always)]
    pub fn set(&mut self, address: u64, bytes: u32, is_written: bool) {
        let index = address as usize / 4;
        if self.words.len() <= index {
            self.words.resize(2 * index + 1, 0);
        }
        let bits = Self::bits(address, bytes);
        self.words[index] = self.words[index] & !bits | if is_written { bits } else { 0 };
    }
}
