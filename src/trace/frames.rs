//! Frames: the compressed, checksummed pieces of a trace file, each known by its offset.
//!
//! A frame is three little-endian words (a CRC-32 of the rest, the stored size, the full size) and then zstd data.

use std::io::{self, Read, Seek, SeekFrom, Write};

use serde::{Serialize, de::DeserializeOwned};
use zstd::bulk::{Compressor, Decompressor};

use crate::{
    diagnostic::{Diagnostic, Error, Result},
    files::cannot_read,
};

const HEADER_BYTES: usize = 12;
const MAX_FRAME_BYTES: usize = 1 << 30;

pub struct FrameWriter<W> {
    output: W,
    name: String,
    offset: u64,
    compressor: Compressor<'static>,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(output: W, name: &str) -> Self {
        Self { output, name: name.into(), offset: 0, compressor: Compressor::default() }
    }

    pub fn write_raw(&mut self, bytes: &[u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        self.output.write_all(bytes).map_err(|error| self.failure(error))
    }

    /// Returns the frame's offset.
    pub fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        if bytes.len() > MAX_FRAME_BYTES {
            return Err(self.failure(format!("a part of it would have over {MAX_FRAME_BYTES} bytes")));
        }
        let stored = self.compressor.compress(bytes).map_err(|error| self.failure(error))?;
        let [stored_size, full_size] = [stored.len(), bytes.len()].map(|size| (size as u32).to_le_bytes());
        let checked = [&stored_size[..], &full_size, &stored].concat();
        let offset = self.offset;
        self.write_raw(&crc32fast::hash(&checked).to_le_bytes())?;
        self.write_raw(&checked)?;
        Ok(offset)
    }

    pub fn write_value(&mut self, value: &impl Serialize) -> Result<u64> {
        self.write(&postcard::to_stdvec(value).expect("a vector takes any write"))
    }

    pub fn finish(mut self) -> Result<W> {
        self.output.flush().map_err(|error| self.failure(error))?;
        Ok(self.output)
    }

    pub fn failure(&self, why: impl std::fmt::Display) -> Error {
        Diagnostic::error(format!("cannot write `{}`: {why}", self.name)).into()
    }
}

pub trait Input: Read + Seek + Send {}

impl<T: Read + Seek + Send> Input for T {}

pub struct FrameReader {
    input: Box<dyn Input>,
    name: String,
    length: u64,
    stored: Vec<u8>,
    decompressor: Decompressor<'static>,
}

impl FrameReader {
    pub fn new(mut input: Box<dyn Input>, name: &str) -> Result<Self> {
        let length = input.seek(SeekFrom::End(0)).map_err(|error| unreadable(name, error))?;
        Ok(Self { input, name: name.into(), length, stored: Vec::new(), decompressor: Decompressor::default() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn read_raw(&mut self, offset: u64, count: usize) -> Result<&[u8]> {
        if offset.saturating_add(count as u64) > self.length {
            return Err(self.damaged("a part of it lies past its end"));
        }
        self.stored.resize(count, 0);
        let read = self.input.seek(SeekFrom::Start(offset)).and_then(|_| self.input.read_exact(&mut self.stored));
        read.map_err(|error| unreadable(&self.name, error))?;
        Ok(&self.stored)
    }

    /// Replaces `bytes` with the frame at `offset`.
    pub fn read(&mut self, offset: u64, bytes: &mut Vec<u8>) -> Result<()> {
        let header: [[u8; 4]; 3] = bytemuck::pod_read_unaligned(self.read_raw(offset, HEADER_BYTES)?);
        let [checksum, stored_size, full_size] = header.map(u32::from_le_bytes);
        let frame = self.read_raw(offset, HEADER_BYTES + stored_size as usize)?;
        if crc32fast::hash(&frame[4..]) != checksum || full_size as usize > MAX_FRAME_BYTES {
            return Err(self.damaged(format!("the checksum at byte {offset} is wrong")));
        }
        bytes.clear();
        bytes.try_reserve_exact(full_size as usize).map_err(|error| unreadable(&self.name, error.into()))?;
        let unpacked = self.decompressor.decompress_to_buffer(&self.stored[HEADER_BYTES..], bytes);
        unpacked.map(drop).map_err(|error| self.damaged(error))
    }

    pub fn read_value<T: DeserializeOwned>(&mut self, offset: u64) -> Result<T> {
        let mut bytes = Vec::new();
        self.read(offset, &mut bytes)?;
        postcard::from_bytes(&bytes).map_err(|error| self.damaged(error))
    }

    pub fn damaged(&self, why: impl std::fmt::Display) -> Error {
        Diagnostic::error(format!("the trace `{}` is damaged: {why}", self.name))
            .help("record it again with `warpsim emu --trace`")
            .into()
    }
}

pub fn unreadable(name: &str, error: io::Error) -> Error {
    cannot_read(name.as_ref(), error).into()
}
