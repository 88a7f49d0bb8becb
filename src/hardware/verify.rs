//! One launch file on a real GPU and on the simulator, side by side.

use serde::Serialize;

use super::{
    card::{Card, median},
    driver::{Call, Driver, Module, Optimiser},
    unfused::unfused,
};
use crate::{
    diagnostic::{Diagnostic, Result},
    host::launch::{Element, LaunchFile, Packer, VariableBuffer},
    host::simulation::{self, Finished, Simulation, find_kernel},
};

const TIMED_RUNS: usize = 5;

#[derive(Debug, Serialize)]
pub struct Verification {
    pub buffers: Vec<BufferOutcome>,
    /// Where results differ: whether they agree once the driver's optimiser is off.
    pub agrees_unoptimised: Option<bool>,
    /// Empty where only results are compared.
    pub launches: Vec<LaunchOutcome>,
}

#[derive(Debug, Serialize)]
pub struct BufferOutcome {
    pub name: String,
    pub elements: usize,
    pub difference: Option<Difference>,
    /// Whether the real GPU's results meet the launch file's expectation, if it has one.
    pub real_meets_expectation: Option<bool>,
    pub simulated_meets_expectation: Option<bool>,
}

/// How many elements differ in any bit, and the first of them.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub count: usize,
    pub first: usize,
    pub real: String,
    pub simulated: String,
}

#[derive(Debug, Serialize)]
pub struct LaunchOutcome {
    pub kernel: String,
    pub real_seconds: f64,
    pub simulated_seconds: f64,
    pub real_registers: u32,
    pub simulated_registers: u32,
}

/// What one pass through a launch file leaves on the real GPU.
struct RealRun {
    buffers: Vec<Vec<u8>>,
    /// For each launch, its seconds and its registers.
    launches: Vec<(f64, u32)>,
}

impl Verification {
    /// Refuses what only the simulator can run.
    pub fn check(file: &LaunchFile, module: &simulation::Module) -> Result<(), Diagnostic> {
        if let Some(write) = file.launches.iter().flat_map(|launch| &launch.host_writes).next() {
            return Err(file.error(write.span, "on a real GPU the host cannot write at a given cycle"));
        }
        if module.is_assembled() {
            return Err(
                file.error(file.source.span, "a real GPU needs PTX or CUDA source: this machine code is warpsim's own")
            );
        }
        Ok(())
    }

    /// Runs on the card what the simulator has `finished`. If that has times, the card's are taken too.
    pub fn new(
        card: &Card,
        simulation: &Simulation,
        finished: &Finished,
        optimiser: Optimiser,
        cold: bool,
    ) -> Result<Self> {
        let ptx = &simulation.program.source.text;
        let outcomes =
            |optimiser| compare(simulation, finished, &run(card, simulation, &unfused(ptx), optimiser, false)?.buffers);
        let buffers = outcomes(optimiser)?;
        let is_in_doubt = optimiser == Optimiser::On && !all_agree(&buffers);
        let agrees_unoptimised = is_in_doubt.then(|| outcomes(Optimiser::Off)).transpose()?.as_deref().map(all_agree);
        let timed = finished.report.launches.iter().filter_map(|launch| Some((launch, launch.timing.as_ref()?)));
        let runs = if timed.clone().next().is_some() { TIMED_RUNS } else { 0 };
        let runs =
            (0..runs).map(|_| Ok(run(card, simulation, ptx, optimiser, cold)?.launches)).collect::<Result<Vec<_>>>()?;
        let launches = timed.enumerate().map(|(index, (launch, timing))| LaunchOutcome {
            kernel: launch.kernel.clone(),
            real_seconds: median(runs.iter().map(|run| run[index].0).collect()),
            simulated_seconds: timing.seconds,
            real_registers: runs[0][index].1,
            simulated_registers: launch.registers,
        });
        Ok(Self { buffers, agrees_unoptimised, launches: launches.collect() })
    }

    pub fn agrees(&self) -> bool {
        all_agree(&self.buffers)
    }
}

/// Whether the two sides of each are the same, or both as near to the expected values as the launch file asks.
fn all_agree(buffers: &[BufferOutcome]) -> bool {
    buffers.iter().all(|it| {
        it.difference.is_none() || [it.real_meets_expectation, it.simulated_meets_expectation] == [Some(true); 2]
    })
}

fn compare(simulation: &Simulation, finished: &Finished, real: &[Vec<u8>]) -> Result<Vec<BufferOutcome>> {
    let file = &simulation.file;
    let outcome = |(name, real): (&String, &Vec<u8>)| {
        let (element, simulated) = finished.buffers.get(name)?;
        let meets =
            |bytes| file.expectations.contains_key(name).then(|| file.unmet(name, bytes).map(|miss| miss.is_none()));
        Ok(BufferOutcome {
            name: name.clone(),
            elements: real.len() / element.bytes(),
            difference: Difference::between(element, real, simulated),
            real_meets_expectation: meets(real).transpose()?,
            simulated_meets_expectation: meets(simulated).transpose()?,
        })
    };
    file.buffers.keys().chain(named_variables(file).map(|(name, _)| name)).zip(real).map(outcome).collect()
}

/// Other variables are not compared, since they may hold addresses.
fn named_variables(file: &LaunchFile) -> impl Iterator<Item = (&String, &VariableBuffer)> {
    file.variables.iter().filter(|(_, buffer)| buffer.is_named)
}

impl Difference {
    fn between(element: Element, real: &[u8], simulated: &[u8]) -> Option<Self> {
        let pairs = real.chunks(element.bytes()).zip(simulated.chunks(element.bytes()));
        let mut differing = pairs.enumerate().filter(|(_, (real, simulated))| real != simulated);
        let (first, _) = differing.next()?;
        let show = |bytes| {
            let bits = element.load(bytes, first);
            format!("{} ({bits:#x})", element.show(bits))
        };
        Some(Self { count: 1 + differing.count(), first, real: show(real), simulated: show(simulated) })
    }
}

/// With a module and buffers of its own, so that no run sees what another left.
fn run(card: &Card, simulation: &Simulation, ptx: &str, optimiser: Optimiser, cold: bool) -> Result<RealRun> {
    let (driver, file) = (&card.driver, &simulation.file);
    // The driver refuses to optimise the output of `nvcc -G`.
    let optimiser = if simulation.program.is_debug { Optimiser::Off } else { optimiser };
    let module = driver.load(ptx, optimiser).map_err(|error| file.place_all(file.source.span, error))?;
    let addresses = upload(driver, module, simulation)?;
    let address_bits = simulation.program.address_bits;
    let mut packer = Packer { file, addresses: &addresses, address_bits, warnings: &mut Vec::new() };
    let mut launches = Vec::new();
    for launch in &file.launches {
        let kernel = find_kernel(file, launch, &simulation.program)?;
        let call = Call {
            function: driver.function(module, &kernel.name)?,
            grid: launch.grid.value.0,
            block: launch.block.value.0,
            shared_bytes: launch.shared_bytes.value,
            parameters: &packer.pack(launch, kernel)?,
        };
        for _ in 0..launch.repeat {
            if cold || launches.is_empty() {
                card.empty_caches()?;
            }
            let seconds = card.time(&call).map_err(|error| file.place_all(launch.span, error))?;
            launches.push((seconds, driver.registers(call.function)?));
        }
    }
    let download = |(bytes, address): (u64, u64)| {
        let mut contents = vec![0; bytes as usize];
        driver.download(address, &mut contents).and_then(|()| driver.free(address)).map(|()| contents)
    };
    let sizes = file.buffers.values().map(|buffer| buffer.value.bytes());
    let mut buffers: Vec<_> = sizes.zip(addresses).map(download).collect::<Result<_>>()?;
    for (_, buffer) in named_variables(file) {
        let mut contents = vec![0; buffer.bytes()];
        driver.download(driver.variable(module, &buffer.variable.name)?, &mut contents)?;
        buffers.push(contents);
    }
    driver.unload(module)?;
    Ok(RealRun { buffers, launches })
}

/// Fills the module's variables and the buffers, and gives the buffers' addresses.
fn upload(driver: &Driver, module: Module, simulation: &Simulation) -> Result<Vec<u64>> {
    let file = &simulation.file;
    for (name, symbol) in &file.symbols {
        driver.upload(driver.variable(module, name)?, &symbol.value.to_vec()?)?;
    }
    let buffer = |contents: Vec<u8>| {
        let address = driver.allocate(contents.len())?;
        driver.upload(address, &contents).map(|()| address)
    };
    file.buffers.values().map(|array| buffer(array.value.to_vec()?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_counts_bits_and_shows_the_first() {
        let bytes = |values: [f32; 4]| values.map(f32::to_le_bytes).concat();
        let (real, simulated) = (bytes([1.0, f32::NAN, 0.0, 3.0]), bytes([1.0, f32::NAN, -0.0, 4.0]));
        let found = Difference::between(Element::F32, &real, &simulated);
        let (zero, negative_zero) = ("0.0 (0x0)".into(), "-0.0 (0x80000000)".into());
        assert_eq!(found, Some(Difference { count: 2, first: 2, real: zero, simulated: negative_zero }));
        assert_eq!(Difference::between(Element::F32, &real, &real), None);
    }
}
