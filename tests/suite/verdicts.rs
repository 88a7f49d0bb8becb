//! Each kind of verdict has an example that earns it. Relaxing the named limit must help, and relaxing another must not.

use serde_json::Value;

use crate::support::{Scratch, files_in, warpsim};

fn launch(example: &str, options: &[&str]) -> Value {
    warpsim(&[&["run", example, "--json", "-"], options].concat()).json()["launches"][0].take()
}

fn cycles_with(example: &str, relief: &Value) -> f64 {
    let settings: Vec<_> = relief.as_array().unwrap().iter().flat_map(|it| ["--set", it.as_str().unwrap()]).collect();
    assert!(!settings.is_empty());
    launch(example, &settings)["cycles"].as_f64().unwrap()
}

/// `innocent` is a unit that the example uses, but is not bound by.
fn holds(name: &str, bound: &str, innocent: &str) {
    let example = format!("examples/limits/{name}.toml");
    let report = launch(&example, &[]);
    let cycles = report["cycles"].as_f64().unwrap();
    let verdict = &report["verdict"];
    assert_eq!(verdict["bound"], bound, "{verdict:#}");
    let relaxed = cycles_with(&example, &verdict["relief"]) / cycles;
    assert!(relaxed < 0.85, "relaxing the limit leaves {relaxed} of the time: {verdict:#}");
    let unit = report["units"].as_array().unwrap().iter().find(|unit| unit["unit"] == innocent).unwrap();
    let other = cycles_with(&example, &unit["relief"]) / cycles;
    assert!((other - 1.0).abs() < 0.05, "relaxing {innocent} leaves {other} of the time");
}

macro_rules! verdicts {
    ($($example:ident: $bound:literal, not $innocent:literal;)*) => {
        $(#[test]
        fn $example() {
            holds(stringify!($example), $bound, $innocent);
        })*

        #[test]
        fn every_example_is_tested() {
            let examples = files_in("examples/limits", "toml");
            let names: Vec<_> = examples.iter().map(|path| path.file_stem().unwrap()).collect();
            assert_eq!(names, [$(stringify!($example)),*]);
        }
    };
}

verdicts! {
    banks: "shared_banks", not "alu pipeline";
    block_dispatch: "block_dispatch", not "sfu pipeline";
    dram: "dram", not "alu pipeline";
    interconnect: "interconnect", not "alu pipeline";
    issue: "issue", not "fma pipeline";
    l1: "l1", not "DRAM bandwidth";
    l2: "l2", not "DRAM bandwidth";
    latency: "latency", not "L2 bandwidth";
    launch_overhead: "launch_overhead", not "sfu pipeline";
    occupancy: "occupancy", not "L2 bandwidth";
    pipeline: "pipeline", not "alu pipeline";
    tail: "tail", not "DRAM bandwidth";
}

#[test]
fn what_if_puts_the_named_limit_first_and_agrees_with_set() {
    let example = "examples/limits/latency.toml";
    let report = launch(example, &["--what-if"]);
    let trials = report["what_if"].as_array().unwrap();
    assert!(trials.len() > 2 && trials[0]["eased"] == report["verdict"]["limit"], "{trials:#?}");
    assert_eq!(trials[0]["cycles"].as_f64().unwrap(), cycles_with(example, &trials[0]["settings"]));
}

#[test]
fn the_flag_that_the_advice_names_makes_the_kernel_faster() {
    let example = "examples/unroll/sum.toml";
    let before = launch(example, &[]);
    let advice = before["verdict"]["advice"].to_string();
    let flag: Vec<_> = advice.split('`').nth(1).unwrap().split(' ').collect();
    assert!(2 * launch(example, &flag)["cycles"].as_u64().unwrap() < before["cycles"].as_u64().unwrap(), "{advice}");
}

#[test]
fn camping_is_found_although_it_moves_from_partition_to_partition() {
    let report = launch("examples/transpose/naive.toml", &["--gpu", "gtx280"]);
    let verdict = &report["verdict"];
    let ports = &report["units"][0];
    assert!(verdict["bound"] == "interconnect" && verdict["advice"].to_string().contains("camp"), "{verdict:#}");
    assert!(ports["busy"].as_f64() < Some(0.5) && ports["busiest"].as_f64() > Some(0.7), "{ports}");
}

#[test]
fn a_rate_of_one_pass_a_cycle_can_be_relaxed_too() {
    let relief = launch("examples/limits/banks.toml", &["--set", "shared.pass_cycles=1"])["units"].to_string();
    assert!(relief.contains("shared.pass_cycles=0.5"), "{relief}");
}

#[test]
fn unrolling_is_not_advised_for_a_chain_of_loads() {
    let advice = launch("examples/limits/latency.toml", &[])["verdict"]["advice"].to_string();
    assert!(advice.contains("each load at line 21 needs the one before") && !advice.contains("--unroll"), "{advice}");
}

#[test]
fn congested_banks_are_the_limit_before_they_saturate() {
    assert_eq!(launch("examples/transpose/tiled.toml", &[])["verdict"]["bound"], "shared_banks");
}

/// The verdict on threads that each load `x` and work on it, in PTX whose line 4 is the first of `body`.
fn verdict_on(body: &str) -> Value {
    let source = format!(
        ".version 8.0\n.target sm_90\n.entry k(.param .u64 data) {{ .reg .f32 x; .reg .f64 wide; .reg .u64 at; \
         .reg .pred p; ld.param.u64 at, [data]; ld.global.f32 x, [at];\n{body} }}"
    );
    let flags = ["run", "k.ptx", "--grid", "1056", "--block", "256", "--arg", "f32[2]:1.5", "--json", "-"];
    Scratch::with(&[("k.ptx", &source)]).warpsim(&flags).json()["launches"][0]["verdict"].take()
}

fn divisions_in_f64() -> String {
    "cvt.f64.f32 wide, x;\ndiv.rn.f64 wide, wide, 1.01;\ncvt.rn.f32.f64 x, wide;\n".repeat(32)
}

#[test]
fn a_cost_that_is_spread_over_many_lines_is_named() {
    let body = divisions_in_f64() + "setp.eq.f32 p, x, 0.0; @p st.global.f32 [at+4], x;";
    let advice = verdict_on(&body)["advice"].to_string();
    assert!(advice.contains("use f32") && advice.contains("divisions like line 5's"), "{advice}");
}

#[test]
fn stores_that_drain_after_the_last_warp_are_no_tail() {
    assert_eq!(verdict_on(&(divisions_in_f64() + "st.global.f32 [at+4], x;"))["bound"], "l2");
}
