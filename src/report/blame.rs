//! Gathers what happened by instruction and by line, and charges each wait to its line and its cause.

use std::{cmp::Reverse, collections::BTreeMap};

use rustc_hash::FxHashMap;

use super::{Blame, Culprit, Profile, Site, Stalls, Supplier, counts::ratio, profile::SiteCounts, words::figure};
use crate::{
    isa::{Kernel, Pc},
    timing::{Cause, Level, Reason},
};

impl SiteCounts {
    fn intervals(&self) -> impl Iterator<Item = (Reason, Option<Cause>, u64)> {
        let uncaused = Reason::ALL.iter().zip(self.uncaused).map(|(&reason, cycles)| (reason, None, cycles));
        let caused = self.caused.iter().map(|&(reason, cause, cycles)| (reason, Some(cause), cycles));
        uncaused.chain(caused).filter(|&(.., cycles)| cycles > 0)
    }
}

/// Sums by reason, the greatest first.
fn sum<'a>(parts: impl Iterator<Item = (&'a str, u64)>) -> Stalls {
    let mut sums = BTreeMap::new();
    parts.for_each(|(reason, cycles)| *sums.entry(reason).or_default() += cycles);
    let mut stalls: Stalls = sums.into_iter().map(|(reason, cycles)| (reason.to_owned(), cycles)).collect();
    stalls.sort_by_key(|_, &cycles| Reverse(cycles));
    stalls
}

pub fn stalls<'a>(sites: impl IntoIterator<Item = &'a Site>) -> Stalls {
    sum(sites.into_iter().flat_map(|site| &site.stalls).map(|(reason, &cycles)| (reason.as_str(), cycles)))
}

/// A site for each instruction that ran.
pub fn instructions(profile: &Profile, kernel: &Kernel) -> Vec<Site> {
    let all = profile.sites.iter().zip(&kernel.code).enumerate();
    let ran = all.filter(|(_, (counts, _))| counts.executions > 0 || counts.intervals().next().is_some());
    ran.map(|(pc, (counts, instruction))| Site {
        pc: pc as Pc,
        line: instruction.origin.line,
        executions: counts.executions,
        warp_instructions: counts.warp_instructions,
        thread_instructions: counts.lanes,
        stalls: sum(counts.intervals().map(|(reason, _, cycles)| (reason.name(), cycles))),
        global: counts.global,
        shared: counts.shared,
    })
    .collect()
}

/// Merges the instructions that have the same key, leaving out those that have none.
pub fn group<K: Ord>(kernel: &Kernel, instructions: &[Site], key: impl Fn(&Site) -> Option<K>) -> BTreeMap<K, Site> {
    let mut groups = BTreeMap::<K, Vec<&Site>>::new();
    for site in instructions {
        if let Some(key) = key(site) {
            groups.entry(key).or_default().push(site);
        }
    }
    groups.into_iter().map(|(key, sites)| (key, merge(kernel, &sites))).collect()
}

fn merge(kernel: &Kernel, sites: &[&Site]) -> Site {
    let mut merged =
        Site { pc: sites[0].pc, line: sites[0].line, stalls: stalls(sites.iter().copied()), ..Site::default() };
    // Unrolling makes copies of an instruction, whose executions add up; lowering makes different ones, whose do not.
    let mut copies = FxHashMap::<_, u64>::default();
    for site in sites {
        *copies.entry((site.line, kernel.code[site.pc as usize].opcode)).or_default() += site.executions;
        merged.warp_instructions += site.warp_instructions;
        merged.thread_instructions += site.thread_instructions;
        merged.global += site.global;
        merged.shared += site.shared;
    }
    Site { executions: copies.into_values().max().unwrap_or(0), ..merged }
}

/// Every warp cycle, by waiting line, reason and cause; the greatest first.
pub fn waits(profile: &Profile, kernel: &Kernel, lines: &[Site]) -> Vec<Blame> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (counts, instruction) in profile.sites.iter().zip(&kernel.code) {
        for (reason, cause, cycles) in counts.intervals() {
            let cause = cause.map(|Cause { pc, level }| {
                let awaited = &kernel.code[pc as usize];
                (awaited.origin.line, awaited.opcode.name(), level)
            });
            *sums.entry((instruction.origin.line, reason, cause)).or_default() += cycles;
        }
    }
    let executions = |line| lines.binary_search_by_key(&line, |site| site.line).map_or(0, |at| lines[at].executions);
    let blame = sums.into_iter().map(|((line, reason, cause), cycles)| Blame {
        line,
        reason: reason.name().to_owned(),
        cause: cause.map(|(line, opcode, level)| Culprit { line, opcode: opcode.to_owned(), level: level.into() }),
        cycles,
        cycles_each: ratio(cycles, executions(line)),
    });
    let mut blame: Vec<_> = blame.collect();
    blame.sort_by_key(|blame| Reverse(blame.cycles));
    blame
}

impl Blame {
    /// "line 14 waits 380 cycles each time for the load at line 9, which goes to DRAM"
    pub fn sentence(&self) -> String {
        let head = format!("line {} waits {} cycles each time", self.line, figure(self.cycles_each));
        let Some(Culprit { line, opcode, level }) = &self.cause else {
            let reason = Reason::ALL.iter().find(|reason| reason.name() == self.reason);
            let meaning = reason.map_or(self.reason.as_str(), |reason| reason.meaning());
            return match meaning.strip_prefix("waiting ") {
                Some(rest) => format!("{head} {rest}"),
                None => format!("{head}, {meaning}"),
            };
        };
        let what = if opcode.starts_with("ATOM") { "atomic" } else { "load" };
        match level {
            Supplier::Pipeline => format!("{head} for the result of line {line} ({opcode})"),
            Supplier::Constant => format!("{head} for the constant load at line {line}"),
            Supplier::Shared => format!("{head} for the shared {what} at line {line}"),
            Supplier::L1 => format!("{head} for the {what} at line {line}, which hits in the L1"),
            Supplier::L2 => format!("{head} for the {what} at line {line}, which hits in the L2"),
            Supplier::Dram => format!("{head} for the {what} at line {line}, which goes to DRAM"),
        }
    }

    /// Whether the warp was held up, rather than issuing or ready to.
    pub fn is_wait(&self) -> bool {
        ![Reason::Selected, Reason::NotSelected].iter().any(|reason| reason.name() == self.reason)
    }
}

impl From<Level> for Supplier {
    fn from(level: Level) -> Self {
        match level {
            Level::Pipeline => Self::Pipeline,
            Level::Constant => Self::Constant,
            Level::Shared => Self::Shared,
            Level::L1 => Self::L1,
            Level::L2 => Self::L2,
            Level::Dram => Self::Dram,
        }
    }
}
