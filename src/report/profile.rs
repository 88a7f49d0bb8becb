//! Listens to one launch. It runs for every instruction, so it only adds to arrays.

use smallvec::SmallVec;

use super::counts::{Count, Counts, Requests};
use crate::{
    gpu::Gpu,
    isa::{Instruction, Kernel, Opcode, Type, address::Space},
    timing::{Access, Cause, Interval, Issue, Load, Observer, Reason, Traffic, WarpId},
};

pub struct Profile {
    /// By pc.
    pub(super) sites: Vec<SiteCounts>,
    pub(super) sms: Vec<SmCounts>,
}

#[derive(Clone, Default)]
pub struct SiteCounts {
    work: Work,
    pub executions: u64,
    pub lanes: u64,
    pub warp_instructions: u64,
    /// Cycles with no cause, by reason.
    pub uncaused: [u64; Reason::ALL.len()],
    pub caused: SmallVec<[(Reason, Cause, u64); 2]>,
    pub global: Requests,
    pub shared: Requests,
}

#[derive(Clone, Default)]
pub struct SmCounts {
    pub counts: Counts,
    first_cycle: Option<u64>,
}

/// What an instruction counts as, beyond an instruction.
#[derive(Clone, Copy, Default)]
enum Work {
    #[default]
    Other,
    Branch,
    /// So many for each enabled lane.
    Operations(Count, u8),
}

impl Work {
    fn of(instruction: &Instruction) -> Self {
        let each = match instruction.opcode {
            Opcode::Bra => return Self::Branch,
            Opcode::Fadd | Opcode::Fmul => 1,
            Opcode::Ffma => 2,
            _ => return Self::Other,
        };
        match instruction.ty() {
            Type::F32 => Self::Operations(Count::F32Operations, each),
            Type::F64 => Self::Operations(Count::F64Operations, each),
            _ => Self::Other,
        }
    }
}

impl Profile {
    pub fn new(gpu: &Gpu, kernel: &Kernel) -> Self {
        let site = |instruction| SiteCounts { work: Work::of(instruction), ..SiteCounts::default() };
        Self { sites: kernel.code.iter().map(site).collect(), sms: vec![SmCounts::default(); gpu.sm.count as usize] }
    }

    pub(super) fn totals(&self) -> Counts {
        let mut totals = Counts::default();
        self.sms.iter().for_each(|sm| totals += &sm.counts);
        totals
    }

    fn sm(&mut self, sm: u32) -> &mut Counts {
        &mut self.sms[sm as usize].counts
    }
}

impl Observer for Profile {
    fn warp_started(&mut self, warp: WarpId, _block: u64, warp_in_block: u32, cycle: u64) {
        let SmCounts { counts, first_cycle } = &mut self.sms[warp.sm as usize];
        *first_cycle = Some(first_cycle.map_or(cycle, |first| first.min(cycle)));
        counts[Count::Warps] += 1;
        counts[Count::Blocks] += u64::from(warp_in_block == 0);
        // The stay is the end less the start. It is counted apart from the intervals, which must sum to it.
        counts[Count::WarpCycles] = counts[Count::WarpCycles].wrapping_sub(cycle);
    }

    fn warp_ended(&mut self, warp: WarpId, cycle: u64) {
        let SmCounts { counts, first_cycle } = &mut self.sms[warp.sm as usize];
        counts[Count::WarpCycles] = counts[Count::WarpCycles].wrapping_add(cycle);
        counts[Count::ActiveCycles] = counts[Count::ActiveCycles].max(cycle - first_cycle.unwrap_or(cycle));
    }

    #[inline(always)]
    fn spent(&mut self, Interval { pc, cycles, reason, cause, .. }: Interval) {
        let site = &mut self.sites[pc as usize];
        let Some(cause) = cause else { return site.uncaused[reason as usize] += cycles };
        match site.caused.iter_mut().find(|known| (known.0, known.1) == (reason, cause)) {
            Some((_, _, sum)) => *sum += cycles,
            None => site.caused.push((reason, cause, cycles)),
        }
    }

    #[inline(always)]
    fn issued(&mut self, Issue { warp, pc, active, enabled, is_first, .. }: Issue) {
        let (site, counts) = (&mut self.sites[pc as usize], &mut self.sms[warp.sm as usize].counts);
        site.warp_instructions += 1;
        counts[Count::WarpInstructions] += 1;
        let active_lanes = u64::from(active.count_ones());
        counts[Count::ThreadInstructions] += active_lanes;
        site.lanes += active_lanes;
        if !is_first {
            return;
        }
        site.executions += 1;
        match site.work {
            Work::Other => {}
            Work::Branch => {
                counts[Count::Branches] += 1;
                counts[Count::DivergentBranches] += u64::from(enabled != 0 && enabled != active);
            }
            Work::Operations(count, each) => counts[count] += u64::from(enabled.count_ones() * u32::from(each)),
        }
    }

    #[inline]
    fn accessed(&mut self, access: Access) {
        self.sm(access.warp.sm).add_access(&access);
        let site = &mut self.sites[access.pc as usize];
        let requests = match access.space {
            Space::Global | Space::Local => &mut site.global,
            Space::Shared => &mut site.shared,
            _ => return,
        };
        *requests += (&access).into();
    }

    #[inline]
    fn loaded(&mut self, load: Load) {
        let (latency, requests) = (load.returned - load.issued, &mut self.sites[load.pc as usize].global);
        requests.loads += 1;
        requests.load_cycles += latency;
        if load.space == Space::Global {
            self.sm(load.warp.sm).latencies.add(latency);
        }
    }

    #[inline]
    fn l2_accessed(&mut self, traffic: Traffic) {
        let counts = self.sm(traffic.sm);
        counts[if traffic.is_write { Count::L2WriteSectors } else { Count::L2ReadSectors }] += u64::from(traffic.count);
        counts[if traffic.is_write { Count::L2Writes } else { Count::L2Reads }] += 1;
        counts[Count::L2ReadMisses] += u64::from(!traffic.is_write & (traffic.hits < traffic.count));
        counts[Count::L2HitSectors] += u64::from(traffic.hits);
    }

    #[inline]
    fn dram_accessed(&mut self, traffic: Traffic) {
        let counts = self.sm(traffic.sm);
        counts[if traffic.is_write { Count::DramWriteBytes } else { Count::DramReadBytes }] += u64::from(traffic.bytes);
        counts[Count::DramRequests] += 1;
        counts[Count::DramBursts] += u64::from(traffic.count);
        counts[Count::DramRowHits] += u64::from(traffic.hits);
    }
}
