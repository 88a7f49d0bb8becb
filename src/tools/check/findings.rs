//! What the checker has found, grouped by source line.

use std::collections::BTreeMap;

use crate::{
    diagnostic::Diagnostic,
    emu::{Launch, WarpView, quoted},
    isa::{Pc, address::Space},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Race,
    Unwritten,
    Convergence,
}

#[derive(Default)]
pub struct Findings {
    /// The first of each group, and the group's size.
    groups: BTreeMap<([u32; 2], Kind), (Diagnostic, u64)>,
}

impl Findings {
    pub fn add(&mut self, launch: &Launch, kind: Kind, pcs: [Pc; 2], describe: impl FnOnce() -> Diagnostic) {
        let mut lines = pcs.map(|pc| launch.kernel.code[pc as usize].origin.line);
        lines.sort_unstable();
        self.groups.entry((lines, kind)).or_insert_with(|| (describe(), 0)).1 += 1;
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let counted = |(mut diagnostic, count): (Diagnostic, u64)| {
            if count > 1 {
                diagnostic.message += &format!(" ({count} times; this is the first)");
            }
            diagnostic
        };
        self.groups.into_values().map(counted).collect()
    }
}

/// Such as "byte 8 of `tile`".
pub fn place(view: &WarpView, space: Space, address: u64) -> String {
    let holder = view.contents(space).into_iter().find(|&(_, start, bytes)| (start..start + bytes).contains(&address));
    match holder {
        Some((name, start, _)) => format!("byte {} of {}", address - start, quoted(&name)),
        None => format!("address {address:#x}"),
    }
}

pub fn thread(view: &WarpView, lane: usize) -> String {
    format!("thread {} of block {}", view.thread_position(lane), view.block_position())
}
