//! How printed text and cycles differ from a snapshot's, in words.

use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, UnifiedDiffConfig};

/// How many lines of a difference are shown.
const SHOWN_LINES: usize = 40;

pub struct LaunchCycles {
    pub kernel: String,
    pub cycles: u64,
}

pub fn of_printed_text(before: &str, after: &str) -> Option<String> {
    if before == after {
        return None;
    }
    let input = InternedInput::new(before, after);
    let printer = BasicLineDiffPrinter(&input.interner);
    let diff = Diff::compute(Algorithm::Myers, &input);
    let text = diff.unified_diff(&printer, UnifiedDiffConfig::default(), &input).to_string();
    let lines: Vec<_> = text.lines().map(str::to_owned).collect();
    Some(format!("the printed text differs (- was, + is){}", indented(&lines)))
}

/// A launch that has become faster fails too, since a stale figure would hide the next slowdown.
pub fn of_cycles(gpu: &str, before: &[u64], after: &[LaunchCycles], tolerance: f64) -> Option<String> {
    if before.len() != after.len() {
        let recorded = before.len();
        return Some(format!("the snapshot has cycles of {recorded} launches on {gpu}, but there are {}", after.len()));
    }
    let mut lines = Vec::new();
    for (number, (was, LaunchCycles { kernel, cycles })) in (1..).zip(before.iter().zip(after)) {
        let percent = 100.0 * (*cycles as f64 - *was as f64) / *was as f64;
        let way = if cycles > was { "slower" } else { "faster" };
        if percent.abs() > tolerance {
            lines.push(format!("launch {number} ({kernel}) took {was} cycles, takes {cycles} ({percent:+.2}%, {way})"));
        }
    }
    (!lines.is_empty()).then(|| format!("cycles on {gpu} differ by more than {tolerance}%{}", indented(&lines)))
}

fn indented(lines: &[String]) -> String {
    let shown: String = lines.iter().take(SHOWN_LINES).map(|line| format!("\n  {line}")).collect();
    if lines.len() > SHOWN_LINES { format!("{shown}\n  and {} more lines", lines.len() - SHOWN_LINES) } else { shown }
}
