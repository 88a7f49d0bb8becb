//! Loops that nvcc unrolled by five factors. Each `NAME.ptx` has the kernels `u1` to `u16`, and `NAME.toml` launches `u1`.

use std::{collections::BTreeMap, fs, path::Path};

use rayon::prelude::*;
use serde::Deserialize;
use warpsim::{Gpu, Program, Simulation};

use crate::Result;

#[derive(Deserialize)]
struct Measured {
    cycles: f64,
}

/// By the factor.
type Curve = BTreeMap<u32, Measured>;

struct Point {
    factor: u32,
    measured: f64,
    simulated: f64,
}

/// The page's table, in Markdown.
pub fn table(folder: &Path, gpu: &Gpu) -> Result<String> {
    let curves: BTreeMap<String, Curve> = serde_json::from_str(&fs::read_to_string(folder.join("h100.json"))?)?;
    let rows = curves.par_iter().map(|(name, curve)| Ok(row(name, &simulate(&folder.join(name), curve, gpu)?)));
    let heading =
        "| loop | 1 | 2 | 4 | 8 | 16 | fastest on the card | simulated |\n|---|--:|--:|--:|--:|--:|--:|--:|\n";
    Ok(heading.to_owned() + &rows.collect::<Result<String>>()?)
}

fn simulate(stem: &Path, curve: &Curve, gpu: &Gpu) -> Result<Vec<Point>> {
    let program = Program::assemble(&fs::read_to_string(stem.with_extension("ptx"))?, gpu)?;
    let launch_file = fs::read_to_string(stem.with_extension("toml"))?;
    let point = |(&factor, measured): (&u32, &Measured)| {
        let launch_file = launch_file.replace("\"u1\"", &format!("\"u{factor}\""));
        let outcome = Simulation::new(&program, &launch_file)?.cold().run()?;
        let simulated = outcome.report().cycles().ok_or("the run was not timed")? as f64;
        Ok(Point { factor, measured: measured.cycles, simulated })
    };
    curve.iter().map(point).collect()
}

fn row(name: &str, points: &[Point]) -> String {
    let error = |point: &Point| format!("{:+.0}% | ", 100.0 * (point.simulated / point.measured - 1.0));
    let fastest = |cycles: fn(&Point) -> f64| {
        points.iter().min_by(|a, b| cycles(a).total_cmp(&cycles(b))).map_or(0, |point| point.factor)
    };
    let errors: String = points.iter().map(error).collect();
    format!("| `{name}` | {errors}{} | {} |\n", fastest(|point| point.measured), fastest(|point| point.simulated))
}
