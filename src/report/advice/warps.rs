//! Advice on the launch's shape, and on how its warps keep step.

use super::{NOTABLE, Tip};
use crate::{
    gpu::Limiter,
    report::{
        case::Case,
        counts::ratio,
        words::{counted, figure, grouped, percent},
    },
    timing::Reason,
};

pub fn small_grid(case: &Case) -> Option<Tip> {
    let (blocks, sms, wave) = (case.blocks(), case.sms(), case.wave());
    if blocks < sms {
        let or_smaller = if case.launch.block.count() > case.gpu.sm.warp_width.into() { " or smaller" } else { "" };
        return Some(Tip::general(format!(
            "launch more{or_smaller} blocks: {} of the {sms} SMs have none",
            sms - blocks
        )));
    }
    let is_idle = case.saturated().is_none();
    let filled = percent(ratio(blocks, wave));
    (is_idle && 2 * blocks <= wave)
        .then(|| Tip::general(format!("launch more threads: the grid fills {filled} of the room for them")))
}

pub fn whole_waves(case: &Case) -> Option<Tip> {
    let unit = grouped(if case.blocks() > case.wave() { case.wave() } else { case.sms() });
    case.has_partial_wave().then(|| {
        Tip::general(format!("make the grid a multiple of {unit} blocks, or cut the work into many more blocks"))
    })
}

pub fn more_warps(case: &Case) -> Option<Tip> {
    let (gpu, occupancy) = (case.gpu, &case.timing.occupancy);
    let (warps, wanted) = (occupancy.warps_per_sm / occupancy.blocks_per_sm, occupancy.blocks_per_sm + 1);
    let blocks = counted(wanted.into(), "block");
    Some(Tip::general(match occupancy.limiter {
        Limiter::Registers => {
            let fitting =
                (1..case.launch.registers).rev().find(|&count| gpu.blocks_by_registers(count, warps) >= wanted)?;
            format!("`--max-registers {fitting}` makes room for {blocks} an SM")
        }
        Limiter::SharedMemory => {
            let each = (gpu.shared.bytes / wanted / gpu.shared.unit * gpu.shared.unit)
                .saturating_sub(gpu.shared.reserved_bytes);
            format!("use less shared memory: at about {} bytes a block, an SM holds {blocks}", grouped(each.into()))
        }
        Limiter::Blocks => {
            format!("use blocks of {} threads or more", gpu.sm.warps.div_ceil(gpu.sm.blocks) * gpu.sm.warp_width)
        }
        Limiter::Barriers => {
            format!("number the barriers below {}: an SM then holds {blocks}", gpu.sm.barriers / wanted)
        }
        Limiter::Warps => format!("use a block whose warps divide the SM's {}", gpu.sm.warps),
    }))
}

pub fn barriers(case: &Case) -> Option<Tip> {
    let (site, _) = case.worst_line(|site| site.stalls.get(&Reason::Barrier).copied().unwrap_or(0))?;
    let text =
        format!("even out the warps' work before the barrier at line {}, or use more and smaller blocks", site.line);
    (case.stall_share(Reason::Barrier) > NOTABLE).then(|| Tip::at(site.line, text))
}

pub fn divergence(case: &Case) -> Option<Tip> {
    let (efficiency, width) = (case.launch.metrics.lane_efficiency_percent() / 100.0, case.gpu.sm.warp_width);
    let (site, _) = case.worst_line(|site| site.warp_instructions * u64::from(width) - site.thread_instructions)?;
    let (line, lanes) = (site.line, figure(ratio(site.thread_instructions, site.warp_instructions)));
    (efficiency < 0.7).then(|| match case.launch.block.count() {
        threads if threads < width.into() => {
            Tip::general(format!("fill the warps: a block has {threads} of a warp's {width} threads"))
        }
        _ => {
            let active = percent(efficiency);
            Tip::at(
                line,
                format!("keep a warp's lanes on one path: {active} are active, and {lanes} of {width} at line {line}"),
            )
        }
    })
}
