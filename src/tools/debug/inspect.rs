//! What the debugger shows of a stopped warp.

use super::{
    format::Style,
    names::{self, Place},
};
use crate::{
    diagnostic::Diagnostic,
    emu::{WarpView, numbered},
    isa::Pc,
    trace::lanes_of,
};

const VALUES_A_ROW: usize = 8;
const MOST_VALUES: u32 = 1 << 16;
const LINES_AROUND: u32 = 5;

fn line_of(view: &WarpView, pc: Pc) -> u32 {
    view.launch().kernel.code[pc as usize].origin.line
}

fn source_line(view: &WarpView, pc: Pc) -> String {
    let (program, origin) = (view.launch().program, view.launch().kernel.code[pc as usize].origin);
    let text = program.source.text.lines().nth(origin.line.saturating_sub(1) as usize).unwrap_or_default();
    let compiled_from =
        origin.location.and_then(|at| Some(format!("    // {}:{}", program.files.get(&at.file)?, at.line)));
    format!("{:<6}{}{}\n", origin.line, text.trim(), compiled_from.unwrap_or_default())
}

pub fn frame(view: &WarpView, warp: usize) -> String {
    let who = format!("block {}, warp {warp}", view.block_position());
    if view.live() == 0 {
        return format!("[{who}] has exited\n");
    }
    let waiting = if view.can_run() { "" } else { ", waiting at the barrier before" };
    format!("[{who}, {}{waiting}]\n{}", numbered("lane", view.active()), source_line(view, view.pc()))
}

pub fn list(view: &WarpView, around: Option<u32>) -> String {
    let here = (view.live() != 0).then(|| line_of(view, view.pc()));
    let around = around.or(here).unwrap_or(1);
    let lines = (1_u32..)
        .zip(view.launch().program.source.text.lines())
        .filter(|(line, _)| line.abs_diff(around) <= LINES_AROUND);
    lines.map(|(line, text)| format!("{} {line:<5}{text}\n", if Some(line) == here { "=>" } else { "  " })).collect()
}

pub fn backtrace(view: &WarpView) -> String {
    let kernel = view.launch().kernel;
    let calls = std::iter::once(view.pc()).chain(view.callers()).filter(|_| view.live() != 0).enumerate();
    calls
        .map(|(depth, pc)| {
            format!("#{depth}  {} at line {}\n", kernel.routines[kernel.routine_at(pc)].name, line_of(view, pc))
        })
        .collect()
}

pub fn warp(view: &WarpView, number: usize) -> String {
    let places: Vec<_> =
        view.places().into_iter().map(|(pc, doing)| format!("line {}, {doing}", line_of(view, pc))).collect();
    format!("warp {number}: {}\n", if places.is_empty() { "exited".into() } else { places.join("; ") })
}

pub fn divergence(view: &WarpView) -> String {
    let digits = view.width() / 4 + 2;
    let masks = format!("active {:#0digits$x}, live {:#0digits$x}\n", view.active(), view.live());
    let places = view.places().into_iter().map(|(pc, doing)| format!("  line {}: {doing}\n", line_of(view, pc)));
    masks + &places.collect::<String>()
}

/// In one lane, or in all of them: once if they agree, otherwise as a table with masked-off lanes in brackets.
pub fn print(view: &WarpView, lane: Option<usize>, name: &str, style: Option<Style>) -> Result<String, Diagnostic> {
    let shown = |lane| names::value(view, name, lane).map(|value| value.show(style));
    if let Some(lane) = lane {
        return Ok(format!("{name} = {}\n", shown(lane)?));
    }
    let live = lanes_of(view.live().max(1)).map(shown).collect::<Result<Vec<_>, _>>()?;
    if live.iter().all(|value| *value == live[0]) {
        return Ok(format!("{name} = {}\n", live[0]));
    }
    let mut live = live.into_iter();
    let cells = (0..=view.live().ilog2()).map(|lane| match (view.live() >> lane & 1, view.active() >> lane & 1) {
        (0, _) => "-".into(),
        (_, 0) => format!("({})", live.next().unwrap_or_default()),
        _ => live.next().unwrap_or_default(),
    });
    Ok(format!("{name} =\n{}", table(&cells.collect::<Vec<_>>(), |first| format!("lane {first:>2}"))))
}

fn table(cells: &[String], heading: impl Fn(usize) -> String) -> String {
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    let rows = cells.chunks(VALUES_A_ROW).enumerate().map(|(row, cells)| {
        let cells: String = cells.iter().map(|cell| format!(" {cell:>width$}")).collect();
        format!("  {}:{cells}\n", heading(row * VALUES_A_ROW))
    });
    rows.collect()
}

/// The chosen lane, or else the first active one.
pub fn one_lane(view: &WarpView, lane: Option<usize>) -> usize {
    lane.or(lanes_of(view.active()).next()).unwrap_or(0)
}

pub fn examine(
    view: &WarpView,
    lane: Option<usize>,
    place: &str,
    count: u32,
    style: Option<Style>,
) -> Result<String, Diagnostic> {
    let lane = one_lane(view, lane);
    let place = match (names::place(view, place, lane)?, style) {
        (place, Some(Style::As(ty))) => Place { ty, ..place },
        (place, _) => place,
    };
    place.load(view, 0, lane)?;
    let values = (0..count.min(MOST_VALUES)).map_while(|element| place.load(view, element, lane).ok());
    let address = |element: usize| format!("{:#06x}", place.address + element as u64 * u64::from(place.ty.bytes()));
    Ok(table(&values.map(|value| value.show(style)).collect::<Vec<_>>(), address))
}

pub fn registers(view: &WarpView, lane: Option<usize>) -> String {
    let (kernel, lane) = (view.launch().kernel, one_lane(view, lane));
    let mut registers = kernel.named_registers.clone();
    if registers.is_empty() {
        let all =
            (0..kernel.registers).map(|it| format!("R{it}")).chain((0..kernel.predicates).map(|it| format!("P{it}")));
        registers.extend(all.filter_map(|name| names::machine_register(view, &name)));
    }
    let registers = registers.iter().filter(|register| register.routine == kernel.routine_at(view.pc()));
    let rows = registers.map(|register| {
        let value = names::register_value(view, register, lane);
        format!(
            "  {:<10} .{:<5} {:<18} {}\n",
            register.name,
            register.ty.name(),
            value.show(Some(Style::Hexadecimal)),
            value.show(None)
        )
    });
    format!("In lane {lane}:\n{}", rows.collect::<String>())
}
