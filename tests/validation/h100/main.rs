//! Compares the simulator with kernels that were timed on a real H100, and writes the book's tables and plot.
//!
//! `cargo run --release --example h100_accuracy`

mod plot;
mod recorded;
mod tables;
mod unrolling;

use std::{error::Error, fs, path::Path};

use rayon::prelude::*;
use recorded::Totals;
use warpsim::{Gpu, Simulation};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SETS: [&str; 3] = ["workloads", "development", "held_out"];

/// The kernel whose cycles are the launch overhead. The description is fitted to it, so it is in no set.
const EMPTY: &str = "empty";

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
        let measured = Totals::measured(&folder.join("h100.json"))?;
        let kernels = measured.into_par_iter().filter(|(name, _)| name != EMPTY).map(kernel);
        let title = folder.file_name().unwrap_or_default().to_string_lossy().replace('_', " ");
        Ok(Self { title, kernels: kernels.collect::<Result<_>>()? })
    }
}

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let recordings = root.join("tests/validation/h100");
    let gpu = Gpu::load("h100")?;
    let overhead = Totals::measured(&recordings.join("workloads/h100.json"))?[EMPTY].cycles;
    let sets = SETS.iter().map(|name| Set::simulate(&recordings.join(name), &gpu));
    let sets = sets.collect::<Result<Vec<_>>>()?;
    let book = root.join("book/src");
    let summary = tables::summary(&sets, overhead);
    fs::write(book.join("h100.svg"), plot::svg(&sets)?)?;
    let mut page = fs::read_to_string(book.join("h100.md"))?;
    let unrolling = unrolling::table(&recordings.join("unroll"), &gpu)?;
    for (name, table) in [("summary", &summary), ("unrolling", &unrolling), ("kernels", &tables::kernels(&sets))] {
        let opening = format!("<!-- {name} -->\n");
        let start = page.find(&opening).ok_or("the page has lost a table's mark")? + opening.len();
        let length = page[start..].find("<!-- end -->").ok_or("the page has lost a table's end")?;
        page.replace_range(start..start + length, table);
    }
    print!("{summary}");
    Ok(fs::write(book.join("h100.md"), page)?)
}
