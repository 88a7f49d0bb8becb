//! The debugger's commands, as typed.

use std::str::FromStr;

use super::{expression::CExpression, scalar::PrintFormat, scope::SPACES, source::Language, target::Motion};
use crate::{diagnostic::Diagnostic, isa::address::Space};

pub const HELP: &str = "\
run, continue (r, c)     run until a breakpoint, a fault or the end
step (s) [N]             run this warp to its next line; next (n) goes over calls, finish out of one
stepi (si) [N]           run this warp for one machine instruction
break (b) PLACE [if E]   stop at LINE, FILE:LINE, FUNCTION or LABEL, where E holds in an active lane; tbreak stops once
break if E               stop wherever E comes to hold
watch E                  stop after a write to E, or if it is not in memory, after it changes
delete (d) [N]           remove one breakpoint, or all
block N | X,Y,Z          choose a block; also thread N | X,Y,Z, warp N, and lane N or lane all
print (p)[/FORMAT] E     a C expression such as `a[i] - b.x`, `*p@4` or `%r1 > 5`; FORMAT is x, d, u, f or a type like f16
display[/FORMAT] E       print E at every stop, until undisplay [N]
set E = E                assign in the chosen lane, or in all active ones
set language cuda | ptx  choose whose lines to step through and list
x[/COUNT][FORMAT] E      memory at an array, an element, a pointer or an address; `shared:E` names the address's space
info (i) TOPIC           locals, args, registers, breakpoints, warps, divergence (or mask)
backtrace (bt), frame (f) [N], up, down, list (l) [PLACE], source FILE, help (h), quit (q)
An empty line repeats the last step.
";

const NAMES: &str = "run continue step next finish stepi break tbreak watch delete block thread warp lane print display \
                     undisplay set x info backtrace where frame up down list help quit";

pub enum DebugCommand {
    Move(Motion, u32),
    Break {
        place: String,
        condition: Option<CExpression>,
        is_temporary: bool,
    },
    Watch(CExpression),
    Delete(Option<usize>),
    Focus(Vec<Focus>),
    Print(CExpression, PrintFormat),
    Display(CExpression, PrintFormat),
    Undisplay(Option<usize>),
    Assign {
        target: CExpression,
        value: CExpression,
    },
    Language(Language),
    Examine {
        space: Space,
        start: CExpression,
        count: u32,
        format: PrintFormat,
    },
    Info(Topic),
    Backtrace,
    /// The current one if none.
    Frame(Option<usize>),
    /// By this many frames toward the kernel's own.
    Up(isize),
    List(String),
    Help,
    Quit,
}

pub enum Focus {
    Block(Vec<u64>),
    Thread(Vec<u64>),
    Warp(usize),
    /// All of them if none.
    Lane(Option<usize>),
}

#[derive(Clone, Copy)]
pub enum Topic {
    Breakpoints,
    Registers,
    Locals,
    Arguments,
    Warps,
    Divergence,
}

impl DebugCommand {
    /// None for a blank line or a comment.
    pub fn parse(line: &str) -> Result<Option<Self>, Diagnostic> {
        let line = line.split('#').next().unwrap_or_default().trim();
        let (word, rest) = first_word(line);
        let (format, rest) = match rest.strip_prefix('/').filter(|_| ["print", "p", "display", "x"].contains(&word)) {
            Some(rest) => first_word(rest),
            None => ("", rest),
        };
        let moving = |motion| optional(rest).map(|count| Self::Move(motion, count.unwrap_or(1)));
        Ok(Some(match word {
            "" if rest.is_empty() => return Ok(None),
            "run" | "r" | "continue" | "c" => moving(Motion::Continue)?,
            "step" | "s" => moving(Motion::Step)?,
            "next" | "n" => moving(Motion::Next)?,
            "stepi" | "si" => moving(Motion::Instruction)?,
            "finish" => moving(Motion::Finish)?,
            "break" | "b" | "tbreak" => breakpoint(rest, word == "tbreak")?,
            "watch" | "print" | "p" | "display" | "set" | "x" if rest.is_empty() => {
                return Err(Diagnostic::error(format!("`{word}` needs an expression")).help("try `help`"));
            }
            "watch" => Self::Watch(rest.parse()?),
            "delete" | "d" => Self::Delete(optional(rest)?),
            "block" | "thread" | "warp" | "lane" => Self::Focus(focus(line)?),
            // cuda-gdb's spelling.
            "cuda" => Self::Focus(focus(rest)?),
            "print" | "p" => Self::Print(rest.parse()?, format.parse()?),
            "display" => Self::Display(rest.parse()?, format.parse()?),
            "undisplay" => Self::Undisplay(optional(rest)?),
            "set" => set(rest)?,
            "x" => examine(format, rest)?,
            "info" | "i" => Self::Info(topic(rest.trim_start_matches("cuda "))?),
            "backtrace" | "bt" | "where" => Self::Backtrace,
            "frame" | "f" => Self::Frame(optional(rest)?),
            "up" => Self::Up(optional(rest)?.unwrap_or(1)),
            "down" => Self::Up(optional::<isize>(rest)?.unwrap_or(1).saturating_neg()),
            "list" | "l" => Self::List(rest.to_owned()),
            "help" | "h" => Self::Help,
            "quit" | "q" => Self::Quit,
            _ => {
                let error = Diagnostic::error(format!("unknown command `{line}`")).help("try `help`");
                return Err(error.suggest(word, NAMES.split(' ')));
            }
        }))
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let end = text.find(|character: char| !character.is_alphanumeric() && character != '_');
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (word, rest.trim_start())
}

fn breakpoint(text: &str, is_temporary: bool) -> Result<DebugCommand, Diagnostic> {
    let padded = format!(" {text} ");
    let (place, condition) = match padded.split_once(" if ") {
        Some((place, condition)) => (place, Some(condition.parse()?)),
        None => (text, None),
    };
    Ok(DebugCommand::Break { place: place.trim().to_owned(), condition, is_temporary })
}

/// One or more of `block 1,2`, `thread (3, 0, 0)`, `warp 1` and `lane all`.
fn focus(mut text: &str) -> Result<Vec<Focus>, Diagnostic> {
    let mut choices = Vec::new();
    while !text.is_empty() {
        let (word, rest) = first_word(text);
        let end = if rest == "all" { None } else { rest.find(char::is_alphabetic) };
        let (value, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let position = || value.trim().trim_matches(['(', ')']).splitn(3, ',').map(number).collect::<Result<_, _>>();
        choices.push(match word {
            "block" => Focus::Block(position()?),
            "thread" => Focus::Thread(position()?),
            "warp" => Focus::Warp(number(value)?),
            "lane" if value == "all" => Focus::Lane(None),
            "lane" => Focus::Lane(Some(number(value)?)),
            _ => return Err(Diagnostic::error(format!("expected block, thread, warp or lane at `{text}`"))),
        });
        text = rest;
    }
    Ok(choices)
}

fn set(text: &str) -> Result<DebugCommand, Diagnostic> {
    let assignment = match first_word(text) {
        ("language", "cuda") => return Ok(DebugCommand::Language(Language::Cuda)),
        ("language", "ptx") => return Ok(DebugCommand::Language(Language::Ptx)),
        ("var" | "variable", rest) if !rest.starts_with(['=', '[', '.']) => rest,
        _ => text,
    };
    let Some((target, value)) = assignment.split_once('=') else {
        return Err(Diagnostic::error("`set` takes `NAME = VALUE`, `language cuda` or `language ptx`"));
    };
    Ok(DebugCommand::Assign { target: target.parse()?, value: value.parse()? })
}

fn examine(format: &str, text: &str) -> Result<DebugCommand, Diagnostic> {
    let (count, format) = format.split_at(format.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(format.len()));
    let in_space = |space: Space| Some((space, text.strip_prefix(space.name())?.strip_prefix(':')?));
    let (space, start) = SPACES.into_iter().find_map(in_space).unwrap_or((Space::Generic, text));
    Ok(DebugCommand::Examine {
        space,
        start: start.parse()?,
        count: optional(count)?.unwrap_or(8),
        format: format.parse()?,
    })
}

fn topic(written: &str) -> Result<Topic, Diagnostic> {
    let topics = [
        ("locals", Topic::Locals),
        ("args", Topic::Arguments),
        ("registers", Topic::Registers),
        ("breakpoints", Topic::Breakpoints),
        ("warps", Topic::Warps),
        ("divergence", Topic::Divergence),
        ("mask", Topic::Divergence),
    ];
    match topics.iter().find(|(name, _)| !written.is_empty() && name.starts_with(written)) {
        Some(&(_, topic)) => Ok(topic),
        None => Err(Diagnostic::error(format!("`info` takes {}", topics.map(|(name, _)| name).join(", ")))),
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, Diagnostic> {
    text.trim().parse().map_err(|_| Diagnostic::error(format!("expected a whole number, not `{}`", text.trim())))
}

fn optional<T: FromStr>(text: &str) -> Result<Option<T>, Diagnostic> {
    if text.is_empty() { Ok(None) } else { number(text).map(Some) }
}
