//! The report: its blame, counters and listings, and its JSON and CSV.

use serde_json::Value;

use crate::support::{Scratch, root, warpsim};

const SUM: &str = "tests/formats/sum.toml";

/// Two words of a row are read by each thread, and two lines of `scale.cu` stand behind it.
const COMPILED: &str = r#".version 7.8
.target sm_75
.address_size 64
.entry _Z5scalePf(.param .u64 data) {
    .shared .align 4 .f32 tile[64];
    .reg .u32 i, cell;
    .reg .u64 at;
    .reg .f32 x;
    .loc 1 2 0
    mov.u32 i, %tid.x;
    ld.param.u64 at, [data];
    mad.wide.u32 at, i, 8, at;
    ld.global.f32 x, [at];
    .loc 1 3 0
    mov.u32 cell, tile;
    mad.lo.u32 cell, i, 8, cell;
    st.shared.f32 [cell], x;
}
.file 1 "/elsewhere/scale.cu"
"#;

fn compiled(options: &[&str]) -> crate::support::Finished {
    let cuda = "__global__ void scale(float *data) {\n  float x = data[2 * i];\n  tile[2 * i] = x;\n}\n";
    let scratch = Scratch::with(&[("scale.ptx", COMPILED), ("scale.cu", cuda)]);
    scratch.warpsim(&[&["run", "scale.ptx", "--gpu", "gtx480", "--arg", "f32[64]"], options].concat())
}

fn total<'a>(values: impl IntoIterator<Item = &'a Value>) -> u64 {
    values.into_iter().map(|value| value.as_u64().unwrap()).sum()
}

fn each<'a>(list: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    list.as_array().unwrap().iter().map(move |item| &item[key])
}

#[test]
fn every_warp_cycle_has_one_reason() {
    let examples = ["examples/reduce/reduce.toml", "examples/polling/doorbell.toml", "examples/sass/collatz.toml", SUM];
    for (example, gpu) in examples.iter().flat_map(|it| ["8800gtx", "gtx480", "gcn3", "h100"].map(|gpu| (it, gpu))) {
        let report = warpsim(&["run", example, "--gpu", gpu, "--json", "-"]).json();
        for launch in report["launches"].as_array().unwrap() {
            let by_site =
                |sites| total(each(&launch[sites], "stalls").filter_map(Value::as_object).flat_map(|it| it.values()));
            let sums = [
                total(launch["stalls"].as_object().unwrap().values()),
                total(each(&launch["blame"], "cycles")),
                total(each(&launch["sms"], "warp_cycles")),
                by_site("lines"),
                by_site("instructions"),
            ];
            assert_eq!(sums, [launch["metrics"]["warp_cycles"].as_u64().unwrap(); 5], "{example} on {gpu}");
        }
    }
}

#[test]
fn the_three_commands_keep_the_json_contract() {
    let scratch = Scratch::with(&[]);
    let launch_file = root().join(SUM);
    let trace = scratch.path("sum.trace");
    let [launch_file, trace] = [&launch_file, &trace].map(|path| path.to_str().unwrap());
    let emulated = warpsim(&["emu", launch_file, "--gpu", "gtx480", "--trace", trace, "--json", "-"]).json();
    let run = warpsim(&["run", launch_file, "--gpu", "gtx480", "--json", "-"]).json();
    let mut replayed = warpsim(&["replay", trace, "--json", "-"]).json();
    // With no source, it cannot try a flag.
    replayed["launches"][0]["verdict"]["advice"] = run["launches"][0]["verdict"]["advice"].clone();
    assert_eq!(replayed["launches"], run["launches"]);
    assert_eq!([&run["schema"], &run["gpu"]], [&Value::from(1), &"gtx480".into()]);

    let timed = &run["launches"][0];
    let untimed = &emulated["launches"][0];
    assert!(timed["cycles"].is_u64() && timed["seconds"].is_f64() && untimed.get("cycles").is_none());
    assert_eq!([&timed["kernel"], &timed["registers"]], [&untimed["kernel"], &untimed["registers"]]);
    for name in untimed["metrics"].as_object().unwrap().keys() {
        assert_eq!(timed["metrics"][name], untimed["metrics"][name], "{name}");
    }
    let counts = "warp_instructions thread_instructions global_load_requests global_load_sectors global_store_requests \
        global_store_sectors shared_load_wavefronts shared_store_wavefronts dram_read_bytes dram_write_bytes";
    for name in counts.split(' ') {
        assert_eq!(timed["metrics"][name], total(each(&timed["sms"], name)), "{name}");
    }
    for name in ["global_load_latency_cycles", "dram_bytes_per_second", "ipc"] {
        assert!(timed["metrics"][name].as_f64() > Some(0.0) && untimed["metrics"].get(name).is_none(), "{name}");
    }
}

#[test]
fn counters_follow_the_addresses() {
    let metrics = &compiled(&["--json", "-"]).json()["launches"][0]["metrics"];
    let names =
        ["global_load_requests", "global_load_sectors", "shared_store_wavefronts", "shared_store_bank_conflicts"];
    assert_eq!(names.map(|name| metrics[name].as_u64().unwrap()), [1, 8, 2, 1]);
    assert_eq!(metrics["global_load_efficiency_percent"], 50.0);
    assert_eq!(metrics["thread_instructions"], 32 * metrics["warp_instructions"].as_u64().unwrap());
}

#[test]
fn a_wait_names_its_load_and_the_cuda_line_behind_it() {
    let text = compiled(&[]).success();
    assert!(text.contains("scale: 1 block of 32 threads"), "{text}");
    assert!(text.contains("cycles each time for the load at line 13, from DRAM"), "{text}");
    let report = compiled(&["--json", "-"]).json();
    let load = report["launches"][0]["lines"].as_array().unwrap().iter().find(|site| site["line"] == 13).unwrap();
    assert_eq!(load["origin"], "scale.cu:2");
    assert!(load["text"].as_str().unwrap().starts_with("ld.global.f32 x, [at]"));
}

#[test]
fn listings_show_the_source_the_machine_code_and_the_cuda() {
    for (listing, load, store) in [
        ("source", "ld.global.f32", "st.shared.f32"),
        ("machine", "LDG", "STS"),
        ("cuda", "data[2 * i]", "tile[2 * i]"),
    ] {
        let text = compiled(&["--annotate", listing]).success();
        for statement in [load, store] {
            let row = text.lines().rfind(|row| row.contains(statement)).unwrap();
            assert!(row.split_whitespace().take(2).eq(["1", "32"]) && row.contains("2 for 1"), "{text}");
        }
    }
    assert!(warpsim(&["run", SUM, "--annotate", "cuda"]).failure(2).contains("-lineinfo"));
}

#[test]
fn a_loop_is_measured_in_trips_of_the_source() {
    let [rolled, unrolled] = ["1", "4"].map(|factor| {
        let launch =
            warpsim(&["run", "examples/unroll/sum.toml", "--unroll", factor, "--json", "-"]).json()["launches"][0]
                .take();
        let load = launch["lines"].as_array().unwrap().iter().find(|site| site["line"] == 26).unwrap();
        assert_eq!([&launch["loops"][0]["trips"], &load["executions"]], [32 * 256; 2]);
        ["cycles_per_trip", "loads_in_flight"].map(|key| launch["loops"][0][key].as_f64().unwrap())
    });
    assert!(unrolled[0] < rolled[0] / 2.0 && rolled[1] <= 1.0 && unrolled[1] > 2.0, "{rolled:?} {unrolled:?}");
}

#[test]
fn the_csv_has_a_row_for_the_launch_and_one_for_each_sm() {
    let scratch = Scratch::with(&[("=cmd.toml", "extends = \"gtx480\"\nsm.count = 3\n")]);
    let csv =
        scratch.warpsim(&["run", root().join(SUM).to_str().unwrap(), "--gpu", "=cmd.toml", "--csv", "-"]).success();
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
    let heads: Vec<_> = rows.iter().map(|row| row.iter().take(4).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(heads, ["1 sum '=cmd all", "1 sum '=cmd 0", "1 sum '=cmd 1", "1 sum '=cmd 2"]);
}

#[test]
fn many_small_launches_make_a_small_report_that_compare_reads() {
    let scratch = Scratch::with(&[("sum.ptx", include_str!("../formats/sum.ptx"))]);
    scratch.write("sum.toml", include_str!("../formats/sum.toml").replace("grid =", "repeat = 60\ngrid ="));
    scratch.warpsim(&["run", "sum.toml", "--gpu", "h100", "--json", "many.json"]).success();
    let json = String::from_utf8(scratch.read("many.json")).unwrap();
    let report: Value = serde_json::from_str(&json).unwrap();
    let [first, last] = [0, 59].map(|index| &report["launches"][index]);
    assert_eq!([first, last].map(|launch| launch["sms"].as_array().unwrap().len()), [132, 2]);
    assert_eq!(last["metrics"]["warp_instructions"], total(each(&last["sms"], "warp_instructions")));
    let longest_line = json.lines().map(str::len).max().unwrap();
    assert!((1_000..30_000).contains(&longest_line), "a later launch takes {longest_line} bytes");
    assert!(scratch.warpsim(&["compare", "many.json", "many.json"]).success().contains("identical"));
}

#[test]
fn a_metric_is_explained_under_any_of_its_names() {
    for (asked, ours) in [
        ("GLD_EFFICIENCY", "global_load_efficiency_percent"),
        ("smsp__inst_executed.sum", "warp_instructions"),
        ("ipc", "ipc"),
        ("gpu__time_duration.sum", "seconds"),
        ("stall_sync", "barrier"),
    ] {
        assert_eq!(warpsim(&["metrics", asked]).success().lines().next(), Some(ours));
    }
    assert!(warpsim(&["metrics", "warp_instruction"]).failure(2).contains("did you mean `warp_instructions`?"));
}

#[test]
fn a_released_report_keeps_opening() {
    let released = "tests/formats/report-1.json";
    let comparison = warpsim(&["compare", released, released, "--json", "-"]).json();
    let written: Value = serde_json::from_slice(&std::fs::read(root().join(released)).unwrap()).unwrap();
    assert_eq!(comparison["launches"][0]["figures"]["cycles"]["a"].as_f64(), written["launches"][0]["cycles"].as_f64());

    let today = warpsim(&["run", SUM, "--gpu", "gtx480", "--set", "sm.count=2", "--what-if", "--json", "-"]).json();
    assert_keys_remain(&written, &today, "");
}

/// Which reasons and sites a report has depends on the timing, so only each list's first item is held to its keys.
fn assert_keys_remain(old: &Value, new: &Value, path: &str) {
    match old {
        _ if ["stalls", "lines", "instructions"].iter().any(|name| path.ends_with(name)) => {
            assert!(!new.is_null(), "{path}")
        }
        Value::Object(keys) => {
            keys.iter().for_each(|(key, old)| assert_keys_remain(old, &new[key], &format!("{path}/{key}")))
        }
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            assert_keys_remain(&items[0], &new[0], path)
        }
        _ => assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{path}"),
    }
}
