//! A debugger for kernels, with gdb's habits.

mod breakpoints;
mod command;
mod dwarf;
mod evaluate;
mod expression;
mod inspect;
mod interpreter;
mod scalar;
mod scope;
mod source;
mod target;
mod types;
mod value;

pub use self::interpreter::Console;
use self::{
    breakpoints::Breakpoints,
    command::DebugCommand,
    dwarf::DebugInfo,
    interpreter::{Displays, Interpreter},
    source::{Language, SourceMap},
    target::{Motion, Target},
};
use crate::{
    diagnostic::{Diagnostic, Result},
    emu::{Controls, EmulatorConfig, Launch, Memory, Session},
    isa::{Program, names},
};

/// How the debugger left a launch.
pub enum Ending {
    Finished,
    /// The user quit, or the input ended.
    Quit,
    /// The same, after a fault.
    Faulted,
}

/// What lasts from one launch to the next. The program must be assembled without register allocation.
pub struct Debugger {
    debug_info: DebugInfo,
    language: Language,
    breakpoints: Breakpoints,
    displays: Displays,
    /// What an empty line repeats.
    last_motion: Option<String>,
    /// Whether the last launch ended under `continue`, which then goes on into the next.
    is_running: bool,
}

impl Debugger {
    /// Damaged debug information gives a warning, and leaves only the PTX to debug.
    pub fn new(program: &Program, warnings: &mut Vec<Diagnostic>) -> Self {
        // DWARF names PTX registers, which an object no longer has.
        let is_ptx = program.kernels.iter().any(|kernel| !kernel.named_registers.is_empty());
        let debug_info = dwarf::read(if is_ptx { &program.source.text } else { "" }).unwrap_or_else(|error| {
            warnings.push(Diagnostic::warning(format!("cannot read the DWARF of `{}`: {error}", program.source.name)));
            DebugInfo::default()
        });
        Self {
            language: if debug_info.is_full { Language::Cuda } else { Language::Ptx },
            debug_info,
            breakpoints: Breakpoints::default(),
            displays: Displays::new(),
            last_motion: None,
            is_running: false,
        }
    }

    pub fn debug(
        &mut self,
        launch: &Launch,
        machine: &EmulatorConfig,
        controls: &Controls,
        memory: &mut Memory,
        console: &mut dyn Console,
    ) -> Result<Ending> {
        let Launch { program, kernel, shape, index, .. } = *launch;
        let name = names::short_name(&kernel.name);
        console.write(&format!("Launch {}: `{name}`, grid {}, block {}\n", index + 1, shape.grid, shape.block))?;
        let session = Session::new(launch, machine, controls, memory)?;
        let source = SourceMap { program, kernel, debug_info: &self.debug_info, language: self.language };
        let Some(target) = Target::new(session, source, &mut self.breakpoints)? else { return Ok(Ending::Finished) };
        let mut interpreter = Interpreter {
            target,
            console,
            displays: &mut self.displays,
            interrupted: controls.interrupted,
            depth: 0,
            has_faulted: false,
            has_finished: false,
        };
        let mut command =
            if self.is_running { DebugCommand::Move(Motion::Continue, 1) } else { DebugCommand::Frame(None) };
        while !matches!(command, DebugCommand::Quit) {
            self.is_running = matches!(command, DebugCommand::Move(Motion::Continue, _));
            if let Err(error) = interpreter.execute(command) {
                interpreter.console.report(error)?;
            }
            if interpreter.has_finished {
                self.language = interpreter.target.source.language;
                interpreter.target.session.finish();
                return Ok(Ending::Finished);
            }
            command = next_command(interpreter.console, &mut self.last_motion)?;
        }
        Ok(if interpreter.has_faulted { Ending::Faulted } else { Ending::Quit })
    }
}

fn next_command(console: &mut dyn Console, last_motion: &mut Option<String>) -> Result<DebugCommand> {
    while let Some(line) = console.read()? {
        let line = if line.trim().is_empty() { last_motion.clone().unwrap_or_default() } else { line };
        match DebugCommand::parse(&line) {
            Ok(Some(command)) => {
                *last_motion = matches!(command, DebugCommand::Move(..)).then_some(line);
                return Ok(command);
            }
            Ok(None) => {}
            Err(mistake) => console.report(mistake.into())?,
        }
    }
    Ok(DebugCommand::Quit)
}
