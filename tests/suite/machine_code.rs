//! `.sass`, objects and traces through the command line, and pictures of control flow.

use serde_json::Value;

use crate::support::{Scratch, root, warpsim};

const COLLATZ: &str = include_str!("../../examples/sass/collatz.sass");
const COLLATZ_LAUNCH: &str = include_str!("../../examples/sass/collatz.toml");

fn first_launch(finished: crate::support::Finished) -> Value {
    finished.json()["launches"][0].take()
}

#[test]
fn hand_written_code_runs_as_written() {
    let stores = |source: &str| {
        let scratch = Scratch::with(&[("collatz.sass", source), ("collatz.toml", COLLATZ_LAUNCH)]);
        first_launch(scratch.warpsim(&["run", "collatz.toml", "--json", "-"]))["metrics"]["global_store_requests"]
            .as_u64()
    };
    assert_eq!(stores(COLLATZ), Some(32));
    assert!(stores(&COLLATZ.replace("BSSY done", "")) > Some(300));
}

#[test]
fn a_disassembly_is_the_same_code_and_takes_the_same_time() {
    let launch = include_str!("../formats/sum.toml");
    let scratch = Scratch::with(&[("sum.ptx", include_str!("../formats/sum.ptx")), ("sum.toml", launch)]);
    scratch.warpsim(&["asm", "sum.ptx", "--gpu", "gtx480", "-o", "sum.o"]).success();
    let with_source = scratch.warpsim(&["disasm", "sum.o", "--source"]).success();
    assert!(with_source.contains("// 23: ld.global.u32 %word, [%at];"), "{with_source}");
    scratch.write("sum.sass", with_source);
    scratch.warpsim(&["asm", "sum.sass", "-o", "again.o"]).success();
    assert_eq!(scratch.warpsim(&["disasm", "again.o"]).success(), scratch.warpsim(&["disasm", "sum.o"]).success());
    let cycles = ["sum.ptx", "sum.o", "sum.sass"].map(|source| {
        scratch.write("sum.toml", launch.replace("sum.ptx", source));
        first_launch(scratch.warpsim(&["run", "sum.toml", "--json", "-"]))["cycles"].as_u64().unwrap()
    });
    assert_eq!(cycles, [cycles[0]; 3]);
}

#[test]
fn an_object_of_version_1_still_opens() {
    let stored = warpsim(&["disasm", "tests/formats/everything.v1.o"]).success();
    assert_eq!(stored, warpsim(&["disasm", "tests/formats/everything.sass"]).success());
}

#[test]
fn a_trace_of_version_1_still_replays() {
    let replayed = first_launch(warpsim(&["replay", "tests/formats/events.v1.trace", "--json", "-"]));
    let run = first_launch(warpsim(&["run", "tests/formats/events.toml", "--json", "-"]));
    assert_eq!((&replayed["cycles"], &replayed["metrics"]), (&run["cycles"], &run["metrics"]));
}

#[test]
fn damaged_files_are_refused() {
    let scratch = Scratch::with(&[]);
    for (command, file) in [("disasm", "everything.v1.o"), ("replay", "events.v1.trace")] {
        let mut bytes = std::fs::read(root().join("tests/formats").join(file)).unwrap();
        let middle = bytes.len() / 2;
        scratch.write("cut", &bytes[..middle]);
        bytes[middle] ^= 1;
        scratch.write("changed", bytes);
        for name in ["cut", "changed"] {
            assert!(scratch.warpsim(&[command, name]).failure(2).contains("is damaged"));
        }
    }
}

#[test]
fn the_graph_shows_loops_divergence_and_reconvergence() {
    insta::assert_snapshot!(warpsim(&["cfg", "examples/sass/collatz.sass", "--format", "dot"]).success());
    let uniform = warpsim(&["cfg", "tests/formats/sum.ptx", "--unroll", "1"]).success();
    assert!(uniform.starts_with("<svg") && uniform.contains("uniform") && !uniform.contains("can diverge"));
}

#[test]
fn names_stay_text_in_the_graph() {
    let scratch = Scratch::with(&[("k.sass", r#".kernel "<script>&\u0001" { "</text>": BRA "</text>" }"#)]);
    for output in ["k.svg", "k.dot"] {
        scratch.warpsim(&["cfg", "k.sass", "-o", output]).success();
        let picture = String::from_utf8(scratch.read(output)).unwrap();
        assert!(picture.contains("&lt;script&gt;&amp; ") && !picture.contains(['\u{1}']), "{picture}");
        assert_eq!(picture.starts_with("digraph"), output == "k.dot");
    }
}
