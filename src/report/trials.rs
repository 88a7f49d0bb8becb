//! Tests a verdict and its advice by timing the launches again: on a GPU with one limit relaxed, or with a flag added.

use rustc_hash::FxHashMap;

use super::{
    counts::ratio,
    model::{LaunchReport, Report, Trial, Verdict},
    verdict::{FULL, Facts, Flag, Limit, Tip, alone, tips, verdict},
    words::percent,
};
use crate::{diagnostic::Result, gpu::Gpu, isa::Program};

/// The most work, in simulated warp instructions, that trials may take unasked.
const BUDGET: u64 = 1_000_000;
/// What it costs to set a launch up, and to assemble an instruction, in the same unit.
const LAUNCH_WORK: u64 = 20_000;
const ASSEMBLY_WORK: u64 = 100;
/// A flag is advised if it saves this much of the time.
const WORTHWHILE: f64 = 0.05;

/// What a trial changes.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Gpu(&'a Gpu),
    Flag(Flag),
}

#[derive(Clone, Copy, Default)]
pub struct TrialOptions {
    /// Runs every trial whatever it costs, and lists them in the report.
    pub what_if: bool,
    pub every_launch: bool,
    /// Whether the source is at hand, so that flags can be tried.
    pub can_assemble: bool,
    /// Of the buffers, which each trial fills anew.
    pub buffer_bytes: u64,
}

/// Runs all the launches again with a change, each for at most the given cycles.
///
/// Gives their cycles, or `None` if they no longer run to their end.
pub type Rerun<'a> = dyn FnMut(Change, u64) -> Result<Option<Vec<u64>>> + 'a;

/// Tests the verdicts of the launches that the report shows, and corrects what the trials refute.
pub fn run_trials(
    report: &mut Report,
    gpu: &Gpu,
    program: &Program,
    options: TrialOptions,
    rerun: &mut Rerun,
) -> Result<()> {
    let code: usize = program.kernels.iter().map(|kernel| kernel.code.len()).sum();
    let work = report.launches.iter().map(work).sum::<u64>() + ASSEMBLY_WORK * code as u64 + options.buffer_bytes / 100;
    let mut trials = Trials {
        gpu,
        options,
        rerun,
        affordable: if options.what_if { usize::MAX } else { (BUDGET / work.max(1)) as usize },
        // A kernel that spins may never end under another timing.
        max_cycles: 4 * report.launches.iter().map(LaunchReport::cycles).max().unwrap_or(0),
        total_cycles: report.launches.iter().map(LaunchReport::cycles).sum(),
        on_gpu: FxHashMap::default(),
        with_flag: FxHashMap::default(),
    };
    let shown: Vec<usize> = report.shown(options.every_launch).into_iter().map(|(index, _)| index).collect();
    for index in shown {
        let launch = &report.launches[index];
        let kernel = program.kernels.iter().find(|kernel| kernel.name == launch.kernel);
        let Some((kernel, timing)) = kernel.zip(launch.timing.as_ref()) else { continue };
        let (verdict, what_if) = trials.test(&Facts { gpu, kernel, launch, timing }, index)?;
        if let Some(timing) = &mut report.launches[index].timing {
            timing.verdict = verdict;
            timing.what_if = if options.what_if { what_if } else { Vec::new() };
        }
    }
    Ok(())
}

/// About what a launch costs to simulate, in warp instructions.
fn work(launch: &LaunchReport) -> u64 {
    let metrics = &launch.metrics;
    LAUNCH_WORK + (metrics.warp_instructions() + metrics.l2_read_sectors() + metrics.l2_write_sectors()) as u64
}

struct Trials<'a, 'r> {
    gpu: &'a Gpu,
    options: TrialOptions,
    rerun: &'a mut Rerun<'r>,
    /// How many more runs the budget allows.
    affordable: usize,
    max_cycles: u64,
    total_cycles: u64,
    /// The results so far, by the overrides and by the flag.
    on_gpu: FxHashMap<Vec<String>, Option<Vec<u64>>>,
    with_flag: FxHashMap<Flag, Option<Vec<u64>>>,
}

impl Trials<'_, '_> {
    fn test(&mut self, facts: &Facts, index: usize) -> Result<(Verdict, Vec<Trial>)> {
        let mut limit = Limit::of(facts);
        let mut suspects = Limit::suspects(facts);
        // Doubling a resource's rate saves at most half of its busy time.
        suspects.retain(|it| self.options.what_if || it.utilisation().is_none_or(|it| it.busiest > 4.0 * WORTHWHILE));
        let is_in_doubt = limit != Limit::LaunchOverhead && facts.busiest().busiest < FULL;
        // The verdict's own trial, one for each suspect, and one left over for a flag.
        let is_affordable = self.affordable >= suspects.len() + 2;
        let mut what_if = Vec::new();
        if self.options.what_if || is_in_doubt && is_affordable {
            limit = self.test_limit(facts, index, limit, suspects, &mut what_if)?;
        }
        let mut advice = Vec::new();
        for tip in tips(facts, limit) {
            advice.extend(self.test_tip(facts, index, tip)?);
        }
        what_if.sort_by_key(|trial| trial.cycles);
        Ok((verdict(facts, limit, advice), what_if))
    }

    /// Gives the limit, or the suspect whose trial gains clearly more.
    fn test_limit(
        &mut self,
        facts: &Facts,
        index: usize,
        limit: Limit,
        suspects: Vec<Limit>,
        what_if: &mut Vec<Trial>,
    ) -> Result<Limit> {
        let mut gain = |trials: &mut Self, (relaxed, overrides): (String, Vec<String>)| -> Result<f64> {
            let Some(cycles) = trials.on_gpu(&overrides)?.map(|cycles| cycles[index]) else { return Ok(0.0) };
            if what_if.iter().all(|trial| trial.overrides != overrides && trial.relaxed != relaxed) {
                what_if.push(Trial { relaxed, overrides, cycles });
            }
            Ok(saving(facts, cycles))
        };
        let own_gain = gain(self, together(facts, limit))?;
        let mut best = (limit, 1.25 * own_gain + 0.02);
        for suspect in suspects.into_iter().filter(|&it| it != limit || !limit.rivals(facts).is_empty()) {
            let gained = gain(self, alone(facts, suspect))?;
            if gained > best.1 {
                best = (suspect, gained);
            }
        }
        gain(self, together(facts, best.0))?;
        Ok(best.0)
    }

    /// Names a tip's flag if that helps, and drops the tip if it does not. A tip that cannot be tried stays as it is.
    fn test_tip(&mut self, facts: &Facts, index: usize, mut tip: Tip) -> Result<Option<Tip>> {
        let Some(flag) = tip.flag.filter(|_| self.options.can_assemble) else { return Ok(Some(tip)) };
        if !self.with_flag.contains_key(&flag) {
            if self.affordable == 0 {
                return Ok(Some(tip));
            }
            let cycles = self.run(Change::Flag(flag))?;
            self.with_flag.insert(flag, cycles);
        }
        // A flag applies to the other launches too.
        let cycles = self.with_flag[&flag].as_ref().filter(|cycles| cycles.iter().sum::<u64>() < self.total_cycles);
        let saved = cycles.map_or(0.0, |cycles| saving(facts, cycles[index]));
        tip.text += &format!("; `{flag}` saves {} of the time", percent(saved));
        Ok((saved >= WORTHWHILE).then_some(tip))
    }

    fn on_gpu(&mut self, overrides: &[String]) -> Result<Option<&Vec<u64>>> {
        if !overrides.is_empty() && !self.on_gpu.contains_key(overrides) {
            // Scaling may take a key out of its range.
            let cycles = match Gpu::parse(&self.gpu.name, &self.gpu.to_toml(), overrides) {
                Ok(gpu) => self.run(Change::Gpu(&gpu))?,
                Err(_) => None,
            };
            self.on_gpu.insert(overrides.to_vec(), cycles);
        }
        Ok(self.on_gpu.get(overrides).and_then(Option::as_ref))
    }

    fn run(&mut self, change: Change) -> Result<Option<Vec<u64>>> {
        self.affordable = self.affordable.saturating_sub(1);
        (self.rerun)(change, self.max_cycles)
    }
}

/// The name and the overrides of the trial that relaxes a limit with its rivals.
fn together(facts: &Facts, limit: Limit) -> (String, Vec<String>) {
    let Verdict { rivals, overrides, .. } = verdict(facts, limit, Vec::new());
    (rivals.iter().fold(alone(facts, limit).0, |names, rival| names + " + " + rival), overrides)
}

fn saving(facts: &Facts, cycles: u64) -> f64 {
    1.0 - ratio(cycles, facts.timing.cycles)
}
