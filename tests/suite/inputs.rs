//! Files other than PTX, as people save them and as nobody should.

use std::fs;

use crate::support::{Scratch, root, warpsim};

const SOURCE: &str = include_str!("../../examples/sass/collatz.sass");
const LAUNCH: &str = include_str!("../../examples/sass/collatz.toml");
const DESCRIPTION: &str = "extends = \"GTX480\"\n\n[sm]\ncount = 2\n";
const SCRIPT: &str = "stepi 3\nprint count\n";

/// What an editor might make of a text whose comments start with the second argument.
const SAVINGS: [fn(&str, &str) -> Vec<u8>; 8] = [
    |text, _| text.replace('\n', "\r\n").into(),
    |text, _| format!("\u{feff}{text}").into(),
    |text, _| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    |text, _| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    |text, _| text.replace(' ', "\t").into(),
    |text, _| text.trim_end().into(),
    |text, comment| format!("{text}\n\n{comment} déjà vu, 测试 \n").into(),
    |text, comment| [text.as_bytes(), comment.as_bytes(), b" Latin-1 d\xe9j\xe0 vu\n"].concat(),
];

#[test]
fn however_the_files_were_saved_the_results_are_the_same() {
    let results = |save: fn(&str, &str) -> Vec<u8>| {
        let scratch = Scratch::with(&[]);
        scratch.write("collatz.sass", save(SOURCE, "//"));
        scratch.write("collatz.toml", save(LAUNCH, "#"));
        scratch.write("gpu.toml", save(DESCRIPTION, "#"));
        scratch.write("script", save(SCRIPT, "#"));
        let launch =
            scratch.warpsim(&["run", "collatz.toml", "--gpu", "gpu.toml", "--json", "-"]).json()["launches"][0].take();
        let session = scratch.warpsim(&["debug", "collatz.toml", "--batch", "-x", "script"]).success();
        (launch["cycles"].clone(), launch["metrics"].clone(), session.lines().last().unwrap().to_owned())
    };
    let clean = results(|text, _| text.into());
    SAVINGS.into_iter().enumerate().for_each(|(nth, save)| assert_eq!(results(save), clean, "saving {nth}"));
}

#[test]
fn the_wrong_kind_of_file_is_named_as_the_cause() {
    let scratch = Scratch::with(&[("collatz.sass", SOURCE), ("collatz.toml", LAUNCH), ("gpu.toml", DESCRIPTION)]);
    scratch.shell("warpsim emu collatz.toml --trace k.trace --json k.json --csv k.csv").success();
    for command in [
        "cfg collatz.toml",
        "asm k.json",
        "init k.csv -o -",
        "run k.trace",
        "run gpu.toml",
        "test collatz.sass",
        "replay collatz.toml",
        "gpus collatz.sass",
        "gpus collatz.toml",
        "compare k.trace k.json",
        "calibrate --from gpu.toml",
    ] {
        let refusal = scratch.shell(&format!("warpsim {command} >&2")).failure(2);
        assert!(refusal.contains("the wrong kind of file"), "{command}: {refusal}");
    }
    assert!(scratch.shell("warpsim cfg collatz.sass -o a.PNG").failure(2).contains("writes no `.PNG` files"));
}

#[test]
fn a_pasted_space_and_an_empty_file_are_named_as_the_cause() {
    let pasted = LAUNCH.replace("source = ", "source =\u{a0}");
    let scratch = Scratch::with(&[("pasted.toml", &pasted), ("quoted.toml", "extends = “h100”"), ("empty.toml", "")]);
    assert!(scratch.warpsim(&["run", "pasted.toml"]).failure(2).contains("U+00A0"));
    assert!(scratch.warpsim(&["gpus", "quoted.toml"]).failure(2).contains("U+201C"));
    assert!(scratch.warpsim(&["gpus", "empty.toml"]).failure(2).contains("is empty"));
}

#[test]
fn paths_may_have_spaces_and_accents_and_names_any_case() {
    let scratch = Scratch::with(&[]);
    fs::create_dir(scratch.path("my café")).unwrap();
    let launch = LAUNCH.replace("\"collatz.sass\"", "'a kernel.SASS'\ngpu = 'a gpu.toml'");
    for (name, text) in [("a kernel.SASS", SOURCE), ("a launch.toml", &launch), ("a gpu.toml", DESCRIPTION)] {
        scratch.write(&format!("my café/{name}"), text);
    }
    let run = ["run", "my café/a launch.toml", "--json", "-"];
    assert_eq!(scratch.warpsim(&[&run[..], &["--out", "the results/of today"]].concat()).json()["gpu"], "a gpu");
    assert_eq!(fs::read_dir(scratch.path("the results/of today")).unwrap().count(), 1);
    assert_eq!(scratch.warpsim(&[&run[..], &["--gpu", "8800GTX"]].concat()).json()["gpu"], "8800gtx");
}

#[test]
fn a_launch_file_and_a_description_of_version_1_still_open() {
    let run = ["run", "tests/formats/launch.v1.toml", "--gpu", "tests/formats/gpu.v1.toml", "--json", "-"];
    let report = warpsim(&run).json();
    assert_eq!(report["launches"].as_array().unwrap().len(), 3);
    assert_eq!(report["launches"][0]["sms"].as_array().unwrap().len(), 3);
    assert!(report["expectations"].as_array().unwrap().iter().all(|check| check["met"] == true));
}

#[test]
fn the_binary_needs_nothing_beside_it() {
    let scratch = Scratch::with(&[]);
    scratch.warpsim(&["examples", "saxpy", "--write", "."]).success();
    assert!(scratch.warpsim(&["run", "examples/saxpy/saxpy.toml"]).success().contains("Bound by"));
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(scratch.warpsim(&["completions", shell]).success().contains("max-cycles"), "{shell}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn what_is_past_a_limit_is_refused_in_little_memory() {
    let launch = |buffer: &str, more: &str| {
        format!("source = 'sum.ptx'\nbuffers.x = {{ {buffer} }}\n[[launch]]\nargs = ['x', 'x', 1]\n{more}\n")
    };
    let small = "type = 'u32', count = 64";
    let one = "grid = 1\nblock = 1";
    let nested = "[".repeat(500);
    let npy =
        |header: &str| [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    let scratch = Scratch::with(&[("itself.toml", "extends = 'itself.toml'"), ("itself.gdb", "source itself.gdb")]);
    scratch.write("sum.ptx", fs::read(root().join("tests/formats/sum.ptx")).unwrap());
    scratch.write("vast.npy", npy("{'descr': '<f8', 'fortran_order': True, 'shape': (4294967296, 4294967296)}\n"));
    scratch.write("long.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{");
    scratch.write("deep.npy", npy(&format!("{{'descr': {nested}")));
    for (file, arguments, words) in [
        (launch("type = 'u64', count = 3_000_000_000", one), "run l.toml", "limit of 16 GiB"),
        (launch("type = 'u64', count = 1_000_000_000", one), "run l.toml", "memory"),
        (launch("file = 'vast.npy'", one), "emu l.toml", "vast.npy"),
        (launch("file = 'deep.npy'", one), "emu l.toml", "deep.npy"),
        (launch("file = 'long.npy'", one), "emu l.toml", "does not end"),
        (launch("file = '/dev/zero'", one), "emu l.toml", "not a `.npy` file"),
        (launch(small, "grid = [1, 70000]\nblock = 1"), "emu l.toml", "grid"),
        (launch(small, "grid = 1\nblock = [4294967295, 4294967295, 4294967295]"), "run l.toml", "block"),
        (launch(small, "grid = 1\nblock = 1\nshared_bytes = 4294967295"), "check l.toml", "shared"),
        (launch(small, "grid = 1\nblock = 1\nrepeat = 100001"), "run l.toml", "100000"),
        (launch(small, &format!("grid = {nested}")), "run l.toml", "not valid TOML"),
        (launch(small, one), "run l.toml --unroll 1025", "1 to 1024"),
        (launch(small, one), "run l.toml --set sm.count=100000", "sm.count"),
        (launch(small, one), "run l.toml --gpu itself.toml", "extend itself"),
        (launch(small, one), "sweep l.toml --grid 1..1000 --block 1..1000", "100"),
        (launch(small, one), "sweep l.toml --grid 1..4000000000", "100"),
        (launch(small, one), "debug l.toml --batch -x itself.gdb", "itself"),
        (String::new(), "run /dev/zero", "limit of 16 MiB"),
        (String::new(), "gpus /dev/zero", "limit"),
        (String::new(), "disasm /dev/zero", "limit of 256 MiB"),
        (String::new(), "replay /dev/zero", "not a warpsim trace"),
    ] {
        scratch.write("l.toml", file);
        let refusal = scratch.shell(&format!("ulimit -v 2000000; warpsim {arguments}")).failure(2);
        assert!(refusal.contains(words) && refusal.len() < 2000, "{arguments}: {refusal}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_kernel_that_never_ends_is_stopped_and_found() {
    let source = ".version 7.8\n.target sm_20\n.global .u64 count;\n.entry k() {\n\
        again: red.global.add.u64 [count], 1; bra again;\n}";
    let scratch = Scratch::with(&[("k.ptx", source)]);
    let stopped = scratch.warpsim(&["run", "k.ptx", "--max-cycles", "20000"]).failure(1);
    assert!(stopped.contains("20000 cycles") && stopped.contains("k.ptx:5"), "{stopped}");
    for command in [&["run"][..], &["emu"], &["emu", "--trace", "k.trace"], &["check"]] {
        let stopped = interrupt(&scratch, &[command, &["k.ptx"]].concat()).failure(130);
        assert!(stopped.contains("interrupted") && stopped.contains("k.ptx:5"), "{command:?}: {stopped}");
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1, "no part of the trace is left");
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_ends_work_that_never_looks_for_it() {
    let scratch = Scratch::with(&[]);
    // Opening the pipe to write waits until warpsim has opened it to read, where it then blocks.
    let blocked = "mkfifo k.ptx; warpsim asm k.ptx -o k.o & exec 3> k.ptx; kill -INT $!; wait $!";
    assert!(scratch.shell(blocked).failure(130).contains("interrupted"));
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

/// Presses Ctrl-C once the command has spent a tenth of a second, all but a little of it in the kernel.
#[cfg(target_os = "linux")]
fn interrupt(scratch: &Scratch, arguments: &[&str]) -> crate::support::Finished {
    use std::process::Stdio;
    const USER_TICKS: usize = 13;
    let mut child = crate::support::command_in(&scratch.path(""), arguments).stderr(Stdio::piped()).spawn().unwrap();
    let status = format!("/proc/{}/stat", child.id());
    let ticks = || fs::read_to_string(&status).unwrap().split(' ').nth(USER_TICKS).unwrap().parse::<u32>().unwrap();
    while child.try_wait().unwrap().is_none() && ticks() < 10 {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    scratch.shell(&format!("kill -INT {}", child.id())).success();
    crate::support::Finished::from(child.wait_with_output().unwrap())
}
