//! The control-flow graph, with each block's share of warp time.

use std::{cmp::Reverse, ops::Range};

use maud::{Markup, html};

use super::{
    Scene,
    hot_spots::line_name,
    markup::{card, share},
};
use crate::{
    isa::{Pc, Program},
    report::{FlowGraph, Site, counts::ratio},
};

const INSTRUCTIONS_A_BLOCK: usize = 12;

pub fn graph(scene: &Scene, program: &Program) -> Markup {
    let graph = FlowGraph::of([(scene.kernel, &*scene.timing.outline)], INSTRUCTIONS_A_BLOCK)
        .with_notes(|block| heat(scene, program, block));
    let picture = match graph.svg() {
        Ok(svg) => html! { .flow tabindex="0" { (svg) } },
        Err(why) => html! { p.muted { "Not drawn: " (why) "." } },
    };
    let note = "Loops are shaded. Orange branches can diverge, and reconverge at blue blocks. \
        The block of the line that is chosen in the code is marked.";
    card("Control flow", note, picture)
}

/// `40% of warp time, most at sum.cu:12`
fn heat(scene: &Scene, program: &Program, block: Range<Pc>) -> Option<String> {
    let ran = &scene.launch.instructions;
    let [start, end] = [block.start, block.end].map(|pc| ran.partition_point(|site| site.pc < pc));
    let hottest = ran[start..end].iter().min_by_key(|site| Reverse(site.warp_cycles()))?;
    let cycles = ran[start..end].iter().map(Site::warp_cycles).sum();
    let line = line_name(scene, program, hottest.pc);
    Some(format!("{} of warp time, most at {line}", share(ratio(cycles, scene.warp_cycles()))))
}
