//! The tables in the output of `ncu --csv` and `nvprof --csv`, among the profiler's notes and the program's own lines.
//!
//! A *long* table has a row for each metric of each launch. A *wide* one has a row of units, then a row for each launch.

use csv::{ReaderBuilder, StringRecord, Trim};
use indexmap::IndexMap;

/// The columns of a wide table that say which launch a row is, or that only summarise.
const LABELS: &[&str] = &[
    "ID",
    "Process ID",
    "Process Name",
    "Host Name",
    "Kernel Name",
    "Kernel Time",
    "Context",
    "Stream",
    "Block Size",
    "Grid Size",
    "Device",
    "CC",
    "Type",
    "Kernel",
    "Name",
    "Correlation_ID",
    "Start",
    "Time(%)",
    "Time",
    "Calls",
    "Min",
    "Max",
];

/// One metric's value, as it was printed.
pub struct MetricCell {
    pub metric: String,
    pub value: String,
    pub unit: String,
    pub line: usize,
}

/// One launch, or in nvprof's summaries the mean of a kernel's launches.
pub struct ProfiledLaunch {
    pub kernel: String,
    /// By the metric's name in lower case. Nsight Compute uses some names twice, with different units.
    pub cells: IndexMap<String, Vec<MetricCell>>,
}

/// By what tells a kernel's launches apart, and the kernel.
type Launches = IndexMap<(String, String), ProfiledLaunch>;

struct Table {
    separator: u8,
    header: StringRecord,
    kernel_column: usize,
    layout: Layout,
    /// How many fields a row needs.
    width: usize,
    /// Whether its rows are not launches at all, as in nvprof's tables of API calls and of Unified Memory.
    is_ignored: bool,
    first_row: Option<StringRecord>,
    quotes_rows: bool,
}

enum Layout {
    Long { metric: usize, value: usize },
    Wide { units: StringRecord },
}

/// What keeps a line from being read.
pub enum TableError {
    CutShort {
        line: usize,
    },
    /// A spreadsheet that saves with these has read `5,000` as a fraction, and writes it back as `5`.
    Semicolons {
        line: usize,
    },
    /// The table is one that `--csv` wrote.
    Ours,
}

/// The launches, in the order in which they first appear.
pub fn read(text: &str) -> Result<Vec<ProfiledLaunch>, TableError> {
    let mut launches = Launches::new();
    let mut table: Option<Table> = None;
    let mut last_note = "";
    for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        if text.starts_with("==") {
            last_note = text;
            table = None;
        } else if let Some(mut next) = b",\t;".iter().find_map(|&separator| Table::headed_by(text, separator)) {
            if next.column(&["warp_instructions"]).is_some() {
                return Err(TableError::Ours);
            }
            if next.separator == b';' {
                return Err(TableError::Semicolons { line });
            }
            next.is_ignored = last_note.contains("API calls") || next.column(&["Avg Size"]).is_some();
            table = Some(next);
        } else if let Some(table) = table.as_mut().filter(|table| !table.is_ignored) {
            table.read_line(text, line, &mut launches)?;
        }
    }
    Ok(launches.into_values().collect())
}

fn fields(line: &str, separator: u8) -> StringRecord {
    if !line.as_bytes().contains(&separator) {
        return StringRecord::new();
    }
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).delimiter(separator).trim(Trim::All).buffer_capacity(line.len() + 1);
    reader.from_reader(line.as_bytes()).records().next().and_then(Result::ok).unwrap_or_default()
}

/// The first of `names` that the header has.
fn column(header: &StringRecord, names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| header.iter().position(|field| field.eq_ignore_ascii_case(name)))
}

impl Table {
    fn headed_by(line: &str, separator: u8) -> Option<Self> {
        let header = fields(line, separator);
        let kernel_column = column(&header, &["Kernel Name", "Kernel", "Name"]).filter(|_| header.len() > 2)?;
        let (layout, width) = match column(&header, &["Metric Name", "Event Name"]) {
            Some(metric) => {
                let value = column(&header, &["Metric Value", "Avg"])?;
                (Layout::Long { metric, value }, kernel_column.max(metric).max(value) + 1)
            }
            None => (Layout::Wide { units: StringRecord::new() }, header.len()),
        };
        let quotes_rows = false;
        Some(Self { separator, header, kernel_column, layout, width, is_ignored: false, first_row: None, quotes_rows })
    }

    fn column(&self, names: &[&str]) -> Option<usize> {
        column(&self.header, names)
    }

    fn field<'a>(&self, row: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
        row.get(self.column(names)?)
    }

    fn read_line(&mut self, text: &str, line: usize, launches: &mut Launches) -> Result<(), TableError> {
        let row = fields(text, self.separator);
        if row.len() < self.width || text.matches('"').count() % 2 == 1 {
            return if self.starts_like_a_row(text, &row) { Err(TableError::CutShort { line }) } else { Ok(()) };
        }
        match &mut self.layout {
            Layout::Wide { units } if units.is_empty() && row[self.kernel_column].is_empty() => *units = row,
            _ => {
                if self.is_launch(&row) {
                    self.add(&row, line, launches);
                }
                if self.first_row.is_none() {
                    self.quotes_rows = text.starts_with('"');
                    self.first_row = Some(row);
                }
            }
        }
        Ok(())
    }

    /// Tells a row that lacks its end from a line that the program printed.
    fn starts_like_a_row(&self, text: &str, row: &StringRecord) -> bool {
        let Some(start) = row.get(0) else { return false };
        let is_number = |field: &str| field.parse::<f64>().is_ok();
        match &self.first_row {
            None => text.starts_with('"') || is_number(start),
            Some(first) => {
                text.starts_with('"') == self.quotes_rows
                    && (start == &first[0] || is_number(start) && is_number(&first[0]))
            }
        }
    }

    /// Copies, migrations and API calls are no launches, nor are the rules and totals that people add.
    fn is_launch(&self, row: &StringRecord) -> bool {
        let kernel = &row[self.kernel_column];
        kernel.contains(char::is_alphabetic)
            && !kernel.starts_with('[')
            && self.field(row, &["Type"]).is_none_or(|kind| kind.eq_ignore_ascii_case("GPU activities"))
            && self.field(row, &["Grid X"]) != Some("")
    }

    /// What tells this launch from the same kernel's others.
    fn launch_id(&self, row: &StringRecord, line: usize) -> String {
        if let Some(id) = self.field(row, &["ID", "Correlation_ID", "Start"]) {
            return id.to_owned();
        }
        let device = self.field(row, &["Device"]);
        let first_device = self.first_row.as_ref().map_or(device, |first| self.field(first, &["Device"]));
        match self.layout {
            // nvprof's trace of metrics has a row for each launch, and no column for its number.
            Layout::Wide { .. } if device.is_some() => line.to_string(),
            // Its summaries have one for each device. That of the times names none, and goes with the first.
            _ if device != first_device => device.unwrap_or_default().to_owned(),
            _ => String::new(),
        }
    }

    fn add(&self, row: &StringRecord, line: usize, launches: &mut Launches) {
        let kernel = without_correlation_id(&row[self.kernel_column]).to_owned();
        let launch = launches.entry((self.launch_id(row, line), kernel.clone()));
        let launch = launch.or_insert_with(|| ProfiledLaunch { kernel, cells: IndexMap::new() });
        let mut add = |metric: &str, value: &str, unit: Option<&str>| {
            if !metric.is_empty() && !value.is_empty() {
                let cell =
                    MetricCell { metric: metric.into(), value: value.into(), unit: unit.unwrap_or("").into(), line };
                launch.cells.entry(metric.to_lowercase()).or_default().push(cell);
            }
        };
        match &self.layout {
            Layout::Long { metric, value } => add(&row[*metric], &row[*value], self.field(row, &["Metric Unit"])),
            Layout::Wide { units } => {
                for (column, name) in self.header.iter().enumerate() {
                    if !LABELS.iter().any(|label| label.eq_ignore_ascii_case(name)) {
                        add(name, &row[column], units.get(column));
                    }
                }
            }
        }
    }
}

/// nvprof's traces have `scale(float*) [112]`.
fn without_correlation_id(kernel: &str) -> &str {
    kernel.strip_suffix(']').and_then(|rest| rest.rsplit_once(" [")).map_or(kernel, |(name, _)| name)
}
