//! Where a report and the buffers go: the flags that say so, and the writing.

use std::{fmt::Write, io, path::PathBuf};

use super::{
    output::{Output, Outputs},
    terminal,
};
use crate::{
    diagnostic::Result,
    host::launch::{Element, LaunchFile, npy},
    host::simulation::Finished,
    isa::Program,
    report::{LaunchReport, Listing, Report, Style, annotate},
};

const OUTPUT: &str = "Output";
const FURTHER: &str = "\n--what-if tests the verdict, --annotate shows each line, --metrics every counter.\n";
const ELEMENTS_A_ROW: usize = 8;

#[derive(clap::Args)]
pub struct ReportFlags {
    /// Write the report as JSON; `-` is standard output
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    json: Option<PathBuf>,
    /// Write the metrics of each launch and each SM as CSV; `-` is standard output
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    csv: Option<PathBuf>,
    /// List the code with what happened at each line
    #[arg(long, value_name = "LISTING", num_args = 0..=1, default_missing_value = "source", help_heading = OUTPUT)]
    annotate: Vec<Listing>,
    /// Show every metric
    #[arg(long, help_heading = OUTPUT)]
    metrics: bool,
    /// Show every launch, not only the longest of each kernel
    #[arg(long, help_heading = OUTPUT)]
    pub all_launches: bool,
}

/// The report's outputs, once they are known to be writable.
pub struct ReportDelivery<'a> {
    flags: &'a ReportFlags,
    json: Option<Output>,
    csv: Option<Output>,
    /// Whether a file goes to standard output, so that all else must go to standard error.
    pub stdout_is_taken: bool,
}

impl ReportFlags {
    /// Whether anything shows metrics.
    pub fn wants_counts(&self) -> bool {
        self.json.is_some() || self.csv.is_some() || !self.annotate.is_empty() || self.metrics
    }

    /// Call it last, once every other output is claimed.
    pub fn claim(&self, outputs: &mut Outputs) -> Result<ReportDelivery<'_>> {
        let (json, csv) = (outputs.claim_optional(&self.json)?, outputs.claim_optional(&self.csv)?);
        Ok(ReportDelivery { flags: self, json, csv, stdout_is_taken: outputs.has_stdout() })
    }
}

impl ReportDelivery<'_> {
    pub fn deliver(&self, report: &Report, program: &Program) -> Result<()> {
        if let Some(json) = &self.json {
            json.write(|out| report.write_json(out))?;
        }
        if let Some(csv) = &self.csv {
            csv.write(|out| report.write_csv(out))?;
        }
        let ReportFlags { metrics, all_launches, ref annotate, .. } = *self.flags;
        if !self.stdout_is_taken {
            let colour = terminal::wants_colour(&io::stdout());
            self.show(report.text(Style { colour, every_launch: all_launches, metrics }))?;
            let is_plain = |launch: &LaunchReport| launch.timing.as_ref().is_some_and(|it| it.what_if.is_empty());
            if annotate.is_empty() && !metrics && report.launches.iter().all(is_plain) {
                self.show(FURTHER.into())?;
            }
        }
        for (_, launch) in report.shown(all_launches) {
            annotate.iter().try_for_each(|&listing| self.show(self::annotate(launch, program, listing)?))?;
        }
        Ok(())
    }

    pub fn show(&self, text: String) -> Result<()> {
        if !self.stdout_is_taken {
            return terminal::print(text);
        }
        terminal::note(text);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct BufferFlags {
    /// Leave every buffer and global variable as DIR/NAME.npy, also when an expectation is not met
    #[arg(long, value_name = "DIR", help_heading = OUTPUT)]
    out: Option<PathBuf>,
    /// Print a buffer or a variable after the last launch
    #[arg(long, value_name = "BUFFER", help_heading = OUTPUT)]
    print: Vec<String>,
}

/// The buffers' outputs, once they are known to be writable.
pub struct BufferDelivery<'a> {
    printed: &'a [String],
    files: Vec<(&'a str, Output)>,
}

impl BufferFlags {
    pub fn claim<'a>(&'a self, file: &'a LaunchFile, outputs: &mut Outputs) -> Result<BufferDelivery<'a>> {
        for name in &self.print {
            file.resolve(name)?;
        }
        let mut files = Vec::new();
        if let Some(folder) = &self.out {
            for name in file.results() {
                files.push((
                    name,
                    outputs
                        .claim_within(folder, format!("{}.npy", name.replace("::", ".").replace(['/', '\\'], "_")))?,
                ));
            }
        }
        Ok(BufferDelivery { printed: &self.print, files })
    }
}

impl BufferDelivery<'_> {
    /// Writes everything out, and only then fails if an expectation is not met.
    pub fn deliver(&self, finished: &Finished, program: &Program, report: &ReportDelivery) -> Result<()> {
        terminal::explain(&finished.warnings);
        for (name, output) in &self.files {
            let (element, bytes) = finished.buffers.get(name)?;
            output.write(|out| npy::write(out, element, bytes))?;
        }
        report.deliver(&finished.report, program)?;
        for name in self.printed {
            let (element, bytes) = finished.buffers.get(name)?;
            report.show(listing(name, element, bytes))?;
        }
        finished.check()
    }
}

/// Rows of elements, each after the index of its first.
fn listing(name: &str, element: Element, bytes: &[u8]) -> String {
    let count = bytes.len() / element.bytes();
    let shown = |index| element.show(element.load(bytes, index));
    let (margin, width) = (count.to_string().len(), (0..count).map(|index| shown(index).len()).max().unwrap_or(0));
    let mut text = format!("\n{name}: {element}[{count}]\n");
    for start in (0..count).step_by(ELEMENTS_A_ROW) {
        let _ = write!(text, "  {start:margin$}:");
        (start..count).take(ELEMENTS_A_ROW).for_each(|index| text += &format!(" {:>width$}", shown(index)));
        text.push('\n');
    }
    text
}
