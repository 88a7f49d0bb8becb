//! One launch file's test.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
    sync::Mutex,
    time::Instant,
};

use similar::TextDiff;

use super::{
    buffer::{Contents, Record},
    file::Snapshot,
};
use crate::{
    diagnostic::{Diagnostic, ErrorKind, Result},
    emu::Controls,
    files,
    gpu::Gpu,
    host::launch::LaunchFile,
    host::simulation::{Choices, Finished, Purpose, Recording, Simulation, TimingOptions},
};

/// How far cycles may stray, in percent, unless the user or the snapshot says.
const DEFAULT_TOLERANCE: f64 = 2.0;

/// How many lines of a difference are shown.
const SHOWN_LINES: usize = 40;

pub struct Options<'a> {
    pub update: bool,
    pub requires_snapshot: bool,
    /// Built-in names or paths. With none, the GPUs that a snapshot has are timed.
    pub gpus: &'a [String],
    pub tolerance: Option<f64>,
    pub controls: Controls<'a>,
    /// Writes a snapshot.
    pub write: fn(&Path, &str) -> Result<()>,
}

pub enum Verdict {
    /// It agrees with its snapshot.
    Passed,
    /// It has no snapshot, but it ran and met its expectations.
    Unrecorded,
    /// Its snapshot was written.
    Updated,
    Failed(Vec<Diagnostic>),
    /// It could not be run.
    Refused(Vec<Diagnostic>),
}

impl Verdict {
    pub fn problems(&self) -> &[Diagnostic] {
        match self {
            Self::Failed(problems) | Self::Refused(problems) => problems,
            _ => &[],
        }
    }
}

pub struct Case {
    pub path: PathBuf,
    pub verdict: Verdict,
    pub seconds: f64,
}

impl Case {
    pub fn run(path: &Path, options: &Options) -> Self {
        let start = Instant::now();
        let verdict = judge(path, options).unwrap_or_else(|error| match error.kind() {
            ErrorKind::Faulted => Verdict::Failed(error.diagnostics),
            ErrorKind::Refused => Verdict::Refused(error.diagnostics),
        });
        Self { path: path.to_owned(), verdict, seconds: start.elapsed().as_secs_f64() }
    }
}

fn judge(path: &Path, options: &Options) -> Result<Verdict> {
    let (file, snapshot_path) = (LaunchFile::read(path)?, Snapshot::path_for(path));
    let stored = Snapshot::read(&snapshot_path)?;
    let run = Run::emulate(&file, options)?;
    let gpus = gpus_to_time(&file, stored.as_ref(), options)?;
    if options.update {
        let snapshot = run.record(stored.clone().unwrap_or_default(), gpus, options)?;
        if stored.as_ref() == Some(&snapshot) {
            return Ok(Verdict::Passed);
        }
        (options.write)(&snapshot_path, &snapshot.text())?;
        return Ok(Verdict::Updated);
    }
    let differences = match &stored {
        Some(stored) => run.differences(stored, gpus, options)?,
        None if gpus.is_empty() && !options.requires_snapshot => return Ok(Verdict::Unrecorded),
        None => vec![format!("there is no snapshot `{}`", snapshot_path.display())],
    };
    let mut problems: Vec<_> = differences.into_iter().map(Diagnostic::error).collect();
    let Some(last) = problems.last_mut() else { return Ok(Verdict::Passed) };
    last.help = Some("if this is right, record it by running again with `--update`".into());
    Ok(Verdict::Failed(problems))
}

/// By their keys in the snapshot. Recording also takes in the GPU that the launch file names.
fn gpus_to_time(file: &LaunchFile, stored: Option<&Snapshot>, options: &Options) -> Result<BTreeSet<String>> {
    let mut keys = options.gpus.iter().map(|gpu| key(gpu, Path::new(gpu), file)).collect::<Result<BTreeSet<_>, _>>()?;
    if keys.is_empty() {
        keys.extend(stored.iter().flat_map(|stored| stored.cycles.keys().cloned()));
        if let Some(named) = file.gpu.as_ref().filter(|_| options.update) {
            keys.insert(key(&named.value, &file.folder.join(&named.value), file)?);
        }
    }
    Ok(keys)
}

fn built_in(name: &str) -> Option<String> {
    Gpu::built_in_names().iter().find(|known| known.eq_ignore_ascii_case(name)).map(ToString::to_string)
}

/// A built-in name, or else the way from the launch file's folder to a description, which holds on any checkout.
fn key(name: &str, path: &Path, file: &LaunchFile) -> Result<String, Diagnostic> {
    if let Some(name) = built_in(name) {
        return Ok(name);
    }
    let resolve = |path: &Path| path.canonicalize().map_err(|error| files::cannot_read(path, error));
    let (from, to) = (resolve(&file.folder.join("."))?, resolve(path)?);
    let shared = from.components().zip(to.components()).take_while(|(from, to)| from == to).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let steps: Vec<_> = up.chain(to.components().skip(shared)).map(|step| step.as_os_str().to_string_lossy()).collect();
    Ok(format!("./{}", steps.join("/")))
}

/// What emulation leaves. It runs on one thread, so that even a kernel that depends on the order of blocks repeats.
struct Run {
    simulation: Simulation,
    finished: Finished,
    printed: String,
}

impl Run {
    fn emulate(file: &LaunchFile, options: &Options) -> Result<Self> {
        let simulation = Simulation::new(file.clone(), &Choices::default(), Purpose::Results)?;
        let printed = Mutex::new(Vec::new());
        let print = |bytes: &[u8]| printed.lock().expect("nothing panics while printing").extend_from_slice(bytes);
        let finished =
            simulation.emulate(&Controls { jobs: 1, print: &print, ..options.controls }, Recording::default())?;
        finished.check()?;
        let printed = String::from_utf8_lossy(&printed.into_inner().unwrap_or_default()).into_owned();
        Ok(Self { simulation, finished, printed })
    }

    /// Each launch's kernel and cycles.
    fn time(&self, key: &str, options: &Options) -> Result<Vec<(String, u64)>> {
        let file = &self.simulation.file;
        let gpu = built_in(key).unwrap_or_else(|| file.folder.join(key).display().to_string());
        let choices = Choices { gpu: Some(gpu), ..Choices::default() };
        let finished = Simulation::new(file.clone(), &choices, Purpose::Timing)?
            .run(&options.controls, TimingOptions::default())?;
        finished.check()?;
        let launches = finished.report.launches.into_iter();
        Ok(launches.filter_map(|launch| Some((launch.kernel, launch.timing?.cycles))).collect())
    }

    /// Calls `visit` with what the launches left in a buffer, and what was there before.
    fn with_buffer<T>(&self, name: &str, visit: impl FnOnce(Contents, &[u8]) -> T) -> Result<T> {
        let (element, bytes) = self.finished.buffers.get(name)?;
        Ok(visit(Contents { element, bytes }, &self.simulation.file.initial_bytes(name)?))
    }

    /// Keeps the cycles of GPUs that are not timed now.
    fn record(&self, mut snapshot: Snapshot, gpus: BTreeSet<String>, options: &Options) -> Result<Snapshot> {
        let names = self.simulation.file.results();
        snapshot.buffers =
            names.map(|name| Ok((name.to_owned(), self.with_buffer(name, Record::of)?))).collect::<Result<_>>()?;
        snapshot.printed.clone_from(&self.printed);
        snapshot.tolerance = options.tolerance.or(snapshot.tolerance);
        for gpu in gpus {
            let cycles = self.time(&gpu, options)?.into_iter().map(|(_, cycles)| cycles).collect();
            snapshot.cycles.insert(gpu, cycles);
        }
        Ok(snapshot)
    }

    fn differences(&self, stored: &Snapshot, gpus: BTreeSet<String>, options: &Options) -> Result<Vec<String>> {
        let file = &self.simulation.file;
        let gone = stored.buffers.keys().filter(|name| !file.results().any(|result| result == *name));
        let mut differences: Vec<_> =
            gone.map(|name| format!("buffer `{name}` is no longer in the launch file")).collect();
        for name in file.results() {
            differences.extend(match stored.buffers.get(name) {
                Some(record) => self.with_buffer(name, |left, initial| record.difference(name, left, initial))?,
                // A snapshot need not hold the module's variables.
                None if !file.buffers.contains_key(name) => None,
                None => Some(format!("buffer `{name}` is not in the snapshot")),
            });
        }
        differences.extend(printed_difference(&stored.printed, &self.printed));
        let tolerance = options.tolerance.or(stored.tolerance).unwrap_or(DEFAULT_TOLERANCE);
        for gpu in gpus {
            differences.extend(match stored.cycles.get(&gpu) {
                Some(before) => cycle_difference(&gpu, before, &self.time(&gpu, options)?, tolerance),
                None => Some(format!("the snapshot has no cycles for {gpu}")),
            });
        }
        Ok(differences)
    }
}

fn printed_difference(before: &str, after: &str) -> Option<String> {
    (before != after).then(|| {
        let timeout = std::time::Duration::from_secs(1);
        let diff = TextDiff::configure().timeout(timeout).diff_lines(before, after).unified_diff().to_string();
        let lines: Vec<_> = diff.lines().collect();
        format!("the printed text differs (- was, + is){}", listing(&lines))
    })
}

/// A launch that has become faster fails too, since a stale figure would hide the next slowdown.
fn cycle_difference(gpu: &str, before: &[u64], after: &[(String, u64)], tolerance: f64) -> Option<String> {
    if before.len() != after.len() {
        return Some(format!(
            "the snapshot has cycles of {} launches on {gpu}, but there are {}",
            before.len(),
            after.len()
        ));
    }
    let strayed = (1..).zip(before.iter().zip(after)).filter_map(|(number, (&was, (kernel, is)))| {
        let percent = 100.0 * (*is as f64 - was as f64) / was as f64;
        let verdict = if *is > was { "slower" } else { "faster" };
        (percent.abs() > tolerance)
            .then(|| format!("launch {number} ({kernel}) took {was} cycles, takes {is} ({percent:+.2}%, {verdict})"))
    });
    let lines: Vec<_> = strayed.collect();
    (!lines.is_empty()).then(|| format!("cycles on {gpu} differ by more than {tolerance}%{}", listing(&lines)))
}

fn listing(lines: &[impl AsRef<str>]) -> String {
    let shown: String = lines.iter().take(SHOWN_LINES).map(|line| format!("\n  {}", line.as_ref())).collect();
    if lines.len() > SHOWN_LINES { format!("{shown}\n  and {} more lines", lines.len() - SHOWN_LINES) } else { shown }
}
