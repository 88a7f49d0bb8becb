//! Register allocation: a linear scan over live ranges with holes, in rounds until nothing more is spilled.
//!
//! Predicates go first, since those that do not fit are kept in registers; registers that do not fit are kept in the
//! routine's frame in local memory.

pub mod calls;
mod scan;
pub mod spill;
mod unread;

use std::cmp::Reverse;

use scan::Outcome;

use super::{
    analysis::{Groups, LiveRanges, Loops},
    cfg::{Cfg, Form, words::Class},
    pipeline::Context,
};
use crate::isa::Reg;

/// As on NVIDIA's GPUs since Fermi.
pub const PREDICATES: u32 = 7;
/// How many unread results of loads may hold registers at once. These are tried in turn.
const UNREAD_WORDS: [usize; 4] = [16, 8, 4, 2];

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let loops = Loops::new(cfg);
    let mut ranges = LiveRanges::new(cfg);
    let predicates = assign(cfg, &loops, &mut ranges, Class::Predicate, PREDICATES);
    let compiler = &context.gpu.compiler;
    let mut registers = assign(cfg, &loops, &mut ranges, Class::Register, context.register_limit);
    if count(&registers) + compiler.reserved_registers > compiler.register_target && cfg.is_short() {
        registers = tightest(cfg, &loops, &ranges, count(&registers)).unwrap_or(registers);
    }
    let budget = context.register_budget(count(&registers));
    let mut held = UNREAD_WORDS.into_iter().map_while(|most| unread::held_ranges(cfg, &ranges, most));
    if let Some(roomier) = held.find_map(|held| tightest(cfg, &loops, &held, budget)) {
        registers = roomier;
    }
    let Some(saved) = calls::live_across(cfg, &ranges, &registers, context) else { return };

    let place = |class| if class == Class::Register { &registers } else { &predicates };
    cfg.rename(|reg, class| Reg::new(place(class)[reg.index as usize].expect("every word has a place"), reg.words));
    calls::save(cfg, &saved);
    cfg.drop_idle_copies();
    cfg.form = Form::Physical { registers: count(&registers), predicates: count(&predicates) };
    cfg.frame_bytes = cfg.frame_bytes.next_multiple_of(16);
}

/// The registers that the code as it stands would get, if it would spill nothing.
pub fn registers_needed(cfg: &Cfg, limit: u32) -> Option<u32> {
    tightest(cfg, &Loops::new(cfg), &LiveRanges::new(cfg), limit).map(|places| count(&places))
}

fn count(places: &[Option<u32>]) -> u32 {
    places.iter().flatten().max().map_or(0, |last| last + 1)
}

/// The best of three orders of placing registers. Single words that are placed early can leave gaps that no pair fits.
fn tightest(cfg: &Cfg, loops: &Loops, ranges: &LiveRanges, limit: u32) -> Option<Vec<Option<u32>>> {
    let mut candidates = scan::candidates(cfg, loops, ranges, &Groups::new(cfg), Class::Register, cfg.words);
    type Priority = fn(&scan::Candidate) -> (u8, u32);
    // As they start; the widest first; the widest and, of those, the longest lived first.
    let priorities: [Priority; 3] = [|_| (0, 0), |it| (it.group.words, 0), |it| (it.group.words, it.points)];
    let placings = priorities.into_iter().filter_map(|priority| {
        candidates.sort_by_key(|it| Reverse(priority(it)));
        match scan::scan(cfg, &candidates, ranges, limit) {
            Outcome::Placed(places) => Some(places),
            _ => None,
        }
    });
    placings.min_by_key(|places| count(places))
}

/// The place of each word of the class. It passes `limit` only if one instruction needs more than that.
fn assign(cfg: &mut Cfg, loops: &Loops, ranges: &mut LiveRanges, class: Class, mut limit: u32) -> Vec<Option<u32>> {
    let first_temporary = cfg.words;
    loop {
        let groups = Groups::new(cfg);
        let mut candidates = scan::candidates(cfg, loops, ranges, &groups, class, first_temporary);
        let mut spilled = Vec::new();
        if class == Class::Predicate {
            let calls = calls::points(cfg, ranges);
            let crosses =
                |group: Reg| calls::crossed(&calls, ranges, group.index as usize).any(|calls| !calls.is_empty());
            spilled.extend(candidates.extract_if(.., |it| crosses(it.group)).map(|it| it.group));
        }
        match scan::scan(cfg, &candidates, ranges, limit) {
            Outcome::Placed(places) if spilled.is_empty() => return places,
            Outcome::Placed(_) => {}
            Outcome::Spill(more) => spilled.extend(more),
            Outcome::TooFew => {
                limit += 1;
                continue;
            }
        }
        spill::spill(cfg, ranges, &spilled, class);
        *ranges = LiveRanges::new(cfg);
    }
}
