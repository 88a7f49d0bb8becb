//! Tables of published figures, and the page that compares them with simulated ones.

use rayon::prelude::*;
use warpsim::{Error, Gpu};

/// A figure that is further off than this is called a miss.
const MISS: f64 = 0.25;

const INTRODUCTION: &str = "\
# Validation

Published measurements of real GPUs, compared with the simulator. The kernels are ours, written from each source's account,
and are under `tests/validation/`. This page is the output of one command:

```sh
cargo run --release --example validation > book/src/validation.md
```

Words after `--` pick figures, and `--set KEY=VALUE` tries another value of a key, as in
`-- transpose 280 --set dram.queue=8`.

A figure is *fitted* if a number of the description was taken from it or adjusted to it, so its agreement proves little.
Where it is not known which figure a number was adjusted to, every figure that it may have been counts as fitted.
Only the others are predictions. A miss is in bold: an error of more than 25%, or the wrong side of a published bound.
A bound is met or missed, and has no part in a mean error.
";

type Measure = Box<dyn Fn(&Gpu) -> Result<f64, Error> + Sync>;

/// What the source says of a figure.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    About,
    Below,
    Above,
}

pub struct Figure {
    label: String,
    published: f64,
    claim: Claim,
    is_fitted: bool,
    measure: Measure,
}

impl Figure {
    pub fn new(
        label: impl Into<String>,
        published: f64,
        measure: impl Fn(&Gpu) -> Result<f64, Error> + Sync + 'static,
    ) -> Self {
        Self { label: label.into(), published, claim: Claim::About, is_fitted: false, measure: Box::new(measure) }
    }

    pub fn fitted(self) -> Self {
        Self { is_fitted: true, ..self }
    }

    pub fn bound(self, claim: Claim) -> Self {
        Self { claim, ..self }
    }

    fn error(&self, simulated: f64) -> f64 {
        simulated / self.published - 1.0
    }

    fn is_missed(&self, simulated: f64) -> bool {
        match self.claim {
            Claim::About => self.error(simulated).abs() > MISS,
            Claim::Below => simulated >= self.published,
            Claim::Above => simulated <= self.published,
        }
    }

    fn row(&self, simulated: f64) -> String {
        let Self { label, published, .. } = self;
        let decimals = (2.0 - published.log10().floor()).max(0.0) as usize;
        let bound = if self.is_missed(simulated) { "missed" } else { "met" };
        let (relation, error) = match self.claim {
            Claim::About => ("", format!("{:+}%", (100.0 * self.error(simulated)).round() as i64)),
            Claim::Below => ("less than ", bound.to_owned()),
            Claim::Above => ("more than ", bound.to_owned()),
        };
        let bold = if self.is_missed(simulated) { "**" } else { "" };
        let note = if self.is_fitted { "fitted " } else { "" };
        format!(
            "| {label} | {relation}{published:.decimals$} | {simulated:.decimals$} | {bold}{error}{bold} | {note}|\n"
        )
    }
}

/// A built-in description, and what makes it the board that was measured.
#[derive(Clone, Copy)]
pub struct Board(pub &'static str, pub &'static [(&'static str, &'static str)]);

pub struct Table {
    pub title: String,
    /// The source, and what is measured how. Neighbouring tables may share it.
    pub method: &'static str,
    pub board: Board,
    pub unit: &'static str,
    pub figures: Vec<Figure>,
}

impl Table {
    pub fn fitted(self) -> Self {
        Self { figures: self.figures.into_iter().map(Figure::fitted).collect(), ..self }
    }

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
    /// Each figure with its simulated value.
    fn rows(&self) -> impl Iterator<Item = (&Figure, f64)> {
        self.table.figures.iter().zip(self.simulated.iter().copied())
    }

    fn mean_error(&self, is_fitted: bool) -> String {
        let rows = self.rows().filter(|(figure, _)| figure.claim == Claim::About && figure.is_fitted == is_fitted);
        let errors: Vec<_> = rows.map(|(figure, simulated)| figure.error(simulated).abs()).collect();
        if errors.is_empty() {
            return String::new();
        }
        format!("{:.0}%", 100.0 * errors.iter().sum::<f64>() / errors.len() as f64)
    }

    fn summary(&self) -> String {
        let fitted = self.rows().filter(|(figure, _)| figure.is_fitted).count();
        let predicted = self.simulated.len() - fitted;
        let misses = self.rows().filter(|&(figure, simulated)| figure.is_missed(simulated)).count();
        let [predicted_error, fitted_error] = [false, true].map(|is_fitted| self.mean_error(is_fitted));
        format!("| {} | {predicted} | {predicted_error} | {fitted} | {fitted_error} | {misses} |\n", self.table.title)
    }
}

pub fn render(tables: &[Measured]) -> String {
    let mut page = format!("{INTRODUCTION}\n");
    page +=
        "| table | predicted | their mean error | fitted | their mean error | misses |\n|---|--:|--:|--:|--:|--:|\n";
    page.extend(tables.iter().map(Measured::summary));
    let mut last_method = "";
    for measured in tables {
        let Table { title, method, unit, .. } = &measured.table;
        let shown = if *method == last_method { "The same experiment." } else { method };
        last_method = method;
        page += &format!(
            "\n## {title}\n\n{shown}\n\n| {unit} | published | simulated | error | |\n|---|--:|--:|--:|---|\n"
        );
        page.extend(measured.rows().map(|(figure, simulated)| figure.row(simulated)));
    }
    page
}
