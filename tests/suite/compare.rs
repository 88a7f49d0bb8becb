//! `warpsim compare`. The files under `tests/profiles` are what Nsight Compute printed on an H100, with fewer metrics.

use serde_json::Value;

use crate::support::Scratch;

const DETAILS: &str = include_str!("../profiles/saxpy-details.csv");
const RAW: &str = include_str!("../profiles/saxpy-raw.csv");

const NVPROF_METRICS: &str = r#"the program's own "output, with a comma
==7== Metric result:
"Device","Kernel","Invocations","Metric Name","Metric Description","Min","Max","Avg"
"K20c (0)","saxpy(int, float, float*, float*)",2,"achieved_occupancy","Achieved Occupancy",0.400000,0.600000,0.500000
"K20c (0)","saxpy(int, float, float*, float*)",2,"dram_read_transactions","Reads",1000,1000,1000
"K20c (0)","saxpy(int, float, float*, float*)",2,"dram_read_throughput","Reads",1.0GB/s,1.0GB/s,1.0GB/s
"K20c (0)","saxpy(int, float, float*, float*)",2,"dram_write_throughput","Writes",512.0MB/s,512.0MB/s,512.0MB/s
"K20c (0)","saxpy(int, float, float*, float*)",2,"dram_utilization","Utilization","Low (1)","Low (1)","Low (1)"
"K20c (0)","saxpy(int, float, float*, float*)",2,"stall_memory_dependency","Stalls",75.0%,75.0%,75.0%
"K20c (0)","saxpy(int, float, float*, float*)",2,"stall_sync","Stalls",25.0%,25.0%,25.0%
"#;

const NVPROF_SUMMARY: &str = r#"==7== Profiling result:
"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"
,%,ms,,us,us,us,
"GPU activities",90.000000,0.900000,2,450.000000,400.000000,500.000000,"[CUDA memcpy HtoD]"
"GPU activities",10.000000,0.100000,4,25.000000,24.000000,26.000000,"saxpy(int, float, float*, float*)"
"API calls",100.000000,80.000000,2,40000.000000,1.000000,79999.000000,"cudaMalloc"
"#;

const NVPROF_TRACE: &str = r#"==7== Profiling result:
"Start","Duration","Grid X","Registers Per Thread","Size","Device","Name","Correlation_ID"
s,ms,,,KB,,,
0.1,0.450000,,,4.000000,"K20c (0)","[CUDA memcpy HtoD]",11
0.2,0.024000,4096,8,,"K20c (0)","saxpy(int, float, float*, float*)",12
0.3,0.026000,4096,8,,"K20c (0)","saxpy(int, float, float*, float*)",13
"#;

fn compared(a: &str, b: &str) -> Value {
    Scratch::with(&[("a", a), ("b", b)]).warpsim(&["compare", "a", "b", "--json", "-"]).json()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
}

fn report(options: &[&str]) -> String {
    crate::support::warpsim(&[&["run", "tests/formats/sum.toml", "--json", "-"], options].concat()).success()
}

#[test]
fn the_stalls_account_for_the_whole_change() {
    let launch = &compared(&report(&["--unroll", "1"]), &report(&["--unroll", "8"]))["launches"][0];
    let change = |pair: &Value| pair["b"].as_f64().unwrap() - pair["a"].as_f64().unwrap();
    let stalls = launch["stalls"].as_object().unwrap();
    assert_near(&stalls.values().map(change).sum::<f64>().into(), change(&launch["figures"]["cycles"]));
    assert_eq!(stalls.keys().next().unwrap(), "long_scoreboard");
    let findings = launch["findings"].to_string();
    assert!(findings.contains("times as fast") && findings.contains("at line 23"), "{findings}");
}

#[test]
fn when_nothing_changes_it_names_the_limit() {
    let scratch = Scratch::with(&[("a", &report(&[])), ("b", &report(&["--set", "sm.count=30"]))]);
    let text = scratch.warpsim(&["compare", "a", "b"]).success();
    assert!(text.contains("The time is the same") && text.contains("Both are bound by"), "{text}");
}

#[test]
fn reads_both_pages_of_nsight_compute() {
    let figures = &compared(DETAILS, RAW)["launches"][0]["figures"];
    assert_near(&figures["seconds"]["a"], 5.952e-6);
    assert_near(&figures["seconds"]["b"], 6.144e-6);
    assert_near(&figures["cycles"]["a"], 11_749.0);
    assert_near(&figures["warp_instructions"]["b"], 622_592.0);
    assert_near(&figures["dram_bytes_per_second"]["a"], 1_409_849_462_365.59);
}

#[test]
fn a_profile_that_was_saved_again_reads_the_same() {
    let clean = compared(RAW, DETAILS);
    let (header, rows) = DETAILS.split_at(DETAILS.find("\n\"0\"").unwrap());
    for saved in [
        format!("\u{feff}{}", DETAILS.replace('\n', "\r\n")),
        DETAILS.replace('\n', "\r"),
        DETAILS.replace("\",", "\"\t"),
        DETAILS.replace("\"saxpy\"", "\" saxpy \""),
        format!("{}{rows}Total{}\n", header.to_uppercase(), ",".repeat(14)),
    ] {
        assert_eq!(compared(RAW, &saved), clean, "{saved}");
    }
}

#[test]
fn reads_nvprofs_metrics_in_its_own_units() {
    let launch = &compared(NVPROF_METRICS, &format!("{DETAILS}{RAW}"))["launches"][0];
    assert_near(&launch["figures"]["achieved_occupancy_percent"]["a"], 50.0);
    assert_near(&launch["figures"]["dram_read_bytes"]["a"], 32_000.0);
    assert_near(&launch["figures"]["dram_bytes_per_second"]["a"], 1.5 * 1024f64.powi(3));
    assert_near(&launch["stalls"]["barrier"]["a"], 25.0);
}

#[test]
fn reads_nvprofs_summary_and_trace() {
    let comparison = compared(NVPROF_SUMMARY, NVPROF_TRACE);
    assert_near(&comparison["launches"][0]["figures"]["seconds"]["a"], 25e-6);
    assert_near(&comparison["launches"][0]["figures"]["seconds"]["b"], 24e-6);
    assert_eq!(comparison["b"]["unmatched"], serde_json::json!(["saxpy"]));
}

#[test]
fn holds_a_simulation_against_a_profile() {
    let launch = &compared(&report(&[]), RAW)["launches"][0];
    assert_eq!((&launch["kernel"], &launch["stall_unit"]), (&"sum against saxpy".into(), &"seconds".into()));
    assert_near(&launch["figures"]["registers"]["b"], 16.0);
}

#[test]
fn refuses_what_it_cannot_read() {
    for (text, message) in [
        ("", "describes no launch"),
        ("{\"schema\": 1}", "is not a report"),
        ("{\"schema\": 2}", "its schema is 2"),
        (&report(&[]).replace("\"verdict\"", "\"verdicts\""), "missing field `verdict`"),
        (&DETAILS.replace("\",\"", "\";\""), "b:3: the columns are separated by semicolons"),
        (&RAW[..RAW.len() - 30], "b:3: this row is cut short"),
        (&DETAILS.replace("\"ns\"", "\"fortnight\""), "cannot read `5,952 fortnight` as `Duration`"),
    ] {
        let stderr = Scratch::with(&[("a", RAW), ("b", text)]).warpsim(&["compare", "a", "b"]).failure(2);
        assert!(stderr.contains(message), "{stderr}");
    }
}
