//! Puts a verdict to the test: settings that ease a limit, and timing the launch again under them.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{Report, TimingReport, Trial};
use crate::{diagnostic::Result, gpu::Gpu};

/// The keys that make up the time of a load from DRAM, apart from the chips' own.
pub const MEMORY_LATENCY: &[&str] = &["interconnect.latency", "l2.latency", "l2.far_latency", "dram.latency"];

/// How many of the busiest units are tried alone.
const UNITS_TRIED: usize = 3;

/// `KEY=VALUE` for each of the keys that doubling or halving changes.
pub fn scaled(gpu: &Gpu, doubled: &[&str], halved: &[&str]) -> Vec<String> {
    let factors = doubled.iter().map(|key| (key, 2.0)).chain(halved.iter().map(|key| (key, 0.5)));
    let setting = |(key, factor): (&&str, f64)| {
        let entry = gpu.entries.iter().find(|entry| entry.key == *key)?;
        let (head, old) = match &entry.value {
            &toml::Value::Integer(old) => ("", old as f64),
            &toml::Value::Float(old) => ("", old),
            // A recipe that has a latency of its own ends in it.
            toml::Value::String(recipe) => {
                let (head, cycles) = recipe.split_at(recipe.rfind(' ')? + 1);
                (head, cycles.parse().ok()?)
            }
            _ => return None,
        };
        let new = if entry.is_whole { (old * factor).ceil() } else { old * factor };
        (new != old).then(|| format!("{key}={head}{new}"))
    };
    factors.filter_map(setting).collect()
}

impl TimingReport {
    /// The verdict's limit, then the others that one might suspect: their settings, and their names.
    fn suspects(&self, gpu: &Gpu, has_loads: bool) -> IndexMap<Vec<String>, String> {
        let verdict = &self.verdict;
        let named = verdict.rivals.iter().fold(verdict.limit.clone(), |names, rival| names + " + " + rival);
        let units = self.units.iter().take(UNITS_TRIED).map(|unit| (unit.relief.clone(), unit.unit.clone()));
        let latency = has_loads.then(|| (scaled(gpu, &[], MEMORY_LATENCY), "memory latency".to_owned()));
        let mut suspects = IndexMap::from([(verdict.relief.clone(), named)]);
        for (settings, name) in
            units.chain(latency).filter(|(_, name)| !verdict.limit.starts_with(name) || !verdict.rivals.is_empty())
        {
            suspects.entry(settings).or_insert(name);
        }
        suspects.retain(|settings, _| !settings.is_empty());
        suspects
    }
}

impl Report {
    /// Fills `what_if` of the launches that are shown. `time` runs all the launches again on another GPU.
    pub fn try_reliefs(
        &mut self,
        gpu: &Gpu,
        every_launch: bool,
        mut time: impl FnMut(&Gpu) -> Result<Self>,
    ) -> Result<()> {
        let shown: Vec<usize> = self.shown(every_launch).into_iter().map(|(index, _)| index).collect();
        let (description, mut timed) = (gpu.to_toml(), FxHashMap::<_, Vec<u64>>::default());
        for index in shown {
            let launch = &mut self.launches[index];
            let Some(timing) = &mut launch.timing else { continue };
            for (settings, eased) in timing.suspects(gpu, launch.metrics.global_load_requests() > 0.0) {
                if !timed.contains_key(&settings) {
                    // Doubling may take a key past its range.
                    let Ok(eased) = Gpu::parse(&gpu.name, &description, &settings) else { continue };
                    timed.insert(settings.clone(), time(&eased)?.launches.iter().map(|it| it.cycles()).collect());
                }
                timing.what_if.push(Trial { eased, cycles: timed[&settings][index], settings });
            }
            timing.what_if.sort_by_key(|trial| trial.cycles);
        }
        Ok(())
    }
}
