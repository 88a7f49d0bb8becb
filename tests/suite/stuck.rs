//! Kernels that wait: those that can finish do, and the others are explained.

use crate::support::{Finished, Scratch};

/// Runs a body that has `t`, `block` and the address `flag`, and prints the flag's buffer.
fn launch(command: &[&str], body: &str, grid: u32, threads: u32, more: &str) -> Finished {
    let source = format!(
        ".version 7.8\n.target sm_70\n.entry wait(.param .u64 buffer) {{\n\
         .reg .u32 t, block, v, polls; .reg .u64 flag; .reg .pred p;\n\
         mov.u32 t, %tid.x; mov.u32 block, %ctaid.x; mov.u32 polls, 0; ld.param.u64 flag, [buffer];\n{body}\n}}\n"
    );
    let launch = format!(
        "source = 'wait.ptx'\n[buffers]\nflag = {{ type = 'u32', count = 2 }}\n\
         [[launch]]\ngrid = {grid}\nblock = {threads}\nargs = ['flag']\n{more}"
    );
    Scratch::with(&[("wait.toml", &launch), ("wait.ptx", &source)]).warpsim(&[command, &["wait.toml"]].concat())
}

const WAYS: [&[&str]; 4] = [&["emu"], &["emu", "--jobs", "1"], &["run", "--gpu", "h100"], &["check"]];

const LOCK: &str = "\
take: atom.acquire.gpu.global.cas.b32 v, [flag], 0, 1;
setp.ne.u32 p, v, 0;
@p bra take;
ld.global.u32 v, [flag+4]; add.u32 v, v, 1; st.global.u32 [flag+4], v;
st.release.gpu.global.u32 [flag], 0;";

const POLL: &str = "\
poll: ld.volatile.global.u32 v, [flag]; add.u32 polls, polls, 1;
setp.eq.u32 p, v, 0;
@p bra poll;
st.global.u32 [flag+4], polls;";

/// Each block waits until all have counted themselves in.
const GRID_BARRIER: &str = "\
red.global.add.u32 [flag], 1; mov.u32 block, %nctaid.x;
poll: ld.volatile.global.u32 v, [flag];
setp.lt.u32 p, v, block;
@p bra poll;";

#[test]
fn a_lock_within_a_warp_needs_independent_threads() {
    for way in WAYS {
        launch(way, LOCK, 2, 40, "[expect]\nflag = { values = [0, 80] }").success();
    }
    let stuck = launch(&["emu", "--gpu", "gtx480"], LOCK, 1, 32, "").failure(1);
    assert!(launch(&["run", "--gpu", "gtx480"], LOCK, 1, 32, "").failure(1).contains("masked-off lane"));
    insta::assert_snapshot!(stuck);
}

#[test]
fn a_spin_that_nothing_can_end_is_explained_though_it_counts_its_polls() {
    for way in WAYS {
        let stuck = launch(way, POLL, 3, 64, "").failure(1);
        assert!(stuck.contains("deadlock") && stuck.contains("spinning"), "{way:?}: {stuck}");
    }
}

#[test]
fn a_spin_is_found_whatever_else_the_loop_does() {
    let bodies = [
        "again: bra again;",
        "again: st.global.u32 [flag+4], 7; bra again;",
        "again: bar.sync 0; ld.global.u32 v, [flag]; bar.sync 0; setp.eq.u32 p, v, 0; @p bra again;",
        "again: mov.u32 polls, 9; delay: sub.u32 polls, polls, 1; setp.ne.u32 p, polls, 0; @p bra delay;
         atom.global.or.b32 v, [flag], 0; setp.eq.u32 p, v, 0; @p bra again;",
        "setp.lt.u32 p, t, 5; @p bra odd; even: ld.volatile.global.u32 v, [flag]; setp.eq.u32 p, v, 0; @p bra even; ret;
         odd: ld.volatile.global.u32 v, [flag+4]; setp.eq.u32 p, v, 0; @p bra odd;",
    ];
    for (body, way) in bodies.into_iter().flat_map(|body| [(body, WAYS[0]), (body, WAYS[2])]) {
        assert!(launch(way, body, 2, 64, "").failure(1).contains("never finish"), "{way:?}: {body}");
    }
}

#[test]
fn a_loop_that_reads_nothing_is_endless_rather_than_a_deadlock() {
    let gcd = "xor.b32 v, t, 3; mov.u32 polls, 12;
        again: setp.eq.u32 p, v, polls; @p bra done;
        setp.gt.u32 p, v, polls; @p sub.u32 v, v, polls; @!p sub.u32 polls, polls, v; bra again;
        done: red.global.add.u32 [flag], v;";
    for way in WAYS.into_iter().chain([&["run", "--gpu", "gtx480"][..]]) {
        let stuck = launch(way, gcd, 1, 40, "").failure(1);
        assert!(stuck.contains("endless loop") && !stuck.contains("deadlock"), "{way:?}: {stuck}");
        assert!(stuck.contains("lane 3 looping") && stuck.contains("thread (3, 0, 0)"), "{way:?}: {stuck}");
    }
}

#[test]
fn a_long_loop_is_not_a_spin() {
    let counts_in_memory = "again: atom.global.add.u32 v, [flag], 1; setp.lt.u32 p, v, 50000; @p bra again;";
    launch(&["emu"], counts_in_memory, 1, 1, "[expect]\nflag = { values = [50001, 0] }").success();
}

#[test]
fn blocks_wait_for_one_another_if_they_fit_together() {
    for command in ["emu", "run"] {
        launch(&[command, "--gpu", "gtx480"], GRID_BARRIER, 120, 1, "").success();
        let stuck = launch(&[command, "--gpu", "gtx480"], GRID_BARRIER, 121, 1, "").failure(1);
        assert!(stuck.contains("only 120 of the 121 blocks fit"), "{stuck}");
    }
}

#[test]
fn lanes_that_wait_for_one_another_at_different_instructions_are_explained() {
    let body = "setp.lt.u32 p, t, 16; @p bra other;\nbar.warp.sync -1; ret;\nother: shfl.sync.idx.b32 v, t, 0, 31, -1; st.global.u32 [flag], v;";
    insta::assert_snapshot!(launch(&["emu"], body, 1, 32, "").failure(1));
}

#[test]
fn lanes_meet_at_different_instructions_of_one_kind() {
    let body = "setp.lt.u32 p, t, 16; @p bra other;
        add.u32 polls, t, 100; shfl.sync.idx.b32 v, polls, 3, 31, -1; st.global.u32 [flag], v; ret;
        other: shfl.sync.idx.b32 block, t, 20, 31, -1; st.global.u32 [flag+4], block;";
    launch(&["emu"], body, 1, 32, "[expect]\nflag = { values = [3, 120] }").success();
}

#[test]
fn the_lowest_faulting_block_is_reported() {
    let body = "setp.ge.u32 p, block, 700; @p trap;";
    assert!(launch(&["emu", "--jobs", "4"], body, 5000, 32, "").failure(1).contains("block (700, 0, 0)"));
}

#[test]
fn a_runaway_kernel_stops_at_its_limit() {
    let body = "again: red.global.add.u32 [flag], 1; bra again;";
    for command in ["emu", "run"] {
        let stopped = launch(&[command, "--max-instructions", "5000"], body, 2, 32, "").failure(1);
        assert!(stopped.contains("after 5000 warp instructions") && stopped.contains("running"), "{stopped}");
    }
}

#[test]
fn polling_through_an_incoherent_cache_is_warned_of() {
    let body = "setp.eq.u32 p, block, 0; @p bra poll;
        work: add.u32 polls, polls, 1; setp.lt.u32 p, polls, 500; @p bra work;
        st.volatile.global.u32 [flag], polls; ret;
        poll: ld.global.u32 v, [flag]; setp.eq.u32 p, v, 0; @p bra poll;";
    let warns = |gpu| {
        let finished = launch(&["run", "--gpu", gpu], body, 2, 1, "");
        assert_eq!(finished.status, 0, "{}", finished.stderr);
        finished.stderr.contains("ld.volatile")
    };
    assert!(warns("gtx480") && !warns("gtx280"));
}

#[test]
fn a_spin_that_also_reads_its_stack_gets_no_warning() {
    let body = format!(".local .u32 own; .reg .u64 generic; cvta.local.u64 generic, own; st.u32 [generic], t;\n{POLL}");
    let body = body.replace("setp.eq.u32 p, v, 0;", "ld.u32 t, [generic]; setp.eq.u32 p, v, t;");
    let ring = "host_writes = [{ cycle = 50000, buffer = 'flag', values = [1] }]";
    let finished = launch(&["run", "--gpu", "gtx480", "-O", "0"], &body, 1, 1, ring);
    assert_eq!(finished.stderr, "");
    finished.success();
}
