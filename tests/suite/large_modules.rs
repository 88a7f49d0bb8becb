//! The assembler's work stays in line with a module's size. `benches/assemble.rs` times the same shapes.

#[path = "../../benches/assemble/shapes.rs"]
mod shapes;

use crate::support::{Finished, Scratch};

const LAUNCH: &str = "source = 'k.ptx'\nbuffers = { out = { type = 'u32', count = 128 } }\n\
                      launch = [{ kernel = 'k', grid = 1, block = 32, args = ['out', 1] }]";

fn scratch(name: &str, size: usize) -> Scratch {
    let shape = shapes::all().into_iter().find(|shape| shape.name == name).unwrap();
    Scratch::with(&[("k.ptx", &shape.module(size)), ("k.toml", LAUNCH)])
}

fn assemble(name: &str, size: usize, flags: &[&str]) -> Finished {
    scratch(name, size).warpsim(&[&["asm", "k.ptx", "--gpu", "h100"], flags].concat())
}

/// The first thread's sum, and the warnings.
fn first_sum(name: &str, size: usize) -> (u32, String) {
    let scratch = scratch(name, size);
    let finished = scratch.warpsim(&["emu", "k.toml", "--out", "."]);
    assert_eq!(finished.status, 0, "{}", finished.stderr);
    let array = scratch.read("out.npy");
    (u32::from_le_bytes(*array[array.len() - 4 * 128..].first_chunk().unwrap()), finished.stderr)
}

#[test]
fn every_shape_is_optimised_at_an_ordinary_size_and_keeps_its_results() {
    for shape in shapes::all() {
        let scratch = scratch(shape.name, 40);
        let [as_written, optimised] = ["0", "1"].map(|level| {
            let finished = scratch.warpsim(&["emu", "k.toml", "--out", ".", "-O", level]);
            assert!(finished.status == 0 && !finished.stderr.contains("Warning"), "{}: {finished:?}", shape.name);
            scratch.read("out.npy")
        });
        assert_eq!(as_written, optimised, "{}", shape.name);
    }
}

#[test]
fn a_routine_numbers_only_its_own_registers() {
    let highest_register = |size| {
        let printed = assemble("indirect_calls", size, &["--print-after", "lower"]).stderr;
        let last_routine = printed.rsplit_once("after lower").unwrap().1;
        let names = last_routine.split(|letter: char| !letter.is_alphanumeric());
        names.filter_map(|name| name.strip_prefix('R')?.parse::<u32>().ok()).max().unwrap()
    };
    assert!(highest_register(100) < 16);
}

#[test]
fn each_of_many_nested_ifs_reconverges() {
    assert_eq!(assemble("nested_ifs", 300, &[]).success().matches("BSYNC").count(), 299);
}

#[test]
fn only_the_first_remarks_are_shown() {
    let remarks = assemble("nested_loops", 205, &["-v"]).stderr;
    assert_eq!(remarks.matches("Remark").count(), 200);
    assert!(remarks.contains("and 5 more"), "{remarks}");
}

#[test]
fn code_with_quadratic_liveness_is_left_as_written_and_still_runs() {
    let (sum, warnings) = first_sum("nested_loops", 1000);
    assert!(warnings.contains("too many live values or nested loops"), "{warnings}");
    assert_eq!(sum, (1..=1000).sum::<u32>());

    let (sum, warnings) = first_sum("live_across_blocks", 600);
    assert!(warnings.contains("too many live values or nested loops"), "{warnings}");
    assert_eq!(sum, (1..=600).rev().fold(0u32, |sum, value| sum.wrapping_mul(3).wrapping_add(value + 1)));
}

#[test]
fn quadratic_output_is_refused() {
    assert!(assemble("shared_library", 2000, &[]).failure(2).contains("the limit of 2097152 instructions"));

    let scratch = scratch("live_across_calls", 1100);
    let module = String::from_utf8(scratch.read("k.ptx")).unwrap().replace(".entry k(", ".func inner(");
    let caller = ".entry k(.param .u64 data, .param .u32 count) { call inner, (0, 0); ret; }";
    scratch.write("k.ptx", module.replace("u32 count) {", "u32 count) .noinline {") + caller);
    assert!(scratch.warpsim(&["check", "k.toml"]).failure(2).contains("the limit of 1048576 saved registers"));
}
