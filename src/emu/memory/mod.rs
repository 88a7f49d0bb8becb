//! Memory that outlives a launch: buffers, the module's variables and the heap.

mod heap;
mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{MmapMut, MmapRaw};

use self::heap::Heap;
pub(super) use self::window::Window;
use super::HostWrite;
use crate::{
    diagnostic::{Diagnostic, Result},
    isa::{Modifier, Program, Type, Variable, address::Space},
};

/// Where buffers start. Under 64-bit addresses it is past 4 GiB, so that a pointer cut to 32 bits faults.
const FIRST_BUFFER_32: u64 = 0x4000_0000;
const FIRST_BUFFER_64: u64 = 0x7_0000_0000;

/// Buffers start on multiples of this, with at least as much unmapped between them, so that overruns are caught.
const GAP: u64 = 1 << 16;

/// A run of mapped global memory.
pub(super) struct Region {
    pub name: String,
    pub start: u64,
    pub bytes: u64,
    pub element: Option<Type>,
    storage: MmapRaw,
}

impl Region {
    fn new(name: &str, start: u64, bytes: u64) -> Result<Self> {
        let storage = MmapMut::map_anon(bytes.max(1) as usize)
            .map_err(|error| Diagnostic::error(format!("cannot set aside {bytes} bytes for `{name}`: {error}")))?;
        // Only a hint: page faults are most of the cost of a short run.
        #[cfg(target_os = "linux")]
        storage.advise(memmap2::Advice::HugePage).ok();
        Ok(Self { name: name.into(), start, bytes, element: None, storage: storage.into() })
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes
    }

    fn window(&self) -> Window<'_> {
        // SAFETY: the mapping is at least that long and lives as long as `self`; references into it are handed out only
        // by `Memory::bytes` and `bytes_mut`, between launches.
        unsafe { Window::shared(self.storage.as_mut_ptr(), self.bytes as usize) }
    }
}

pub struct Memory {
    /// In order of address.
    regions: Vec<Region>,
    constants: Vec<u8>,
    variables: Vec<Variable>,
    heap: Option<(Region, Mutex<Heap>)>,
    next_buffer: u64,
    address_limit: u64,
}

impl Memory {
    pub fn new(program: &Program) -> Result<Self> {
        let narrow = program.address_bits == 32;
        let mut memory = Self {
            regions: Vec::new(),
            constants: Vec::new(),
            variables: program.variables.clone(),
            heap: None,
            next_buffer: if narrow { FIRST_BUFFER_32 } else { FIRST_BUFFER_64 },
            address_limit: if narrow { 1 << 32 } else { 1 << 48 },
        };
        program.variables.iter().try_for_each(|variable| memory.define(variable))?;
        memory.regions.sort_by_key(|region| region.start);
        if program.kernels.iter().flat_map(|kernel| &kernel.code).any(|instruction| instruction.has(Modifier::Malloc)) {
            let region = memory.reserve("the heap", heap::BYTES)?;
            let heap = Heap::new(region.start);
            memory.heap = Some((region, Mutex::new(heap)));
        }
        Ok(memory)
    }

    fn define(&mut self, variable: &Variable) -> Result<()> {
        let end = variable.address + variable.bytes;
        let bytes = if variable.space == Space::Const {
            self.constants.resize(self.constants.len().max(end.next_multiple_of(16) as usize), 0);
            &mut self.constants[variable.address as usize..end as usize]
        } else {
            self.next_buffer = self.next_buffer.max(end.next_multiple_of(GAP) + GAP);
            self.regions.push(Region::new(&variable.name, variable.address, variable.bytes)?);
            self.region_bytes_mut(self.regions.len() - 1)
        };
        bytes.iter_mut().zip(&variable.initial).for_each(|(byte, initial)| *byte = *initial);
        Ok(())
    }

    fn reserve(&mut self, name: &str, bytes: u64) -> Result<Region> {
        let start = self.next_buffer;
        if bytes > self.address_limit.saturating_sub(start) {
            let bits = self.address_limit.ilog2();
            return Err(Diagnostic::error(format!("`{name}` does not fit within {bits}-bit addresses")).into());
        }
        self.next_buffer = (start + bytes).next_multiple_of(GAP) + GAP;
        Region::new(name, start, bytes)
    }

    /// Adds a buffer of zeros, and gives its address.
    pub fn allocate(&mut self, name: &str, element: Type, bytes: u64) -> Result<u64> {
        let region = Region { element: Some(element), ..self.reserve(name, bytes)? };
        let start = region.start;
        self.regions.push(region);
        Ok(start)
    }

    /// The whole buffer or global variable that starts at `address`.
    pub fn bytes(&self, address: u64) -> &[u8] {
        let region = &self.regions[self.index_of(address)];
        // SAFETY: the mapping is that long, and only a launch, which borrows the memory mutably, writes through `&self`.
        unsafe { std::slice::from_raw_parts(region.storage.as_ptr(), region.bytes as usize) }
    }

    pub fn bytes_mut(&mut self, address: u64) -> &mut [u8] {
        self.region_bytes_mut(self.index_of(address))
    }

    pub fn variable(&self, variable: &Variable) -> &[u8] {
        match variable.space {
            Space::Const => &self.constants[variable.address as usize..][..variable.bytes as usize],
            _ => self.bytes(variable.address),
        }
    }

    pub fn variable_mut(&mut self, name: &str) -> Option<&mut [u8]> {
        let &Variable { space, address, bytes, .. } = self.variables.iter().find(|variable| variable.name == name)?;
        Some(match space {
            Space::Const => &mut self.constants[address as usize..][..bytes as usize],
            _ => self.bytes_mut(address),
        })
    }

    fn index_of(&self, start: u64) -> usize {
        self.regions.iter().rposition(|region| region.start == start).expect("an address that `allocate` gave")
    }

    fn region_bytes_mut(&mut self, index: usize) -> &mut [u8] {
        let region = &self.regions[index];
        // SAFETY: the mapping is that long, and `&mut self` excludes every other access.
        unsafe { std::slice::from_raw_parts_mut(region.storage.as_mut_ptr(), region.bytes as usize) }
    }

    pub(super) fn constants(&self) -> &[u8] {
        &self.constants
    }

    pub(super) fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub(super) fn heap(&self) -> Option<MutexGuard<'_, Heap>> {
        self.heap.as_ref().map(|(_, heap)| heap.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The buffer, variable or live heap allocation that holds `address`, and where it starts.
    #[inline(always)]
    pub(super) fn find(&self, address: u64) -> Option<(u64, Window<'_>)> {
        let below = self.regions.partition_point(|region| region.start <= address);
        match self.regions[..below].last() {
            Some(region) if address < region.end() => Some((region.start, region.window())),
            _ => self.find_allocation(address),
        }
    }

    fn find_allocation(&self, address: u64) -> Option<(u64, Window<'_>)> {
        let allocation = self.heap()?.live_at(address)?;
        let (region, _) = self.heap.as_ref()?;
        let window = region.window().part(allocation.start - region.start, allocation.end - allocation.start)?;
        Some((allocation.start, window))
    }

    pub(super) fn apply(&self, write: &HostWrite) {
        if let Some((start, window)) = self.find(write.address) {
            for (offset, &byte) in (write.address - start..).zip(&write.bytes) {
                window.write(offset, 1, byte.into());
            }
        }
    }
}
