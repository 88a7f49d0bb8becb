//! What the emulator is asked to run.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::{Memory, decode::Code};
use crate::{
    diagnostic::Result,
    isa::{Kernel, LaunchShape, Program, address},
};

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub program: &'a Program,
    pub kernel: &'a Kernel,
    pub shape: LaunchShape,
    /// The launch's constant bank from [`address::PARAMETERS`] on.
    pub parameters: &'a [u8],
    pub host_writes: &'a [HostWrite],
    /// How many launches came before it.
    pub index: usize,
}

/// A write by the host while the kernel runs. One that is not due by the kernel's end lands then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostWrite {
    pub cycle: u64,
    pub address: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// One side of a branch runs until it reconverges, as on GPUs up to Pascal.
    Stack,
    /// Lanes that wait let the warp's other lanes run.
    Independent,
}

/// The little that results depend on about a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub warp_width: u32,
    pub divergence: Divergence,
    pub sm_count: u32,
    pub warps_per_sm: u32,
    /// How many of this launch's blocks the whole GPU holds at once.
    pub resident_blocks: u64,
    pub clock_mhz: f64,
    /// Whether an ordinary global load can be served by an L1 that other SMs' stores do not update.
    pub caches_global_loads: bool,
}

#[derive(Clone, Copy)]
pub struct Controls<'a> {
    pub jobs: usize,
    /// In warp instructions.
    pub max_instructions: Option<u64>,
    pub interrupted: &'a AtomicBool,
    pub blocks_done: &'a AtomicU64,
    /// Takes what the kernel prints.
    pub print: &'a (dyn Fn(&[u8]) + Sync),
}

impl Controls<'_> {
    /// Why the launch must stop after so many warp instructions, if it must.
    pub(super) fn reason_to_stop(&self, executed: u64) -> Option<String> {
        if self.interrupted.load(Relaxed) {
            return Some("interrupted".into());
        }
        let limit = self.max_instructions.filter(|&limit| executed > limit)?;
        Some(format!("the kernel is still running after {limit} warp instructions, the limit of --max-instructions"))
    }
}

/// What all of a launch's blocks share.
pub(super) struct Context<'a> {
    pub launch: Launch<'a>,
    pub machine: Machine,
    pub controls: Controls<'a>,
    pub memory: &'a Memory,
    pub launch_bank: Vec<u8>,
    pub code: Code,
}

impl<'a> Context<'a> {
    pub fn new(launch: &Launch<'a>, machine: &Machine, controls: &Controls<'a>, memory: &'a Memory) -> Result<Self> {
        let launch_bank = launch_bank(launch);
        let code = Code::decode(launch, machine, &launch_bank, memory.constants())?;
        Ok(Self { launch: *launch, machine: *machine, controls: *controls, memory, launch_bank, code })
    }

    /// The host's writes, with the earliest last.
    pub fn pending_writes(&self) -> Vec<&'a HostWrite> {
        let mut writes: Vec<_> = self.launch.host_writes.iter().collect();
        writes.sort_by_key(|write| write.cycle);
        writes.reverse();
        writes
    }
}

impl Launch<'_> {
    pub(super) fn shared_bytes(&self) -> u32 {
        self.kernel.shared_bytes.saturating_add(self.shape.dynamic_shared_bytes)
    }
}

fn launch_bank(launch: &Launch) -> Vec<u8> {
    let mut bank = vec![0; address::PARAMETERS as usize];
    let mut put = |offset: u32, words: &[u32]| {
        bank[offset as usize..][..size_of_val(words)].copy_from_slice(bytemuck::cast_slice(words));
    };
    put(address::BLOCK_EXTENT, &launch.shape.block.0);
    put(address::GRID_EXTENT, &launch.shape.grid.0);
    put(address::DYNAMIC_SHARED_BYTES, &[launch.shape.dynamic_shared_bytes]);
    put(address::TOTAL_SHARED_BYTES, &[launch.shared_bytes()]);
    bank.extend(launch.parameters);
    // A narrow last parameter may be read as a whole word.
    bank.resize(bank.len().next_multiple_of(16), 0);
    bank
}
