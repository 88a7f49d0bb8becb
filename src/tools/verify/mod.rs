//! One launch file on a real GPU and on the simulator, side by side.

mod unfused;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::unfused::unfused;
use crate::{
    device::{
        Card, Controls,
        card::{CardCompletion, Optimiser, median},
    },
    diagnostic::{Diagnostic, Result, SourceFile},
    host::{
        launch::{Element, LaunchFile},
        simulation::{Buffers, Finished, Module, Plan, Simulation},
    },
    isa::Program,
};

const TIMED_RUNS: usize = 5;

#[derive(Debug, Serialize, Deserialize)]
pub struct Verification {
    pub buffers: Vec<VerifiedBuffer>,
    /// Where results differ: whether they agree once the driver's optimiser is off.
    pub agrees_unoptimised: Option<bool>,
    /// Empty where only results are compared.
    pub launches: Vec<VerifiedLaunch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifiedBuffer {
    pub name: String,
    pub elements: usize,
    pub difference: Option<Mismatch>,
    /// Whether the real GPU's results meet the launch file's expectation, if it has one.
    pub real_meets_expectation: Option<bool>,
    pub simulated_meets_expectation: Option<bool>,
}

/// How many elements differ in any bit, and the first of them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub count: usize,
    pub first: usize,
    pub real: String,
    pub simulated: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifiedLaunch {
    pub kernel: String,
    pub real_seconds: f64,
    pub simulated_seconds: f64,
    pub real_registers: u32,
    pub simulated_registers: u32,
}

impl Verification {
    /// Refuses what only the simulator can run.
    pub fn check(file: &LaunchFile, module: &Module) -> Result<(), Diagnostic> {
        if let Some(write) = file.launches.iter().flat_map(|launch| &launch.host_writes).next() {
            return Err(file.error(write.span, "on a real GPU the host cannot write at a given cycle"));
        }
        if module.is_assembled() {
            let message = "a real GPU needs PTX or CUDA source: this machine code is warpsim's own";
            return Err(file.error(file.source.span, message));
        }
        Ok(())
    }

    /// Runs on the card what the simulator has `finished`. If that has times, the card's are taken too.
    pub fn new(
        card: &mut Card,
        simulation: &Simulation,
        finished: &Finished,
        optimiser: Optimiser,
        cold: bool,
    ) -> Result<Self> {
        let Simulation { file, program, .. } = simulation;
        let source = SourceFile::new(&program.source.name, unfused(&program.source.text));
        let exact = Arc::new(Program { source, ..Program::clone(program) });
        let mut results = |optimiser| {
            let (real, _) = run(card, file, &exact, optimiser, false)?;
            compare(file, &real, &finished.buffers)
        };
        let buffers = results(optimiser)?;
        let mut agrees_unoptimised = None;
        if optimiser == Optimiser::On && !all_agree(&buffers) {
            agrees_unoptimised = Some(all_agree(&results(Optimiser::Off)?));
        }

        let simulated = &finished.report.launches;
        let mut runs = Vec::new();
        if simulated.iter().any(|launch| launch.timing.is_some()) {
            for _ in 0..TIMED_RUNS {
                runs.push(run(card, file, program, optimiser, cold)?.1);
            }
        }
        let launches = simulated.iter().enumerate().filter_map(|(index, launch)| {
            Some(VerifiedLaunch {
                kernel: launch.kernel.clone(),
                simulated_seconds: launch.timing.as_ref()?.seconds,
                real_seconds: median(runs.iter().map(|run| run[index].seconds).collect()),
                real_registers: runs[0][index].registers,
                simulated_registers: launch.registers,
            })
        });
        Ok(Self { buffers, agrees_unoptimised, launches: launches.collect() })
    }

    pub fn agrees(&self) -> bool {
        all_agree(&self.buffers)
    }
}

/// With a module and buffers of its own, so that no run sees what another left.
fn run(
    card: &mut Card,
    file: &LaunchFile,
    program: &Arc<Program>,
    optimiser: Optimiser,
    cold: bool,
) -> Result<(Buffers, Vec<CardCompletion>)> {
    card.optimiser = optimiser;
    let plan = Plan::new(file, program, card)?;
    let mut completions = Vec::new();
    plan.run(card, |index| cold || index == 0, &Controls::default(), &mut |completion| completions.push(completion))
        .map_err(|error| file.place_all(file.source.span, error))?;
    // Variables that the file does not name may hold addresses, which differ.
    Ok((plan.finish(card, |variable| variable.is_named)?, completions))
}

/// Whether the two sides of each are the same, or both as near to the expected values as the launch file asks.
fn all_agree(buffers: &[VerifiedBuffer]) -> bool {
    buffers.iter().all(|it| {
        it.difference.is_none() || [it.real_meets_expectation, it.simulated_meets_expectation] == [Some(true); 2]
    })
}

fn compare(file: &LaunchFile, real: &Buffers, simulated: &Buffers) -> Result<Vec<VerifiedBuffer>> {
    let mut verified = Vec::new();
    for name in real.names() {
        let (element, real) = real.get(name)?;
        let (_, simulated) = simulated.get(name)?;
        let meets_expectation = |bytes| match file.expectations.contains_key(name) {
            true => file.unmet(name, bytes).map(|miss| Some(miss.is_none())),
            false => Ok(None),
        };
        verified.push(VerifiedBuffer {
            name: name.clone(),
            elements: real.len() / element.bytes(),
            difference: Mismatch::between(element, real, simulated),
            real_meets_expectation: meets_expectation(real)?,
            simulated_meets_expectation: meets_expectation(simulated)?,
        });
    }
    Ok(verified)
}

impl Mismatch {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mismatch_counts_bits_and_shows_the_first() {
        let bytes = |values: [f32; 4]| values.map(f32::to_le_bytes).concat();
        let real = bytes([1.0, f32::NAN, 0.0, 3.0]);
        let simulated = bytes([1.0, f32::NAN, -0.0, 4.0]);
        let expected = Mismatch { count: 2, first: 2, real: "0.0 (0x0)".into(), simulated: "-0.0 (0x80000000)".into() };
        assert_eq!(Mismatch::between(Element::F32, &real, &simulated), Some(expected));
        assert_eq!(Mismatch::between(Element::F32, &real, &real), None);
    }
}
