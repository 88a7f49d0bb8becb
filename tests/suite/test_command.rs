//! `warpsim test`

use std::fs;

use crate::support::{Scratch, root};

fn source() -> String {
    fs::read_to_string(root().join("tests/formats/snapshot-1/double.ptx")).unwrap()
}

fn launch(count: u32) -> String {
    format!(
        "source = 'double.ptx'\n[buffers]\nx = {{ type = 'f32', count = {count}, iota = {{ start = 0, step = 1 }} }}\n\
         y = {{ type = 'f32', count = {count} }}\n[[launch]]\ngrid = {}\nblock = 16\nargs = ['x', 'y']\n",
        count / 16
    )
}

fn project(count: u32) -> Scratch {
    Scratch::with(&[("double.ptx", &source()), ("double.toml", &launch(count))])
}

fn recorded(count: u32, flags: &[&str]) -> Scratch {
    let project = project(count);
    assert!(project.warpsim(&[&["test", "--update"], flags].concat()).success().starts_with("updated double.toml"));
    project
}

fn text(project: &Scratch, name: &str) -> String {
    String::from_utf8(project.read(name)).unwrap()
}

fn edit(project: &Scratch, name: &str, from: &str, to: &str) {
    assert!(text(project, name).contains(from), "{from} is not in {name}");
    project.write(name, text(project, name).replace(from, to));
}

/// What a run that must end with `status` prints.
#[track_caller]
fn verdicts(project: &Scratch, flags: &[&str], status: i32) -> String {
    let finished = project.warpsim(&[&["test"], flags].concat());
    assert_eq!(finished.status, status, "{finished:?}");
    finished.stdout
}

/// Makes the snapshot's cycles on a GPU so many percent of what they were.
fn scale_cycles(project: &Scratch, gpu: &str, percent: i64) {
    let mut snapshot: toml::Table = text(project, "double.snap").parse().unwrap();
    let cycles = &mut snapshot["cycles"][gpu][0];
    *cycles = (cycles.as_integer().unwrap() * percent / 100).into();
    project.write("double.snap", snapshot.to_string());
}

#[test]
fn a_snapshot_is_readable_and_then_passes() {
    let project = recorded(16, &[]);
    insta::assert_snapshot!(text(&project, "double.snap"));
    assert_eq!(verdicts(&project, &[], 0), "ok      double.toml\n\n1 passed, 0 failed\n");
    assert_eq!(verdicts(&project, &["--update"], 0), "ok      double.toml\n\n1 passed, 0 failed\n");
}

#[test]
fn format_1_keeps_opening() {
    let project = project(8192);
    project.write("double.snap", fs::read(root().join("tests/formats/snapshot-1/double.snap")).unwrap());
    assert!(verdicts(&project, &[], 0).starts_with("ok      double.toml\n"));
}

#[test]
fn a_change_shows_as_a_difference_until_it_is_recorded() {
    let project = recorded(16, &[]);
    edit(&project, "double.ptx", "0f40000000", "0f40000001");
    edit(&project, "double.ptx", "120, 32", "121, 32");
    insta::assert_snapshot!(verdicts(&project, &[], 1));
    verdicts(&project, &["--update"], 0);
    verdicts(&project, &[], 0);
}

#[test]
fn a_change_between_the_samples_of_a_large_buffer_is_placed() {
    let project = recorded(8192, &[]);
    edit(&project, "double.ptx", "st.global.f32", "setp.eq.u32 %p, %i, 5000; @!%p st.global.f32");
    assert!(verdicts(&project, &[], 1).contains("buffer `y` differs within [4864..5120]"));
}

#[test]
fn writing_to_an_input_fails() {
    let project = recorded(16, &[]);
    edit(&project, "double.ptx", "st.global.f32", "st.global.f32 [%x], %v; st.global.f32");
    assert!(verdicts(&project, &[], 1).contains("`x` used to be left alone, but 15 of 16 elements change"));
}

#[test]
fn cycles_may_stray_within_the_tolerance() {
    let project = recorded(16, &["--gpu", "gtx480", "--gpu", "H100"]);
    scale_cycles(&project, "gtx480", 99);
    verdicts(&project, &[], 0);
    assert!(verdicts(&project, &["--tolerance", "0"], 1).contains("slower"));
    scale_cycles(&project, "gtx480", 110);
    assert!(verdicts(&project, &[], 1).contains("faster"));
    verdicts(&project, &["--tolerance", "10%"], 0);
    verdicts(&project, &["--gpu", "h100"], 0);
    assert!(verdicts(&project, &["--gpu", "gtx280"], 1).contains("no cycles for gtx280"));

    verdicts(&project, &["--update", "--gpu", "h100", "--tolerance", "10"], 0);
    verdicts(&project, &[], 0);
    verdicts(&project, &["--tolerance", "2"], 1);
}

#[test]
fn a_description_is_found_again_from_any_folder() {
    let project = Scratch::with(&[("mine.toml", "extends = 'gtx480'\n")]);
    fs::create_dir(project.path("tests")).unwrap();
    project.write("tests/double.ptx", source());
    project.write("tests/double.toml", launch(16));
    verdicts(&project, &["--update", "--gpu", "mine.toml"], 0);
    assert!(text(&project, "tests/double.snap").contains("\"./../mine.toml\" = ["));
    assert!(crate::support::warpsim(&["test", project.path("tests").to_str().unwrap()]).success().contains("1 passed"));
}

#[test]
fn a_run_filters_counts_and_writes_junit() {
    let project = recorded(16, &[]);
    project.write("Cargo.toml", "[package]\nname = 'other'\n");
    project.write("bare.toml", launch(32));
    project.write("a&b.toml", launch(16) + "[expect]\ny = { values = [1.0], every = 16 }\n");
    project.write("broken.toml", launch(16).replace("grid =", "grid"));
    assert_eq!(verdicts(&project, &["--list"], 0), "a&b.toml\nbare.toml\nbroken.toml\ndouble.toml\n");
    insta::assert_snapshot!(verdicts(&project, &["--junit", "out.xml"], 2));
    let junit = text(&project, "out.xml");
    assert!(junit.contains(r#"tests="4" failures="1" errors="1""#) && junit.contains(r#"name="a&amp;b.toml""#));
    assert!(junit.contains(r#"<failure message="buffer `y` is not as expected"#) && junit.contains("<error message="));

    assert!(verdicts(&project, &["-f", "ba", "-f", "dou"], 0).ends_with("2 passed, 0 failed, 2 filtered out\n"));
    verdicts(&project, &["bare.toml", "--require-snapshots"], 1);
    verdicts(&project, &["a&b.toml", "--update"], 1);
    assert!(!project.path("a&b.snap").exists());
}

#[test]
fn no_launch_file_drops_out_of_a_run() {
    let project = recorded(16, &[]);
    let utf16: Vec<_> = format!("\u{feff}{}", launch(16)).encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("wide.toml", &utf16);
    project.write("LOUD.TOML", launch(16));
    project.write("gpu.toml", "extends = 'h100'\n[launch]\noverhead_ns = 0");
    let run = project.warpsim(&["test"]);
    assert_eq!(run.stderr, "skipped gpu.toml (no `source` and no `[[launch]]`)\n");
    assert!(run.success().ends_with("3 passed, 0 failed\n"));

    project.write("double.toml", "");
    project.write("wide.toml", &utf16[2..]);
    project.write("LOUD.TOML", launch(16).replace("source", "'sauce'").replace("[[launch]]", "[launch]"));
    assert!(verdicts(&project, &[], 2).ends_with("0 passed, 0 failed, 3 could not run\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_buffer_is_in_memory_only_once() {
    let project = project(16);
    edit(&project, "double.toml", "[[launch]]", "unused = { type = 'u8', count = 1_500_000_000 }\n[[launch]]");
    project.shell("ulimit -v 2500000; warpsim test --update --gpu gtx480 && warpsim test").success();
}

#[test]
fn a_run_of_nothing_is_refused() {
    assert!(Scratch::with(&[]).warpsim(&["test"]).failure(2).contains("no launch files"));
    assert!(project(16).warpsim(&["test", "--filter", "triple"]).failure(2).contains("leaves none"));
    assert!(project(16).warpsim(&["test", "missing"]).failure(2).contains("cannot read `missing`"));
}

#[test]
fn files_are_never_lost() {
    let project = recorded(16, &[]);
    for input in ["double.toml", "double.ptx", "double.snap"] {
        assert!(project.warpsim(&["test", "--junit", input]).failure(2).contains("inputs"));
    }
    let good = text(&project, "double.snap");
    for (from, to, why) in [
        ("format = 1", "format = 2", "format 2"),
        ("format = 1", "<<<<<<< HEAD", "damaged"),
        (" 4.0 ", " four ", "`four` is no `f32`"),
        (" 4.0 ", " ", "does not list all 16"),
        (" 30.0", " 30.0 32.0", "past the buffer's end"),
    ] {
        project.write("double.snap", good.replace(from, to));
        assert!(verdicts(&project, &["--update"], 2).contains(why), "{to}");
        assert_eq!(text(&project, "double.snap"), good.replace(from, to));
    }
}
