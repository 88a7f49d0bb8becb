//! The page's tables, in Markdown.

use crate::{Kernel, Set};

/// Each counter, and the least that its error is relative to: a little DRAM traffic is noise.
const COUNTERS: [(&str, f64); 9] = [
    ("warp_instructions", 1.0),
    ("global_load_requests", 1.0),
    ("global_load_sectors", 1.0),
    ("global_store_requests", 1.0),
    ("global_store_sectors", 1.0),
    ("shared_load_wavefronts", 1.0),
    ("shared_store_wavefronts", 1.0),
    ("dram_read_bytes", 1e5),
    ("dram_write_bytes", 1e6),
];

impl Kernel {
    fn error(&self) -> f64 {
        self.simulated.cycles / self.measured.cycles - 1.0
    }

    fn error_without(&self, overhead: f64) -> f64 {
        let own_cycles = self.measured.cycles - overhead * f64::from(self.measured.launches);
        (self.simulated.cycles - self.measured.cycles) / own_cycles
    }

    /// None where both sides are zero.
    fn counter_error(&self, name: &str, floor: f64) -> Option<f64> {
        let simulated = self.simulated.metrics[name];
        let measured = self.measured.metrics[name];
        (simulated + measured > 0.0).then(|| (simulated - measured) / measured.max(floor))
    }

    fn has_the_right_stall(&self) -> bool {
        self.simulated.leading_stall() == self.measured.leading_stall()
    }
}

fn mean_size(errors: impl Iterator<Item = f64>) -> String {
    let (sum, count) = errors.fold((0.0, 0), |(sum, count), error| (sum + error.abs(), count + 1));
    format!("{:.1}%", 100.0 * sum / f64::from(count.max(1)))
}

/// `overhead` is the measured cycles of an empty kernel.
pub fn summary(sets: &[Set], overhead: f64) -> String {
    let row = |title: &str, cell: &dyn Fn(&Set) -> String| {
        format!("| {title} | {} |\n", sets.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let mut table = row("", &|set| format!("{} ({})", set.title, set.kernels.len())) + &row("---", &|_| "---:".into());
    table += &row("**cycles, mean error**", &|set| format!("**{}**", mean_size(set.kernels.iter().map(Kernel::error))));
    table += &row("the same, without the launch overhead", &|set| {
        mean_size(set.kernels.iter().map(|kernel| kernel.error_without(overhead)))
    });
    table += &row("cycles, worst error", &|set| {
        let worst = set.kernels.iter().max_by(|a, b| a.error().abs().total_cmp(&b.error().abs()));
        worst.map(|kernel| format!("{:+.0}% (`{}`)", 100.0 * kernel.error(), kernel.name)).unwrap_or_default()
    });
    table += &row("same leading stall reason", &|set| {
        set.kernels.iter().filter(|kernel| kernel.has_the_right_stall()).count().to_string()
    });
    for (name, floor) in COUNTERS {
        let errors = |set: &Set| mean_size(set.kernels.iter().filter_map(|kernel| kernel.counter_error(name, floor)));
        table += &row(&format!("`{name}`, mean error"), &errors);
    }
    table
}

pub fn kernels(sets: &[Set]) -> String {
    let mut table = "| set | kernel | measured cycles | simulated | error | leading stall | simulated, if another |\n\
                     |---|---|---:|---:|---:|---|---|\n"
        .to_owned();
    for (set, kernel) in sets.iter().flat_map(|set| set.kernels.iter().map(move |kernel| (&set.title, kernel))) {
        let Kernel { name, measured, simulated } = kernel;
        let other = if kernel.has_the_right_stall() { "" } else { simulated.leading_stall() };
        let cycles = format!("{} | {} | {:+.1}%", measured.cycles, simulated.cycles, 100.0 * kernel.error());
        table += &format!("| {set} | `{name}` | {cycles} | {} | {other} |\n", measured.leading_stall());
    }
    table
}
