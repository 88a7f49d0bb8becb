//! The tables in the output of `ncu --csv` and `nvprof --csv`, among the profiler's notes and the program's own lines.
//!
//! A *long* table has a row for each metric of each launch. A *wide* one has a row of units, then a row for each launch.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord, Trim};
use indexmap::IndexMap;

/// One figure, as it was printed.
pub struct Cell {
    pub value: String,
    pub unit: String,
    pub line: usize,
}

/// One launch, or in nvprof's summaries the mean of a kernel's launches.
#[derive(Default)]
pub struct Row {
    pub kernel: String,
    /// By name, in lower case. Nsight Compute uses some names twice, with different units.
    pub cells: HashMap<String, Vec<Cell>>,
}

struct Table {
    separator: u8,
    header: StringRecord,
    kernel: usize,
    /// The column that tells a kernel's launches apart.
    launch: Option<usize>,
    shape: Shape,
}

enum Shape {
    Long { name: usize, value: usize, unit: Option<usize> },
    Wide { units: Option<StringRecord> },
}

/// What keeps a line from being read.
pub enum Fault {
    CutShort,
    /// As spreadsheets save where the decimal mark is a comma, which makes `5,952` ambiguous.
    Semicolons,
}

fn fields(line: &str, separator: u8) -> StringRecord {
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).delimiter(separator).trim(Trim::All).buffer_capacity(line.len() + 1);
    reader.from_reader(line.as_bytes()).records().next().and_then(Result::ok).unwrap_or_default()
}

/// The launches in the order in which they first appear, or the number of a line that cannot be read.
pub fn read(text: &str) -> Result<Vec<Row>, (usize, Fault)> {
    let mut rows: IndexMap<(String, String), Row> = IndexMap::new();
    let mut table = None;
    for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let mut separators = b",\t;".iter().filter(|separator| text.as_bytes().contains(separator));
        match (separators.find_map(|&separator| Table::headed_by(text, separator)), &mut table) {
            (Some(Table { separator: b';', .. }), _) => return Err((line, Fault::Semicolons)),
            (Some(headed), _) => table = Some(headed),
            _ if text.starts_with("==") => table = None,
            (None, Some(table)) if text.as_bytes().contains(&table.separator) => {
                let (record, is_whole) = (fields(text, table.separator), text.matches('"').count() % 2 == 0);
                match &mut table.shape {
                    Shape::Wide { units: units @ None } => *units = Some(record),
                    _ => table.add(&record, line, &mut rows).filter(|()| is_whole).ok_or((line, Fault::CutShort))?,
                }
            }
            (None, _) => {}
        }
    }
    Ok(rows.into_values().collect())
}

impl Table {
    fn headed_by(line: &str, separator: u8) -> Option<Self> {
        let record = fields(line, separator);
        let column = |names: &[&str]| {
            names.iter().find_map(|&name| record.iter().position(|field| field.eq_ignore_ascii_case(name)))
        };
        let kernel = column(&["Kernel Name", "Kernel", "Name"]).filter(|_| record.len() > 2)?;
        let shape = match column(&["Metric Name", "Event Name"]) {
            Some(name) => {
                Shape::Long { name, value: column(&["Metric Value", "Avg"])?, unit: column(&["Metric Unit"]) }
            }
            None => Shape::Wide { units: None },
        };
        let launch = column(&["ID", "Correlation_ID", "Start"]);
        Some(Self { separator, header: record, kernel, launch, shape })
    }

    fn add(&self, record: &StringRecord, line: usize, rows: &mut IndexMap<(String, String), Row>) -> Option<()> {
        let kernel = record.get(self.kernel)?;
        // Copies and calls are no launches, nor are the rules and totals that people add.
        if kernel.starts_with("[CUDA ") || &record[0] == "API calls" || !kernel.contains(char::is_alphabetic) {
            return Some(());
        }
        let launch = match (self.launch, &self.shape) {
            (Some(column), _) => record.get(column)?.to_owned(),
            // nvprof's trace of metrics has a row a launch, and no column for its number.
            (None, Shape::Wide { .. }) if self.kernel + 1 < self.header.len() => line.to_string(),
            (None, _) => String::new(),
        };
        let row =
            rows.entry((launch, kernel.into())).or_insert_with(|| Row { kernel: bare_name(kernel), ..Row::default() });
        let mut add = |name: &str, value: &str, unit: Option<&str>| {
            let cell = Cell { value: value.into(), unit: unit.unwrap_or_default().into(), line };
            row.cells.entry(name.to_lowercase()).or_default().push(cell);
        };
        match self.shape {
            Shape::Long { name, value, unit } => {
                add(record.get(name)?, record.get(value)?, unit.and_then(|it| record.get(it)))
            }
            Shape::Wide { ref units } => {
                for (column, name) in self.header.iter().enumerate() {
                    add(name, record.get(column)?, units.as_ref()?.get(column));
                }
            }
        }
        Some(())
    }
}

/// `void scale<float>(float*, int) [112]` is `scale<float>`.
fn bare_name(printed: &str) -> String {
    let name = printed.rsplit_once(" [").filter(|_| printed.ends_with(']')).map_or(printed, |(name, _)| name);
    let mut depth = 0;
    let parameters = name.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    let name = parameters.filter(|_| name.ends_with(')')).map_or(name, |start| &name[..start]);
    name.strip_prefix("void ").unwrap_or(name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_result_parameters_and_number() {
        let printed = ["saxpy", "void k<(int)4>(float (*)[4], int) [112]", "(anonymous namespace)::f(void)"];
        assert_eq!(printed.map(bare_name), ["saxpy", "k<(int)4>", "(anonymous namespace)::f"]);
    }
}
