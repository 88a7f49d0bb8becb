//! Verdicts tell look-alike limits apart, advice names only flags that help, and a sweep says why it flattens.

use serde_json::Value;

use crate::support::{Scratch, warpsim};

fn words(command: &str) -> Vec<&str> {
    command.split_whitespace().collect()
}

fn launch(command: &str) -> Value {
    warpsim(&words(&format!("run {command} --json -"))).json()["launches"][0].take()
}

/// A folder with `k.toml`, which launches `k.ptx` on a GTX 480. The body is in a loop of 64 trips, from line 7 on.
fn looping(body: &str, grid: u32, block: u32) -> Scratch {
    let source = format!(
        ".version 8.0\n.target sm_50\n.entry k(.param .u64 input, .param .u64 output) {{\n\
         .reg .u32 x, total, left; .reg .f32 a, b; .reg .u64 at, to; .reg .pred p; mov.u32 x, %tid.x; mov.u32 total, 0;\n\
         ld.param.u64 at, [input]; ld.param.u64 to, [output]; mov.b32 a, x; neg.f32 b, a; mov.u32 left, 64;\n\
         again:\n{body}\n\
         add.u64 at, at, 128; sub.u32 left, left, 1; setp.ne.u32 p, left, 0; @p bra again;\n\
         done: st.global.u32 [to], total; st.global.f32 [to+4], a; st.global.f32 [to+8], b; }}"
    );
    let file = format!(
        "source = \"k.ptx\"\ngpu = \"gtx480\"\n\
         buffers = {{ input = {{ type = \"u32\", count = 2048 }}, output = {{ type = \"u32\", count = 4 }} }}\n\
         launch = [{{ grid = {grid}, block = {block}, args = [\"input\", \"output\"] }}]"
    );
    Scratch::with(&[("k.ptx", &source), ("k.toml", &file)])
}

fn verdict_in(scratch: &Scratch, options: &str) -> Value {
    scratch.warpsim(&words(&format!("run k.toml --json - {options}"))).json()["launches"][0]["verdict"].take()
}

#[track_caller]
fn assert_says(value: &Value, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| value.to_string().contains(phrase)), "{value:#}");
}

const ONE_CHAIN: &str = "fma.rn.f32 a, a, a, a;";
const TWO_CHAINS: &str = "fma.rn.f32 a, a, a, a; fma.rn.f32 b, b, b, b;";
const SUM: &str = "ld.global.u32 x, [at];\nadd.u32 total, total, x;";
const SEARCH: &str = "ld.global.u32 x, [at];\nsetp.ne.u32 p, x, 0;\n@p bra done;";
const ALIASED: &str = "ld.global.u32 x, [at];\nadd.u32 total, total, x;\nst.global.u32 [to], total;";

#[test]
fn too_few_chains_are_latency_although_the_pipeline_is_nearly_full() {
    let verdict = verdict_in(&looping(&TWO_CHAINS.repeat(60), 1, 256), "--set sm.count=1");
    assert_eq!(verdict["limit"], "instruction latency");
    assert_says(
        &verdict,
        &["chains in flight on an SM: 16 (2 in each of 8 warps), where 18 are needed", "run 10 warps"],
    );
}

#[test]
fn a_warp_with_enough_chains_is_not_told_to_add_more() {
    let verdict = verdict_in(&looping(&TWO_CHAINS.repeat(30), 1, 64), "--set sm.count=1 --set sm.warp_interval=12");
    assert_says(&verdict, &["more chains cannot help"]);
}

#[test]
fn an_odd_number_of_warps_is_an_uneven_split() {
    let verdict = verdict_in(&looping(&TWO_CHAINS.repeat(60), 1, 288), "--set sm.count=1");
    assert_says(&verdict, &["an uneven split", "9 warps split 5 to 4", "320 threads"]);
    let even = verdict_in(&looping(&TWO_CHAINS.repeat(60), 1, 320), "--set sm.count=1");
    assert!(even["bound"] != "latency" && !even.to_string().contains("split"), "{even:#}");
}

#[test]
fn one_chain_misses_dual_issue_and_two_do_not() {
    let options = "--gpu gtx460 --set sm.count=1";
    let one = looping(&ONE_CHAIN.repeat(60), 1, 768);
    assert_says(&verdict_in(&one, options), &["no dual issue", "a second independent chain"]);
    let text = one.warpsim(&words(&format!("run k.toml {options}"))).success();
    assert!(text.contains(" of 1.5") && !text.contains("shorten the loop"), "{text}");
    let two = verdict_in(&looping(&TWO_CHAINS.repeat(30), 1, 768), options);
    assert!(!two.to_string().contains("dual issue"), "{two:#}");
}

#[test]
fn a_short_queue_is_named_from_the_counters_alone_and_a_longer_one_helps() {
    for (key, entries, limit) in [
        ("l1.mshrs", 4, "L1 MSHRs"),
        ("l2.mshrs", 4, "L2 MSHRs"),
        ("interconnect.write_credits", 1, "write credits"),
        ("dram.queue", 1, "DRAM queue"),
    ] {
        // A sweep runs no trials.
        let axis = format!("--set {key}={entries},{}", 4 * entries);
        let store = Scratch::with(&[]);
        let store = store.path("store");
        let command =
            format!("sweep examples/saxpy/saxpy.toml --gpu gtx480 {axis} --json - --store {}", store.display());
        let points = warpsim(&words(&command)).json()["points"].take();
        assert_eq!(points[0]["limit"], limit);
        assert!(points[1]["cycles"].as_f64() < points[0]["cycles"].as_f64().map(|short| 0.85 * short), "{key}");
    }
}

const PRODUCT: &str =
    "--gpu h100 --set sm.count=1 --arg 64 --arg 64 --arg 256 --arg f32[32768] --arg f32[32768] --arg f32[32768]";

#[test]
fn warps_at_a_barrier_wait_for_the_banks() {
    let verdict = &launch(&format!("tests/advice/barrier_verdict.ptx --grid 2,2 --block 32,32 {PRODUCT}"))["verdict"];
    assert_eq!(verdict["bound"], "shared_banks", "{verdict:#}");
}

#[test]
fn a_load_that_uses_all_its_bytes_is_not_called_uncoalesced() {
    let advice =
        &launch(&format!("tests/advice/max_registers.ptx --grid 1,2 --block 512 {PRODUCT}"))["verdict"]["advice"];
    assert!(!advice.to_string().contains("coalesce"), "{advice:#}");
}

#[test]
fn a_flag_comes_with_the_gain_that_it_gives() {
    let scratch = looping(SUM, 1, 32);
    let cycles = |options: &str| {
        let report = scratch.warpsim(&words(&format!("run k.toml --json - {options}"))).json();
        report["launches"][0]["cycles"].as_f64().unwrap()
    };
    let saved = 100.0 * (1.0 - cycles("--unroll 7=4") / cycles(""));
    assert_says(&verdict_in(&scratch, ""), &[&format!("`--unroll 7=4` saves {saved:.0}% of the time")]);
}

#[test]
fn a_flag_that_does_not_help_is_not_advised() {
    let advice = verdict_in(&looping(SUM, 1, 32), "-O 0")["advice"].to_string();
    assert!(!advice.contains("unroll"), "{advice}");
}

#[test]
fn a_costly_run_names_no_flag_until_what_if_has_tried_it() {
    let scratch = looping(SUM, 1, 32);
    let file = String::from_utf8(scratch.read("k.toml")).unwrap();
    scratch.write("k.toml", file.replace("grid =", "repeat = 60, grid ="));
    assert_says(&verdict_in(&scratch, ""), &["unroll the loop"]);
    assert!(!verdict_in(&scratch, "").to_string().contains("--unroll"));
    assert_says(&verdict_in(&scratch, "--what-if"), &["`--unroll 7=4` saves"]);
}

#[test]
fn what_keeps_loads_apart_is_named_in_place_of_unrolling() {
    for (body, phrase) in [
        (SEARCH, "the loop's exit at line 9 depends on the load at line 7"),
        (ALIASED, "the store at line 9 may alias the load at line 7"),
        (&format!("{SUM}\nbar.sync 0;"), "cannot move above line 9"),
        (&SEARCH.replace("ld.", "ld.volatile."), "line 7 polls"),
    ] {
        let advice = &verdict_in(&looping(body, 1, 32), "")["advice"];
        assert_says(advice, &[phrase]);
        assert!(!advice.to_string().contains("--unroll"), "{advice:#}");
    }
}

#[test]
fn a_sweep_says_why_its_curve_flattens() {
    for (body, block, reason) in [
        (SEARCH, 32, "the loop's exit at line 9 depends on the load"),
        (ALIASED, 32, "the store at line 9 may alias"),
        (&TWO_CHAINS.repeat(8), 1024, "the limit is instruction issue; busy for 9"),
    ] {
        let table = looping(body, 1, block).warpsim(&words("sweep k.toml --set sm.count=1 --unroll 1,4,8")).success();
        assert!(table.contains("No gain beyond unroll = ") && table.contains(reason), "{table}");
    }
    let rising = looping(SUM, 1, 32).warpsim(&words("sweep k.toml --unroll 1,2,4")).success();
    assert!(!rising.contains("No gain"), "{rising}");
}

#[test]
fn the_register_target_is_named_where_it_flattens_unrolling() {
    let store = Scratch::with(&[]);
    let command = format!("sweep tests/advice/dot.toml --unroll 4,16,32 --store {}", store.path("store").display());
    let table = warpsim(&words(&command)).success();
    assert!(table.contains("`compiler.register_target` is 20"), "{table}");
    assert_says(&launch("tests/advice/dot.toml --unroll 16")["verdict"], &["`--max-registers 63` saves"]);
}
