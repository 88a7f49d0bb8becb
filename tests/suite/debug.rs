//! `warpsim debug`, driven by scripts.

use crate::support::{Finished, Scratch, warpsim};

const SOURCE: &str = "\
.version 7.8
.target sm_80
.func (.reg .u32 twice) double(.reg .u32 once) .noinline
{
    add.u32 twice, once, once;
    ret;
}
.entry walk(.param .u64 out, .param .f32 scale)
{
    .shared .u32 tile[8];
    .reg .u32 t, v; .reg .f32 x; .reg .u64 at; .reg .pred odd;
    mov.u32 t, %tid.x;
    and.b32 v, t, 1;
    setp.ne.u32 odd, v, 0;
    @odd bra join;
    call (v), double, (t);
join:
    st.shared.u32 [tile+4], 9;
    bar.sync 0;
    ld.param.f32 x, [scale];
    ld.param.u64 at, [out];
    mad.wide.u32 at, t, 4, at;
    st.global.u32 [at], v;
    ret;
}
";

fn debug(elements: u32, script: &str) -> Finished {
    let launch = format!(
        "source = 'walk.ptx'\n[buffers]\nsums = {{ type = 'u32', count = {elements} }}\n\
         [[launch]]\ngrid = 2\nblock = 40\nrepeat = 2\nargs = ['sums', 0.1]\n"
    );
    let scratch =
        Scratch::with(&[("walk.toml", &launch), ("walk.ptx", SOURCE), ("script", &script.replace("; ", "\n"))]);
    scratch.warpsim(&["debug", "walk.toml", "--batch", "-x", "script"])
}

#[test]
fn stepping_follows_one_warp_through_divergence_calls_and_barriers() {
    let script = "step 4; info divergence; print t; step; bt; print once; finish; next 4; info warps; step; p x; p/x x; stepi; list";
    insta::assert_snapshot!(debug(40, script).success());
}

#[test]
fn breakpoints_stop_at_lines_conditions_and_writes() {
    let script = "break join if %ctaid.x == 1 && t > 37; run; lane 6; info registers; delete; watch sums[38]; c; x/4 sums[36]; \
                  delete 2; break if v == 76; info b; c; block 1; warp 1; print tile[1]; print scale; delete; c";
    insta::assert_snapshot!(debug(40, script).success());
}

#[test]
fn a_fault_leaves_the_state_to_look_at() {
    let stopped = debug(35, "run; print t; print/x at; lane all; print v");
    assert_eq!(stopped.status, 1);
    insta::assert_snapshot!(stopped.stderr + &stopped.stdout);
}

#[test]
fn a_mistake_in_a_script_is_placed() {
    for (script, says) in [
        ("step; prnt t", "did you mean `print`"),
        ("step; print od", "did you mean `odd`"),
        ("step; break 99", "no instruction at `99`"),
        ("step; break 15 if t = 1", "not a comparison"),
        ("step; x sums[40]", "no element 40"),
        ("step; warp 2", "warps 0 to 1"),
        ("step; source script", "`source` itself"),
    ] {
        let refused = debug(40, &script.replace("step", "frame")).failure(2);
        assert!(refused.contains(says) && refused.contains("script:2"), "{script}: {refused}");
    }
}

#[test]
fn machine_code_has_registers_by_number() {
    let commands = ["break done", "run", "lane 26", "print R2", "info registers"].map(|command| ["--ex", command]);
    let shown =
        warpsim(&[&["debug", "examples/sass/collatz.toml", "--batch"], commands.as_flattened()].concat()).success();
    assert!(shown.contains("R2 = 111\n") && shown.contains("  P1 "), "{shown}");
}
