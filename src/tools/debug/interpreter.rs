//! Carries out commands on one launch.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{
    command::{DebugCommand, Focus, HELP, Topic},
    evaluate::{check_names, evaluate, number},
    expression::CExpression,
    inspect::Inspector,
    scalar::PrintFormat,
    target::{Motion, Stop, Target},
    value::ObjectLocation,
};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    emu::{ResidentWarp, numbered},
    isa::address::Space,
    trace::lanes_of,
};

/// Where commands come from and answers go.
pub trait Console {
    /// The next line, or none at the end of the input.
    fn read(&mut self) -> Result<Option<String>>;

    fn write(&mut self, text: &str) -> Result<()>;

    /// Tells of a command that failed, or of a kernel's fault. An error from here ends the debugger, as a script's does.
    fn report(&mut self, error: Error) -> Result<()>;
}

/// The expressions that are printed at every stop, by their numbers.
pub type Displays = BTreeMap<usize, (CExpression, PrintFormat)>;

pub struct Interpreter<'a> {
    pub target: Target<'a>,
    pub console: &'a mut dyn Console,
    pub displays: &'a mut Displays,
    pub interrupted: &'a AtomicBool,
    /// Of the chosen frame, counted from the innermost.
    pub depth: usize,
    pub has_faulted: bool,
    pub has_finished: bool,
}

impl Interpreter<'_> {
    pub fn execute(&mut self, command: DebugCommand) -> Result<()> {
        let text = self.answer(command)?;
        self.console.write(&text)
    }

    fn inspector(&self) -> Inspector<'_> {
        let Target { source, lane, .. } = self.target;
        Inspector { source, warp: self.target.warp(), lane, depth: self.depth }
    }

    fn answer(&mut self, command: DebugCommand) -> Result<String> {
        let Target { source, lane, focus, .. } = self.target;
        let inspector = Inspector { source, warp: self.target.session.view(focus), lane, depth: self.depth };
        Ok(match command {
            DebugCommand::Move(motion, count) => self.resume(motion, count)?,
            DebugCommand::Break { place, condition, is_temporary } => {
                self.target.breakpoints.add(&inspector.scope(), &place, condition, is_temporary)?
            }
            DebugCommand::Watch(expression) => self.target.breakpoints.watch(&inspector.scope(), expression)?,
            DebugCommand::Delete(number) => self.target.breakpoints.delete(number).map(|()| String::new())?,
            DebugCommand::Focus(choices) => self.choose(&choices)?,
            DebugCommand::Print(expression, format) => inspector.print(&expression, format)?,
            DebugCommand::Display(expression, format) => {
                check_names(&inspector.scope(), &expression.root)?;
                let number = self.displays.keys().last().map_or(1, |last| last + 1);
                let shown = inspector.print(&expression, format).unwrap_or_else(|_| format!("{expression} = ?\n"));
                self.displays.insert(number, (expression, format));
                format!("{number}: {shown}")
            }
            DebugCommand::Undisplay(number) => {
                self.displays.retain(|&other, _| number.is_some_and(|number| number != other));
                String::new()
            }
            DebugCommand::Assign { target, value } => self.assign(&target, &value).map(|()| String::new())?,
            DebugCommand::Language(language) => {
                self.target.source.language = language;
                self.choose_frame(0)?
            }
            DebugCommand::Examine { space, start, count, format } => inspector.examine(space, &start, count, format)?,
            DebugCommand::Info(Topic::Breakpoints) => self.target.breakpoints.list(),
            DebugCommand::Info(Topic::Registers) => inspector.registers()?,
            DebugCommand::Info(Topic::Locals) => inspector.variables(false)?,
            DebugCommand::Info(Topic::Arguments) => inspector.variables(true)?,
            DebugCommand::Info(Topic::Divergence) => inspector.divergence(),
            DebugCommand::Info(Topic::Warps) => {
                let view = |warp| self.target.session.view(ResidentWarp { warp, ..focus });
                (0..self.target.warp_count())
                    .map(|warp| Inspector { warp: view(warp), ..inspector }.summary(warp))
                    .collect()
            }
            DebugCommand::Backtrace => inspector.backtrace(),
            DebugCommand::Frame(depth) => self.choose_frame(depth.unwrap_or(self.depth))?,
            DebugCommand::Up(frames) => self.choose_frame(self.depth.wrapping_add_signed(frames))?,
            DebugCommand::List(place) => inspector.list(&place)?,
            DebugCommand::Help => HELP.to_owned(),
            DebugCommand::Quit => String::new(),
        })
    }

    fn choose_frame(&mut self, depth: usize) -> Result<String> {
        let count = self.target.source.frames(&self.target.warp()).len();
        if depth >= count {
            return Err(Diagnostic::error(format!("this warp has frames 0 to {}", count - 1)).into());
        }
        self.depth = depth;
        Ok(self.inspector().position(self.target.focus.warp))
    }

    fn choose(&mut self, choices: &[Focus]) -> Result<String> {
        let is_same_warp = matches!(choices, [Focus::Lane(_)]);
        if !is_same_warp {
            self.depth = 0;
        }
        for choice in choices {
            match choice {
                Focus::Block(position) => self.target.choose_block(position)?,
                Focus::Thread(position) => self.target.choose_thread(position)?,
                Focus::Warp(warp) => self.target.choose_warp(*warp)?,
                Focus::Lane(lane) => self.target.choose_lane(*lane)?,
            }
        }
        let position = if is_same_warp { String::new() } else { self.inspector().position(self.target.focus.warp) };
        Ok(match self.target.lane {
            Some(lane) => format!("{position}Lane {lane}, thread {}\n", self.target.warp().thread_position(lane)),
            None if is_same_warp => "All lanes\n".to_owned(),
            None => position,
        })
    }

    fn resume(&mut self, motion: Motion, count: u32) -> Result<String> {
        if self.has_faulted {
            return Err(Diagnostic::error("the kernel cannot go on; look at its state, or `quit`").into());
        }
        if motion == Motion::Finish && self.target.source.frames(&self.target.warp()).len() == 1 {
            return Err(Diagnostic::error("this is the kernel itself, not a function that it called").into());
        }
        self.depth = 0;
        self.interrupted.store(false, Relaxed);
        let mut text = match self.target.resume(motion, count) {
            Ok(Stop::Finished) => {
                self.has_finished = true;
                return Ok(String::new());
            }
            Ok(Stop::Arrived) => String::new(),
            Ok(Stop::Hit(hit)) => {
                self.target.follow(hit.lanes);
                let warp = self.target.session.view(self.target.focus);
                self.target.breakpoints.report(&hit, self.target.source, warp, &numbered("lane", hit.lanes))
            }
            Err(_) if self.interrupted.swap(false, Relaxed) => "Interrupted\n".to_owned(),
            Err(fault) => {
                self.has_faulted = true;
                self.target.lane = self.target.warp().faulting_lane().or(self.target.lane);
                self.console.report(fault)?;
                String::new()
            }
        };
        let inspector = self.inspector();
        text += &inspector.position(self.target.focus.warp);
        if inspector.warp.live() == 0 {
            return Ok(text);
        }
        if motion == Motion::Instruction {
            text += &inspector.instruction();
        }
        // As in gdb, what is out of scope is left out.
        for (number, (expression, format)) in self.displays.iter() {
            if let Ok(shown) = inspector.print(expression, *format) {
                text += &format!("{number}: {shown}");
            }
        }
        Ok(text)
    }

    /// Every lane's value is computed before any is written.
    fn assign(&mut self, target: &CExpression, value: &CExpression) -> Result<(), Diagnostic> {
        let inspector = self.inspector();
        let mut writes = Vec::new();
        for lane in lanes_of(inspector.lane.map_or(inspector.warp.active(), |lane| 1 << lane)) {
            let scope = inspector.scope_of(lane);
            let object = evaluate(&scope, &target.root)?;
            let old = scope.thread.read(&object)?;
            writes.push((lane, object.place, number(&scope, &value.root)?.convert(old.ty)));
        }
        let Target { session, focus, .. } = &mut self.target;
        for (lane, place, value) in writes {
            match place {
                ObjectLocation::Register(register) => {
                    // A narrow value is kept extended by its sign.
                    let bits = if value.ty.is_signed() { value.integer() as u128 } else { value.bits };
                    session.set_register(*focus, register, lane, bits);
                }
                ObjectLocation::Memory { space: space @ (Space::Global | Space::Shared | Space::Local), address } => {
                    let bytes = &value.bits.to_le_bytes()[..value.ty.bytes() as usize];
                    let missing = || Diagnostic::error(format!("there is no {} memory at {address:#x}", space.name()));
                    session.store(*focus, space, address, lane, bytes).ok_or_else(missing)?;
                }
                ObjectLocation::Memory { space, .. } => {
                    return Err(Diagnostic::error(format!(
                        "`{target}` is in {} memory, which is read-only",
                        space.name()
                    )));
                }
                ObjectLocation::Temporary(_) => {
                    return Err(Diagnostic::error(format!("`{target}` cannot be assigned to")));
                }
            }
        }
        Ok(())
    }
}
