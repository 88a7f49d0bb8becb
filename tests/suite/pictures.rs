//! The page, the Perfetto trace and the pipeline view. `tests/browser` tries the page in Chromium.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::Scratch;

fn sum() -> Scratch {
    Scratch::with(&[("sum.ptx", include_str!("../formats/sum.ptx")), ("sum.toml", include_str!("../formats/sum.toml"))])
}

/// The slices of `t.json`.
fn slices(scratch: &Scratch) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&scratch.read("t.json")).unwrap();
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").cloned().collect()
}

fn span(slice: &Value) -> (u64, u64) {
    let [start, cycles] = ["ts", "dur"].map(|key| slice[key].as_u64().unwrap());
    (start, start + cycles)
}

#[test]
fn a_whole_timeline_has_the_reports_stalls_and_changes_none() {
    let scratch = sum();
    for gpu in ["8800gtx", "gtx460", "gcn3"] {
        let run = ["run", "sum.toml", "--gpu", gpu, "--json", "-"];
        let report = scratch.warpsim(&[&run[..], &["--timeline", "t.json", "--sms", ".."]].concat()).json();
        assert_eq!(report, scratch.warpsim(&run).json());
        let mut stalls = BTreeMap::<_, u64>::new();
        for slice in slices(&scratch).iter().filter(|slice| slice["cat"] != "warp") {
            let reason = if slice["cat"] == "issue" { "selected" } else { slice["name"].as_str().unwrap() };
            *stalls.entry(reason.to_owned()).or_default() += slice["dur"].as_u64().unwrap();
        }
        assert_eq!(serde_json::json!(stalls), report["launches"][0]["stalls"], "{gpu}");
    }
}

#[test]
fn a_window_cuts_the_timeline_exactly() {
    let scratch = sum();
    let report = scratch.warpsim(&["run", "sum.toml", "--json", "-"]).json();
    let from = report["launches"][0]["overhead_cycles"].as_u64().unwrap() + 300;
    let cycles = format!("{from}..{}", from + 50);
    let window = ["run", "sum.toml", "--timeline", "t.json", "--pipeline", "--cycles", &cycles, "--sms", "1"];
    let view = scratch.warpsim(&window).success();
    let warps: Vec<_> = slices(&scratch).into_iter().filter(|slice| slice["cat"] == "warp").collect();
    assert_eq!(warps.iter().map(|warp| warp["name"].clone()).collect::<Vec<_>>(), ["block 1 warp 0", "block 1 warp 1"]);
    assert!(warps.iter().all(|warp| span(warp) == (from, from + 50)));
    let rows = view.lines().skip_while(|line| !line.ends_with("a column is a cycle")).skip(2).take(2);
    assert_eq!(rows.map(|row| row.split_whitespace().last().unwrap().len()).collect::<Vec<_>>(), [50, 50], "{view}");
}

#[test]
fn a_window_that_holds_nothing_says_so() {
    let scratch = sum();
    let early = scratch.warpsim(&["run", "sum.toml", "--cycles", "..5", "--timeline", "t.json", "--html", "p.html"]);
    assert!(early.stderr.contains("no warp is within") && slices(&scratch).is_empty(), "{early:?}");
    assert!(scratch.warpsim(&["run", "sum.toml", "--pipeline", "--sms", "15"]).failure(2).contains("0 to 14"));
    assert!(scratch.warpsim(&["run", "sum.toml", "--sms", "1"]).failure(2).contains("--html"));
}

#[test]
fn a_replay_draws_the_same_page() {
    let scratch = sum();
    scratch.warpsim(&["emu", "sum.toml", "--trace", "sum.trace"]).success();
    let [run, replayed] = [["run", "sum.toml"], ["replay", "sum.trace"]].map(|[command, input]| {
        let page = scratch.warpsim(&[command, input, "--html", "-"]).success();
        // With no source, a replay cannot try the advice's flags.
        let (before, advice) = page.split_once("<main>").unwrap().1.split_once("<h3>Try</h3>").unwrap();
        before.to_owned() + advice.split_once("</ul>").unwrap().1
    });
    assert!(run == replayed && run.contains("ld.global.u32 %word, [%at];"));
}

#[test]
fn each_kernels_longest_launch_stands_for_the_rest() {
    let scratch = sum();
    let launch = |trips| format!("[[launch]]\ngrid = 1\nblock = 32\nargs = ['x', 'x', {trips}]\n");
    let launches = [2, 40, 3].map(launch).concat();
    scratch
        .write("three.toml", format!("source = 'sum.ptx'\nbuffers.x = {{ type = 'u32', count = 8192 }}\n{launches}"));
    let shown = |more: &[&str]| {
        let page = scratch.warpsim(&[&["run", "three.toml", "--html", "-"], more].concat()).success();
        [1, 2, 3].map(|nth| page.contains(&format!("<h1>sum (launch {nth} of 3)</h1>")))
    };
    assert_eq!([shown(&[]), shown(&["--all-launches"])], [[false, true, false], [true; 3]]);
}

#[test]
fn the_page_quotes_cuda_but_no_other_file() {
    let source = ".version 7.8\n.target sm_20\n.file 1 \"k.cu\"\n.file 2 \"notes.txt\"\n\
        .entry k() {\n.loc 2 1 1\nbar.sync 0;\n.loc 1 1 1\nret;\n}";
    let scratch = Scratch::with(&[("k.ptx", source), ("k.cu", "if (a < b) return;"), ("notes.txt", "private")]);
    let page = scratch.warpsim(&["run", "k.ptx", "--html", "-"]).success();
    assert!(page.contains("if (a &lt; b) return;") && !page.contains("private"));
}

/// A loop whose trip has this many ways out.
fn many_exits(count: usize) -> Scratch {
    let exits = "LDS.B32 R0, [R0]\nISETP.U32.EQ P0, R0, 7\n@P0 BRA found\n".repeat(count);
    Scratch::with(&[("k.sass", &format!(".kernel k {{\nagain:\n{exits}@P1 BRA again\nfound: EXIT\n}}"))])
}

#[test]
fn edges_to_one_block_share_a_channel() {
    let width = |exits| {
        let picture = many_exits(exits).warpsim(&["cfg", "k.sass"]).success();
        assert_eq!(picture.matches("<polyline").count(), 2 * exits + 2);
        picture.split("width=\"").nth(1).unwrap().split('"').next().unwrap().parse::<u32>().unwrap()
    };
    assert!(width(500) < 2 * width(5));
}

#[test]
fn a_graph_past_the_limit_is_refused() {
    assert!(many_exits(2000).warpsim(&["cfg", "k.sass"]).failure(2).contains("room for 2000"));
}
