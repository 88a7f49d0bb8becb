//! Makes a want of memory a refusal, where Rust would abort.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    io::{self, Write},
};

/// The system's allocator, but one that ends the process with exit status 2 when it has nothing left.
pub struct Allocator;

#[inline]
fn or_exit(pointer: *mut u8, bytes: usize) -> *mut u8 {
    if pointer.is_null() { out_of_memory(bytes) } else { pointer }
}

/// Nothing here allocates.
#[cold]
fn out_of_memory(bytes: usize) -> ! {
    writeln!(io::stderr(), "Error: out of memory: the host cannot give {bytes} bytes more").ok();
    std::process::exit(2)
}

// SAFETY: every call is passed to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.realloc(pointer, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
