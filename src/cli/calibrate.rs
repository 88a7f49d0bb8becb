//! `warpsim calibrate`

use std::path::PathBuf;

use super::{output::Output, terminal};
use crate::{
    device::Card,
    diagnostic::Result,
    gpu::Gpu,
    report::words::{figure, percent, signed_percent, table},
    tools::calibrate::{Calibration, Measurements, ProbeComparison},
};

/// Measure this machine's NVIDIA GPU with microbenchmarks, and write its description
#[derive(clap::Args)]
pub struct Arguments {
    /// Where the description goes
    #[arg(long, short, value_name = "FILE", default_value = "calibrated.toml")]
    output: PathBuf,
    /// Keep the measurements too
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Take the measurements from a file that --record wrote; no GPU is needed
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    from: Option<PathBuf>,
    /// Write no description, but compare this one with the measurements
    #[arg(long, value_name = "GPU", conflicts_with = "output")]
    check: Option<String>,
    /// Override a key of the description that is checked
    #[arg(long = "set", value_name = "KEY=VALUE", requires = "check")]
    overrides: Vec<String>,
    /// Only the probes whose names start like this, such as l2
    #[arg(long, value_name = "START")]
    only: Vec<String>,
    /// Each probe's measured and simulated readings; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let checked = self.check.as_ref().map(|name| Gpu::load(name, &self.overrides)).transpose()?;
        let recorded = self.from.as_deref().map(Measurements::read).transpose()?;
        let description = if checked.is_none() { Some(Output::claim_new(&self.output)?) } else { None };
        let record = Output::claim_optional(&self.record)?;
        let json = Output::claim_optional(&self.json)?;
        let measurements = match recorded {
            Some(measurements) => measurements,
            None => Measurements::take(&mut Card::open()?, &self.only)?,
        };
        record.iter().try_for_each(|record| record.write_all(measurements.to_json()))?;
        let mut calibration = Calibration::new(&measurements, &self.only)?;
        if let Some(description) = &description {
            terminal::note(format!("Fitting a description of {}. This can take a few minutes.\n", measurements.device));
            calibration.fit()?;
            description.write_all(calibration.description())?;
        }
        let comparisons = calibration.compare(&checked.map_or_else(|| calibration.gpu(&[]), Ok)?)?;
        if let Some(json) = &json {
            let report = serde_json::json!({ "schema": 1, "device": measurements.device, "probes": comparisons });
            json.write_all(format!("{report:#}\n"))?;
        }
        if terminal::stdout_is_claimed() {
            return Ok(());
        }
        let written =
            description.map(|file| format!("To use it: warpsim run LAUNCH --gpu {}\n", file.path().display()));
        terminal::print(side_by_side(&comparisons) + &written.unwrap_or_default())
    }
}

fn side_by_side(comparisons: &[ProbeComparison]) -> String {
    let row = |each: &ProbeComparison| {
        [
            each.probe.clone(),
            each.unit.into(),
            figure(each.measured),
            figure(each.simulated),
            signed_percent(each.error()),
        ]
    };
    let errors = comparisons.iter().map(|each| each.error().abs());
    let near = errors.clone().filter(|&error| error <= 0.1).count();
    let all = comparisons.len();
    let mean = percent(errors.sum::<f64>() / all.max(1) as f64);
    let rows = table(&["probe", "unit", ">measured", ">simulated", ">error"], comparisons.iter().map(row));
    format!("{rows}\n{near} of {all} readings are within 10%; the mean error is {mean}.\n")
}
