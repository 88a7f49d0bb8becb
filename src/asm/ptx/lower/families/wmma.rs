//! `wmma`, as loads, stores and `mma`.
//!
//! A fragment is the `mma` fragments of its tiles, one after another. `.m8n32k16` is computed transposed, as
//! `.m32n8k16` with `a` and `b` exchanged. The fragments of `a` and `b` in halves have eight registers whatever they
//! need, and repeat to fill them.

use super::matrix::{Sizes, register_type, registers_for};
use crate::{
    asm::ptx::lower::{
        Outcome,
        builder::{Builder, op, part},
        instruction::Checked,
        place::{Place, carrying, memory_type},
        table::machine_modifiers,
    },
    isa::{Modifier, Modifiers, Opcode, Operand, Special, Type, Value},
};

/// The part that a matrix plays in `mma`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Left,
    Right,
    Sum,
}

/// How a matrix is spread over a warp: each four lanes hold runs of elements of one line, and eight lines make a band.
struct Spread {
    role: Role,
    element: Type,
    lines: u32,
    line_length: u32,
    /// Whether a line is a row of the user's matrix.
    lines_are_rows: bool,
}

impl Spread {
    fn of(matrix: &str, Sizes { m, n, k }: Sizes, element: Type) -> Self {
        let transposed = m < n;
        let (role, lines, line_length, lines_are_rows) = match matrix {
            "a" => (if transposed { Role::Right } else { Role::Left }, m, k, true),
            "b" => (if transposed { Role::Left } else { Role::Right }, n, k, false),
            _ => (Role::Sum, m.max(n), m.min(n), !transposed),
        };
        Self { role, element, lines, line_length, lines_are_rows }
    }

    fn distinct_registers(&self) -> usize {
        registers_for(self.lines * self.line_length, self.element)
    }

    fn written_registers(&self) -> usize {
        if self.element == Type::F16 && self.role != Role::Sum { 8 } else { self.distinct_registers() }
    }

    /// How many neighbouring elements a lane holds.
    fn run(&self) -> u32 {
        if self.role == Role::Sum { 2 } else { (32 / self.element.bits()).max(1) }
    }

    fn run_bytes(&self) -> u32 {
        self.run() * self.element.bits() / 8
    }

    /// The line and the position in it at which each of lane 0's runs starts, in the order of the registers.
    fn runs(&self) -> Vec<(u32, u32)> {
        let tile_lines = if self.role == Role::Right { 8 } else { self.lines.min(16) };
        let mut runs = Vec::new();
        for tile in (0..self.lines).step_by(tile_lines as usize) {
            for position in (0..self.line_length).step_by(4 * self.run() as usize) {
                runs.extend((tile..tile + tile_lines).step_by(8).map(|line| (line, position)));
            }
        }
        runs
    }
}

impl<'a> Builder<'a, '_> {
    pub fn wmma(&mut self, it: &Checked<'a>) -> Outcome {
        let Some(matrix) = it.which(&["a", "b", "c", "d"]) else { return self.multiply_tiles(it) };
        let spread = Spread::of(matrix, Sizes::of(it), it.ty());
        let registers =
            self.fragment(it, if matrix == "d" { "a" } else { "d" }, spread.written_registers(), it.ty())?;
        self.without_guard(|this| {
            let accesses = this.accesses(it, &spread);
            if matrix == "d" {
                this.store_fragment(&spread, &accesses, &registers);
            } else {
                let loaded = this.load_fragment(&spread, &accesses);
                this.scatter(&registers, &loaded.repeat(registers.len() / loaded.len()), it.ty());
            }
        });
        Ok(())
    }

    pub fn lane_id(&mut self) -> Operand {
        self.compute(op(Opcode::S2r, &[], &[Value::Special(Special::LaneId).into()]))
    }

    /// For each of this lane's runs, its place in memory, or those of its elements if they are not neighbours there.
    fn accesses(&mut self, it: &Checked, spread: &Spread) -> Vec<Vec<Place>> {
        let imm = |value: u32| Operand::imm(value.into());
        let along_lines = it.has("row") == spread.lines_are_rows;
        let stride = it.optional("stride").unwrap_or(imm(if along_lines { spread.line_length } else { spread.lines }));
        let bits = spread.element.bits();
        let stride = match bits {
            ..8 => self.compute(op(Opcode::Shr, &[Type::U32], &[stride, imm((8 / bits).ilog2())])),
            _ => self.compute(op(Opcode::Imul, &[Type::U32], &[stride, imm(bits / 8)])),
        };
        let lane = self.lane_id();
        let line = self.compute(op(Opcode::Bfe, &[Type::U32], &[lane, imm(2), imm(3)]));
        let within = self.compute(op(Opcode::Lop, &[Type::B32], &[lane, imm(3)]).with(Modifier::And));
        let (strided, adjacent, adjacent_bytes) = if along_lines {
            (line, within, spread.run_bytes())
        } else {
            (self.compute(op(Opcode::Imul, &[Type::U32], &[within, imm(spread.run())])), line, bits / 8)
        };
        let first = self.displace(it.place("at"), strided, stride);
        let first = self.displace(first, adjacent, imm(adjacent_bytes));

        let mut strides = std::collections::BTreeMap::from([(0, first)]);
        let mut place = |strided: u32, adjacent: u32| {
            let start = *strides.entry(strided).or_insert_with(|| self.displace(first, stride, imm(strided)));
            start.plus((adjacent * bits / 8).into())
        };
        let runs = spread.runs().into_iter().map(|(line, position)| match along_lines {
            true => vec![place(line, position)],
            false => (0..spread.run()).map(|element| place(position + element, line)).collect(),
        });
        runs.collect()
    }

    fn load_fragment(&mut self, spread: &Spread, accesses: &[Vec<Place>]) -> Vec<Operand> {
        let (run, words) = (memory_type(spread.run_bytes(), false), register_type(spread.element).words());
        let mut registers = Vec::new();
        for places in accesses {
            let ty = memory_type(spread.run_bytes() / places.len() as u32, false);
            let pieces: Vec<_> = places.iter().map(|_| self.temporary(ty)).collect();
            places.iter().zip(&pieces).for_each(|(&place, &piece)| self.load(place, ty, piece, Modifiers::default()));
            let packed = self.temporary(run);
            self.pack(packed, &pieces, ty);
            registers.extend((0..run.words().into()).step_by(words.into()).map(|word| part(packed, word, words)));
        }
        registers
    }

    fn store_fragment(&mut self, spread: &Spread, accesses: &[Vec<Place>], registers: &[Operand]) {
        for (places, registers) in accesses.iter().zip(registers.chunks(registers.len() / accesses.len())) {
            let packed = self.temporary(memory_type(spread.run_bytes(), false));
            self.pack(packed, registers, register_type(spread.element));
            let ty = memory_type(spread.run_bytes() / places.len() as u32, false);
            for (&place, index) in places.iter().zip(0..) {
                let piece = self.temporary(ty);
                self.extract(piece, packed, index * ty.bytes(), ty);
                self.store(place, ty, piece, Modifiers::default());
            }
        }
    }

    fn multiply_tiles(&mut self, it: &Checked<'a>) -> Outcome {
        let sizes = Sizes::of(it);
        let types = match *it.types {
            [d, c] => [d, Type::F16, Type::F16, c],
            _ => [0, 1, 2, 3].map(|index| it.types[index]),
        };
        if types[1].bits() < 8 && it.which(&["row", "col"]) != Some("row") {
            return Err(self.source.error(it.span, "this shape takes its layouts as `.row.col`"));
        }
        let mut fragments = Vec::new();
        for (name, ty) in ["d", "a", "b", "c"].into_iter().zip(types) {
            let spread = Spread::of(name, sizes, ty);
            let mut registers = self.fragment(it, name, spread.written_registers(), ty)?;
            registers.truncate(spread.distinct_registers());
            fragments.push(registers);
        }
        let (d, c) = (&fragments[0], &fragments[3]);
        let (left, right) =
            if sizes.m < sizes.n { (&fragments[2], &fragments[1]) } else { (&fragments[1], &fragments[2]) };
        let (lines, columns) = (sizes.m.max(sizes.n), sizes.m.min(sizes.n));
        let (down, across) = (lines.div_ceil(16) as usize, columns as usize / 8);
        let shape = machine_modifiers(&format!("m{}n8k{}", lines.min(16), sizes.k));
        let mma = carrying(it.op(Opcode::Mma, &types, &[]), shape);

        let mut sums = c.chunks(c.len() / (down * across));
        let mut products = Vec::new();
        for left in left.chunks(left.len() / down) {
            for (right, sum) in right.chunks(right.len() / across).zip(sums.by_ref()) {
                products.extend(self.multiply(mma.clone(), [left, right, sum], d.len() / (down * across)));
            }
        }
        self.scatter(d, &products, types[0]);
        Ok(())
    }
}
