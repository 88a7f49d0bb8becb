//! The debugger's commands, as typed.

use std::str::FromStr;

use super::{condition::Condition, format::Style, motion::Motion};
use crate::diagnostic::Diagnostic;

pub const HELP: &str = "\
run, continue (r, c)     run until a breakpoint, a fault or the end
step (s) [N]             run this warp for one source instruction; next (n) goes over calls, finish out of one
stepi (si) [N]           run this warp for one machine instruction
break (b) PLACE [if C]   stop at LINE, LABEL, FUNCTION or FILE:LINE of a .loc, where C holds in an active lane
break if C               stop wherever C comes to hold; C is like `%r1 > 5 && %tid.x == 3`
watch NAME[INDEX]        stop after a write to that element, or with no index to any of it
delete (d) [N]           remove one breakpoint, or all
block N | X,Y,Z          choose a block; also warp N, and lane N or lane all
print (p)[/STYLE] NAME   a register, %tid.x, %ctaid.x, a parameter or NAME[INDEX]; STYLE is x, d, u, f or a type like f16
x[/COUNT][STYLE] PLACE   memory at NAME, NAME[INDEX], a register's address or a number; `shared:PLACE` names the space
info (i) TOPIC           breakpoints, registers, warps, divergence (or mask)
backtrace (bt), frame (f), list (l) [LINE], source FILE, help (h), quit (q)
An empty line repeats the last step.
";

const NAMES: &str = "run continue step next finish stepi break watch delete block warp lane print x info backtrace where frame list help quit";

pub enum Command {
    Move(Motion, u32),
    Break { place: String, condition: Option<Condition> },
    Watch(String),
    Delete(Option<usize>),
    Block(Vec<u64>),
    Warp(usize),
    Lane(Option<usize>),
    Print { style: Option<Style>, name: String },
    Examine { style: Option<Style>, count: u32, place: String },
    Breakpoints,
    Registers,
    Warps,
    Divergence,
    Backtrace,
    Frame,
    List(Option<u32>),
    Help,
    Quit,
}

impl Command {
    /// None for a blank line or a comment.
    pub fn parse(line: &str) -> Result<Option<Self>, Diagnostic> {
        let line = line.split('#').next().unwrap_or_default().trim();
        let (word, rest) = line.split_at(line.find(|c: char| !c.is_alphanumeric()).unwrap_or(line.len()));
        let (style, rest) = match rest.trim_start().strip_prefix('/') {
            Some(rest) => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            None => ("", rest),
        };
        let rest = rest.trim();
        let moving = |motion| Ok(Self::Move(motion, optional(rest)?.unwrap_or(1)));
        let command = match word {
            "" if rest.is_empty() => return Ok(None),
            "run" | "r" | "continue" | "c" => moving(Motion::Continue),
            "step" | "s" => moving(Motion::Step),
            "next" | "n" => moving(Motion::Next),
            "stepi" | "si" => moving(Motion::Instruction),
            "finish" => moving(Motion::Finish),
            "break" | "b" => {
                let padded = format!(" {rest} ");
                let (place, condition) =
                    padded.split_once(" if ").map_or((rest, None), |(place, condition)| (place, Some(condition)));
                Ok(Self::Break { place: place.trim().into(), condition: condition.map(str::parse).transpose()? })
            }
            "watch" | "print" | "p" | "x" if rest.is_empty() => {
                Err(Diagnostic::error(format!("`{word}` needs a name")).help("try `help`"))
            }
            "watch" => Ok(Self::Watch(rest.into())),
            "delete" | "d" => optional(rest).map(Self::Delete),
            "block" => {
                rest.trim_matches(['(', ')']).splitn(3, ',').map(number).collect::<Result<_, _>>().map(Self::Block)
            }
            "warp" => number(rest).map(Self::Warp),
            "lane" if rest == "all" => Ok(Self::Lane(None)),
            "lane" => number(rest).map(Some).map(Self::Lane),
            "print" | "p" => Ok(Self::Print { style: Style::parse(style)?, name: rest.into() }),
            "x" => {
                let (count, style) = style.split_at(style.find(|c: char| !c.is_ascii_digit()).unwrap_or(style.len()));
                Ok(Self::Examine {
                    style: Style::parse(style)?,
                    count: optional(count)?.unwrap_or(8),
                    place: rest.into(),
                })
            }
            "info" | "i" => topic(rest),
            "backtrace" | "bt" | "where" => Ok(Self::Backtrace),
            "frame" | "f" => Ok(Self::Frame),
            "list" | "l" => optional(rest).map(Self::List),
            "help" | "h" => Ok(Self::Help),
            "quit" | "q" => Ok(Self::Quit),
            _ => Err(Diagnostic::error(format!("unknown command `{line}`"))
                .help("try `help`")
                .suggest(word, NAMES.split(' '))),
        };
        command.map(Some)
    }
}

fn topic(written: &str) -> Result<Command, Diagnostic> {
    let topics = [
        ("breakpoints", Command::Breakpoints),
        ("registers", Command::Registers),
        ("warps", Command::Warps),
        ("divergence", Command::Divergence),
        ("mask", Command::Divergence),
    ];
    let topic = topics.into_iter().find(|(name, _)| !written.is_empty() && name.starts_with(written));
    topic
        .map(|(_, command)| command)
        .ok_or_else(|| Diagnostic::error("`info` takes breakpoints, registers, warps, divergence or mask"))
}

pub fn number<T: FromStr>(text: &str) -> Result<T, Diagnostic> {
    text.trim().parse().map_err(|_| Diagnostic::error(format!("expected a whole number, not `{}`", text.trim())))
}

fn optional<T: FromStr>(text: &str) -> Result<Option<T>, Diagnostic> {
    (!text.is_empty()).then(|| number(text)).transpose()
}
