//! Says where each warp is and what it waits for, when a launch cannot or may not go on.

use indexmap::IndexMap;

use super::{
    block::{Block, Warp},
    context::Context,
    divergence::Standing,
};
use crate::{
    diagnostic::{Diagnostic, Error},
    gpu::Divergence,
    isa::{Opcode, Pc},
    trace::{LaneMask, lanes_of},
};

pub const BARRIER_DEADLOCK: &str = "deadlock: warps wait at a barrier that can never fill";

const MOST_PLACES: usize = 12;

/// The headline for blocks whose warps all spin, or wait for those that do.
pub fn spin_headline<'a>(context: &Context, blocks: impl IntoIterator<Item = &'a Block>) -> &'static str {
    match first_endless_loop(context, blocks) {
        Some(_) => "endless loop: the kernel can never finish",
        None => "deadlock: the kernel can never finish, since warps spin and nothing can end the loop",
    }
}

fn first_endless_loop<'a>(
    context: &Context,
    blocks: impl IntoIterator<Item = &'a Block>,
) -> Option<(&'a Block, &'a Warp)> {
    let mut warps = blocks.into_iter().flat_map(|block| block.warps.iter().map(move |warp| (block, warp)));
    warps.find(|(_, warp)| warp.paths.live != 0 && warp.spin.is_endless_loop(context.launch.kernel))
}

pub fn explain<'a>(context: &Context, blocks: impl IntoIterator<Item = &'a Block>, headline: &str) -> Error {
    let mut blocks: Vec<_> = blocks.into_iter().filter(|block| block.live_warps > 0).collect();
    blocks.sort_by_key(|block| block.index);
    // Blocks are mostly alike, so each place is told once, with the first block that is there.
    let mut places: IndexMap<(Pc, String), Vec<(&Block, u64)>> = IndexMap::new();
    for &block in &blocks {
        for (number, warp) in block.warps.iter().enumerate() {
            for place in places_of(context, block, warp) {
                match places.entry(place).or_default() {
                    there if there.last().is_some_and(|(last, _)| last.index == block.index) => {
                        there.last_mut().into_iter().for_each(|(_, warps)| *warps |= 1 << number);
                    }
                    there => there.push((block, 1 << number)),
                }
            }
        }
    }
    let mut labels = Vec::new();
    for ((pc, doing), there) in places.into_iter().take(MOST_PLACES) {
        let (block, warps) = there[0];
        let others = if there.len() > 1 { format!(" (and of {} more)", there.len() - 1) } else { String::new() };
        let label = format!("{} of block {}{others}: {doing}", numbered("warp", warps), block.position);
        labels.push((context.launch.kernel.code[pc as usize].origin, label));
    }
    let mut diagnostic = context.launch.program.point_at(Diagnostic::error(headline), &labels);
    diagnostic.help = advice(context, &blocks);
    Error::faulted(vec![diagnostic])
}

pub fn places_of(context: &Context, block: &Block, warp: &Warp) -> Vec<(Pc, String)> {
    if let Some(number) = warp.barrier {
        let barrier = block.barriers[usize::from(number)];
        let (arrived, needed) = (barrier.arrived, barrier.needed(block.live_warps));
        let doing = format!("waiting at barrier {number}, where {arrived} of {needed} warps have arrived");
        return warp.arrivals.iter().map(|&(pc, _)| (pc, doing.clone())).collect();
    }
    let is_endless = warp.spin.is_endless_loop(context.launch.kernel);
    let places = warp.paths.places().map(|(pc, lanes, standing)| {
        let doing = match standing {
            Standing::Running if is_endless => return (pc, format!("{} looping for ever", numbered("lane", lanes))),
            Standing::Running | Standing::Ready if is_spinning_here(context, warp, standing) => "spinning",
            Standing::Running => "running",
            Standing::Ready => "masked off until the running lanes reconverge",
            Standing::Meeting => "masked off, waiting to reconverge",
            Standing::Blocked if context.launch.kernel.code[pc as usize].opcode == Opcode::Bar => {
                "waiting at a barrier for the rest of the warp"
            }
            Standing::Blocked => "waiting for the other lanes that the member mask names",
        };
        let doing =
            if lanes == warp.paths.live { doing.into() } else { format!("{} {doing}", numbered("lane", lanes)) };
        (pc, doing)
    });
    places.collect()
}

fn is_spinning_here(context: &Context, warp: &Warp, standing: Standing) -> bool {
    warp.spin.is_spinning() && (standing == Standing::Running || context.machine.divergence == Divergence::Independent)
}

fn advice(context: &Context, blocks: &[&Block]) -> Option<String> {
    if let Some((block, warp)) = first_endless_loop(context, blocks.iter().copied()) {
        let thread = context.thread_position(warp.number, warp.paths.current.lanes.trailing_zeros() as usize);
        return Some(format!(
            "in thread {thread} of block {}, a trip changes nothing that the loop's exit depends on; look at its inputs",
            block.position
        ));
    }
    let mut spinners = blocks.iter().flat_map(|block| &block.warps).filter(|warp| warp.spin.is_spinning()).peekable();
    spinners.peek()?;
    let (grid, resident) = (context.launch.shape.grid.count(), context.machine.resident_blocks);
    if context.machine.divergence == Divergence::Stack
        && spinners.any(|warp| warp.paths.current.lanes != warp.paths.live)
    {
        Some("on this GPU a warp runs one side of a branch at a time, so a masked-off lane cannot release a lock or set a \
              flag for the lanes that spin; release it inside the loop, or use a GPU with independent thread scheduling".into())
    } else if blocks.last()?.index + 1 < grid {
        Some(format!(
            "only {resident} of the {grid} blocks fit on the GPU at once, and the rest cannot start until one ends"
        ))
    } else {
        Some("no thread that can still run changes what the loop reads".into())
    }
}

/// Such as "lane 3", "lanes 0-15, 20" or "lanes 1, 3, ..., 31".
pub fn numbered(noun: &str, members: LaneMask) -> String {
    let all: Vec<_> = lanes_of(members).collect();
    if let [first, second, _, _, .., last] = all[..]
        && second - first > 1
        && all.windows(2).all(|pair| pair[1] - pair[0] == second - first)
    {
        return format!("{noun}s {first}, {second}, ..., {last}");
    }
    let runs = lanes_of(members & !(members << 1)).zip(lanes_of(members & !(members >> 1)));
    let runs = runs.map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") });
    format!("{noun}{} {}", if members.count_ones() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(", "))
}
