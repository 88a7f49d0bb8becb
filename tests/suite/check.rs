//! `warpsim check` finds each planted bug once, and nothing once it is fixed.

use indexmap::IndexMap;

use crate::support::{Finished, Scratch, warpsim};

#[derive(serde::Deserialize)]
struct Bug {
    says: String,
    blocks: Option<u32>,
    body: String,
}

fn bugs() -> IndexMap<String, Bug> {
    toml::from_str(include_str!("../bugs/planted.toml")).unwrap()
}

fn litmus_tests() -> IndexMap<String, Bug> {
    toml::from_str(include_str!("../bugs/memory_model.toml")).unwrap()
}

fn check(bug: &Bug, is_fixed: bool, gpu: &str) -> Finished {
    let launch = format!(
        "source = 'bug.ptx'\n[buffers]\ndata = {{ type = 'u32', count = 512 }}\n\
         [[launch]]\ngrid = {}\nblock = 64\nargs = ['data', {}]\n",
        bug.blocks.unwrap_or(1),
        u8::from(is_fixed),
    );
    let source = include_str!("../bugs/frame.ptx").replace("BODY", &bug.body);
    Scratch::with(&[("bug.toml", &launch), ("bug.ptx", &source)]).warpsim(&["check", "bug.toml", "--gpu", gpu])
}

/// The message of the one finding.
fn finding(name: &str, finished: Finished, says: &str) -> String {
    let is_one = finished.status == 1 && finished.stderr.matches("Error:").count() == 1;
    assert!(is_one && finished.stderr.contains(says), "{name}: {}", finished.stderr);
    finished.stderr
}

/// A kernel of idioms.cu.
fn check_cuda(kernel: &str, is_fixed: bool) -> Finished {
    let fixed = u8::from(is_fixed);
    let line = format!("check tests/bugs/cuda/idioms.ptx --kernel {kernel} --grid 2 --block 64");
    let line = format!("{line} --arg data=s32[512] --arg out=s32[512] --arg {fixed}");
    warpsim(&line.split(' ').collect::<Vec<_>>())
}

#[test]
fn each_planted_bug_is_one_finding() {
    let message =
        |(name, bug): (String, Bug)| format!("{name}\n{}\n", finding(&name, check(&bug, false, "h100"), &bug.says));
    insta::assert_snapshot!(bugs().into_iter().map(message).collect::<String>());
}

#[test]
fn each_racy_litmus_test_is_one_finding() {
    for (name, bug) in litmus_tests() {
        finding(&name, check(&bug, false, "h100"), &bug.says);
    }
}

#[test]
fn nothing_is_found_once_a_bug_is_fixed() {
    for (name, bug) in bugs().into_iter().chain(litmus_tests()) {
        let found = check(&bug, true, "h100");
        assert_eq!(found.status, 0, "{name}: {}", found.stderr);
    }
}

#[test]
fn separate_bugs_are_separate_findings() {
    let exchange = |array| {
        format!(
            "mov.u32 other, {array}; mad.lo.u32 other, t, 4, other;
        st.shared.u32 [other], t;
        ld.shared.u32 v, [{array}];
        bar.sync 0;\n"
        )
    };
    let bug = Bug { says: String::new(), blocks: None, body: exchange("tile") + &exchange("spare") };
    assert_eq!(check(&bug, false, "h100").failure(1).matches("data race").count(), 2);
}

#[test]
fn a_bug_in_a_cuda_idiom_is_one_finding_at_its_line() {
    let lines = [
        ("last_block", "data[4 + blockIdx.x * 64 + threadIdx.x] = threadIdx.x;"),
        ("spin_lock", "out[1] += threadIdx.x;"),
        ("atomic_flag", "out[threadIdx.x] = data[67 - threadIdx.x];"),
        ("cas_loop", "= *(data + fixed);"),
        ("barrier_copy", "= tile[63 - threadIdx.x];"),
        ("double_buffer", "sum += a[i & 1][63 - t];"),
        ("tree_sum", "if (t < step) add(part, t, t + step);"),
    ];
    for (kernel, line) in lines {
        finding(kernel, check_cuda(kernel, false), line);
        check_cuda(kernel, true).success();
    }
}

#[test]
fn a_finding_shows_the_call_that_was_inlined() {
    insta::assert_snapshot!(check_cuda("tree_sum", false).failure(1));
}

#[test]
fn cooperative_groups_may_pass_shared_memory_through_a_shuffle() {
    warpsim(&["check", "tests/bugs/cuda/tile_reduce.ptx", "--block", "256", "--arg", "out=s32[256]"]).success();
}

#[test]
fn warps_of_64_lanes_are_checked_too() {
    let bug = &bugs()["missing_barrier"];
    assert!(check(bug, false, "gcn3").failure(1).contains(&bug.says));
    check(bug, true, "gcn3").success();
}

#[test]
fn machine_code_is_checked_too() {
    assert!(warpsim(&["check", "examples/sass/collatz.toml"]).success().contains("nothing found"));
}

#[test]
fn a_recursive_function_keeps_its_registers_and_predicates() {
    let source = ".version 7.8\n.target sm_70\n.func (.reg .u32 sum) odd_sum(.reg .u32 n) .noinline {
        .reg .u32 less, bit; .reg .pred last, odd; mov.u32 sum, 0; setp.eq.u32 last, n, 0; @last ret;
        and.b32 bit, n, 1; setp.ne.u32 odd, bit, 0; sub.u32 less, n, 1; call (sum), odd_sum, (less);
        @odd add.u32 sum, sum, n; ret; }
        .entry k() { .reg .u32 sum; .reg .pred wrong; call (sum), odd_sum, (8); setp.ne.u32 wrong, sum, 16; @wrong trap; }";
    let launch = "source = 'k.ptx'\n[[launch]]\ngrid = 1\nblock = 2\nargs = []\n";
    Scratch::with(&[("k.toml", launch), ("k.ptx", source)]).warpsim(&["check", "k.toml"]).success();
}
