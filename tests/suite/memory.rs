//! Device memory: loads out of bounds, blocks that share it on several threads, and a host that runs short of it.

use crate::support::{Finished, Scratch};

/// A folder with `k.ptx`, whose body has `t`, `block`, and the address `data`.
fn kernel(body: &str) -> Scratch {
    let source = format!(
        ".version 8.3\n.target sm_90\n.entry k(.param .u64 buffer) {{\n\
         .reg .u32 t, block, v; .reg .u64 data, at, wide; .reg .pred p;\n\
         mov.u32 t, %tid.x; mov.u32 block, %ctaid.x; ld.param.u64 data, [buffer];\n{body}\n}}\n"
    );
    Scratch::with(&[("k.ptx", &source)])
}

/// The elements that `--print` shows.
fn printed(finished: Finished) -> Vec<u64> {
    let text = finished.success();
    let rows = text.lines().skip_while(|line| !line.starts_with("data: ")).skip(1);
    rows.flat_map(|row| row.split_whitespace().skip(1)).map(|element| element.parse().unwrap()).collect()
}

const READS_BEFORE_THE_BUFFER: &str = "\
mad.wide.u32 at, t, 4, data;
ld.global.u32 v, [at+-8];
add.u32 v, v, 1; st.global.u32 [at+16], v;";

#[test]
fn a_stray_read_faults_and_names_the_way_on() {
    let fault = kernel(READS_BEFORE_THE_BUFFER).shell("warpsim emu k.ptx --block 4 --arg data=u32[8]").failure(1);
    assert!(fault.contains("8 bytes before the start") && fault.contains("--allow-stray-reads"), "{fault}");
}

#[test]
fn allowed_stray_reads_give_zero_and_one_warning() {
    for command in ["emu -j 3", "run"] {
        let flags = "--grid 50 --block 4 --arg data=u32[8]:7 --print data --allow-stray-reads";
        let finished = kernel(READS_BEFORE_THE_BUFFER).shell(&format!("warpsim {command} k.ptx {flags}"));
        assert_eq!(finished.stderr.matches("Warning: out-of-bounds").count(), 1, "{}", finished.stderr);
        assert!(finished.stderr.contains("of block (0, 0, 0)"), "{}", finished.stderr);
        assert_eq!(printed(finished), [7, 7, 7, 7, 1, 1, 8, 8]);
    }
}

#[test]
fn a_stray_store_faults_even_where_reads_are_allowed() {
    let line = "warpsim emu k.ptx --block 4 --arg data=u32[7] --allow-stray-reads";
    assert!(kernel(READS_BEFORE_THE_BUFFER).shell(line).failure(1).contains("out-of-bounds 4-byte store"));
}

#[test]
fn blocks_on_several_threads_keep_their_own_bytes_of_a_word() {
    let body = "cvt.u64.u32 at, block; add.u64 at, at, data; mov.u32 t, 0;
        again: ld.global.u8 v, [at]; add.u32 v, v, 1; st.global.u8 [at], v;
        add.u32 t, t, 1; setp.lt.u32 p, t, 2000; @p bra again;";
    let finished = kernel(body).shell("warpsim emu k.ptx -O0 -j 4 --grid 8 --block 1 --arg data=u8[8] --print data");
    assert_eq!(printed(finished), [2000 % 256; 8]);
}

#[test]
fn atomics_of_two_widths_on_one_place_lose_nothing() {
    let body = "red.global.add.u64 [data], 0x100000001; red.global.add.u32 [data+4], 1;";
    let finished = kernel(body).shell("warpsim emu k.ptx -j 4 --grid 500 --arg data=u32[2] --print data");
    assert_eq!(printed(finished), [16_000, 32_000]);
}

#[test]
fn a_chain_of_blocks_that_each_wait_for_the_last_finishes_on_any_number_of_threads() {
    let body = "mad.wide.u32 at, block, 4, data; setp.eq.u32 p, block, 0; mov.u32 v, 0; @p bra publish;
        poll: ld.acquire.gpu.global.u32 v, [at+-4]; setp.eq.u32 p, v, 0; @p bra poll;
        publish: add.u32 v, v, 1; st.release.gpu.global.u32 [at], v;";
    for jobs in [1, 4] {
        let line = format!("warpsim emu k.ptx -j {jobs} --grid 300 --block 1 --arg data=u32[300] --print data");
        assert_eq!(printed(kernel(body).shell(&line)), (1..=300).collect::<Vec<_>>());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn only_the_local_memory_that_is_touched_counts_against_a_cap_and_more_is_refused() {
    let capped = |body: &str| {
        let source = format!(".local .align 4 .b8 frame[500000];\n{body}");
        kernel(&source).shell("ulimit -v 300000; warpsim emu k.ptx -O0 -j 1 --block 1024 --arg data=u32[1]")
    };
    capped("st.local.u32 [frame+499996], t;").success();
    let every_page = "mov.u64 at, frame; mov.u32 v, 0;
        again: st.local.u32 [at], t; add.u64 at, at, 64; add.u32 v, v, 64; setp.lt.u32 p, v, 499996; @p bra again;";
    assert!(capped(every_page).failure(2).contains("out of memory"));
    let buffer = kernel("").shell("ulimit -v 300000; warpsim emu k.ptx --arg data=u8[1000000000]").failure(2);
    assert!(buffer.contains("cannot set aside 1000000000 bytes"), "{buffer}");
}
