//! NumPy's `.npy` files, read as little-endian elements in C order whatever their shape, order and byte order.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use super::element::Element;
use crate::{
    diagnostic::Diagnostic,
    files::{self, cannot_read},
};

/// NumPy itself refuses headers a sixth as long.
const MAX_HEADER_BYTES: u64 = 1 << 16;

const MAGIC: &[u8] = b"\x93NUMPY";

/// As in NumPy.
const MAX_DIMENSIONS: usize = 64;

/// A file whose header has been read and checked against its length.
#[derive(Clone, Debug)]
pub struct NpyFile {
    pub path: PathBuf,
    pub element: Element,
    pub count: u64,
    data_start: u64,
    big_endian: bool,
    /// The shape, where the first index varies fastest in the file.
    fortran_shape: Option<Vec<u64>>,
}

impl NpyFile {
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        Self::read_header(path).map_err(|error| cannot_read(path, error))
    }

    fn read_header(path: &Path) -> io::Result<Self> {
        let file = files::open(path)?;
        let length = file.metadata()?.len();
        let (header, data_start) = header_text(file)?;
        let Header { kind, is_fortran, shape } =
            Header::parse(&header).ok_or_else(|| io::Error::other("its header is not that of a `.npy` file"))?;
        let (element, big_endian) = element_of(kind).ok_or_else(|| {
            io::Error::other(format!("its elements are {kind:.20}; a buffer holds integers or floats of up to 64 bits"))
        })?;
        let count = shape.iter().fold(1, |count: u64, &size| count.saturating_mul(size));
        let needed = count.saturating_mul(element.bytes() as u64);
        let present = length.saturating_sub(data_start);
        if needed != present {
            return Err(io::Error::other(format!("its header promises {needed} bytes of data, but {present} follow")));
        }
        let fortran_shape = is_fortran.then_some(shape);
        Ok(Self { path: path.to_owned(), element, count, data_start, big_endian, fortran_shape })
    }

    /// NumPy has no bf16, so that travels as u16.
    pub fn can_hold(&self, element: Element) -> bool {
        element == self.element || element == Element::Bf16 && self.element == Element::U16
    }

    /// Fills `out`, which has room for exactly the file's elements.
    pub fn read_into(&self, out: &mut [u8]) -> Result<(), Diagnostic> {
        self.read_data(out).map_err(|error| cannot_read(&self.path, error))?;
        if self.big_endian {
            out.chunks_exact_mut(self.element.bytes()).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    fn read_data(&self, out: &mut [u8]) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.data_start))?;
        let Some(shape) = &self.fortran_shape else { return file.read_exact(out) };
        let mut reader = BufReader::new(file);
        let bytes = self.element.bytes();
        for mut position in 0..self.count {
            let mut index = 0;
            for size in shape {
                index = index * size + position % size;
                position /= size;
            }
            reader.read_exact(&mut out[index as usize * bytes..][..bytes])?;
        }
        Ok(())
    }
}

/// The header, and where the data starts.
fn header_text(file: File) -> io::Result<(String, u64)> {
    let mut opening = Vec::new();
    file.take(MAX_HEADER_BYTES).read_to_end(&mut opening)?;
    let (start, length) = match opening.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(io::Error::other("it is not a `.npy` file, such as `numpy.save` writes")),
    };
    let text = opening[start..].get(..length as usize).ok_or_else(|| io::Error::other("its header does not end"))?;
    Ok((String::from_utf8_lossy(text).into_owned(), (start + text.len()) as u64))
}

struct Header<'a> {
    /// NumPy's name for the elements' type, such as `<f4`.
    kind: &'a str,
    is_fortran: bool,
    shape: Vec<u64>,
}

impl<'a> Header<'a> {
    /// Picks the three entries out of a Python dictionary.
    fn parse(text: &'a str) -> Option<Self> {
        const QUOTES: [char; 2] = ['\'', '"'];
        let entry =
            |key| Some(text.split_once(key)?.1.strip_prefix(QUOTES)?.trim_start().strip_prefix(':')?.trim_start());
        let kind = entry("descr")?.strip_prefix(QUOTES).map_or(Some("records"), |rest| rest.split(QUOTES).next())?;
        let is_fortran = match entry("fortran_order")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => return None,
        };
        let sizes = entry("shape")?.strip_prefix('(')?.split_once(')')?.0.trim_end().split_terminator(',');
        let shape: Vec<_> = sizes.map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
        (shape.len() <= MAX_DIMENSIONS).then_some(Self { kind, is_fortran, shape })
    }
}

/// The element, and whether it is big-endian. Booleans are bytes.
fn element_of(kind: &str) -> Option<(Element, bool)> {
    let (byte_order, kind) = kind.split_at_checked(1).filter(|(order, _)| "<>|=".contains(order))?;
    let (letter, bytes) = match kind.split_at_checked(1)? {
        ("b" | "u", bytes) => ('u', bytes),
        ("i", bytes) => ('s', bytes),
        ("f", bytes) => ('f', bytes),
        _ => return None,
    };
    let bits = 8 * u32::from(bytes.parse::<u8>().ok()?);
    Some((Element::named(&format!("{letter}{bits}"))?, byte_order == ">"))
}

/// Writes an array of one dimension, in format 1.0.
pub fn write(out: &mut dyn Write, element: Element, bytes: &[u8]) -> io::Result<()> {
    /// After the magic, the version and its own length, this puts the data at byte 128.
    const HEADER_BYTES: u8 = 118;
    let letter = match element {
        Element::F16 | Element::F32 | Element::F64 => 'f',
        _ if element.is_signed() => 'i',
        _ => 'u',
    };
    let size = element.bytes();
    let header =
        format!("{{'descr': '<{letter}{size}', 'fortran_order': False, 'shape': ({},), }}", bytes.len() / size);
    out.write_all(&[MAGIC, &[1, 0, HEADER_BYTES, 0]].concat())?;
    writeln!(out, "{header:width$}", width = usize::from(HEADER_BYTES) - 1)?;
    out.write_all(bytes)
}
