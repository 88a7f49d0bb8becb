//! `wmma`, as loads, stores and `mma`.
//!
//! A fragment is the `mma` fragments of its tiles, one after another. `.m8n32k16` is computed transposed, as
//! `.m32n8k16` with `a` and `b` exchanged. The fragments of `a` and `b` in halves have eight registers whatever they
//! need, and repeat to fill them.

use std::collections::BTreeMap;

use super::matrix::{MatrixShape, fragment, multiply, register_type, registers_for, scatter};
use crate::{
    asm::ptx::lower::{
        checked::Checked,
        emitter::{Emitter, op, part},
        lowering::Lowering,
        place::{Place, memory_type},
        source::Result,
        table::machine_modifiers,
    },
    isa::{Opcode, Operand, Special, Type},
};

/// The operand of `mma` that a matrix becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Matrix {
    A,
    B,
    Accumulator,
}

/// How a matrix is distributed over a warp: each four lanes hold runs of elements of one line, eight lines at a time.
struct FragmentLayout {
    matrix: Matrix,
    element: Type,
    lines: u32,
    line_length: u32,
    /// Whether a line is a row of the user's matrix.
    lines_are_rows: bool,
}

impl FragmentLayout {
    fn of(name: &str, MatrixShape { m, n, k }: MatrixShape, element: Type) -> Self {
        let is_transposed = m < n;
        let (matrix, lines, line_length, lines_are_rows) = match name {
            "a" => (if is_transposed { Matrix::B } else { Matrix::A }, m, k, true),
            "b" => (if is_transposed { Matrix::A } else { Matrix::B }, n, k, false),
            _ => (Matrix::Accumulator, m.max(n), m.min(n), !is_transposed),
        };
        Self { matrix, element, lines, line_length, lines_are_rows }
    }

    fn distinct_registers(&self) -> usize {
        registers_for(self.lines * self.line_length, self.element)
    }

    fn written_registers(&self) -> usize {
        if self.element == Type::F16 && self.matrix != Matrix::Accumulator { 8 } else { self.distinct_registers() }
    }

    /// How many neighbouring elements a lane holds.
    fn run_length(&self) -> u32 {
        if self.matrix == Matrix::Accumulator { 2 } else { (32 / self.element.bits()).max(1) }
    }

    fn run_bytes(&self) -> u32 {
        self.run_length() * self.element.bits() / 8
    }

    /// The line and the position in it at which each of lane 0's runs starts, in the order of the registers.
    fn runs(&self) -> Vec<(u32, u32)> {
        let tile_lines = if self.matrix == Matrix::B { 8 } else { self.lines.min(16) };
        let mut runs = Vec::new();
        for tile in (0..self.lines).step_by(tile_lines as usize) {
            for position in (0..self.line_length).step_by(4 * self.run_length() as usize) {
                runs.extend((tile..tile + tile_lines).step_by(8).map(|line| (line, position)));
            }
        }
        runs
    }
}

pub fn lower<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    let Some(name) = it.which(&["a", "b", "c", "d"]) else { return multiply_tiles(cx, it) };
    let layout = FragmentLayout::of(name, MatrixShape::of(it), it.ty());
    let is_store = it.has("store");
    let registers = fragment(cx, it, if is_store { "a" } else { "d" }, layout.written_registers(), it.ty())?;
    let code = &mut cx.code;
    let accesses = accesses(code, it, &layout, cx.module.address_bits());
    if is_store {
        store_fragment(code, &layout, &accesses, &registers);
    } else {
        let loaded = load_fragment(code, &layout, &accesses);
        scatter(code, &registers, &loaded.repeat(registers.len() / loaded.len()), it.ty());
    }
    Ok(())
}

/// For each of this lane's runs, its place in memory, or those of its elements if they are not neighbours there.
fn accesses(code: &mut Emitter, it: &Checked, layout: &FragmentLayout, address_bits: u32) -> Vec<Vec<Place>> {
    let imm = |value: u32| Operand::imm(value.into());
    let along_lines = it.has("row") == layout.lines_are_rows;
    let stride = it.optional("stride").unwrap_or(imm(if along_lines { layout.line_length } else { layout.lines }));
    let bits = layout.element.bits();
    let stride = match bits {
        ..8 => code.compute(op(Opcode::Shr, &[Type::U32], &[stride, imm((8 / bits).ilog2())])),
        _ => code.compute(op(Opcode::Imul, &[Type::U32], &[stride, imm(bits / 8)])),
    };
    let lane = code.read_special(Special::LaneId);
    let line = code.compute(op(Opcode::Bfe, &[Type::U32], &[lane, imm(2), imm(3)]));
    let within = code.mask(lane, 3);
    let (strided, adjacent, adjacent_bytes) = if along_lines {
        (line, within, layout.run_bytes())
    } else {
        (code.compute(op(Opcode::Imul, &[Type::U32], &[within, imm(layout.run_length())])), line, bits / 8)
    };
    let first = it.place("at").indexed(code, strided, stride, address_bits);
    let first = first.indexed(code, adjacent, imm(adjacent_bytes), address_bits);

    let mut starts = BTreeMap::from([(0, first)]);
    let mut place = |strided: u32, adjacent: u32| {
        let start = *starts.entry(strided).or_insert_with(|| first.indexed(code, stride, imm(strided), address_bits));
        start.plus((adjacent * bits / 8).into())
    };
    let runs = layout.runs().into_iter().map(|(line, position)| match along_lines {
        true => vec![place(line, position)],
        false => (0..layout.run_length()).map(|element| place(position + element, line)).collect(),
    });
    runs.collect()
}

fn load_fragment(code: &mut Emitter, layout: &FragmentLayout, accesses: &[Vec<Place>]) -> Vec<Operand> {
    let run = memory_type(layout.run_bytes());
    let words = register_type(layout.element).words();
    let mut registers = Vec::new();
    for places in accesses {
        let ty = memory_type(layout.run_bytes() / places.len() as u32);
        let pieces: Vec<_> = places.iter().map(|place| place.read(code, ty)).collect();
        let packed = code.packed(run, &pieces, ty);
        registers.extend((0..run.words().into()).step_by(words.into()).map(|word| part(packed, word, words)));
    }
    registers
}

fn store_fragment(code: &mut Emitter, layout: &FragmentLayout, accesses: &[Vec<Place>], registers: &[Operand]) {
    for (places, registers) in accesses.iter().zip(registers.chunks(registers.len() / accesses.len())) {
        let packed = code.packed(memory_type(layout.run_bytes()), registers, register_type(layout.element));
        let ty = memory_type(layout.run_bytes() / places.len() as u32);
        for (place, index) in places.iter().zip(0..) {
            let piece = code.temporary(ty);
            code.extract(piece, packed, index * ty.bytes(), ty);
            place.write(code, ty, piece);
        }
    }
}

fn multiply_tiles<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    let shape @ MatrixShape { m, n, k } = MatrixShape::of(it);
    let types = match *it.types {
        [d, c] => [d, Type::F16, Type::F16, c],
        _ => [0, 1, 2, 3].map(|index| it.types[index]),
    };
    if types[1].bits() < 8 && it.which(&["row", "col"]) != Some("row") {
        return cx.source.refuse(it.span, "this shape takes its layouts as `.row.col`");
    }
    let mut registers = |name, ty| -> Result<Vec<Operand>> {
        let layout = FragmentLayout::of(name, shape, ty);
        Ok(fragment(cx, it, name, layout.written_registers(), ty)?[..layout.distinct_registers()].to_vec())
    };
    let d = registers("d", types[0])?;
    let mut a = registers("a", types[1])?;
    let mut b = registers("b", types[2])?;
    let c = registers("c", types[3])?;
    if m < n {
        std::mem::swap(&mut a, &mut b);
    }
    let tiles_down = m.max(n).div_ceil(16) as usize;
    let tiles_across = m.min(n) as usize / 8;
    let tiles = tiles_down * tiles_across;
    let tile_shape = machine_modifiers(&format!("m{}n8k{k}", m.max(n).min(16)));
    let mma = it.op(Opcode::Mma, &types, &[]).with_allowed(tile_shape.iter());

    let mut addends = c.chunks(c.len() / tiles);
    let mut products = Vec::new();
    for a in a.chunks(a.len() / tiles_down) {
        for (b, c) in b.chunks(b.len() / tiles_across).zip(&mut addends) {
            products.extend(multiply(&mut cx.code, mma.clone(), [a, b, c], d.len() / tiles));
        }
    }
    scatter(&mut cx.code, &d, &products, types[0]);
    Ok(())
}
