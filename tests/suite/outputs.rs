//! No command loses a file or panics over where its output goes.

#![cfg(target_os = "linux")]

use std::{collections::BTreeMap, fs, path::PathBuf};

use crate::support::{Finished, Scratch, command_in};

/// Each way of writing a file, whose name comes last, with one of its inputs.
const WRITERS: [(&str, &str); 16] = [
    ("asm sum.ptx -o", "sum.ptx"),
    ("asm sum.ptx --gpu mine.toml -o", "base.toml"),
    ("disasm sum.ptx -o", "sum.ptx"),
    ("cfg sum.ptx -o", "sum.ptx"),
    ("emu sum.toml --trace", "sum.toml"),
    ("emu sum.toml --json", "sum.ptx"),
    ("run sum.toml --gpu mine.toml --json", "mine.toml"),
    ("run sum.toml --csv", "sum.toml"),
    ("run sum.toml --html", "sum.ptx"),
    ("run sum.toml --timeline", "sum.toml"),
    ("replay sum.trace --json", "sum.trace"),
    ("replay sum.trace --html", "sum.trace"),
    ("compare sum.json sum.json --json", "sum.json"),
    ("sweep sum.toml --unroll 1 --csv", "sum.ptx"),
    ("sweep sum.toml --unroll 1 --json", "sum.toml"),
    ("sweep sum.toml --gpu mine.toml --svg", "base.toml"),
];

/// Commands that print, beside those above.
const PRINTERS: [&str; 14] = [
    "run sum.toml --annotate --pipeline --print out",
    "emu sum.toml",
    "replay sum.trace",
    "check sum.toml",
    "debug sum.toml --batch --ex continue",
    "sweep sum.toml --unroll 1",
    "compare sum.json sum.json",
    "asm sum.ptx",
    "init sum.ptx -o -",
    "examples",
    "gpus",
    "gpus h100",
    "metrics",
    "completions bash",
];

fn inputs() -> Scratch {
    let scratch = Scratch::with(&[
        ("sum.ptx", include_str!("../formats/sum.ptx")),
        ("sum.toml", include_str!("../formats/sum.toml")),
        ("base.toml", "extends = 'gtx480'"),
        ("mine.toml", "extends = 'base.toml'"),
        ("old", "precious"),
    ]);
    scratch.warpsim(&["emu", "sum.toml", "--trace", "sum.trace"]).success();
    scratch.warpsim(&["run", "sum.toml", "--json", "sum.json"]).success();
    scratch.warpsim(&["sweep", "sum.toml", "--unroll", "1"]).success();
    scratch.warpsim(&["sweep", "sum.toml", "--gpu", "mine.toml"]).success();
    scratch
}

fn files(scratch: &Scratch) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[test]
fn an_input_is_never_written_over() {
    let scratch = inputs();
    let before = files(&scratch);
    for (command, input) in WRITERS {
        for link in ["ln -s", "ln"] {
            let line = format!("{link} {input} link; warpsim {command} ./link; s=$?; rm link; exit $s");
            assert!(scratch.shell(&line).failure(2).contains("one of this command's inputs"), "{line}");
        }
    }
    assert!(scratch.shell("warpsim calibrate -o mine.toml").failure(2).contains("it exists"));
    assert!(scratch.shell("warpsim init sum.ptx").failure(2).contains("it exists"));
    assert!(scratch.shell("warpsim run sum.toml --json old --html ./old").failure(2).contains("two outputs"));
    assert_eq!(files(&scratch), before);
}

#[test]
fn a_buffer_is_not_written_over_the_array_that_it_came_from() {
    let scratch = inputs();
    let again = "warpsim emu sum.ptx --arg data=data.npy --arg 'sums=u32[32]' --arg 1 --out .";
    assert!(scratch.shell(&format!("warpsim emu sum.toml --out . && {again}")).failure(2).contains("data.npy"));
    assert!(!scratch.path("sums.npy").exists());
}

#[test]
fn a_full_disk_leaves_the_old_file_and_no_other() {
    let scratch = inputs();
    let before = files(&scratch);
    for (command, _) in WRITERS {
        let refusal = scratch.shell(&format!("trap '' XFSZ; ulimit -f 0; warpsim {command} old")).failure(2);
        assert!(refusal.contains("cannot write `old`"), "{command}: {refusal}");
    }
    assert_eq!(files(&scratch), before);
}

#[test]
fn a_run_that_fails_leaves_no_output() {
    let scratch = inputs();
    let before = files(&scratch);
    scratch.shell("warpsim emu sum.toml --max-instructions 50 --trace old --json new").failure(1);
    scratch.shell("warpsim run sum.toml --max-cycles 50 --html old --json new").failure(1);
    for output in ["absent/new", ".", "/proc/new"] {
        let refusal = scratch.shell(&format!("warpsim run sum.toml --max-cycles 1 --json {output}")).failure(2);
        assert!(refusal.contains("cannot write"), "it is found before the run: {refusal}");
    }
    assert_eq!(files(&scratch), before);
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_one_does_not() {
    let scratch = inputs();
    for command in WRITERS.map(|(command, _)| format!("{command} -")).iter().map(String::as_str).chain(PRINTERS) {
        let mut piped = command_in(&scratch.path(""), &command.split(' ').collect::<Vec<_>>());
        let (_, unread) = std::io::pipe().unwrap();
        piped.stdout(unread.try_clone().unwrap()).stderr(unread);
        assert_eq!(Finished::of(piped).status, 0, "{command}");
        let refusal = scratch.shell(&format!("warpsim {command} > /dev/full")).failure(2);
        assert!(refusal.contains("No space left"), "{command}: {refusal}");
    }
}

#[test]
fn a_standard_stream_by_its_path_is_not_replaced() {
    let scratch = inputs();
    scratch.shell("warpsim run sum.toml --json /dev/stdout >> old").success();
    scratch.shell("warpsim run sum.toml --json /dev/stderr 2>> old").success();
    assert_eq!(scratch.read("old"), [b"precious".to_vec(), scratch.read("sum.json").repeat(2)].concat());
}
