//! The latency of each level of memory.

use warpsim::{Error, Gpu};

use crate::{
    bench::{GT200, buffers, cycles, fill, per_trip, run},
    page::{Board, Figure, Table},
};

const WONG: &str = "\
From Wong et al. (2010): one thread follows a ring of pointers, whose size and stride choose the level. Constants are given
as that paper's chase measures them, 48 cycles above each level's own latency.";

const MEI: &str = "\
From Mei and Chu, \"Dissecting GPU Memory Hierarchy through Microbenchmarking\" (2015). They measured a GTX 560 Ti, for which
`gtx460` stands in, and timed each load singly. Here one thread follows a ring, and works out each address.";

const LOADS_A_TRIP: u32 = 16;
const KB: u32 = 1 << 10;
const MB: u32 = 1 << 20;

/// The cycles for each `load`, once a lap of the ring has warmed the caches.
fn chase(gpu: &Gpu, load: &str, threads: u32, bytes: u32, stride: u32) -> Result<f64, Error> {
    let source = fill(include_str!("kernels/chase.ptx"), &[("LOADS", &load.repeat(LOADS_A_TRIP as usize))]);
    let links = bytes / stride;
    let words = bytes / 4;
    let iota = format!("{{ start = {stride}, step = 4, modulo = {bytes} }}");
    let trip = per_trip(links.div_ceil(LOADS_A_TRIP), |trips| {
        let launches = format!(
            "symbols.constants = {{ type = 'u32', count = {}, iota = {iota} }}
            launch = [
                {{ kernel = 'link', grid = {links}, block = 1, args = ['ring', {stride}] }},
                {{ kernel = 'chase', grid = 1, block = {threads}, args = ['ring', {stride}, {trips}] }},
            ]",
            words.min(16 * KB)
        );
        Ok(cycles(&run(gpu, &source, &(buffers(&[("ring", words)]) + &launches))?))
    })?;
    Ok(trip / f64::from(LOADS_A_TRIP))
}

fn ring(label: &str, published: f64, load: &'static str, bytes: u32, stride: u32) -> Figure {
    Figure::new(label, published, move |gpu| chase(gpu, load, 1, bytes, stride))
}

fn shared(label: String, published: f64, threads: u32, stride: u32) -> Figure {
    Figure::new(label, published, move |gpu| chase(gpu, "ld.shared.u32 word, [word];", threads, 8 * KB, stride))
}

pub fn tables() -> Vec<Table> {
    let global = "ld.global.u64 at, [at];";
    let indexed = "ld.global.u64 at, [at]; mad.wide.u32 at, thread, 4, at;";
    let past_l1 = "ld.global.cg.u64 at, [at]; mad.wide.u32 at, thread, 4, at;";
    let constant = "ld.const.u32 constant, [constant];";
    let on_gt200 = vec![
        shared("shared".into(), 38.0, 1, 128).fitted(),
        ring("global", 440.0, global, 64 * KB, 256).fitted(),
        ring("global, missing the first TLB", 487.0, global, 16 * MB, 512 * KB).fitted(),
        ring("global, missing both TLBs", 698.0, global, 128 * MB, 512 * KB).fitted(),
        ring("constant, from the L1", 56.0, constant, KB, 64).fitted(),
        ring("constant, from the L2", 129.0, constant, 4 * KB, 64).fitted(),
        ring("constant, from the L3", 268.0, constant, 16 * KB, 256).fitted(),
        ring("constant, from DRAM", 524.0, constant, 64 * KB, 256).fitted(),
    ];
    let mut on_gf104 = vec![
        ring("L1 hit", 96.0, indexed, 8 * KB, 128).fitted(),
        ring("L2 hit", 351.0, past_l1, 8 * KB, 128).fitted(),
        ring("L2 hit, missing the first TLB", 378.0, past_l1, 64 * MB, 2 * MB).fitted(),
        ring("L2 hit, missing both TLBs", 462.0, past_l1, 256 * MB, 2 * MB).fitted(),
        ring("DRAM", 635.0, indexed, 2 * MB, 128).fitted(),
        ring("DRAM, past the L1", 619.0, past_l1, 2 * MB, 128),
    ];
    on_gf104.extend(
        [(2, 87.0), (4, 162.0), (8, 311.0), (16, 611.0), (32, 1209.0)]
            .map(|(ways, published)| shared(format!("shared, {ways}-way conflict"), published, 32, 4 * ways).fitted()),
    );
    let table =
        |title: &str, method, board, figures| Table { title: title.into(), method, board, unit: "cycles", figures };
    vec![
        table("Memory latency on the GTX 280", WONG, GT200, on_gt200),
        table("Memory latency on GF104", MEI, Board("gtx460", &[]), on_gf104),
    ]
}
