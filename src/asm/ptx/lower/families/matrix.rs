//! `mma`, `ldmatrix` and `stmatrix`, and the fragments that matrix instructions take.

use crate::{
    asm::ptx::lower::{
        Outcome,
        builder::{Builder, op, part},
        instruction::Checked,
        operand::Want,
        place::memory_type,
    },
    isa::{Instruction, Modifier, Opcode, Operand, Type},
};

/// The sizes in a modifier such as `.m16n8k16`.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl Sizes {
    pub fn of(it: &Checked) -> Self {
        let sizes = it.modifiers.iter().find_map(|word| {
            let (m, rest) = word.text.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some(Self { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
        });
        sizes.expect("every form of `mma` and `wmma` has a shape")
    }
}

/// The type of the registers that hold a fragment's elements.
pub fn register_type(element: Type) -> Type {
    match element {
        Type::F32 | Type::F64 | Type::S32 => element,
        _ => Type::B32,
    }
}

/// How many registers each lane has of a matrix with so many elements.
pub fn registers_for(elements: u32, element: Type) -> usize {
    (elements * element.bits() / 32 / register_type(element).bits()) as usize
}

impl<'a> Builder<'a, '_> {
    pub fn matrix(&mut self, it: &Checked<'a>) -> Outcome {
        match it.opcode {
            "wmma" => self.wmma(it),
            "mma" => self.mma(it),
            _ => self.move_matrices(it),
        }
    }

    /// The registers of an operand in braces. The one called `d` is a result.
    pub fn fragment(&mut self, it: &Checked<'a>, name: &str, count: usize, element: Type) -> Outcome<Vec<Operand>> {
        let want = Want { is_result: name == "d", ..Want::source(register_type(element)) };
        Ok(self.vector(it.written(name), count, want)?.iter().map(|held| held.operand).collect())
    }

    fn gather(&mut self, registers: &[Operand], element: Type) -> Operand {
        let ty = register_type(element);
        let group = self.temporary_words(registers.len() as u8 * ty.words());
        self.pack(group, registers, ty);
        group
    }

    pub fn scatter(&mut self, registers: &[Operand], values: &[Operand], element: Type) {
        registers.iter().zip(values).for_each(|(&to, &from)| self.copy(register_type(element), to, from));
    }

    /// Emits `mma`, which has its types and modifiers but no operands yet, and gives the `count` registers of `d`.
    pub fn multiply(&mut self, mut mma: Instruction, sources: [&[Operand]; 3], count: usize) -> Vec<Operand> {
        mma.sources = sources.iter().zip(&mma.types[1..]).map(|(registers, &ty)| self.gather(registers, ty)).collect();
        let words = register_type(mma.ty()).words();
        let product = self.temporary_words(count as u8 * words);
        self.assign(product, mma);
        (0..count as u32).map(|index| part(product, index * u32::from(words), words)).collect()
    }

    fn mma(&mut self, it: &Checked<'a>) -> Outcome {
        let Sizes { m, n, k } = Sizes::of(it);
        // With halves, this one shape is four products at once, each on eight lanes.
        let products = if it.has("m8n8k4") && it.types[1] == Type::F16 { 4 } else { 1 };
        let operands =
            [("d", m * n), ("a", m * k), ("b", k * n), ("c", m * n)].into_iter().zip(it.types.iter().copied());
        let fragments =
            operands.map(|((name, size), ty)| self.fragment(it, name, registers_for(products * size, ty), ty));
        let mut fragments = fragments.collect::<Outcome<Vec<_>>>()?;
        let layouts = it.modifiers.iter().map(|word| word.text).filter(|word| ["row", "col"].contains(word));
        for ((layout, native), operand) in layouts.zip(["row", "col"]).zip(1..) {
            match (layout == native, products) {
                (true, _) => {}
                (false, 1) => return Err(self.source.error(it.span, "this shape takes its layouts as `.row.col`")),
                (false, _) => fragments[operand] = self.transpose_in_quads(&fragments[operand]),
            }
        }
        let mma = it.op(Opcode::Mma, &it.types, &[]);
        let product = self.multiply(mma, [&fragments[1], &fragments[2], &fragments[3]], fragments[0].len());
        self.scatter(&fragments[0], &product, it.ty());
        Ok(())
    }

    /// Transposes the 4 by 4 matrix of halves that each four lanes hold, a row each.
    fn transpose_in_quads(&mut self, row: &[Operand]) -> Vec<Operand> {
        let lane = self.lane_id();
        let within = self.compute(op(Opcode::Lop, &[Type::B32], &[lane, Operand::imm(3)]).with(Modifier::And));
        let selector = self.compute(op(Opcode::Imad, &[Type::U32], &[within, Operand::imm(0x22), Operand::imm(0x10)]));
        let halves = [0, 1, 2, 3].map(|from| {
            let [low, high] = [row[0], row[1]].map(|word| {
                let (value, quad) = (self.temporary(Type::B32), Operand::imm(28 << 8 | 3));
                let shuffle = op(Opcode::Shfl, &[], &[word, Operand::imm(from), quad, Operand::imm(u32::MAX.into())]);
                self.assign_all(&[value, Operand::DISCARD], shuffle.with(Modifier::Idx));
                value
            });
            self.compute(op(Opcode::Prmt, &[], &[low, high, selector]))
        });
        let column = self.temporary(Type::B64);
        self.pack(column, &halves, Type::B16);
        vec![part(column, 0, 1), part(column, 1, 1)]
    }

    fn move_matrices(&mut self, it: &Checked<'a>) -> Outcome {
        let count = if it.has("x4") { 4 } else { 1 + u32::from(it.has("x2")) };
        let (types, rows) = ([memory_type(4 * count, false)], self.shared_address(it)?);
        if it.opcode == "ldmatrix" {
            let results = self.fragment(it, "d", count as usize, Type::B16)?;
            let loaded = self.compute(it.op(Opcode::Ldsm, &types, &[rows]));
            self.scatter(&results, &(0..count).map(|word| part(loaded, word, 1)).collect::<Vec<_>>(), Type::B16);
        } else {
            let values = self.fragment(it, "a", count as usize, Type::B16)?;
            let group = self.gather(&values, Type::B16);
            self.emit(it.op(Opcode::Stsm, &types, &[rows, group]));
        }
        Ok(())
    }
}
