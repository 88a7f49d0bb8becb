//! How the time to assemble grows with a kernel's length: `cargo bench --bench assemble`.

use std::{fmt::Write, fs, process::Command};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};

/// Stretches of ten instructions, in which `#` stands for the stretch's number and `$` for the one before.
const SHAPES: [(&str, &str); 4] = [
    (
        "straight",
        "ld.global.u32 a#, [at+8]; mul.lo.u32 b#, a#, s$; add.u32 c#, b#, n; xor.b32 d#, c#, a#; shr.u32 e#, d#, 3;
         and.b32 f#, e#, 255; add.u32 g#, f#, b#; max.u32 h#, g#, n; st.global.u32 [at], h#; add.u32 s#, h#, s$;",
    ),
    (
        "branches",
        "ld.global.u32 a#, [at+8]; setp.lt.u32 p#, a#, s$; @p# bra else#; mul.lo.u32 s#, a#, 7; st.global.u32 [at], s#;
         bra join#; else#: div.u32 b#, s$, a#; xor.b32 s#, b#, n; join#: add.u32 sum, sum, s#; st.global.u32 [at+4], sum;",
    ),
    (
        "loops",
        "mov.u32 c#, 0; mov.u32 s#, s$; top#: mad.wide.u32 w#, c#, 4, at; ld.global.u32 a#, [w#]; xor.b32 s#, s#, a#;
         add.u32 c#, c#, 1; setp.lt.u32 p#, c#, n; @p# bra top#; add.u32 sum, sum, s#; st.global.u32 [at], sum;",
    ),
    (
        "exits",
        "ld.global.u32 a#, [at+8]; add.u32 sum, sum, a#; setp.eq.u32 p#, sum, n; @p# bra end; mul.lo.u32 b#, a#, s$;
         xor.b32 c#, b#, n; shr.u32 d#, c#, 3; st.global.u32 [at], d#; add.u32 e#, d#, b#; max.u32 s#, e#, n;",
    ),
];

fn kernel(stretch: &str, instructions: usize) -> String {
    let count = instructions / 10;
    let words = "abcdefghs".chars().map(|name| format!("{name}<{}>, ", count + 1)).collect::<String>();
    let mut text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry long(.param .u64 data, .param .u32 count)\n{{\n\
         .reg .b32 {words}n, sum;\n.reg .b64 at, w<{0}>;\n.reg .pred p<{0}>;\nld.param.u64 at, [data];\n\
         ld.param.u32 n, [count];\nmov.u32 s0, %tid.x;\nmov.u32 sum, 0;\nmad.wide.u32 at, s0, 16, at;\n",
        count + 1
    );
    for number in 1..=count {
        writeln!(text, "{}", stretch.replace('#', &number.to_string()).replace('$', &(number - 1).to_string()))
            .unwrap();
    }
    text + "end: st.global.u32 [at], sum;\nret;\n}\n"
}

fn assemble(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let mut group = criterion.benchmark_group("assemble");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for (shape, stretch) in SHAPES {
        for instructions in [100_000, 1_000_000] {
            group.throughput(Throughput::Elements(instructions as u64));
            group.bench_function(BenchmarkId::new(shape, instructions), |bencher| {
                fs::write(folder.path().join("long.ptx"), kernel(stretch, instructions)).unwrap();
                let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
                command.current_dir(&folder).args(["asm", "long.ptx", "--gpu", "h100", "-o", "long.o"]);
                bencher.iter(|| assert!(command.status().unwrap().success()));
            });
        }
    }
    group.finish();
}

criterion_group!(benches, assemble);
criterion_main!(benches);
