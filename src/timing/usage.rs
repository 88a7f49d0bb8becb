//! Sums up how busy each kind of unit was.

use super::{Busy, Unit, dispatcher::Dispatcher, memory::MemorySystem, sm::Sm};
use crate::gpu::Gpu;

/// The busy cycles of each copy of each unit, and how many copies the GPU has.
#[derive(Default)]
pub struct Usage(Vec<(Unit, u32, f64)>);

impl Usage {
    pub fn gather(
        gpu: &Gpu,
        sms: &[Sm],
        memory: &MemorySystem,
        dispatcher: &Dispatcher,
        mut hot: HotSpots,
        cycles: u64,
    ) -> Vec<Busy> {
        let mut usage = Self::default();
        sms.iter().for_each(|sm| sm.report_usage(&mut usage));
        usage.add(Unit::BlockDispatch, 1, dispatcher.port.busy.cycles());
        hot.end_period(gpu, memory);
        // Work counts in the period in which it starts, so the periods' greatest can add up to a little too much.
        hot.sums.iter_mut().for_each(|busy| busy.max_cycles = busy.max_cycles.min(cycles as f64));
        [usage.since(&Self::default()), hot.sums].concat()
    }

    /// Notes the busy cycles of one of the GPU's `copies` of a unit.
    pub fn add(&mut self, unit: Unit, copies: u32, cycles: f64) {
        self.0.push((unit, copies, cycles));
    }

    /// The work that was done after an earlier count of the same copies.
    fn since(&self, earlier: &Self) -> Vec<Busy> {
        let mut units = Vec::<Busy>::new();
        for (nth, &(unit, copies, total)) in self.0.iter().enumerate() {
            let cycles = total - earlier.0.get(nth).map_or(0.0, |&(.., before)| before);
            let index = units.iter().position(|busy| busy.unit == unit).unwrap_or_else(|| {
                units.push(Busy { unit, mean_cycles: 0.0, max_cycles: 0.0 });
                units.len() - 1
            });
            units[index].mean_cycles += cycles / f64::from(copies);
            units[index].max_cycles = units[index].max_cycles.max(cycles);
        }
        units
    }
}

/// Follows the busiest memory partition from period to period. Blocks that camp on one partition after another load
/// all of them equally in the end.
#[derive(Default)]
pub struct HotSpots {
    windows: u32,
    period_start: u64,
    before: Usage,
    sums: Vec<Busy>,
}

impl HotSpots {
    /// A period is long enough for chance to even out, and for its counting to cost next to nothing.
    const LEAST_CYCLES: u64 = 2048;
    const LEAST_WINDOWS: u32 = 32;

    /// To be called for each window of cycles that is simulated.
    pub fn watch(&mut self, cycle: u64, gpu: &Gpu, memory: &MemorySystem) {
        self.windows += 1;
        if self.windows >= Self::LEAST_WINDOWS && cycle >= self.period_start + Self::LEAST_CYCLES {
            (self.windows, self.period_start) = (0, cycle);
            self.end_period(gpu, memory);
        }
    }

    fn end_period(&mut self, gpu: &Gpu, memory: &MemorySystem) {
        let mut now = Usage(Vec::with_capacity(self.before.0.len()));
        memory.report_usage(gpu, &mut now);
        let mut sums = now.since(&self.before);
        for (sum, earlier) in sums.iter_mut().zip(&self.sums) {
            sum.mean_cycles += earlier.mean_cycles;
            sum.max_cycles += earlier.max_cycles;
        }
        (self.before, self.sums) = (now, sums);
    }
}
