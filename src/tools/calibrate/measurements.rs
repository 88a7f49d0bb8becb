//! All that calibration learns from a real GPU, as a file that can be fitted anywhere.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::probes;
use crate::{
    device::card::{Attribute, Card, CardSpec, median_of},
    diagnostic::Result,
    files,
};

const FORMAT: u32 = 1;
const RUNS: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measurements {
    format: u32,
    pub device: String,
    #[serde(rename = "outline")]
    pub spec: CardSpec,
    pub clock_mhz: u32,
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    pub shared_bytes_per_sm: u32,
    pub reserved_shared_bytes: u32,
    pub dram_bus_bits: u32,
    /// Two bits cross each wire in one of these clocks.
    pub dram_clock_mhz: u32,
    /// Each probe's median reading.
    pub readings: IndexMap<String, f64>,
}

impl Measurements {
    pub fn take(card: &mut Card, chosen: &[String]) -> Result<Self> {
        let mut readings = IndexMap::new();
        for probe in probes::chosen(&card.spec, chosen)? {
            let reading = median_of(RUNS, || probe.measure(card))?;
            readings.insert(probe.name, (reading * 1e3).round() / 1e3);
        }
        let attribute = |attribute| card.attribute(attribute);
        Ok(Self {
            format: FORMAT,
            device: card.name()?,
            spec: card.spec,
            clock_mhz: (card.clock_hertz / 1e6).round() as u32,
            threads_per_sm: attribute(Attribute::ThreadsPerSm)?,
            blocks_per_sm: attribute(Attribute::BlocksPerSm)?,
            shared_bytes_per_sm: attribute(Attribute::SharedBytesPerSm)?,
            reserved_shared_bytes: attribute(Attribute::ReservedSharedBytes)?,
            dram_bus_bits: attribute(Attribute::DramBusBits)?,
            dram_clock_mhz: attribute(Attribute::DramKilohertz)? / 1000,
            readings,
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let parsed = Self::parse(&files::read_text(path)?);
        parsed.map_err(|reason| files::FileKind::Measurements.explain(path, files::cannot_read(path, reason)))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let value: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if value["format"] != FORMAT {
            return Err(format!("this version reads measurements of `\"format\": {FORMAT}`"));
        }
        let measurements: Self = serde_json::from_value(value).map_err(|error| error.to_string())?;
        let CardSpec { capability, sm_count, l2_bytes, .. } = measurements.spec;
        if capability < 50 || !(1..=1024).contains(&sm_count) || !(1 << 19..=1 << 29).contains(&l2_bytes) {
            return Err("the probes need compute capability 5.0, 1 to 1024 SMs and an L2 of 0.5 to 512 MiB".into());
        }
        match measurements.readings.iter().find(|(_, reading)| **reading <= 0.0) {
            Some((name, _)) => Err(format!("the reading of `{name}` is not above zero")),
            None => Ok(measurements),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings and numbers are always JSON") + "\n"
    }
}
