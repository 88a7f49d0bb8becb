//! The buffers and the printed text that a test leaves.

use std::sync::Mutex;

use indexmap::IndexMap;

use super::buffer::{BufferContents, BufferRecord, Initial};
use crate::{
    diagnostic::Result,
    emu::Controls,
    host::launch::{Contents, LaunchFile},
    host::simulation::{Choices, Finished, Purpose, Recording, Simulation},
};

pub struct Emulation {
    /// With the module's variables among its buffers.
    file: LaunchFile,
    initial: IndexMap<String, Initial>,
    finished: Finished,
    printed: Vec<u8>,
}

impl Emulation {
    /// On one thread, so that even a kernel that depends on the order of blocks repeats.
    pub fn run(file: &LaunchFile, controls: &Controls) -> Result<Self> {
        let simulation = Simulation::new(file.clone(), &Choices::default(), Purpose::Results)?;
        let mut initial = IndexMap::new();
        for name in simulation.file.results() {
            let contents = match file.buffers.get(name).map(|buffer| &buffer.value.contents) {
                Some(&Contents::Fill(bits)) => Initial::Fill(bits),
                _ => Initial::of(&simulation.file.initial_bytes(name)?),
            };
            initial.insert(name.to_owned(), contents);
        }
        let printed = Mutex::new(Vec::new());
        let print = |bytes: &[u8]| printed.lock().expect("nothing panics while printing").extend_from_slice(bytes);
        let finished = simulation.emulate(&Controls { jobs: 1, print: &print, ..*controls }, Recording::default())?;
        finished.check()?;
        Ok(Self { file: simulation.file, initial, finished, printed: printed.into_inner().unwrap_or_default() })
    }

    pub fn records(&self) -> Result<IndexMap<String, BufferRecord>> {
        let mut records = IndexMap::new();
        for (name, initial) in &self.initial {
            let (element, bytes) = self.finished.buffers.get(name)?;
            records.insert(name.clone(), BufferRecord::of(BufferContents { element, bytes }, initial));
        }
        Ok(records)
    }

    pub fn differences(&self, records: &IndexMap<String, BufferRecord>) -> Result<Vec<String>> {
        let gone = records.keys().filter(|name| !self.initial.contains_key(*name));
        let mut differences: Vec<_> =
            gone.map(|name| format!("buffer `{name}` is no longer in the launch file")).collect();
        for (name, initial) in &self.initial {
            let (element, bytes) = self.finished.buffers.get(name)?;
            let buffer = BufferContents { element, bytes };
            differences.extend(match records.get(name) {
                Some(record) => record.difference(name, buffer, initial, || self.file.initial_bytes(name))?,
                None if self.file.buffers.contains_key(name) => Some(format!("buffer `{name}` is not in the snapshot")),
                // A snapshot need not hold the module's variables.
                None => None,
            });
        }
        Ok(differences)
    }

    /// Frees the buffers, which a timed run makes anew.
    pub fn into_printed(self) -> String {
        String::from_utf8_lossy(&self.printed).into_owned()
    }
}
