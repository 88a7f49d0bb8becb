//! Keeps the JSON of a long run's launches on disk until the report is written, so that memory does not grow with them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use crate::report::{JsonWriter, LaunchReport, Report, launch_json};

#[derive(Default)]
pub struct JsonSpool {
    file: Option<File>,
    /// Where each launch's text is in the file, by the launch's position.
    texts: BTreeMap<usize, Range<u64>>,
    failure: Option<io::Error>,
}

impl JsonSpool {
    /// A failure is told when the report is written.
    pub fn add(&mut self, index: usize, launch: &LaunchReport) {
        if self.failure.is_none() {
            self.failure = self.append(index, launch).err();
        }
    }

    fn append(&mut self, index: usize, launch: &LaunchReport) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let text = launch_json(index, launch)?;
        let start = file.stream_position()?;
        self.texts.insert(index, start..start + text.len() as u64);
        file.write_all(text.as_bytes())
    }

    /// Writes the report, with the spooled launches in place of their abridged ones.
    pub fn write(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(format!("a temporary file failed: {failure}")));
        }
        let mut writer = JsonWriter::new(out, report)?;
        for (index, launch) in report.launches.iter().enumerate() {
            let (Some(mut file), Some(place)) = (self.file.as_ref(), self.texts.get(&index)) else {
                writer.launch(launch)?;
                continue;
            };
            file.seek(SeekFrom::Start(place.start))?;
            writer.launch_text(&io::read_to_string(file.take(place.end - place.start))?)?;
        }
        writer.finish(report)
    }
}
