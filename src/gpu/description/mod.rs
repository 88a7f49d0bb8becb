//! Every key of a description, with its bounds, its unit and its meaning. Cycles are the SM's unless a unit says not.

mod dram;
mod memory;
mod sm;

use std::{ops::RangeInclusive, path::PathBuf};

pub use dram::*;
pub use memory::*;
pub use sm::*;

use super::{
    Class, Entry, MicroOpSequence,
    reader::{Reader, section},
};

const CYCLES: RangeInclusive<u32> = 0..=100_000;
const SOME_CYCLES: RangeInclusive<u32> = 1..=100_000;
const PART_CYCLES: RangeInclusive<f64> = 0.0..=10_000.0;
const MEGAHERTZ: RangeInclusive<u32> = 10..=20_000;
const MIB: u32 = 1 << 20;

/// The unit in which memory traffic is counted.
pub const SECTOR_BYTES: u32 = 32;

/// A GPU, as its description file and any overrides give it.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// The built-in name, or the file's stem.
    pub(crate) name: String,
    pub(crate) about: About,
    pub(crate) sm: Sm,
    pub(crate) registers: Registers,
    pub(crate) limits: Limits,
    pub(crate) launch: Launch,
    pub(crate) compiler: Compiler,
    pub(super) pipelines: Vec<PipelineSpec>,
    pub(super) sequences: Vec<MicroOpSequence>,
    pub(crate) shared: Shared,
    pub(crate) memory: Memory,
    pub(crate) l1: L1,
    pub(crate) fetch: Fetch,
    pub(crate) tlb: Tlb,
    pub(crate) interconnect: Interconnect,
    pub(crate) l2: L2,
    pub(crate) dram: Dram,
    /// Every key, in the order above.
    pub(crate) entries: Vec<Entry>,
    /// The files that were read for it.
    pub(crate) files: Vec<PathBuf>,
}

impl Gpu {
    pub(super) fn read(name: String, reader: &mut Reader) -> Self {
        Self {
            name,
            about: About::read("about", reader),
            sm: Sm::read("sm", reader),
            registers: Registers::read("registers", reader),
            limits: Limits::read("limits", reader),
            launch: Launch::read("launch", reader),
            compiler: Compiler::read("compiler", reader),
            pipelines: Pipeline::ALL.iter().map(|it| PipelineSpec::read(&format!("pipeline.{it}"), reader)).collect(),
            sequences: Class::ALL.iter().map(|it| reader.read(it.key(), (), "", it.meaning())).collect(),
            shared: Shared::read("shared", reader),
            memory: Memory::read("memory", reader),
            l1: L1::read("l1", reader),
            fetch: Fetch::read("fetch", reader),
            tlb: Tlb::read("tlb", reader),
            interconnect: Interconnect::read("interconnect", reader),
            l2: L2::read("l2", reader),
            dram: Dram::read("dram", reader),
            entries: Vec::new(),
            files: Vec::new(),
        }
    }

    pub(crate) fn pipeline(&self, pipeline: Pipeline) -> &PipelineSpec {
        &self.pipelines[pipeline as usize]
    }

    pub(crate) fn cycles_in(&self, nanoseconds: u32) -> u64 {
        u64::from(nanoseconds) * u64::from(self.sm.clock_mhz) / 1000
    }

    pub(crate) fn micro_ops(&self, class: Class) -> &MicroOpSequence {
        &self.sequences[class as usize]
    }
}

section! { About {
    /// The board's full name.
    title: String,
    /// Its chip and generation.
    chip: String,
    /// Whether reports say that the timing is not calibrated.
    provisional: bool,
}}
