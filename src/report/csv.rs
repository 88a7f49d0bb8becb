//! The metrics as a table: a row for each launch, followed by one for each of its SMs.

use std::io::{self, Write};

use super::{Report, metrics::Metrics};

/// A cell that a spreadsheet shows as text, and never runs as a formula.
pub fn text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell.to_owned() }
}

impl Report {
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = csv::Writer::from_writer(out);
        let names =
            self.launches.iter().take(1).flat_map(|launch| launch.metrics.iter()).map(|(metric, _)| metric.name);
        table.write_record(
            ["launch", "kernel", "gpu", "sm", "cycles", "seconds", "registers", "bound"].into_iter().chain(names),
        )?;
        for (index, launch) in self.launches.iter().enumerate() {
            let timed = launch.timing.as_ref();
            let [cycles, seconds, bound] = timed.map_or_else(Default::default, |timing| {
                [timing.cycles.to_string(), timing.seconds.to_string(), timing.verdict.limit.clone()]
            });
            let mut row = |sm: String, metrics: &Metrics| {
                let (kernel, gpu, registers) = (text(&launch.kernel), text(&self.gpu), launch.registers.to_string());
                let head = [
                    (index + 1).to_string(),
                    kernel,
                    gpu,
                    sm,
                    cycles.clone(),
                    seconds.clone(),
                    registers,
                    bound.clone(),
                ];
                table.write_record(head.into_iter().chain(metrics.iter().map(|(_, value)| value.to_string())))
            };
            row("all".into(), &launch.metrics)?;
            for (sm, metrics) in timed.iter().flat_map(|timing| &timing.sms).enumerate() {
                row(sm.to_string(), metrics)?;
            }
        }
        table.flush()
    }
}
