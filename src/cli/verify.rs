//! `warpsim verify`

use std::path::{Path, PathBuf};

use super::{
    flags::{AssemblyFlags, GpuFlags, TimingFlags},
    output::Output,
    supervisor::Supervisor,
    terminal,
};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    gpu::Gpu,
    hardware::{BufferOutcome, Card, Difference, LaunchOutcome, Optimiser, Verification},
    host::launch::LaunchFile,
    host::simulation::{Choices, Module, Recording, Simulation},
    report::words::{counted, duration, grouped, signed_percent, table},
};

/// Run launch files on this machine's NVIDIA GPU and on the simulator, and compare results and times
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "LAUNCH", required = true)]
    launches: Vec<PathBuf>,
    #[command(flatten)]
    gpu: GpuFlags,
    #[command(flatten)]
    assembly: AssemblyFlags,
    #[command(flatten)]
    timing: TimingFlags,
    /// Compare no times, which is much faster
    #[arg(long)]
    results_only: bool,
    /// Turn the driver's optimiser off; implies --results-only
    #[arg(long)]
    unoptimised: bool,
    /// The comparison as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let choices = self.gpu.with(self.assembly.assembly());
        let files = self.launches.iter().map(|path| LaunchFile::read(path)).collect::<Result<Vec<_>>>()?;
        let card = Card::open()?;
        let (device, gpu) = (card.name()?, choices.load_gpu(Some(card.outline.capability))?);
        let json = Output::claim_optional(&self.json)?;
        let stdout_is_taken = terminal::stdout_is_claimed();
        let say = |text: String| if stdout_is_taken { Ok(()) } else { terminal::print(text) };
        say(format!("Real: {device}. Simulated: {} ({}).\n", gpu.name, gpu.about.title))?;
        let (mut reports, mut disagreements) = (Vec::new(), Vec::new());
        for (path, file) in self.launches.iter().zip(files) {
            let verification = self.verify(&card, file, &gpu, &choices)?;
            say(side_by_side(path, &verification))?;
            if !verification.agrees() {
                disagreements.push(Diagnostic::error(format!("the results of {} differ", path.display())));
            }
            let mut report = serde_json::json!(verification);
            report["file"] = path.to_string_lossy().into();
            reports.push(report);
        }
        say(format!(
            "\nThe results agree for {} of {}.\n",
            reports.len() - disagreements.len(),
            counted(reports.len() as u64, "file")
        ))?;
        let report = serde_json::json!({ "schema": 1, "device": device, "gpu": gpu.name, "files": reports });
        json.iter().try_for_each(|json| json.write_all(format!("{report:#}\n")))?;
        if disagreements.is_empty() { Ok(()) } else { Err(Error::faulted(disagreements)) }
    }

    /// The simulator goes first, since it can say where a kernel faults or hangs.
    fn verify(&self, card: &Card, file: LaunchFile, gpu: &Gpu, choices: &Choices) -> Result<Verification> {
        let module = Module::of(&file)?;
        Verification::check(&file, &module)?;
        let simulation = Simulation::assemble(file, module, gpu.clone(), &choices.assembly)?;
        terminal::explain(&simulation.warnings);
        let (options, blocks) = (self.timing.options(), simulation.file.blocks());
        let supervisor = Supervisor { blocks, jobs: 1, max_instructions: None, prints_to_stderr: true };
        let finished = supervisor.watch(|controls| match self.results_only || self.unoptimised {
            true => simulation.emulate(controls, Recording::default()),
            false => simulation.run(controls, options),
        })?;
        terminal::explain(&finished.warnings);
        let optimiser = if self.unoptimised { Optimiser::Off } else { Optimiser::On };
        Verification::new(card, &simulation, &finished, optimiser, options.cold)
    }
}

fn side_by_side(path: &Path, verification: &Verification) -> String {
    let Verification { buffers, agrees_unoptimised, launches } = verification;
    let mut text = format!("\n{}\n", path.display());
    if !buffers.is_empty() {
        text += &table(&["buffer", "results"], buffers.iter().map(|buffer| [buffer.name.clone(), results(buffer)]));
    }
    text += match agrees_unoptimised {
        Some(true) => {
            "They agree with the driver's optimiser off: suspect the optimiser, a race or an undefined result.\n"
        }
        Some(false) => "They also differ with the driver's optimiser off.\n",
        None => "",
    };
    if !launches.is_empty() {
        text.push('\n');
        let headings = ["kernel", ">real", ">simulated", ">error", ">real registers", ">simulated"];
        text += &table(&headings, launches.iter().map(times));
    }
    text
}

fn results(buffer: &BufferOutcome) -> String {
    let elements = grouped(buffer.elements as u64);
    let expectation = match (buffer.real_meets_expectation, buffer.simulated_meets_expectation) {
        (Some(false), Some(false)) => "; neither meets the expectation",
        (Some(false), _) => "; the real GPU misses the expectation",
        (_, Some(false)) => "; the simulator misses the expectation",
        (Some(true), _) if buffer.difference.is_some() => "; both meet the expectation",
        _ => "",
    };
    match &buffer.difference {
        None => format!("all {elements} the same{expectation}"),
        Some(Difference { count, first, real, simulated }) => {
            let count = grouped(*count as u64);
            format!("{count} of {elements} differ, first [{first}]: real {real}, simulated {simulated}{expectation}")
        }
    }
}

fn times(launch: &LaunchOutcome) -> [String; 6] {
    [
        launch.kernel.clone(),
        duration(launch.real_seconds),
        duration(launch.simulated_seconds),
        signed_percent(launch.simulated_seconds / launch.real_seconds - 1.0),
        launch.real_registers.to_string(),
        launch.simulated_registers.to_string(),
    ]
}
