//! How the time to assemble grows with a module's size: `cargo bench --bench assemble`.

#[path = "assemble/shapes.rs"]
mod shapes;

use std::{fs, process::Command};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use petgraph::{algo::dominators::simple_fast, graph::DiGraph};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];

fn assemble(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let mut group = criterion.benchmark_group("assemble");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for shape in shapes::all() {
        for size in SIZES {
            group.throughput(Throughput::Elements(size as u64));
            group.bench_function(BenchmarkId::new(shape.name, size), |bencher| {
                fs::write(folder.path().join("long.ptx"), shape.module(size)).unwrap();
                let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
                command.current_dir(&folder).args(["asm", "long.ptx", "--gpu", "h100", "-o", "long.o"]);
                bencher.iter(|| {
                    let output = command.output().unwrap();
                    assert!(
                        output.status.success() || String::from_utf8_lossy(&output.stderr).contains("the limit of")
                    );
                });
            });
        }
    }
    group.finish();
}

/// Why the assembler has dominators of its own: on the graph of `exits`, petgraph's take quadratic time. All of
/// `assemble/exits` finds them more than a dozen times.
fn petgraph_dominators(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("petgraph_dominators");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for size in SIZES {
        let end = size as u32;
        let graph = DiGraph::<(), ()>::from_edges((0..end).flat_map(|block| [(block, end), (block, block + 1)]));
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(BenchmarkId::new("exits", size), |bencher| bencher.iter(|| simple_fast(&graph, 0.into())));
    }
    group.finish();
}

criterion_group!(benches, assemble, petgraph_dominators);
criterion_main!(benches);
