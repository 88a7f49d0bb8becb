//! The flags that ask for pictures of a timed run, and the writing of them.

use std::{ops::Range, path::PathBuf};

use super::{output::Output, terminal};
use crate::{
    diagnostic::{Diagnostic, Result},
    gpu::Gpu,
    isa::Program,
    report::{Pictures, Report, Timelines, Window},
};

const PICTURES: &str = "Pictures";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("picture").multiple(true))]
pub struct PictureFlags {
    /// Write the report as one web page, with charts, heat-mapped code and a timeline
    #[arg(long, value_name = "FILE", group = "picture", help_heading = PICTURES)]
    html: Option<PathBuf>,
    /// Write each warp's timeline as a trace that ui.perfetto.dev opens
    #[arg(long, value_name = "FILE", group = "picture", help_heading = PICTURES)]
    timeline: Option<PathBuf>,
    /// Show each warp's timeline as text
    #[arg(long, group = "picture", help_heading = PICTURES)]
    pipeline: bool,
    /// The cycles that timelines cover; either end may be left out [default: all that fit]
    #[arg(long, value_name = "FROM..TO", value_parser = Window::parse_cycles, requires = "picture", help_heading = PICTURES)]
    cycles: Option<Range<u64>>,
    /// The SMs that timelines cover [default: 0]
    #[arg(long, value_name = "N|FROM..TO", value_parser = Window::parse_sms, requires = "picture", help_heading = PICTURES)]
    sms: Option<Range<u64>>,
}

/// The pictures' outputs, once they are known to be writable.
pub struct PictureOutputs<'a> {
    gpu: &'a Gpu,
    html: Option<Output>,
    perfetto: Option<Output>,
    pipeline: bool,
    /// What the run must record; nothing where no picture is asked for.
    pub timelines: Option<Timelines>,
}

impl PictureFlags {
    pub fn claim<'a>(&self, gpu: &'a Gpu, every_launch: bool) -> Result<PictureOutputs<'a>> {
        let window =
            Window { cycles: self.cycles.clone().unwrap_or(0..u64::MAX), sms: self.sms.clone().unwrap_or(0..1) };
        if window.sms.start >= gpu.sm.count.into() {
            let message = format!("--sms names no SM of {}, whose SMs are 0 to {}", gpu.name, gpu.sm.count - 1);
            return Err(Diagnostic::error(message).into());
        }
        let html = Output::claim_optional(&self.html)?;
        let perfetto = Output::claim_optional(&self.timeline)?;
        let is_wanted = html.is_some() || perfetto.is_some() || self.pipeline;
        let timelines = is_wanted.then(|| Timelines::new(window, every_launch));
        Ok(PictureOutputs { gpu, html, perfetto, pipeline: self.pipeline, timelines })
    }
}

impl PictureOutputs<'_> {
    pub fn write(&self, report: &Report, program: &Program) -> Result<()> {
        let Some(timelines) = &self.timelines else { return Ok(()) };
        let pictures = Pictures { gpu: self.gpu, program, report, timelines };
        if let Some(html) = &self.html {
            html.write_all(pictures.page())?;
        }
        if let Some(perfetto) = &self.perfetto {
            perfetto.write(|out| pictures.write_perfetto(out))?;
            terminal::explain(&pictures.caveats());
        }
        if self.pipeline { terminal::show(pictures.pipeline_view()) } else { Ok(()) }
    }
}
