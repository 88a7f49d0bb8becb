//! A debugger for kernels, with gdb's habits.

mod breakpoints;
mod command;
mod condition;
mod format;
mod inspect;
mod motion;
mod names;

use self::{breakpoints::Breakpoints, command::Command, motion::Motion};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    emu::{Controls, Launch, Machine, Memory, Session, WarpId, WarpView},
    trace::Steps,
};

/// Where commands come from and answers go.
pub trait Console {
    /// The next line, or none at the end of the input.
    fn read(&mut self) -> Result<Option<String>>;

    fn write(&mut self, text: &str) -> Result<()>;

    /// Tells of a command that failed, or of a kernel's fault. An error from here ends the debugger, as a script's does.
    fn complain(&mut self, error: Error) -> Result<()>;
}

/// How the debugger left a launch.
pub enum Ending {
    Finished,
    /// The user quit, or the input ended.
    Quit,
    /// The same, after a fault.
    Faulted,
}

/// What lasts from one launch to the next. Launches must be assembled without register allocation.
#[derive(Default)]
pub struct Debugger {
    breakpoints: Breakpoints,
    /// What an empty line repeats.
    last_motion: Option<String>,
    /// Whether the last launch ended while running freely, which the next then goes on doing.
    is_running: bool,
}

/// One launch under the debugger.
struct Target<'a, 'b> {
    session: Session<'a>,
    controls: Controls<'a>,
    breakpoints: &'b mut Breakpoints,
    console: &'b mut dyn Console,
    focus: WarpId,
    /// The lane that `print` shows; all of them if none.
    lane: Option<usize>,
    has_faulted: bool,
    steps: Steps,
}

impl Debugger {
    pub fn debug(
        &mut self,
        launch: &Launch,
        machine: &Machine,
        controls: &Controls,
        memory: &mut Memory,
        console: &mut dyn Console,
    ) -> Result<Ending> {
        let mut session = Session::new(launch, machine, controls, memory)?;
        let Some(focus) = session.next_warp()? else { return Ok(Ending::Finished) };
        let shape = launch.shape;
        console.write(&format!(
            "Launch {}: `{}`, grid {}, block {}\n",
            launch.index + 1,
            launch.kernel.name,
            shape.grid,
            shape.block
        ))?;
        let (breakpoints, steps) = (&mut self.breakpoints, Steps::default());
        let mut target =
            Target { session, controls: *controls, breakpoints, console, focus, lane: None, has_faulted: false, steps };
        let mut command = if self.is_running { Command::Move(Motion::Enter, 1) } else { Command::Frame };
        loop {
            self.is_running = matches!(command, Command::Move(Motion::Continue | Motion::Enter, _));
            match command {
                Command::Quit => return Ok(if target.has_faulted { Ending::Faulted } else { Ending::Quit }),
                command => match target.obey(command) {
                    Ok(Progress::Finished) => break,
                    Ok(Progress::Stopped) => {}
                    Err(error) => target.console.complain(error)?,
                },
            }
            command = next_command(target.console, &mut self.last_motion)?;
        }
        target.session.finish();
        Ok(Ending::Finished)
    }
}

fn next_command(console: &mut dyn Console, last_motion: &mut Option<String>) -> Result<Command> {
    while let Some(line) = console.read()? {
        let line = if line.trim().is_empty() { last_motion.clone().unwrap_or_default() } else { line };
        match Command::parse(&line) {
            Ok(Some(command)) => {
                *last_motion = matches!(command, Command::Move(..)).then_some(line);
                return Ok(command);
            }
            Ok(None) => {}
            Err(mistake) => console.complain(mistake.into())?,
        }
    }
    Ok(Command::Quit)
}

enum Progress {
    Stopped,
    Finished,
}

impl Target<'_, '_> {
    fn view(&self) -> WarpView<'_> {
        self.session.view(self.focus)
    }

    fn obey(&mut self, command: Command) -> Result<Progress> {
        let view = self.session.view(self.focus);
        let text = match command {
            Command::Move(motion, count) => return self.advance(motion, count),
            Command::Break { place, condition } => self.breakpoints.add_line(&view, &place, condition)?,
            Command::Watch(what) => self.breakpoints.add_watch(&view, &what)?,
            Command::Delete(number) => self.breakpoints.delete(number)?,
            Command::Breakpoints => self.breakpoints.list(),
            Command::Block(position) => self.choose_block(&position)?,
            Command::Warp(warp) => self.choose_warp(warp)?,
            Command::Lane(lane) => self.choose_lane(lane)?,
            Command::Print { style, name } => inspect::print(&view, self.lane, &name, style)?,
            Command::Examine { style, count, place } => inspect::examine(&view, self.lane, &place, count, style)?,
            Command::Registers => inspect::registers(&view, self.lane),
            Command::Divergence => inspect::divergence(&view),
            Command::Warps => (0..self.warps())
                .map(|warp| inspect::warp(&self.session.view(WarpId { warp, ..self.focus }), warp))
                .collect(),
            Command::Backtrace => inspect::backtrace(&view),
            Command::List(line) => inspect::list(&view, line),
            Command::Frame => self.describe_stop(""),
            Command::Help => command::HELP.into(),
            Command::Quit => String::new(),
        };
        self.console.write(&text).map(|()| Progress::Stopped)
    }

    fn warps(&self) -> usize {
        self.view().launch().shape.warps_per_block(self.view().width() as u32) as usize
    }

    fn describe_stop(&self, reason: &str) -> String {
        format!("{reason}{}", inspect::frame(&self.view(), self.focus.warp))
    }

    /// By its index, or its x, y and z. A block that has not started is started.
    fn choose_block(&mut self, position: &[u64]) -> Result<String> {
        let grid = self.view().launch().shape.grid;
        let index = match position {
            &[index] => Some(index).filter(|&index| index < grid.count()),
            _ => position
                .iter()
                .zip(grid.0)
                .rev()
                .try_fold(0, |index, (&at, size)| (at < size.into()).then(|| index * u64::from(size) + at)),
        };
        let index = index.ok_or_else(|| Diagnostic::error(format!("there is no such block in a grid of {grid}")))?;
        let slot = self.session.slot_of(index)?.ok_or_else(|| Diagnostic::error("that block has finished"))?;
        self.focus = WarpId { slot, warp: 0 };
        Ok(self.describe_stop(""))
    }

    fn choose_warp(&mut self, warp: usize) -> Result<String> {
        if warp >= self.warps() {
            return Err(Diagnostic::error(format!("a block has warps 0 to {}", self.warps() - 1)).into());
        }
        self.focus.warp = warp;
        Ok(self.describe_stop(""))
    }

    fn choose_lane(&mut self, lane: Option<usize>) -> Result<String> {
        let view = self.view();
        let text = match lane {
            Some(lane) if lane >= view.width() => {
                return Err(Diagnostic::error(format!("a warp has lanes 0 to {}", view.width() - 1)).into());
            }
            Some(lane) => format!("Lane {lane}, thread {}\n", view.thread_position(lane)),
            None => "All lanes\n".into(),
        };
        self.lane = lane;
        Ok(text)
    }
}
