//! Where the elements of an `MMA`'s matrices lie in a warp's registers.

use crate::isa::{
    Instruction, Type,
    registers::{LANES, Operands, RegisterFile, Vector, VectorId},
};

/// Every shape has 8 columns, and at most 16 rows.
pub const COLUMNS: usize = 8;
pub const MAX_SUMS: usize = 16 * COLUMNS;

/// The registers of a result, as its elements are put into them.
pub type ResultVectors = [Vector; 8];

/// One matrix.
pub struct Fragment {
    pub ty: Type,
    words: usize,
    /// Row by row: the index of each element's word among all lanes' words, and its first bit there.
    places: Vec<(u16, u8)>,
}

impl Fragment {
    /// `place` gives the lane that holds an element, and the element's number in that lane.
    fn new(ty: Type, rows: usize, columns: usize, place: impl Fn(usize, usize) -> (usize, usize)) -> Self {
        let places: Vec<_> = (0..rows * columns)
            .map(|at| place(at / columns, at % columns))
            .map(|(lane, number)| (lane, number * ty.bits() as usize))
            .map(|(lane, bit)| ((bit / 32 * LANES + lane) as u16, (bit % 32) as u8))
            .collect();
        let last_word = places.iter().map(|&(word, _)| usize::from(word) / LANES).max().unwrap_or(0);
        Self { ty, words: last_word + usize::from(ty.words()), places }
    }

    /// Each element in the low bits of a word, below whatever lies above it; `word` 1 gives the upper words of doubles.
    #[inline(never)]
    pub fn gather(&self, registers: &RegisterFile, id: VectorId, word: u32, elements: &mut [u32]) {
        let words: &[u32] = bytemuck::cast_slice(registers.run(id.word(word), self.words - word as usize));
        for (element, &(at, bit)) in elements.iter_mut().zip(&self.places) {
            *element = words[usize::from(at)] >> bit;
        }
    }

    #[inline(always)]
    pub fn elements<const N: usize>(&self, registers: &RegisterFile, id: VectorId) -> [u32; N] {
        let mut elements = [0; N];
        self.gather(registers, id, 0, &mut elements);
        elements
    }

    pub fn doubles(&self, registers: &RegisterFile, id: VectorId) -> [f64; 2 * MAX_SUMS] {
        let low = self.elements::<{ 2 * MAX_SUMS }>(registers, id);
        let mut high = [0; 2 * MAX_SUMS];
        self.gather(registers, id, 1, &mut high);
        std::array::from_fn(|at| f64::from_bits(u64::from(high[at]) << 32 | u64::from(low[at])))
    }

    #[inline(never)]
    pub fn scatter(&self, elements: &[u32], word: usize, results: &mut ResultVectors) {
        let words: &mut [u32] = bytemuck::cast_slice_mut(&mut results[word..]);
        for (element, &(at, bit)) in elements.iter().zip(&self.places) {
            words[usize::from(at)] |= element << bit;
        }
    }

    #[inline(always)]
    pub fn write(&self, results: &ResultVectors, registers: &mut RegisterFile, operands: &Operands, enabled: u32) {
        for (word, vector) in (0..).zip(&results[..self.words]) {
            registers.set(operands.results[0].word(word), enabled, vector);
        }
    }

    /// Writes a result whose elements are words or less.
    #[inline(always)]
    pub fn store(&self, elements: &[u32], registers: &mut RegisterFile, operands: &Operands, enabled: u32) {
        let mut results = [Vector::ZERO; _];
        self.scatter(elements, 0, &mut results);
        self.write(&results, registers, operands, enabled);
    }
}

/// `d = a * b + c`.
pub struct Product {
    pub rows: usize,
    pub depth: usize,
    pub d: Fragment,
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
}

impl Product {
    /// Four lanes share a row of `a` or a column of `b`, and take turns along it, a register's worth at a time.
    pub fn over_warp(rows: usize, depth: usize, [d, a, b, c]: [Type; 4]) -> Option<Self> {
        let run = (32 / a.bits() as usize).max(1);
        let factor = |outer: usize, step: usize, halves: usize| {
            // Floats of 8 bits go through the tensor core as halves: the lower two of every register, then the upper.
            let pass = step / (depth / 2);
            let within = step % (depth / 2);
            let k = if a.is_float() && run == 4 { within / 2 * 4 + pass * 2 + within % 2 } else { step };
            (outer % 8 * 4 + k / run % 4, (k / run / 4 * halves + outer / 8) * run + k % run)
        };
        let sums = |ty| Fragment::new(ty, rows, COLUMNS, |i, j| (i % 8 * 4 + j / 2, i / 8 * 2 + j % 2));
        depth.is_multiple_of(4 * run).then(|| Self {
            rows,
            depth,
            d: sums(d),
            a: Fragment::new(a, rows, depth, |i, k| factor(i, k, rows / 8)),
            b: Fragment::new(b, depth, COLUMNS, |k, j| factor(j, k, 1)),
            c: sums(c),
        })
    }

    /// One of the four products of `m8n8k4` on halves, which a quad of lanes shares with the quad 16 lanes on.
    pub fn over_quad_pair(pair: usize, [d, a, b, c]: [Type; 4]) -> Self {
        let lane = |index: usize| 4 * pair + index % 4 + index / 4 * 16;
        let sums = |ty| {
            Fragment::new(ty, 8, COLUMNS, |i, j| match ty {
                Type::F16 => (lane(i), j),
                _ => (lane(i & 5 | j & 2), j & 5 | i & 2),
            })
        };
        let a = Fragment::new(a, 8, 4, |i, k| (lane(i), k));
        let b = Fragment::new(b, 4, COLUMNS, |k, j| (lane(j), k));
        Self { rows: 8, depth: 4, d: sums(d), a, b, c: sums(c) }
    }

    /// Whether the operands are as many registers as the matrices need.
    pub fn fits(&self, instruction: &Instruction) -> bool {
        let operands = instruction.results.iter().chain(&instruction.sources);
        let words = operands.map(|operand| operand.reg().map_or(0, |reg| usize::from(reg.words)));
        words.eq([&self.d, &self.a, &self.b, &self.c].map(|fragment| fragment.words))
    }
}
