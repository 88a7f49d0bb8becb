//! Holds the simulator against kernels that were timed on a real H100, and writes the book's tables and plot.
//!
//! `cargo run --release --example h100_accuracy`

mod plot;
mod recorded;
mod tables;

use std::{error::Error, fs, path::Path};

use rayon::prelude::*;
use recorded::Totals;
use warpsim::{Gpu, Simulation};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SETS: [&str; 3] = ["workloads", "development", "held_out"];

/// The kernels of one folder.
struct Set {
    title: String,
    kernels: Vec<Kernel>,
}

struct Kernel {
    name: String,
    measured: Totals,
    simulated: Totals,
}

impl Set {
    fn simulate(folder: &Path, gpu: &Gpu) -> Result<Self> {
        let kernel = |(name, measured): (String, Totals)| {
            let outcome = Simulation::open(folder.join(format!("{name}.toml")))?.gpu(gpu).cold().run()?;
            Ok(Kernel { name, measured, simulated: Totals::simulated(outcome.report())? })
        };
        let kernels = Totals::measured(&folder.join("h100.json"))?.into_par_iter().map(kernel);
        let title = folder.file_name().unwrap_or_default().to_string_lossy().replace('_', " ");
        Ok(Self { title, kernels: kernels.collect::<Result<_>>()? })
    }
}

fn main() -> Result<()> {
    let (root, gpu) = (Path::new(env!("CARGO_MANIFEST_DIR")), Gpu::load("h100")?);
    let sets = SETS.iter().map(|name| Set::simulate(&root.join("tests/validation/h100").join(name), &gpu));
    let sets = sets.collect::<Result<Vec<_>>>()?;
    let (book, summary) = (root.join("book/src"), tables::summary(&sets));
    fs::write(book.join("h100.svg"), plot::svg(&sets)?)?;
    let mut page = fs::read_to_string(book.join("h100.md"))?;
    for (name, table) in [("summary", &summary), ("kernels", &tables::kernels(&sets))] {
        let (opening, closing) = (format!("<!-- {name} -->\n"), "<!-- end -->");
        let start = page.find(&opening).ok_or("the page has lost a table's mark")? + opening.len();
        let length = page[start..].find(closing).ok_or("the page has lost a table's end")?;
        page.replace_range(start..start + length, table);
    }
    print!("{summary}");
    Ok(fs::write(book.join("h100.md"), page)?)
}
