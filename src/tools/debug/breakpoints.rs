//! Breakpoints on lines, conditions and writes.

use std::{collections::BTreeMap, ops::Range};

use super::{condition::Condition, inspect::one_lane, names};
use crate::{
    diagnostic::Diagnostic,
    emu::{Launch, WarpView},
    isa::{Effect, Instruction, Opcode, Pc, address::Space},
    trace::{LaneMask, Steps},
};

enum Trigger {
    /// Before the instructions of a place, as it was written.
    At(String, Option<Condition>),
    /// After any instruction that makes the condition hold in a lane.
    When(Condition),
    /// After a write to these generic addresses.
    Write(String, Range<u64>),
}

#[derive(Default)]
pub struct Breakpoints {
    triggers: BTreeMap<usize, Trigger>,
    last_number: usize,
    /// The `At` breakpoints, in the launch that is running.
    at: BTreeMap<Pc, Vec<usize>>,
}

/// A breakpoint that has been hit, and by which lanes.
pub type Hit = (String, LaneMask);

impl Breakpoints {
    pub fn add_line(
        &mut self,
        view: &WarpView,
        place: &str,
        condition: Option<Condition>,
    ) -> Result<String, Diagnostic> {
        let launch = view.launch();
        if let Some(condition) = condition.as_ref().filter(|_| place.is_empty() || !pcs_at(&launch, place).is_empty()) {
            condition.check(view)?;
        }
        let is_anywhere = |kernel| !pcs_at(&Launch { kernel, ..launch }, place).is_empty();
        match condition {
            Some(condition) if place.is_empty() => Ok(self.add(Trigger::When(condition))),
            condition if launch.program.kernels.iter().any(is_anywhere) => {
                Ok(self.add(Trigger::At(place.into(), condition)))
            }
            _ => {
                let unknown = Diagnostic::error(format!("there is no instruction at `{place}`"));
                Err(unknown.suggest(place, launch.kernel.labels.iter().map(|(label, _)| label)))
            }
        }
    }

    pub fn add_watch(&mut self, view: &WarpView, what: &str) -> Result<String, Diagnostic> {
        let place = names::place(view, what, one_lane(view, None))?;
        let start = place.address.wrapping_add(place.space.window());
        Ok(self.add(Trigger::Write(what.into(), start..start.saturating_add(place.bytes))))
    }

    fn add(&mut self, trigger: Trigger) -> String {
        self.last_number += 1;
        let text = describe(self.last_number, &trigger) + "\n";
        self.triggers.insert(self.last_number, trigger);
        text
    }

    pub fn delete(&mut self, number: Option<usize>) -> Result<String, Diagnostic> {
        match number {
            Some(number) => drop(
                self.triggers
                    .remove(&number)
                    .ok_or_else(|| Diagnostic::error(format!("there is no breakpoint {number}")))?,
            ),
            None => self.triggers.clear(),
        }
        Ok(String::new())
    }

    pub fn list(&self) -> String {
        let all: String = self.triggers.iter().map(|(&number, trigger)| describe(number, trigger) + "\n").collect();
        if all.is_empty() { "No breakpoints\n".into() } else { all }
    }

    /// Finds the breakpoints' instructions in a launch's kernel.
    pub fn place(&mut self, launch: &Launch) {
        self.at.clear();
        for (&number, trigger) in &self.triggers {
            if let Trigger::At(place, _) = trigger {
                pcs_at(launch, place).into_iter().for_each(|pc| self.at.entry(pc).or_default().push(number));
            }
        }
    }

    pub fn is_at(&self, pc: Pc) -> bool {
        self.at.contains_key(&pc)
    }

    /// Whether the warp must be looked at right after this instruction.
    pub fn is_after(&self, instruction: &Instruction) -> bool {
        self.triggers.values().any(|trigger| match trigger {
            Trigger::At(..) => false,
            Trigger::When(_) => true,
            Trigger::Write(..) => writes(instruction),
        })
    }

    pub fn hit_before(&self, view: &WarpView) -> Option<Hit> {
        self.at.get(&view.pc())?.iter().find_map(|&number| {
            let trigger @ Trigger::At(_, condition) = &self.triggers[&number] else { return None };
            let lanes = condition.as_ref().map_or(view.active(), |condition| condition.lanes(view));
            (lanes != 0).then(|| (describe(number, trigger), lanes))
        })
    }

    /// For each breakpoint, the lanes in which its free-standing condition holds.
    pub fn conditions(&self, view: &WarpView) -> Vec<LaneMask> {
        let lanes = |trigger: &Trigger| if let Trigger::When(condition) = trigger { condition.lanes(view) } else { 0 };
        self.triggers.values().map(lanes).collect()
    }

    /// After one instruction, before which the lanes `before` were as [`Self::conditions`] gave them.
    pub fn hit_after(&self, view: &WarpView, steps: &Steps, before: &[LaneMask]) -> Option<Hit> {
        let step = steps.steps.first()?;
        let instruction = &view.launch().kernel.code[step.pc as usize];
        self.triggers.iter().zip(before).find_map(|((&number, trigger), held)| {
            let lanes = match trigger {
                Trigger::When(condition) => condition.lanes(view) & step.active & !held,
                Trigger::Write(_, watched) if writes(instruction) => writers(view, instruction, steps, watched),
                _ => 0,
            };
            (lanes != 0).then(|| (format!("{}, by line {}", describe(number, trigger), instruction.origin.line), lanes))
        })
    }
}

fn describe(number: usize, trigger: &Trigger) -> String {
    match trigger {
        Trigger::At(place, condition) => {
            let line = if place.parse::<u32>().is_ok() { "line " } else { "" };
            let condition = condition.as_ref().map(|condition| format!(" if {condition}")).unwrap_or_default();
            format!("Breakpoint {number} at {line}{place}{condition}")
        }
        Trigger::When(condition) => format!("Breakpoint {number} when {condition}"),
        Trigger::Write(what, _) => format!("Watchpoint {number} on a write to {what}"),
    }
}

fn writes(instruction: &Instruction) -> bool {
    matches!(instruction.opcode.effect(), Effect::Store | Effect::Atomic)
}

fn writers(view: &WarpView, instruction: &Instruction, steps: &Steps, watched: &Range<u64>) -> LaneMask {
    let bytes = if instruction.opcode == Opcode::Stsm { 16 } else { instruction.ty().bytes() };
    let written = steps.accesses(&steps.steps[0]).filter(|&(lane, address)| {
        let start = match instruction.opcode {
            Opcode::Ldgsts => Space::Shared.window() + u64::from(view.word(instruction.sources[0].value, 0, lane)),
            _ => instruction.space().map_or(0, Space::window) + address,
        };
        start < watched.end && watched.start < start + u64::from(bytes)
    });
    written.fold(0, |lanes, (lane, _)| lanes | 1 << lane)
}

/// Whether the assembler added an instruction that is no place in the source: reconvergence, or a function's loading of
/// its arguments.
pub fn is_scaffolding(launch: &Launch, pc: Pc) -> bool {
    let (instruction, kernel) = (&launch.kernel.code[pc as usize], launch.kernel);
    let text = launch.program.source.text.get(instruction.origin.span.range());
    matches!(instruction.opcode, Opcode::Bssy | Opcode::Bsync)
        || instruction.opcode == Opcode::Ldl && text == Some(&kernel.routines[kernel.routine_at(pc)].name)
}

fn pcs_at(launch: &Launch, place: &str) -> Vec<Pc> {
    let past_scaffolding = |pc| (pc..launch.kernel.code.len() as Pc).find(|&pc| !is_scaffolding(launch, pc));
    first_pcs(launch, place).into_iter().filter_map(past_scaffolding).collect()
}

/// The first instructions of `LINE` (or of the next line that has any), `LABEL`, `FUNCTION` or `FILE:LINE`.
fn first_pcs(launch: &Launch, place: &str) -> Vec<Pc> {
    let (program, kernel) = (launch.program, launch.kernel);
    let (file, line) = place.rsplit_once(':').unwrap_or(("", place));
    let Ok(line) = line.parse::<u32>() else {
        let routines = kernel.routines.iter().map(|routine| (&routine.name, routine.start));
        let named = kernel.labels.iter().map(|(label, pc)| (label, *pc)).chain(routines);
        return named.filter(|(name, _)| *name == place).map(|(_, pc)| pc).collect();
    };
    let line_of = |instruction: &Instruction| match instruction.origin.location {
        _ if program.source.name.ends_with(file) => Some(instruction.origin.line),
        location => {
            location.filter(|at| program.files.get(&at.file).is_some_and(|name| name.ends_with(file))).map(|at| at.line)
        }
    };
    let lines = program.kernels.iter().flat_map(|kernel| &kernel.code).filter_map(line_of);
    let Some(line) = lines.filter(|&other| other >= line).min() else { return Vec::new() };
    let is_there = |pc: usize| line_of(&kernel.code[pc]) == Some(line);
    (0..kernel.code.len()).filter(|&pc| is_there(pc) && (pc == 0 || !is_there(pc - 1))).map(|pc| pc as Pc).collect()
}
