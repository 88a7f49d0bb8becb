//! What is the same for every SM throughout a launch.

use crate::{
    gpu::{Gpu, Occupancy, SECTOR_BYTES},
    isa::LaunchShape,
    timing::{code::Code, port::Ticks},
};

pub struct Plan<'a> {
    pub gpu: &'a Gpu,
    pub code: Code,
    pub occupancy: Occupancy,
    pub warps_per_block: usize,
    pub costs: Costs,
}

/// The description's rates, as the time that one item takes.
pub struct Costs {
    pub warp_launch: Ticks,
    pub bank_pass: Ticks,
    pub shared_atomic_round: Ticks,
    pub address: Ticks,
    pub transaction: Ticks,
    /// Nothing in a banked L1, where it is the passes that count.
    pub l1_sector: Ticks,
    pub request_header: Ticks,
    pub request_sector: Ticks,
    pub reply_sector: Ticks,
}

impl<'a> Plan<'a> {
    pub fn new(gpu: &'a Gpu, code: Code, shape: &LaunchShape, occupancy: Occupancy) -> Self {
        let (links, sector) = (&gpu.interconnect, f64::from(SECTOR_BYTES));
        let costs = Costs {
            warp_launch: Ticks::of(gpu.launch.warp_interval),
            bank_pass: Ticks::of(gpu.shared.pass_cycles),
            shared_atomic_round: Ticks::of(gpu.shared.atomic_cycles),
            address: Ticks::of(gpu.memory.address_cycles),
            transaction: Ticks::of(gpu.memory.transaction_cycles),
            l1_sector: if gpu.l1.banked { Ticks::default() } else { Ticks::of(sector / gpu.l1.bytes_per_cycle) },
            request_header: Ticks::of(f64::from(links.header_bytes) / links.sm_request_width),
            request_sector: Ticks::of(sector / links.sm_request_width),
            reply_sector: Ticks::of(sector / links.sm_reply_width),
        };
        Self { gpu, code, occupancy, warps_per_block: shape.warps_per_block(gpu.sm.warp_width) as usize, costs }
    }
}
