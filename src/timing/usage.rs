//! Sums up how busy each kind of unit was.

use super::{Busy, Unit, dispatcher::Dispatcher, memory::MemorySystem, sm::Sm};
use crate::gpu::Gpu;

#[derive(Default)]
pub struct Usage(Vec<Busy>);

impl Usage {
    pub fn gather(gpu: &Gpu, sms: &[Sm], memory: &MemorySystem, dispatcher: &Dispatcher) -> Vec<Busy> {
        let mut usage = Self::default();
        sms.iter().for_each(|sm| sm.report_usage(&mut usage));
        memory.report_usage(gpu, &mut usage);
        usage.add(Unit::BlockDispatch, 1, dispatcher.port.busy.cycles());
        usage.0
    }

    /// Notes the busy cycles of one of the GPU's `copies` of a unit.
    pub fn add(&mut self, unit: Unit, copies: u32, cycles: f64) {
        let index = self.0.iter().position(|busy| busy.unit == unit).unwrap_or_else(|| {
            self.0.push(Busy { unit, mean_cycles: 0.0, max_cycles: 0.0 });
            self.0.len() - 1
        });
        let busy = &mut self.0[index];
        busy.mean_cycles += cycles / f64::from(copies);
        busy.max_cycles = busy.max_cycles.max(cycles);
    }
}
