//! Advice on the launch's shape, and on how its warps keep step.

use super::tip::{Flag, NOTABLE, Tip};
use crate::{
    gpu::Limiter,
    report::{
        counts::ratio,
        resources::Utilisation,
        verdict::facts::Facts,
        words::{counted, figure, grouped, percent},
    },
    timing::Reason,
};

pub fn small_grid(facts: &Facts, saturated: Option<Utilisation>) -> Option<Tip> {
    let sms = facts.sms();
    if facts.blocks() < sms {
        let or_smaller = if facts.warps_per_block() > 1 { " or smaller" } else { "" };
        let idle = sms - facts.blocks();
        return Some(Tip::new(format!("launch more{or_smaller} blocks: {idle} of the {sms} SMs have none")));
    }
    let filled = ratio(facts.blocks(), facts.wave());
    let text = format!("launch more threads: the grid fills {} of the room for them", percent(filled));
    (saturated.is_none() && filled <= 0.5).then(|| Tip::new(text))
}

pub fn whole_waves(facts: &Facts, _: Option<Utilisation>) -> Option<Tip> {
    let unit = grouped(if facts.blocks() > facts.wave() { facts.wave() } else { facts.sms() });
    let text = format!("make the grid a multiple of {unit} blocks, or cut the work into many more blocks");
    facts.has_partial_wave().then(|| Tip::new(text))
}

pub fn even_split(facts: &Facts, _: Option<Utilisation>) -> Option<Tip> {
    let sm = &facts.gpu.sm;
    let warps = facts.resident_warps().next_multiple_of(sm.schedulers);
    Some(Tip::new(format!(
        "give an SM a multiple of {} warps: {warps} ({} threads) would take about as long, and do more",
        sm.schedulers,
        warps * sm.warp_width
    )))
}

pub fn more_warps(facts: &Facts, _: Option<Utilisation>) -> Option<Tip> {
    let gpu = facts.gpu;
    let wanted = facts.launch.occupancy.blocks_per_sm + 1;
    let blocks = counted(wanted.into(), "block");
    Some(match facts.launch.occupancy.limiter {
        Limiter::Registers => {
            let fits = |&count: &u32| gpu.blocks_by_registers(count, facts.warps_per_block()) >= wanted;
            let count = (1..facts.launch.registers).rev().find(fits)?;
            let text = format!("keep fewer values live: at {count} registers a thread, an SM holds {blocks}");
            Tip::new(text).with(Flag::MaxRegisters(count))
        }
        Limiter::SharedMemory => {
            let share = gpu.shared.bytes / wanted / gpu.shared.unit * gpu.shared.unit;
            let each = grouped(share.saturating_sub(gpu.shared.reserved_bytes).into());
            Tip::new(format!("use less shared memory: at about {each} bytes a block, an SM holds {blocks}"))
        }
        Limiter::Warps => Tip::new(format!("use a block whose warps divide the SM's {}", gpu.sm.warps)),
        Limiter::Barriers => {
            Tip::new(format!("number the barriers below {}: an SM then holds {blocks}", gpu.sm.barriers / wanted))
        }
        Limiter::Blocks => {
            let threads = gpu.sm.warps.div_ceil(gpu.sm.blocks) * gpu.sm.warp_width;
            Tip::new(format!("use blocks of {threads} threads or more"))
        }
    })
}

pub fn barriers(facts: &Facts, _: Option<Utilisation>) -> Option<Tip> {
    let line = facts.worst_line(|site| site.stalls.get(&Reason::Barrier).copied().unwrap_or(0))?.line;
    let share = facts.stall_share(Reason::Barrier);
    let text = format!(
        "warps wait at barriers like line {line}'s for {} of their time: use more and smaller blocks, or even out their work",
        percent(share)
    );
    (share > NOTABLE).then(|| Tip::new(text).at(line))
}

pub fn divergence(facts: &Facts, _: Option<Utilisation>) -> Option<Tip> {
    let efficiency = facts.launch.metrics.lane_efficiency_percent() / 100.0;
    if efficiency >= 0.7 {
        return None;
    }
    let width = u64::from(facts.gpu.sm.warp_width);
    let threads = facts.launch.block.count();
    if threads < width {
        return Some(Tip::new(format!("fill the warps: a block has {threads} of a warp's {width} threads")));
    }
    let site = facts.worst_line(|site| site.warp_instructions * width - site.thread_instructions)?;
    let text = format!(
        "keep a warp's lanes on one path: {} are active, and {} of {width} at line {}",
        percent(efficiency),
        figure(ratio(site.thread_instructions, site.warp_instructions)),
        site.line
    );
    Some(Tip::new(text).at(site.line))
}
