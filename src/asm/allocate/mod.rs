//! Register allocation: a linear scan over live ranges with holes, in rounds until nothing more is spilled.
//!
//! Predicates go first, since those that do not fit are kept in registers; registers that do not fit are kept in the
//! routine's frame in local memory.

mod calls;
pub mod groups;
mod scan;
mod spill;

use groups::Groups;
use scan::Outcome;

use super::{
    analysis::{LiveRanges, Loops},
    cfg::{Cfg, Form, words::Class},
    pipeline::Context,
};
use crate::isa::Reg;

/// As on NVIDIA's GPUs since Fermi.
pub const PREDICATES: u32 = 7;

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let loops = Loops::new(cfg);
    let mut ranges = LiveRanges::new(cfg);
    let predicates = assign(cfg, &loops, &mut ranges, Class::Predicate, PREDICATES);
    let registers = assign(cfg, &loops, &mut ranges, Class::Register, context.register_limit);
    let saved = calls::live_across(cfg, &ranges, &registers);

    let place = |class| if class == Class::Register { &registers } else { &predicates };
    cfg.rename(|reg, class| Reg::new(place(class)[reg.index as usize].expect("every word has a place"), reg.words));
    calls::save(cfg, &saved);
    cfg.drop_idle_copies();
    let count = |class| place(class).iter().flatten().max().map_or(0, |last| last + 1);
    cfg.form = Form::Physical { registers: count(Class::Register), predicates: count(Class::Predicate) };
    cfg.frame_bytes = cfg.frame_bytes.next_multiple_of(16);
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
            let crosses = |group: Reg| calls::crossed(&calls, ranges, group.index as usize).next().is_some();
            spilled.extend(candidates.extract_if(.., |it| crosses(it.group)).map(|it| it.group));
        }
        match scan::scan(&candidates, ranges, limit, cfg.words) {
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
