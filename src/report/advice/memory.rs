//! Advice on the patterns of accesses.

use super::{NOTABLE, Tip};
use crate::{
    gpu::SECTOR_BYTES,
    isa::Effect,
    report::{
        Requests, Site,
        case::Case,
        counts::ratio,
        words::{figure, percent},
    },
    timing::{Reason, Unit},
};

const SECTOR: u64 = SECTOR_BYTES as u64;

/// Loads and stores whose transactions carry far more than the lanes ask for.
pub fn scattered(case: &Case) -> Option<Tip> {
    let carried = |site: &Site| site.global.sectors * SECTOR;
    let unused = |site: &Site| carried(site).saturating_sub(site.global.bytes.max(site.global.requests * SECTOR));
    let total = |measure: &dyn Fn(&Site) -> u64| case.launch.lines.iter().map(measure).sum::<u64>();
    let by_bytes = case.worst_line(unused).filter(|_| ratio(total(&unused), total(&carried)) > NOTABLE);
    let excess = |site: &Site| site.global.excess();
    let by_passes =
        || case.worst_line(excess).filter(|_| ratio(total(&excess), total(&|site| site.global.passes)) > 0.5);
    let (site, _) = by_bytes.or_else(by_passes).filter(|(site, _)| !is_atomic(case, site))?;
    let [taken, ideal] = [site.global.passes, site.global.ideal_passes].map(|count| ratio(count, site.global.requests));
    let (line, used) = (site.line, percent(ratio(site.global.bytes, carried(site)).min(1.0)));
    let text = if taken > 1.1 * ideal {
        let (taken, ideal) = (figure(taken), figure(ideal));
        format!(
            "coalesce line {line}: a request takes {taken} transactions where {ideal} would do, and uses {used} of their bytes"
        )
    } else {
        format!("line {line} uses {used} of the bytes that its transactions carry: let more lanes read side by side")
    };
    Some(Tip::at(line, text))
}

pub fn conflicts(case: &Case) -> Option<Tip> {
    let (site, _) = case.worst_line(|site| if is_atomic(case, site) { 0 } else { site.shared.excess() })?;
    let total = |count: fn(&Site) -> u64| case.launch.lines.iter().map(count).sum();
    let each = |count| figure(ratio(count, site.shared.requests));
    (banks_matter(case) && ratio(total(|site| site.shared.excess()), total(|site| site.shared.passes)) > NOTABLE).then(
        || {
            let (line, passes, ideal) = (site.line, each(site.shared.passes), each(site.shared.ideal_passes));
            let cure = "pad the rows, or use a stride of 1";
            Tip::at(
                line,
                format!("line {line} has bank conflicts ({passes} wavefronts where {ideal} would do): {cure}"),
            )
        },
    )
}

fn is_atomic(case: &Case, line: &Site) -> bool {
    let mut instructions = case.launch.instructions.iter().filter(|site| site.line == line.line);
    line.global.requests + line.shared.requests > 0
        && instructions.any(|site| case.instruction(site).opcode.effect() == Effect::Atomic)
}

/// The line with the most atomic requests to one kind of memory, if it has a notable share of all requests there.
fn atomic_line(case: &Case, memory: fn(&Site) -> &Requests) -> Option<u32> {
    let (site, _) = case.worst_line(|site| if is_atomic(case, site) { memory(site).requests } else { 0 })?;
    let all = case.launch.lines.iter().map(|site| memory(site).requests).sum();
    (ratio(memory(site).requests, all) > NOTABLE / 2.0).then_some(site.line)
}

pub fn global_atomics(case: &Case) -> Option<Tip> {
    let line = atomic_line(case, |site| &site.global)?;
    Some(Tip::at(
        line,
        format!("make fewer atomics at line {line}: combine them in shared memory, over more work a block"),
    ))
}

pub fn shared_atomics(case: &Case) -> Option<Tip> {
    let line = atomic_line(case, |site| &site.shared)?;
    let text =
        format!("the atomics at line {line} take turns where they share a bank: keep several copies, or combine them");
    banks_matter(case).then(|| Tip::at(line, text))
}

fn banks_matter(case: &Case) -> bool {
    case.loads.iter().any(|load| load.unit == Unit::SharedBanks && load.busiest > NOTABLE)
        || case.stall_share(Reason::ShortScoreboard) > NOTABLE
}

pub fn spills(case: &Case) -> Option<Tip> {
    let local = case.launch.metrics.local_load_requests() + case.launch.metrics.local_store_requests();
    let share =
        local / (local + case.launch.metrics.global_load_requests() + case.launch.metrics.global_store_requests());
    let cure = match case.launch.spill_bytes {
        0 => "index arrays by constants, so that they can live in registers".to_owned(),
        bytes => format!("{bytes} bytes a thread are spilled, so allow more registers or keep fewer values live"),
    };
    (share > NOTABLE).then(|| Tip::general(format!("{} of the requests go to local memory: {cure}", percent(share))))
}

pub fn camping(case: &Case) -> Option<Tip> {
    let load = case.saturated().filter(|load| load.is_in_partitions() && global_atomics(case).is_none())?;
    let bytes = case.gpu.memory.interleave_bytes;
    let text = format!(
        "the blocks camp on a few partitions, which take {bytes} bytes in turn: pad the rows, or reorder the blocks"
    );
    (load.busiest > 1.5 * load.mean).then(|| Tip::general(text))
}

/// The SMs read far more than DRAM delivers, so the same data crosses the interconnect again and again.
pub fn rereads(case: &Case) -> Option<Tip> {
    let (read, fresh) = (case.launch.metrics.l2_read_sectors() * SECTOR as f64, case.launch.metrics.dram_read_bytes());
    let times = figure(read / fresh);
    (fresh > 0.0 && read > 1.5 * fresh).then(|| {
        Tip::general(format!(
            "the SMs read {times} times what DRAM delivers: reuse it in registers, shared memory or the L1"
        ))
    })
}

pub fn row_misses(case: &Case) -> Option<Tip> {
    (case.launch.metrics.dram_row_hit_percent() < 50.0).then(|| {
        Tip::general("bring accesses to neighbouring addresses together in time, so that they share DRAM rows")
    })
}
