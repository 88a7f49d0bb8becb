//! Registers as rows of 32 lanes, and the view of them that one half-warp's instruction gets.

use bytemuck::{Pod, Zeroable};

/// A warp of 64 is two sets of rows.
pub const LANES: usize = 32;

/// One 32-bit register in every lane. A predicate is a row of 0 and 1.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [u32; LANES]);

impl Row {
    pub const ZERO: Self = Self([0; LANES]);

    /// Each lane's number, and its own bit of a mask.
    const LANE_TABLES: [Self; 2] = {
        let (mut rows, mut lane) = ([Self::ZERO; 2], 0);
        while lane < LANES {
            (rows[0].0[lane], rows[1].0[lane], lane) = (lane as u32, 1 << lane, lane + 1);
        }
        rows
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

    /// This row's words in the `enabled` lanes, and the other's in the rest.
    #[inline(always)]
    pub fn or_else(&self, enabled: u32, other: &Self) -> Self {
        let (own, other, bits) = (*self, *other, &Self::lane_tables()[1]);
        Self::from_fn(
            #[inline(always)]
            |lane| if enabled & bits.0[lane] != 0 { own.0[lane] } else { other.0[lane] },
        )
    }

    /// The union of all lanes' bits.
    #[inline(always)]
    pub fn union(&self) -> u32 {
        let mut all = 0;
        for lane in 0..LANES {
            all |= self.0[lane];
        }
        all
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
        let mut row = Self::ZERO;
        for lane in 0..LANES {
            row.0[lane] = word(lane);
        }
        row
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
            // SAFETY: the processor has the instruction, and a row and two vectors are the same 128 plain bytes.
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
        Self::from_fn(|lane| self.0[lane] << lane).union()
    }
}

/// Where an operand's rows start: among the warp's own, or among the constants that all warps share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    row: u32,
    /// All ones for a warp's own row, so that finding either kind takes no branch.
    own: u32,
}

impl Slot {
    pub const fn own(row: u32) -> Self {
        Self { row, own: u32::MAX }
    }

    pub const fn constant(row: u32) -> Self {
        Self { row, own: 0 }
    }

    #[inline(always)]
    pub fn number(self) -> usize {
        self.row as usize
    }

    /// A later word of the same operand.
    #[inline(always)]
    pub fn word(self, word: u32) -> Self {
        Self { row: self.row + word, ..self }
    }
}

/// An instruction's operands, in the order of its form. A discarded or absent result has rows that nothing reads, and an
/// absent source reads as zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slots {
    pub results: [Slot; 2],
    pub sources: [Slot; 4],
}

/// The rows as one set of 32 lanes sees them.
pub struct Rows<'a> {
    all: &'a mut [Row],
    first_own: u32,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn new(all: &'a mut [Row], first_own: u32) -> Self {
        Self { all, first_own }
    }

    #[inline(always)]
    fn index(&self, slot: Slot) -> usize {
        (slot.row + (self.first_own & slot.own)) as usize
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> &Row {
        &self.all[self.index(slot)]
    }

    /// The rows of an operand of several words.
    #[inline(always)]
    pub fn run(&self, slot: Slot, words: usize) -> &[Row] {
        &self.all[self.index(slot)..][..words]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: Slot) -> &mut Row {
        &mut self.all[self.index(slot)]
    }

    /// Writes the `enabled` lanes and leaves the others.
    #[inline(always)]
    pub fn set(&mut self, slot: Slot, enabled: u32, new: &Row) {
        let row = self.get_mut(slot);
        if enabled == u32::MAX {
            *row = *new;
        } else {
            // If the compiler saw that the other lanes stay, it would use AVX2's masked store, which AMD runs as microcode.
            *row = new.or_else(enabled, std::hint::black_box(row));
        }
    }
}
