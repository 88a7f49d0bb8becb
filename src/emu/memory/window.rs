//! Bounds-checked access to bytes that other host threads may be using too.
//!
//! Blocks run on several host threads and share global memory, as they do on a GPU. Only a kernel with a data race makes
//! two of them touch the same bytes unordered. Those bytes are plain data behind raw pointers, and no bounds check
//! depends on reading them twice, so such a kernel gets unspecified values, as it would on a GPU.

use std::{
    marker::PhantomData,
    sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst},
};

use bytemuck::Pod;

#[derive(Clone, Copy)]
pub struct Window<'a> {
    start: *mut u8,
    bytes: usize,
    /// All of them, or none. A flag would bring padding, which the compiler copies in a way that stalls the processor.
    writable_bytes: usize,
    lifetime: PhantomData<&'a [u8]>,
}

impl<'a> Window<'a> {
    /// # Safety
    /// `bytes` from `start` must be valid to read and write for `'a`, with no reference to them in use.
    #[inline(always)]
    pub unsafe fn shared(start: *mut u8, bytes: usize) -> Self {
        Self { start, bytes, writable_bytes: bytes, lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn exclusive(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), bytes: bytes.len(), writable_bytes: bytes.len(), lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn read_only(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr().cast_mut(), bytes: bytes.len(), writable_bytes: 0, lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.bytes as u64
    }

    #[inline(always)]
    fn pointer(self, offset: u64, bytes: u64) -> Option<*mut u8> {
        (offset.checked_add(bytes)? <= self.bytes()).then(|| self.start.wrapping_add(offset as usize))
    }

    #[inline(always)]
    fn writable_pointer(self, offset: u64, bytes: u64) -> Option<*mut u8> {
        Self { bytes: self.writable_bytes, ..self }.pointer(offset, bytes)
    }

    #[inline(always)]
    pub fn part(self, offset: u64, bytes: u64) -> Option<Self> {
        let (start, bytes) = (self.pointer(offset, bytes)?, bytes as usize);
        Some(Self { start, bytes, writable_bytes: bytes.min(self.writable_bytes), ..self })
    }

    #[inline(always)]
    pub fn get<T: Pod>(self, offset: u64) -> Option<T> {
        // SAFETY: `pointer` checked the bounds, and any bits make a `Pod`.
        self.pointer(offset, size_of::<T>() as u64).map(|pointer| unsafe { pointer.cast::<T>().read_unaligned() })
    }

    /// [`Self::get`] for a large value, which inside an `Option` would be copied twice and out of alignment.
    #[inline(always)]
    pub fn copy_to<T: Pod>(self, offset: u64, value: &mut T) -> Option<()> {
        let pointer = self.pointer(offset, size_of::<T>() as u64)?;
        // SAFETY: `pointer` checked the bounds, and any bits make a `Pod`.
        *value = unsafe { pointer.cast::<T>().read_unaligned() };
        Some(())
    }

    #[inline(always)]
    pub fn put<T: Pod>(self, offset: u64, value: T) -> Option<()> {
        let pointer = self.writable_pointer(offset, size_of::<T>() as u64)?;
        // SAFETY: `writable_pointer` checked the bounds, and that the window is writable.
        unsafe { pointer.cast::<T>().write_unaligned(value) };
        Some(())
    }

    /// Reads 1, 2, 4, 8 or 16 bytes.
    #[inline]
    pub fn read(self, offset: u64, bytes: u32) -> Option<u128> {
        match bytes {
            1 => self.get::<u8>(offset).map(u128::from),
            2 => self.get::<u16>(offset).map(u128::from),
            4 => self.get::<u32>(offset).map(u128::from),
            8 => self.get::<u64>(offset).map(u128::from),
            _ => self.get(offset),
        }
    }

    #[inline]
    pub fn write(self, offset: u64, bytes: u32, value: u128) -> Option<()> {
        match bytes {
            1 => self.put(offset, value as u8),
            2 => self.put(offset, value as u16),
            4 => self.put(offset, value as u32),
            8 => self.put(offset, value as u64),
            _ => self.put(offset, value),
        }
    }

    /// Replaces an aligned value of 2, 4 or 8 bytes in one step, and gives the old one.
    pub fn update(self, offset: u64, bytes: u32, new: impl Fn(u64) -> u64) -> Option<u64> {
        let pointer = self.writable_pointer(offset, bytes.into()).filter(|at| at.addr() % bytes as usize == 0)?;
        macro_rules! update {
            ($Atomic:ty) => {{
                // SAFETY: the pointer is in bounds, writable and aligned, as checked above.
                let cell = unsafe { <$Atomic>::from_ptr(pointer.cast()) };
                cell.fetch_update(SeqCst, SeqCst, |old| Some(new(old.into()) as _)).ok().map(u64::from)
            }};
        }
        match bytes {
            2 => update!(AtomicU16),
            4 => update!(AtomicU32),
            8 => update!(AtomicU64),
            _ => None,
        }
    }
}
