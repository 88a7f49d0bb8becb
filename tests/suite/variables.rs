//! A module's variables serve as buffers.

use warpsim::Simulation;

use crate::support::Scratch;

const PTX: &str = "
.version 7.8
.target sm_80
.global .align 4 .s32 answer;
.global .align 4 .b8 _ZN2ns5tableE[8];
.global .align 4 .b8 $str[4];
.const .align 4 .b8 _ZN2ns5scaleE[4];
.entry k()
{
    .reg .b32 x; .reg .b64 text;
    st.global.u32 [answer], -42;
    ld.const.b32 x, [_ZN2ns5scaleE];
    add.f32 x, x, 1.5;
    st.global.b32 [_ZN2ns5tableE+4], x;
    mov.u64 text, $str;
}";

fn scratch(rest: &str) -> Scratch {
    let launch = format!("source = 'k.ptx'\nlaunch = [{{ grid = 1, block = 1 }}]\n{rest}");
    Scratch::with(&[("k.ptx", PTX), ("k.toml", &launch)])
}

#[test]
fn a_variable_is_filled_expected_printed_and_saved() {
    let scratch = scratch(
        "symbols.scale = { type = 'f32', values = [2] }
         expect = { answer = { values = [-42] }, 'ns::table' = { values = [0, 3.5] } }",
    );
    let printed =
        scratch.warpsim(&["emu", "k.toml", "--print", "answer", "--print", "table", "--out", "out"]).success();
    assert!(printed.ends_with("answer: s32[1]\n  0: -42\n\ntable: f32[2]\n  0: 0.0 3.5\n"), "{printed}");
    assert!(scratch.read("out/ns.table.npy").ends_with(&3.5f32.to_le_bytes()));
    assert_eq!(scratch.path("out").read_dir().unwrap().count(), 2);
}

#[test]
fn mistakes_about_variables_name_their_cause() {
    for (rest, status, words) in [
        ("expect.answer = { values = [41] }", 1, "answer[0] is -42, expected 41"),
        ("expect.answr = { values = [41] }", 2, "did you mean `answer`"),
        ("symbols.table = { type = 'u8' }\nexpect.table = { values = [1] }", 2, "has 8 elements"),
        ("symbols = { table = { type = 'u8' }, 'ns::table' = { type = 'u8' } }", 2, "named twice"),
    ] {
        let message = scratch(rest).warpsim(&["emu", "k.toml"]).failure(status);
        assert!(message.contains(words) && message.contains("k.toml:"), "{message}");
    }
}

#[test]
fn a_snapshot_holds_the_variables() {
    let scratch = scratch("");
    scratch.warpsim(&["test", "k.toml", "--update"]).success();
    scratch.warpsim(&["test", "k.toml"]).success();
    scratch.write("k.ptx", PTX.replace("-42", "-43"));
    let failed = scratch.warpsim(&["test", "k.toml"]);
    assert!(failed.status == 1 && (failed.stdout + &failed.stderr).contains("-43"));
}

#[test]
fn the_library_fills_and_reads_variables() {
    let scratch = scratch("");
    let simulation = Simulation::open(scratch.path("k.toml")).unwrap().buffer("ns::scale", &[4.0f32]).unwrap();
    let outcome = simulation.emulate().unwrap();
    assert_eq!(outcome.buffer::<f32>("table").unwrap(), [0.0, 5.5]);
    assert_eq!(outcome.buffer::<i32>("answer").unwrap(), [-42]);
}
