//! `warpsim check` finds each planted bug, and nothing once it is mended.

use crate::support::{Finished, Scratch, warpsim};

#[derive(serde::Deserialize)]
struct Bug {
    says: String,
    blocks: Option<u32>,
    body: String,
}

fn bugs() -> indexmap::IndexMap<String, Bug> {
    toml::from_str(include_str!("../bugs/planted.toml")).unwrap()
}

fn check(bug: &Bug, is_mended: bool, gpu: &str) -> Finished {
    let launch = format!(
        "source = 'bug.ptx'\n[buffers]\ndata = {{ type = 'u32', count = 512 }}\n\
         [[launch]]\ngrid = {}\nblock = 64\nargs = ['data', {}]\n",
        bug.blocks.unwrap_or(1),
        u8::from(is_mended),
    );
    let source = include_str!("../bugs/frame.ptx").replace("BODY", &bug.body);
    Scratch::with(&[("bug.toml", &launch), ("bug.ptx", &source)]).warpsim(&["check", "bug.toml", "--gpu", gpu])
}

#[test]
fn each_planted_bug_is_found() {
    let mut all = String::new();
    for (name, bug) in bugs() {
        let found = check(&bug, false, "h100");
        assert!(found.status == 1 && found.stderr.contains(&bug.says), "{name}: {found:?}");
        all += &format!("{name}\n{}\n", found.stderr);
    }
    insta::assert_snapshot!(all);
}

#[test]
fn nothing_is_found_once_it_is_mended() {
    for (name, bug) in bugs() {
        let found = check(&bug, true, "h100");
        assert_eq!(found.status, 0, "{name}: {}", found.stderr);
    }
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
