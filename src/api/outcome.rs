//! What a simulation gives back.

use std::fmt;

use crate::{
    diagnostic::{Diagnostic, Error, Result},
    host::launch::Element,
    host::simulation::{Buffers, Finished},
    report::{self, TextStyle, metrics::Metric},
};

/// The buffers and the report of a simulation in which no kernel faulted.
pub struct Outcome {
    buffers: Buffers,
    report: Report,
    unmet: Option<Error>,
    printed: String,
    warnings: Vec<String>,
}

impl Outcome {
    pub(super) fn new(finished: Finished, printed: &[u8]) -> Self {
        Self {
            unmet: finished.check().err(),
            buffers: finished.buffers,
            report: Report(finished.report),
            printed: String::from_utf8_lossy(printed).into_owned(),
            warnings: finished.warnings.iter().map(|warning| warning.render(false)).collect(),
        }
    }

    /// Fails where the launch file's `[expect]` is not met, saying where and by how much.
    pub fn check(&self) -> Result<()> {
        self.unmet.clone().map_or(Ok(()), Err)
    }

    /// A buffer's elements after the last launch. `T` must be its type; `f16` and `bf16` are read as `u16`.
    ///
    /// A variable of the module is read in the same way, as any `T` unless `[symbols]` gives it a type.
    pub fn buffer<T: Scalar>(&self, name: &str) -> Result<Vec<T>> {
        let (element, bytes) = self.buffers.get(name)?;
        if self.buffers.has_stated_type(name) {
            check_type::<T>(name, element)?;
        }
        Ok(T::from_bytes(bytes))
    }

    /// The launches' metrics and timing.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// What the kernels printed.
    pub fn printed(&self) -> &str {
        &self.printed
    }

    /// The warnings that the command line would print.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\n{}", self.report)
    }
}

/// What each launch did, and how long it took. It displays as the command line prints it.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(pub(super) report::Report);

impl Report {
    /// The SM cycles of all launches together, or `None` if they were only emulated.
    pub fn cycles(&self) -> Option<u64> {
        self.0.launches.iter().map(|launch| launch.timing.as_ref().map(|timing| timing.cycles)).sum()
    }

    /// A metric of one launch, counting from 0, by any name that `warpsim metrics` lists. It is `None` if there is no
    /// such launch or metric, or if the metric needs timing and the launch was only emulated.
    pub fn metric(&self, launch: usize, name: &str) -> Option<f64> {
        self.0.launches.get(launch)?.metrics.get(Metric::named(name).ok()?)
    }

    /// All of it, as `--json` writes it.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        self.0.write_json(&mut json).expect("a vector takes any write");
        String::from_utf8_lossy(json.trim_ascii_end()).into_owned()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.text(TextStyle::default()))
    }
}

/// The type of a buffer's elements: an integer of up to 64 bits, `f32` or `f64`.
pub trait Scalar: sealed::Stored {}

mod sealed {
    pub trait Stored: Sized {
        /// As a launch file spells it.
        const NAME: &str;

        fn from_bytes(bytes: &[u8]) -> Vec<Self>;

        fn to_bytes(elements: &[Self]) -> Vec<u8>;
    }
}

macro_rules! scalars {
    ($($ty:ty: $name:literal),*) => {$(
        impl Scalar for $ty {}

        impl sealed::Stored for $ty {
            const NAME: &str = $name;

            fn from_bytes(bytes: &[u8]) -> Vec<Self> {
                bytes.as_chunks().0.iter().map(|&element| Self::from_le_bytes(element)).collect()
            }

            fn to_bytes(elements: &[Self]) -> Vec<u8> {
                elements.iter().flat_map(|element| element.to_le_bytes()).collect()
            }
        }
    )*};
}

scalars!(u8: "u8", i8: "s8", u16: "u16", i16: "s16", u32: "u32", i32: "s32", u64: "u64", i64: "s64", f32: "f32", f64: "f64");

pub(super) fn check_type<T: Scalar>(buffer: &str, element: Element) -> Result<(), Diagnostic> {
    let stored = if matches!(element, Element::F16 | Element::Bf16) { Element::U16 } else { element };
    if stored.name() == T::NAME {
        return Ok(());
    }
    Err(Diagnostic::error(format!("buffer `{buffer}` holds `{element}`, not `{}`", T::NAME)))
}
