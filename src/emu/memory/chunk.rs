//! The one primitive that copies many words of device memory at once.
//!
//! Each function means a relaxed atomic access to each of 16 words, and without AVX it is exactly that. With AVX it is
//! a vector move in assembly. The compiler knows nothing of that move but that it may access memory, so it can draw no
//! conclusion from a race, and the processor's behaviour is defined: at worst a racing word has an unspecified value.
//! These are ordinary cached moves, which x86 orders around fences as it does the moves that relaxed atomics compile to.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cfg(target_arch = "x86_64")]
use crate::simd::{VECTORS, Vectors};

pub const CHUNK_WORDS: usize = 16;

/// As many words as a cache line of the host holds. It need not be aligned as one.
pub type Chunk = [u32; CHUNK_WORDS];

#[inline(always)]
pub fn load_chunk(from: &[AtomicU32; CHUNK_WORDS], to: &mut Chunk) {
    #[cfg(target_arch = "x86_64")]
    match *VECTORS {
        // SAFETY: the processor has AVX-512; both are 64 valid bytes, and `to` is ours alone.
        Vectors::Avx512 => return unsafe { x86::copy_avx512(from.as_ptr().cast(), to.as_mut_ptr()) },
        // SAFETY: likewise, with AVX.
        Vectors::Avx2 => return unsafe { x86::copy_avx(from.as_ptr().cast(), to.as_mut_ptr()) },
        Vectors::Baseline => {}
    }
    *to = from.each_ref().map(|word| word.load(Relaxed));
}

#[inline(always)]
pub fn store_chunk(from: &Chunk, to: &[AtomicU32; CHUNK_WORDS]) {
    #[cfg(target_arch = "x86_64")]
    match *VECTORS {
        // SAFETY: the processor has AVX-512; both are 64 valid bytes, and atomics may be written through `&`.
        Vectors::Avx512 => return unsafe { x86::copy_avx512(from.as_ptr(), to.as_ptr().cast_mut().cast()) },
        // SAFETY: likewise, with AVX.
        Vectors::Avx2 => return unsafe { x86::copy_avx(from.as_ptr(), to.as_ptr().cast_mut().cast()) },
        Vectors::Baseline => {}
    }
    to.iter().zip(from).for_each(|(word, &value)| word.store(value, Relaxed));
}

/// Each function copies 64 bytes, which the caller must be free to read from `from` and to write to `to`.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub unsafe fn copy_avx512(from: *const u32, to: *mut u32) {
        // SAFETY: it touches those bytes and one declared register.
        unsafe {
            asm!(
                "vmovdqu32 {chunk}, [{from}]",
                "vmovdqu32 [{to}], {chunk}",
                from = in(reg) from, to = in(reg) to, chunk = out(zmm_reg) _,
                options(nostack, preserves_flags),
            );
        }
    }

    #[inline]
    #[target_feature(enable = "avx")]
    pub unsafe fn copy_avx(from: *const u32, to: *mut u32) {
        // SAFETY: it touches those bytes and two declared registers.
        unsafe {
            asm!(
                "vmovdqu {low}, [{from}]",
                "vmovdqu {high}, [{from} + 32]",
                "vmovdqu [{to}], {low}",
                "vmovdqu [{to} + 32], {high}",
                from = in(reg) from, to = in(reg) to, low = out(ymm_reg) _, high = out(ymm_reg) _,
                options(nostack, preserves_flags),
            );
        }
    }
}
