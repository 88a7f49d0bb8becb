//! What to try. Each piece of advice is given only where the launch shows its symptom, and names the line.

use super::{
    Bound, Site, Supplier,
    case::Case,
    counts::ratio,
    words::{counted, figure, grouped, percent},
};
use crate::{
    gpu::{Limiter, SECTOR_BYTES},
    isa::{Effect, Opcode},
    timing::{Reason, Unit},
};

/// A symptom is worth a mention from this share of the whole on.
const NOTABLE: f64 = 0.2;
const MOST_SHOWN: usize = 3;

type Rule = fn(&Case) -> Option<String>;

impl Case<'_> {
    pub fn advice(&self, bound: Bound) -> Vec<String> {
        let (rules, otherwise): (&[Rule], _) = match bound {
            Bound::LaunchOverhead => (&[], "give each launch more work, or fuse this kernel with its neighbours"),
            Bound::BlockDispatch => (&[], "use fewer blocks, with more work for each thread"),
            Bound::Tail => (&[whole_waves], "even out the blocks' work, or cut it into more blocks"),
            Bound::Occupancy => (&[more_warps, scattered, overlap_loads], "let more warps be resident"),
            Bound::Latency => (
                &[small_grid, scattered, conflicts, atomics, spills, overlap_loads, barriers, divergence, chains],
                "give each thread independent work to do while it waits",
            ),
            Bound::Issue | Bound::Pipeline => {
                (&[small_grid, divergence, conflicts, scattered, costly_line], "run fewer instructions")
            }
            Bound::SharedBanks => (
                &[small_grid, conflicts, atomics],
                "keep values in registers for reuse, or load them 16 bytes at a time",
            ),
            Bound::L1 => (&[small_grid, scattered, atomics, spills], "keep values in registers, or use wider accesses"),
            Bound::Interconnect | Bound::L2 => (
                &[small_grid, scattered, atomics, camping, spills],
                "reuse data within the SM: in registers, shared memory or the L1",
            ),
            Bound::Dram => (
                &[scattered, atomics, camping, spills, row_misses],
                "move fewer bytes: use narrower types, fuse kernels, or reuse data on the chip",
            ),
        };
        let advice: Vec<_> = rules.iter().filter_map(|rule| rule(self)).take(MOST_SHOWN).collect();
        if advice.is_empty() { vec![otherwise.to_owned()] } else { advice }
    }
}

fn small_grid(case: &Case) -> Option<String> {
    let (blocks, sms, wave) = (case.blocks(), case.sms(), case.wave());
    if blocks < sms {
        return Some(format!("launch more blocks: {} of the {sms} SMs have none", sms - blocks));
    }
    let is_idle = case.saturated(|load| load.busiest).is_none();
    (is_idle && 2 * blocks <= wave)
        .then(|| format!("launch more threads: the grid fills {} of the room for them", percent(ratio(blocks, wave))))
}

fn whole_waves(case: &Case) -> Option<String> {
    let unit = if case.blocks() > case.wave() { case.wave() } else { case.sms() };
    (case.blocks() > unit && !case.blocks().is_multiple_of(unit))
        .then(|| format!("make the grid a multiple of {unit} blocks, or cut the work into many more blocks"))
}

fn more_warps(case: &Case) -> Option<String> {
    let (gpu, occupancy) = (case.gpu, &case.timing.occupancy);
    let (warps, wanted) = (occupancy.warps_per_sm / occupancy.blocks_per_sm, occupancy.blocks_per_sm + 1);
    Some(match occupancy.limiter {
        Limiter::Registers => {
            let fitting =
                (1..case.launch.registers).rev().find(|&count| gpu.blocks_by_registers(count, warps) >= wanted)?;
            format!("`--max-registers {fitting}` makes room for {} an SM", counted(wanted.into(), "block"))
        }
        Limiter::SharedMemory => {
            let each = (gpu.shared.bytes / wanted / gpu.shared.unit * gpu.shared.unit)
                .saturating_sub(gpu.shared.reserved_bytes);
            format!("use less shared memory: at about {} bytes a block, an SM holds {wanted}", grouped(each.into()))
        }
        Limiter::Blocks => {
            format!("use blocks of {} threads or more", gpu.sm.warps.div_ceil(gpu.sm.blocks) * gpu.sm.warp_width)
        }
        Limiter::Warps => format!("use a block whose warps divide the SM's {}", gpu.sm.warps),
    })
}

/// Accesses whose transactions carry far more than the lanes ask for.
fn scattered(case: &Case) -> Option<String> {
    let carried = |site: &Site| site.global.sectors * u64::from(SECTOR_BYTES);
    let unused = |site: &Site| carried(site).saturating_sub(site.global.bytes.max(site.global.requests * 32));
    let total = |measure: &dyn Fn(&Site) -> u64| case.launch.lines.iter().map(measure).sum::<u64>();
    let by_bytes = case.worst_line(unused).filter(|_| ratio(total(&unused), total(&carried)) > NOTABLE);
    let excess = |site: &Site| site.global.excess();
    let by_passes =
        || case.worst_line(excess).filter(|_| ratio(total(&excess), total(&|site| site.global.passes)) > 0.5);
    let (site, _) = by_bytes.or_else(by_passes)?;
    let each = |count| figure(ratio(count, site.global.requests));
    Some(format!(
        "coalesce line {}: a request takes {} transactions where {} would do, and uses {} of their bytes",
        site.line,
        each(site.global.passes),
        each(site.global.ideal_passes),
        percent(ratio(site.global.bytes, carried(site)).min(1.0))
    ))
}

fn conflicts(case: &Case) -> Option<String> {
    let (site, _) = case.worst_line(|site| if is_atomic(case, site) { 0 } else { site.shared.excess() })?;
    let all = case.launch.lines.iter().map(|site| site.shared.passes).sum();
    let each = |count| figure(ratio(count, site.shared.requests));
    let matters = case.loads.iter().any(|load| load.unit == Unit::SharedBanks && load.busiest > NOTABLE)
        || case.stall_share(Reason::ShortScoreboard) > NOTABLE;
    (matters && ratio(site.shared.excess(), all) > NOTABLE / 2.0).then(|| {
        let (line, passes, ideal) = (site.line, each(site.shared.passes), each(site.shared.ideal_passes));
        format!("remove the bank conflicts at line {line} ({passes} wavefronts where {ideal} would do): pad the rows by a word")
    })
}

fn is_atomic(case: &Case, line: &Site) -> bool {
    let mut instructions = case.launch.instructions.iter().filter(|site| site.line == line.line);
    line.global.requests + line.shared.requests > 0
        && instructions.any(|site| case.kernel.code[site.pc as usize].opcode.effect() == Effect::Atomic)
}

fn atomics(case: &Case) -> Option<String> {
    let requests = |site: &Site| site.global.requests + site.shared.requests;
    let (site, _) = case.worst_line(|site| if is_atomic(case, site) { requests(site) } else { 0 })?;
    let cure =
        if site.global.is_empty() { "give each warp its own copy" } else { "combine them within the block first" };
    (ratio(requests(site), case.launch.lines.iter().map(requests).sum()) > NOTABLE)
        .then(|| format!("the atomics at line {} take turns where they share an address: {cure}", site.line))
}

fn spills(case: &Case) -> Option<String> {
    let local = case.metric("local_load_requests") + case.metric("local_store_requests");
    let share = local / (local + case.metric("global_load_requests") + case.metric("global_store_requests"));
    let cure = match case.launch.spill_bytes {
        0 => "index arrays by constants, so that they can live in registers".to_owned(),
        bytes => format!("{bytes} bytes a thread are spilled, so allow more registers or keep fewer values live"),
    };
    (share > NOTABLE).then(|| format!("{} of the requests go to local memory: {cure}", percent(share)))
}

fn camping(case: &Case) -> Option<String> {
    let load = case.saturated(|load| load.busiest).filter(|load| load.is_in_partitions())?;
    (load.busiest > 2.0 * load.mean).then(|| {
        let bytes = case.gpu.memory.interleave_bytes;
        format!(
            "spread the accesses over the partitions, which take {bytes} bytes in turn: pad rows, or reorder blocks"
        )
    })
}

fn row_misses(case: &Case) -> Option<String> {
    (case.metric("dram_row_hit_percent") < 50.0)
        .then(|| "bring accesses to neighbouring addresses together in time, so that they share DRAM rows".to_owned())
}

/// A loop that waits for each load before it starts the next.
fn overlap_loads(case: &Case) -> Option<String> {
    let wait = case.leading_wait()?;
    let cause =
        wait.cause.as_ref().filter(|cause| matches!(cause.level, Supplier::L1 | Supplier::L2 | Supplier::Dram))?;
    let around = case.loops.iter().filter(|it| (it.first_line..=it.last_line).contains(&cause.line));
    let Some(inner) =
        around.filter(|it| case.share(it.warp_cycles) > NOTABLE).min_by_key(|it| it.last_line - it.first_line)
    else {
        return Some(format!("give each thread several elements, so that loads like line {}'s overlap", cause.line));
    };
    let (place, in_flight) = (inner.place(), figure(inner.loads_in_flight));
    Some(if inner.unrolled > 1 && inner.loads_in_flight < 1.1 || is_chased(case, cause.line) {
        format!(
            "the loads at line {} depend on one another, so unrolling cannot overlap them: follow several chains at once",
            cause.line
        )
    } else {
        let factor = (2 * inner.unrolled).max(4);
        format!("overlap the loads of {place} ({in_flight} in flight a warp): `--unroll {}={factor}`", cause.line)
    })
}

/// Whether the address of the load at `line` comes from what the same line loaded before, within one run of code.
fn is_chased(case: &Case, line: u32) -> bool {
    let code = &case.kernel.code;
    let is_load = |site: &&Site| site.line == line && site.global.loads > 0;
    let Some(load) = case.launch.instructions.iter().filter(is_load).max_by_key(|site| site.executions) else {
        return false;
    };
    let Some(header) = case.loops.iter().map(|it| it.header).filter(|&header| header <= load.pc).max() else {
        return false;
    };
    let closes = |pc: &usize| code[*pc].opcode == Opcode::Bra && code[*pc].target() == Some(header);
    let Some(end) = (load.pc as usize..code.len()).find(closes) else { return false };
    let mut loaded: Vec<u32> = code[load.pc as usize].regs_written().flat_map(|reg| reg.range()).collect();
    for instruction in code[load.pc as usize + 1..end].iter().chain(&code[header as usize..=load.pc as usize]) {
        let depends = instruction.regs_read().flat_map(|reg| reg.range()).any(|word| loaded.contains(&word));
        if depends && instruction.origin.line == line && instruction.space().is_some() {
            return true;
        }
        for word in instruction.regs_written().flat_map(|reg| reg.range()) {
            loaded.retain(|&other| other != word);
            loaded.extend(depends.then_some(word));
        }
    }
    false
}

fn barriers(case: &Case) -> Option<String> {
    let (site, _) = case.worst_line(|site| site.stalls.get(Reason::Barrier.name()).copied().unwrap_or(0))?;
    (case.stall_share(Reason::Barrier) > NOTABLE).then(|| {
        format!("even out the warps' work before the barrier at line {}, or use more and smaller blocks", site.line)
    })
}

fn divergence(case: &Case) -> Option<String> {
    let (efficiency, width) = (case.metric("lane_efficiency_percent") / 100.0, case.gpu.sm.warp_width);
    let (site, _) = case.worst_line(|site| site.warp_instructions * u64::from(width) - site.thread_instructions)?;
    let lanes = figure(ratio(site.thread_instructions, site.warp_instructions));
    (efficiency < 0.7).then(|| match case.launch.block.count() {
        threads if threads < width.into() => {
            format!("fill the warps: a block has {threads} of a warp's {width} threads")
        }
        _ => format!(
            "keep a warp's lanes on one path: {} are active, and {lanes} of {width} at line {}",
            percent(efficiency),
            site.line
        ),
    })
}

fn chains(case: &Case) -> Option<String> {
    let wait = case.leading_wait()?;
    let cause = wait.cause.as_ref().filter(|cause| matches!(cause.level, Supplier::Pipeline | Supplier::Shared))?;
    Some(format!(
        "put independent work between line {} and line {}, such as a second accumulator",
        cause.line, wait.line
    ))
}

/// The line that takes the most of the saturated pipeline, or of the issue slots.
fn costly_line(case: &Case) -> Option<String> {
    let unit = case.saturated(|load| load.mean).or(case.saturated(|load| load.busiest))?.unit;
    let mut by_line = std::collections::BTreeMap::<u32, f64>::new();
    for site in &case.launch.instructions {
        let parts = case.gpu.cost(&case.kernel.code[site.pc as usize]).recipe.parts;
        let each = parts.iter().map(|part| match unit {
            Unit::Pipeline(pipeline) if pipeline == part.pipeline => f64::from(part.count) * part.slowdown,
            Unit::Pipeline(_) => 0.0,
            _ => part.count.into(),
        });
        *by_line.entry(site.line).or_default() += each.sum::<f64>() * site.executions as f64;
    }
    let (&line, work) = by_line.iter().rev().max_by(|a, b| a.1.total_cmp(b.1))?;
    let site = case.launch.lines.iter().find(|site| site.line == line)?;
    let (share, length) = (work / by_line.values().sum::<f64>(), ratio(site.warp_instructions, site.executions));
    if share > NOTABLE / 2.0 && length >= 4.0 {
        let (share, length) = (percent(share), figure(length));
        return Some(format!(
            "find a cheaper form of line {line}: it takes {length} instructions, and {share} of this work"
        ));
    }
    let hot = case.loops.iter().filter(|it| case.share(it.warp_cycles) > 0.5).min_by_key(|it| it.warp_cycles);
    match (unit, hot) {
        (Unit::Pipeline(pipeline), _) if share > NOTABLE / 2.0 => {
            Some(format!("do less on the {pipeline} pipeline: line {line} takes the most of it, {}", percent(share)))
        }
        (_, Some(hot)) => Some(format!(
            "shorten the loop at {}: it runs {} instructions a trip",
            hot.place(),
            figure(hot.instructions_per_trip)
        )),
        _ => None,
    }
}
