//! Vector registers of 32 lanes, and the register file that an instruction reads and writes.

use bytemuck::{Pod, Zeroable};

/// A warp of 64 is two sets of vectors.
pub const LANES: usize = 32;

/// One 32-bit register in every lane. A predicate holds 0 or 1 in each.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Vector(pub [u32; LANES]);

impl Vector {
    pub const ZERO: Self = Self([0; LANES]);

    /// Each lane's number, and its own bit of a mask.
    const LANE_TABLES: [Self; 2] = {
        let [mut numbers, mut bits] = [Self::ZERO; 2];
        let mut lane = 0;
        while lane < LANES {
            numbers.0[lane] = lane as u32;
            bits.0[lane] = 1 << lane;
            lane += 1;
        }
        [numbers, bits]
    };

    /// Were the tables' values known, the compiler would treat the first and last lanes apart, and break up the vectors.
    #[inline(always)]
    fn lane_tables() -> &'static [Self; 2] {
        std::hint::black_box(&Self::LANE_TABLES)
    }

    #[inline(always)]
    pub fn lane_numbers() -> &'static Self {
        &Self::lane_tables()[0]
    }

    /// This vector's words in the `enabled` lanes, and the other's in the rest.
    #[inline(always)]
    pub fn blend(&self, enabled: u32, other: &Self) -> Self {
        let [own, other] = [*self, *other];
        let bits = &Self::lane_tables()[1];
        Self::from_fn(
            #[inline(always)]
            |lane| if enabled & bits.0[lane] != 0 { own.0[lane] } else { other.0[lane] },
        )
    }

    /// `==` would call the C library.
    #[inline(always)]
    pub fn equals(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(true, |equal, (own, other)| equal & (own == other))
    }

    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; LANES])
    }

    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut vector = Self::ZERO;
        for lane in 0..LANES {
            vector.0[lane] = word(lane);
        }
        vector
    }

    /// In each lane, the word of the lane that the low bits of `from` name there.
    #[inline(always)]
    pub fn permuted(&self, from: &Self) -> Self {
        // No compiler finds this instruction, which is ten times as fast as the loop.
        #[cfg(target_arch = "x86_64")]
        if *crate::simd::VECTORS == crate::simd::Vectors::Avx512 {
            use std::{
                arch::x86_64::{__m512i, _mm512_permutex2var_epi32 as pick},
                mem::transmute,
            };
            // SAFETY: the processor has the instruction, and both types are 128 plain bytes.
            return unsafe {
                let [[low, high], from] = transmute::<[Self; 2], [[__m512i; 2]; 2]>([*self, *from]);
                transmute::<[__m512i; 2], Self>([pick(low, from[0], high), pick(low, from[1], high)])
            };
        }
        Self::from_fn(|lane| self.0[from.0[lane] as usize % LANES])
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn mask(&self) -> u32 {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32, _mm_slli_epi16};
            // SAFETY: every x86-64 has these instructions.
            let sixteen = |[a, b, c, d]: [__m128i; 4]| unsafe {
                _mm_movemask_epi8(_mm_slli_epi16::<7>(_mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d))))
                    as u32
            };
            let [low, high] = *bytemuck::cast_ref::<_, [[__m128i; 4]; 2]>(self);
            sixteen(high) << 16 | sixteen(low)
        }
        #[cfg(not(target_arch = "x86_64"))]
        (0..LANES).fold(0, |mask, lane| mask | self.0[lane] << lane)
    }
}

/// The first vector of an operand: one of the warp's registers, or a constant that all of a block's warps share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VectorId {
    index: u32,
    /// All ones for a warp's own register, so that finding either kind takes no branch.
    own: u32,
}

impl VectorId {
    pub const fn own(index: u32) -> Self {
        Self { index, own: u32::MAX }
    }

    pub const fn constant(index: u32) -> Self {
        Self { index, own: 0 }
    }

    /// A later word of the same operand.
    #[inline(always)]
    pub fn word(self, word: u32) -> Self {
        Self { index: self.index + word, ..self }
    }
}

/// An instruction's operands, in the order of its form. A discarded or absent result has vectors that nothing reads, and an
/// absent source reads as zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operands {
    pub results: [VectorId; 2],
    pub sources: [VectorId; 4],
}

/// A block's vectors as one set of 32 lanes sees them.
pub struct RegisterFile<'a> {
    all: &'a mut [Vector],
    first_own: u32,
}

impl<'a> RegisterFile<'a> {
    #[inline(always)]
    pub fn new(all: &'a mut [Vector], first_own: u32) -> Self {
        Self { all, first_own }
    }

    #[inline(always)]
    fn index(&self, id: VectorId) -> usize {
        (id.index + (self.first_own & id.own)) as usize
    }

    #[inline(always)]
    pub fn get(&self, id: VectorId) -> &Vector {
        &self.all[self.index(id)]
    }

    /// The vectors of an operand of several words.
    #[inline(always)]
    pub fn run(&self, id: VectorId, words: usize) -> &[Vector] {
        &self.all[self.index(id)..][..words]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: VectorId) -> &mut Vector {
        &mut self.all[self.index(id)]
    }

    /// Writes the `enabled` lanes and leaves the others.
    #[inline(always)]
    pub fn set(&mut self, id: VectorId, enabled: u32, new: &Vector) {
        let vector = self.get_mut(id);
        if enabled == u32::MAX {
            *vector = *new;
        } else {
            // If the compiler saw that the other lanes stay, it would use AVX2's masked store, which AMD runs as microcode.
            *vector = new.blend(enabled, std::hint::black_box(vector));
        }
    }
}
