//! Puts constants into registers where a real instruction has no room for them.
//!
//! Arithmetic takes one immediate or constant besides zeros, and stores take none. A GPU without constant operands loads
//! every parameter first. A constant that an innermost loop needs is loaded before it.

use std::mem::take;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    asm::{
        analysis::{LoopId, Loops},
        cfg::{
            BlockId, Cfg,
            patterns::{bits_type, copy, make},
        },
        context::PassContext,
    },
    isa::{Address, Bank, Effect, FormalKind, Instruction, Modifier, Opcode, Operand, Origin, Reg, Type, Value},
};

/// A constant is loaded again rather than kept over more instructions than this, or all through a loop.
const REUSE_DISTANCE: u32 = 48;
/// How many words of constants are kept all through one loop.
const WORDS_PER_LOOP: u8 = 8;

pub fn run(cfg: &mut Cfg, context: &mut PassContext) {
    let loops = Loops::new(cfg);
    let has_constant_operands = context.gpu.compiler.constant_operands;
    let is_word = |it: &Instruction, index| it.source_type(index).is_some_and(|ty| ty.words() == 1);
    let words = cfg.instructions().filter(|it| it.opcode != Opcode::Mov && !has_constant_operands).flat_map(|it| {
        it.sources.iter().enumerate().filter(move |&(index, _)| is_word(it, index)).map(|(_, source)| source.value)
    });
    let mut loader = Loader {
        bank_words: words.filter(|value| matches!(value, Value::Const(..))).collect(),
        room: loops.all.iter().map(|_| WORDS_PER_LOOP).collect(),
        loaded: FxHashMap::default(),
        code: Vec::new(),
        time: 0,
        has_constant_operands,
        loops: &loops,
        cfg,
    };
    for &id in &loops.dominators.order {
        for mut instruction in take(&mut loader.cfg[id].code) {
            loader.instruction(&mut instruction, id);
            loader.code.push(instruction);
            loader.time += 1;
        }
        loader.cfg[id].code = take(&mut loader.code);
    }
}

#[derive(Clone, Copy)]
struct Loaded {
    reg: Reg,
    block: BlockId,
    last_use: u32,
}

struct Loader<'a> {
    cfg: &'a mut Cfg,
    loops: &'a Loops,
    has_constant_operands: bool,
    /// The single words of banks that must be loaded; two neighbours are loaded together.
    bank_words: FxHashSet<Value>,
    room: IndexVec<LoopId, u8>,
    loaded: FxHashMap<(Value, u8), Loaded>,
    code: Vec<Instruction>,
    time: u32,
}

impl Loader<'_> {
    fn instruction(&mut self, it: &mut Instruction, block: BlockId) {
        if it.opcode == Opcode::Mov {
            if let (Value::Const(..), Some(result)) = (it.sources[0].value, it.results[0].reg()) {
                *it = Instruction { guard: it.guard, ..self.load(result, it.sources[0].value, it.origin) };
            }
            return;
        }
        let mut room = room_for_constants(it);
        // Immediates get the room first.
        for wants_immediates in [true, false] {
            for index in 0..it.sources.len() {
                let is_free = it.opcode.definition().sources[index].kind == FormalKind::Immediate;
                let Some(ty) = it.source_type(index).filter(|&ty| ty != Type::Pred && !is_free) else { continue };
                let fits = match (it.sources[index].value, wants_immediates) {
                    // An immediate holds only the upper word of an f64. The rest would need a constant operand.
                    (Value::Imm(bits @ 1..), true) => {
                        room > 0 && (ty != Type::F64 || bits as u32 == 0 || self.has_constant_operands)
                    }
                    (Value::Const(..), false) => room > 0 && self.has_constant_operands,
                    _ => continue,
                };
                if fits {
                    room -= 1;
                } else if ty.words() <= 2 {
                    it.sources[index].value =
                        Value::Reg(self.register(it.sources[index].value, ty.words(), block, it.origin));
                }
            }
        }
    }

    fn register(&mut self, value: Value, words: u8, block: BlockId, origin: Origin) -> Reg {
        if let (Value::Const(bank, offset), 1) = (value, words)
            && self.bank_words.contains(&Value::Const(bank, offset ^ 4))
        {
            return self.register(Value::Const(bank, offset & !4), 2, block, origin).part(offset / 4 % 2, 1);
        }
        let loops = self.loops;
        let time = self.time;
        let preheader = loops.innermost(block).filter(|&id| loops.all[id].is_innermost);
        let preheader = preheader.and_then(|id| Some((id, loops.all[id].preheader?)));
        let is_available = |it: &&mut Loaded| match preheader {
            Some((_, preheader)) if it.block == preheader => true,
            _ => {
                let is_near =
                    time - it.last_use <= REUSE_DISTANCE && loops.innermost(it.block) == loops.innermost(block);
                is_near && loops.dominators.dominates(it.block, block)
            }
        };
        if let Some(loaded) = self.loaded.get_mut(&(value, words)).filter(is_available) {
            loaded.last_use = time;
            return loaded.reg;
        }
        let reg = self.cfg.new_reg(words);
        let load = self.load(reg, value, origin);
        let home = match preheader.filter(|&(id, _)| self.room[id] >= words) {
            Some((id, preheader)) => {
                self.room[id] -= words;
                self.cfg[preheader].code.push(load);
                preheader
            }
            None => {
                self.code.push(load);
                block
            }
        };
        self.loaded.insert((value, words), Loaded { reg, block: home, last_use: time });
        reg
    }

    fn load(&self, result: Reg, value: Value, origin: Origin) -> Instruction {
        let result = Operand::from(result);
        match value {
            Value::Const(bank, offset) if !self.has_constant_operands => {
                let address = Address { base: None, offset: offset.into() };
                let load = make(Opcode::Ldc, bits_type(result), result, &[address.into()], origin);
                if bank == Bank::Launch { load.with(Modifier::Param) } else { load }
            }
            _ => copy(result, value.into(), origin),
        }
    }
}

fn room_for_constants(it: &Instruction) -> usize {
    match (it.opcode, it.opcode.effect()) {
        // The place and length of a field share one immediate.
        (Opcode::Bfe | Opcode::Bfi | Opcode::Bmsk, _) => 2,
        (Opcode::Ldgsts, _) | (_, Effect::Pure) => 1,
        (_, Effect::Store | Effect::Atomic) => 0,
        _ => usize::MAX,
    }
}
