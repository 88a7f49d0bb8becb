//! Tables of published figures, and the page that sets them against simulated ones.

use rayon::prelude::*;
use warpsim::{Error, Gpu};

/// A figure that is further off than this is called a miss.
const MISS: f64 = 0.25;

const INTRODUCTION: &str = "\
# Validation

Published measurements of real GPUs, set against the simulator. The kernels are ours, written from each source's account,
and are under `tests/validation/`. This page is the output of one command:

```sh
cargo run --release --example validation > book/src/validation.md
```

Words after `--` pick figures, and `--set KEY=VALUE` tries another value of a key, as in
`-- transpose 280 --set dram.queue=8`.

A figure is *fitted* if a number of the description was taken from it or adjusted to it, so its agreement proves little.
The others are predictions. An error of more than 25% is in bold, as a miss.
";

type Measure = Box<dyn Fn(&Gpu) -> Result<f64, Error> + Sync>;

pub struct Figure {
    label: String,
    published: f64,
    is_fitted: bool,
    measure: Measure,
}

impl Figure {
    pub fn new(
        label: impl Into<String>,
        published: f64,
        measure: impl Fn(&Gpu) -> Result<f64, Error> + Sync + 'static,
    ) -> Self {
        Self { label: label.into(), published, is_fitted: false, measure: Box::new(measure) }
    }

    pub fn fitted(self) -> Self {
        Self { is_fitted: true, ..self }
    }
}

/// A built-in description, and what makes it the board that was measured.
#[derive(Clone, Copy)]
pub struct Board(pub &'static str, pub &'static [(&'static str, &'static str)]);

pub struct Table {
    pub title: String,
    /// The source, and what is measured how.
    pub method: &'static str,
    pub board: Board,
    pub unit: &'static str,
    pub figures: Vec<Figure>,
}

impl Table {
    pub fn matching(mut self, words: &[String]) -> Option<Self> {
        self.figures.retain(|figure| {
            let text = format!("{} {}", self.title, figure.label).to_lowercase();
            words.iter().all(|word| text.contains(&word.to_lowercase()))
        });
        (!self.figures.is_empty()).then_some(self)
    }

    pub fn measure(self, overrides: &[(String, String)]) -> Result<Measured, Error> {
        let Board(name, settings) = self.board;
        let overrides = overrides.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut settings = settings.iter().copied().chain(overrides);
        let gpu = settings.try_fold(Gpu::load(name)?, |gpu, (key, value)| gpu.set(key, value))?;
        let simulated = self.figures.par_iter().map(|figure| (figure.measure)(&gpu)).collect::<Result<_, _>>()?;
        Ok(Measured { table: self, simulated })
    }
}

pub struct Measured {
    table: Table,
    simulated: Vec<f64>,
}

impl Measured {
    /// Each figure with its simulated value and its relative error.
    fn rows(&self) -> impl Iterator<Item = (&Figure, f64, f64)> {
        let pairs = self.table.figures.iter().zip(&self.simulated);
        pairs.map(|(figure, &simulated)| (figure, simulated, simulated / figure.published - 1.0))
    }

    fn summary(&self) -> String {
        let count = self.simulated.len();
        let fitted = self.table.figures.iter().filter(|figure| figure.is_fitted).count();
        let mean = self.rows().map(|(.., error)| error.abs()).sum::<f64>() / count as f64;
        let misses = self.rows().filter(|(.., error)| error.abs() > MISS).count();
        format!("| {} | {count} | {fitted} | {:.0}% | {misses} |\n", self.table.title, 100.0 * mean)
    }

    fn section(&self) -> String {
        let Table { title, method, unit, .. } = &self.table;
        let mut text = format!("\n## {title}\n\n{method}\n\n| {unit} | published | simulated | error | |\n");
        text += "|---|--:|--:|--:|---|\n";
        for (Figure { label, published, is_fitted, .. }, simulated, error) in self.rows() {
            let decimals = (2.0 - published.log10().floor()).max(0.0) as usize;
            let bold = if error.abs() > MISS { "**" } else { "" };
            let (percent, note) = ((100.0 * error).round() as i64, if *is_fitted { "fitted " } else { "" });
            text += &format!(
                "| {label} | {published:.decimals$} | {simulated:.decimals$} | {bold}{percent:+}%{bold} | {note}|\n"
            );
        }
        text
    }
}

pub fn render(tables: &[Measured]) -> String {
    let summaries: String = tables.iter().map(Measured::summary).collect();
    let sections: String = tables.iter().map(Measured::section).collect();
    format!(
        "{INTRODUCTION}\n| table | figures | fitted | mean error | misses |\n|---|--:|--:|--:|--:|\n{summaries}{sections}"
    )
}
