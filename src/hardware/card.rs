//! A real GPU, with what it takes to time a launch on it.

use super::{
    driver::{Attribute, Call, Driver, Event, Function, Optimiser},
    probes::{KERNEL, Outline, Probe, Run, Stamp, Subject},
};
use crate::diagnostic::Result;

/// Long enough for the host to queue a launch between two events, so that the GPU never waits for it there.
const HEAD_START_CYCLES: u32 = 400_000;
const EVICTING_THREADS: u32 = 256;
const EVICTED_BYTES_A_BLOCK: u32 = 16 * EVICTING_THREADS;

pub struct Card {
    pub(super) driver: Driver,
    pub outline: Outline,
    /// The clock of the SMs, as it ran when the card was opened.
    pub clock_hertz: f64,
    evict: Function,
    spin: Function,
    filler: u64,
    events: [Event; 2],
}

impl Card {
    pub fn open() -> Result<Self> {
        let driver = Driver::open()?;
        let outline = Outline {
            capability: 10 * driver.attribute(Attribute::CapabilityMajor)?
                + driver.attribute(Attribute::CapabilityMinor)?,
            sm_count: driver.attribute(Attribute::SmCount)?,
            l2_bytes: driver.attribute(Attribute::L2Bytes)?,
            shared_bytes_per_block: driver.attribute(Attribute::SharedBytesPerBlock)?,
        };
        let module = driver.load(include_str!("card.ptx"), Optimiser::On)?;
        let card = Self {
            outline,
            clock_hertz: 0.0,
            evict: driver.function(module, "evict")?,
            spin: driver.function(module, "spin")?,
            filler: driver.allocate((evicting_blocks(&outline) * EVICTED_BYTES_A_BLOCK) as usize)?,
            events: [driver.event()?, driver.event()?],
            driver,
        };
        Ok(Self { clock_hertz: card.measure_clock()?, ..card })
    }

    pub fn name(&self) -> Result<String> {
        self.driver.name()
    }

    pub fn empty_caches(&self) -> Result<()> {
        let (grid, block) = ([evicting_blocks(&self.outline), 1, 1], [EVICTING_THREADS, 1, 1]);
        self.driver.launch(&Call {
            function: self.evict,
            grid,
            block,
            shared_bytes: 0,
            parameters: &self.filler.to_le_bytes(),
        })
    }

    fn spin(&self, cycles: u32) -> Result<()> {
        let parameters = &cycles.to_le_bytes();
        self.driver.launch(&Call { function: self.spin, grid: [1; 3], block: [1; 3], shared_bytes: 0, parameters })
    }

    /// The seconds between two events, with whatever `queue` puts between them.
    fn between_events(&self, queue: impl FnOnce() -> Result<()>) -> Result<f64> {
        let [start, end] = self.events;
        self.spin(HEAD_START_CYCLES)?;
        self.driver.record(start)?;
        queue()?;
        self.driver.record(end)?;
        self.driver.seconds_between(start, end)
    }

    /// Runs the launch, and gives its seconds less what the events themselves take.
    pub(super) fn time(&self, call: &Call) -> Result<f64> {
        let seconds = self.between_events(|| self.driver.launch(call))?;
        Ok(seconds - median_of(3, || self.between_events(|| Ok(())))?)
    }

    /// From the time that a further ten million cycles take.
    fn measure_clock(&self) -> Result<f64> {
        const CYCLES: u32 = 10_000_000;
        // An idle GPU takes a moment to raise its clock.
        self.spin(10 * CYCLES)?;
        let spinning = |cycles| median_of(3, || self.between_events(|| self.spin(cycles)));
        Ok(f64::from(CYCLES) / (spinning(2 * CYCLES)? - spinning(CYCLES)?))
    }
}

fn evicting_blocks(outline: &Outline) -> u32 {
    (4 * outline.l2_bytes).div_ceil(EVICTED_BYTES_A_BLOCK)
}

pub fn median_of(runs: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    (0..runs).map(|_| measure()).collect::<Result<_>>().map(median)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Subject for Card {
    fn run(&self, probe: &Probe) -> Result<Run> {
        let driver = &self.driver;
        let mut stamps = vec![Stamp::default(); probe.blocks as usize];
        // A module of its own each time, so that no cache can hold its code.
        let module = driver.load(&probe.ptx, Optimiser::On)?;
        let buffers = [driver.allocate(probe.data_bytes as usize)?, driver.allocate(size_of_val(&stamps[..]))?];
        let call = Call {
            function: driver.function(module, KERNEL)?,
            grid: [probe.blocks, 1, 1],
            block: [probe.threads, 1, 1],
            shared_bytes: probe.shared_bytes,
            parameters: bytemuck::cast_slice(&buffers),
        };
        self.empty_caches()?;
        if probe.warm {
            driver.launch(&call)?;
        }
        let cycles = self.time(&call)? * self.clock_hertz;
        driver.download(buffers[1], bytemuck::cast_slice_mut(&mut stamps))?;
        buffers.into_iter().try_for_each(|address| driver.free(address))?;
        driver.unload(module)?;
        Ok(Run { cycles, stamps })
    }
}
