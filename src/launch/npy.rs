//! NumPy's `.npy` files, read as little-endian elements in C order whatever their shape, order and byte order.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::Element;
use crate::{diagnostic::Diagnostic, files::cannot_read};

/// NumPy itself refuses headers a sixth as long.
const MAX_HEADER_BYTES: u64 = 1 << 16;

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
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut reader = BufReader::new(file).take(MAX_HEADER_BYTES);
        let header = NpyHeader::from_reader(&mut reader)
            .map_err(|error| io::Error::other(format!("it is not a `.npy` file ({error})")))?;
        let data_start = MAX_HEADER_BYTES - reader.limit();
        let (element, big_endian) = element_of(&header.dtype()).ok_or_else(|| {
            let kind = header.dtype().descr();
            io::Error::other(format!("its elements are {kind}; a buffer holds integers or floats of up to 64 bits"))
        })?;
        let count = header.shape().iter().fold(1, |count: u64, &size| count.saturating_mul(size));
        let (needed, present) = (count.saturating_mul(element.bytes() as u64), length.saturating_sub(data_start));
        if needed != present {
            return Err(io::Error::other(format!("its header promises {needed} bytes of data, but {present} follow")));
        }
        let fortran_shape = (header.order() == Order::Fortran).then(|| header.shape().to_vec());
        Ok(Self { path: path.to_owned(), element, count, data_start, big_endian, fortran_shape })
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
        let (mut reader, bytes) = (BufReader::new(file), self.element.bytes());
        (0..self.count).try_for_each(|stored| {
            let (index, _) =
                shape.iter().fold((0, stored), |(index, rest), size| (index * size + rest % size, rest / size));
            reader.read_exact(&mut out[index as usize * bytes..][..bytes])
        })
    }
}

/// The element, and whether it is big-endian. Booleans are bytes.
fn element_of(dtype: &DType) -> Option<(Element, bool)> {
    let DType::Plain(plain) = dtype else { return None };
    let letter = match plain.type_char() {
        TypeChar::Bool | TypeChar::Uint => 'u',
        TypeChar::Int => 's',
        TypeChar::Float => 'f',
        _ => return None,
    };
    let element = Element::named(&format!("{letter}{}", plain.size_field().checked_mul(8)?))?;
    Some((element, plain.endianness() == Endianness::Big))
}

/// Writes an array of one dimension. NumPy has no bf16, so that travels as u16.
pub fn write(out: &mut dyn Write, element: Element, bytes: &[u8]) -> io::Result<()> {
    let letter = match element {
        Element::F16 | Element::F32 | Element::F64 => 'f',
        _ if element.is_signed() => 'i',
        _ => 'u',
    };
    let dtype = format!("<{letter}{}", element.bytes()).parse().map_err(io::Error::other)?;
    let shape = [(bytes.len() / element.bytes()) as u64];
    let header = WriteOptions::new_header_only().dtype(DType::Plain(dtype)).shape(&shape);
    header.writer(out).write_header_only()?.write_all(bytes)
}
