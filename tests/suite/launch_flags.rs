//! Running a kernel with no launch file, and drafting one.

use crate::support::Scratch;

const SAXPY: &str = include_str!("../../examples/saxpy/saxpy.ptx");
const ARGUMENTS: &str = "--grid 2 --block 2 --arg 4 --arg -2 --arg x=[4]:iota --arg y=f32:10,20,30,40 --print y";
const RESULT: &str = "y: f32[4]\n  0: 10.0 18.0 26.0 34.0\n";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn flags_stand_in_for_a_launch_file() {
    let scratch = Scratch::with(&[("saxpy.ptx", SAXPY)]);
    for command in ["run", "emu"] {
        let text = scratch.warpsim(&words(&format!("{command} saxpy.ptx {ARGUMENTS}"))).success();
        assert!(text.ends_with(RESULT), "{text}");
    }
}

#[test]
fn mistaken_flags_say_what_is_wanted() {
    let scratch = Scratch::with(&[("saxpy.ptx", SAXPY), ("saxpy.toml", "")]);
    for (line, message) in [
        ("run saxpy.ptx", "its parameters are (.u32 count, .f32 a, .u64 x, .u64 y)"),
        ("run saxpy.ptx --arg f32[4]:noise", "a buffer holds a number, `iota` or `random`"),
        ("run saxpy.ptx --arg 4 --arg 1 --arg x=f32[4] --arg f32[4] --print y", "the buffers are: x, arg3"),
        ("run saxpy.ptx --arg 4 --arg 1e400", "does not fit in 64 bits"),
        ("run saxpy.ptx --arg x=[4]", "parameter 0 is not seen to be a pointer"),
        ("run saxpy.ptx --arg x=u8[4] --arg x=u8[4]", "an earlier buffer has that name"),
        ("run saxpy.toml --grid 4", "go with a source"),
    ] {
        let stderr = scratch.warpsim(&words(line)).failure(2);
        assert!(stderr.contains(message), "{line}: {stderr}");
    }
}

#[test]
fn a_draft_runs_as_it_is_and_is_never_overwritten() {
    let scratch = Scratch::with(&[("my kernel.ptx", SAXPY)]);
    scratch.warpsim(&["init", "my kernel.ptx"]).success();
    scratch.warpsim(&["run", "my kernel.toml", "--print", "y"]).success();
    scratch.write("my kernel.toml", "edited");
    assert!(scratch.warpsim(&["init", "my kernel.ptx"]).failure(2).contains("may hold your edits"));
    assert_eq!(scratch.read("my kernel.toml"), b"edited");
}

/// The same code under a mangled name and under a plain one.
#[test]
fn a_draft_takes_its_types_from_the_signature_or_the_accesses() {
    let body = "(.param .u64 a, .param .u64 b, .param .u64 c, .param .u64 n, .param .b32 s) {
        .reg .b64 at, i, limit; .reg .b32 t, x, scale; .reg .b16 h; .reg .pred p;
        mov.u32 t, %tid.x; cvt.u64.u32 i, t;
        ld.param.u64 limit, [n]; setp.ge.s64 p, i, limit; @p ret;
        ld.param.u64 at, [a]; cvta.to.global.u64 at, at; mad.wide.u32 at, t, 2, at; ld.global.b16 h, [at];
        cvt.f32.f16 x, h; ld.param.b32 scale, [s]; mul.f32 x, x, scale;
        ld.param.u64 at, [b]; mad.wide.u32 at, t, 4, at; st.global.b32 [at], x;
        ld.param.u64 at, [c]; ld.global.u32 t, [at]; add.u32 t, t, 1; st.global.u32 [at], t; }";
    for (symbol, third) in [("k", "u32\", count = 1024"), ("_Z1kPK6__halfPfP4int2lf", "s32\", count = 2048")] {
        let scratch = Scratch::with(&[("k.ptx", &format!(".version 7.8\n.target sm_80\n.entry {symbol}{body}"))]);
        scratch.warpsim(&["init", "k.ptx"]).success();
        let draft = String::from_utf8(scratch.read("k.toml")).unwrap();
        for expected in
            ["a = { type = \"f16", "b = { type = \"f32", third, "1024, # .u64 n", "1.0, # .b32 s", "kernel = \"k\""]
        {
            assert!(draft.contains(expected), "{expected}: {draft}");
        }
        scratch.warpsim(&["emu", "k.toml"]).success();
    }
}

#[test]
fn a_whole_number_becomes_the_float_that_the_signature_asks_for() {
    let ptx = ".version 7.8\n.target sm_80\n.entry _Z1kPff(.param .b64 out, .param .b32 a) {
        .reg .b64 at; .reg .b32 x; ld.param.b64 at, [out]; ld.param.b32 x, [a]; st.global.b32 [at], x; }";
    let printed = Scratch::with(&[("k.ptx", ptx)]).warpsim(&words("emu k.ptx --arg x=[1] --arg 2 --print x")).success();
    assert!(printed.ends_with("x: f32[1]\n  0: 2.0\n"), "{printed}");
}
