//! The metrics as a table: a row for each launch, followed by one for each of its SMs.

use std::io::{self, Write};

use super::{json::listed_sms, metrics::Metrics, model::Report};

/// A cell that a spreadsheet shows as text, and never runs as a formula.
pub fn text(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r', '\n']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

impl Report {
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        const HEADINGS: [&str; 8] = ["launch", "kernel", "gpu", "sm", "cycles", "seconds", "registers", "bound"];
        let mut table = csv::Writer::from_writer(out);
        let simulated = self.launches.iter().take(1).flat_map(|launch| launch.metrics.iter());
        table.write_record(HEADINGS.into_iter().chain(simulated.map(|(metric, _)| metric.name)))?;
        for (index, launch) in self.launches.iter().enumerate() {
            let timing = launch.timing.as_ref();
            let mut row = |sm: String, metrics: &Metrics| {
                let head = [
                    (index + 1).to_string(),
                    text(&launch.kernel),
                    text(&self.gpu),
                    sm,
                    timing.map(|it| it.cycles.to_string()).unwrap_or_default(),
                    timing.map(|it| it.seconds.to_string()).unwrap_or_default(),
                    launch.registers.to_string(),
                    timing.map(|it| it.verdict.limit.clone()).unwrap_or_default(),
                ];
                table.write_record(head.into_iter().chain(metrics.iter().map(|(_, value)| value.to_string())))
            };
            row("all".into(), &launch.metrics)?;
            for (sm, metrics) in timing.iter().flat_map(|it| &it.sms).take(listed_sms(index, launch)).enumerate() {
                row(sm.to_string(), metrics)?;
            }
        }
        table.flush()
    }
}
