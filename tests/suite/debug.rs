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
fn registers_and_predicates_are_set() {
    let shown =
        debug(40, "step 3; set odd = t > 0; set t = t + 7; step; info mask; break join; c; lane 0; print v").success();
    assert!(shown.contains("line 16: lane 0 running") && shown.ends_with("v = 14\n"), "{shown}");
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

/// Debugs a kernel that nvcc compiled with `-G`.
fn debug_cuda(script: &str) -> Finished {
    let commands = script.split("; ").flat_map(|command| ["--ex", command]);
    warpsim(&["debug", "tests/debug/sums.toml", "--batch"].into_iter().chain(commands).collect::<Vec<_>>())
}

#[test]
fn cuda_is_stepped_by_its_lines_and_functions() {
    let script = "break rowsum; run; info args; next 3; display acc; step; bt; print p[i]; up; print c; next; next; \
                  undisplay; list; delete; tbreak scale; c; bt; print s; print v; up; info locals; finish; stepi; \
                  set language ptx";
    insta::assert_snapshot!(debug_cuda(script).success());
}

#[test]
fn cuda_variables_are_watched_and_set() {
    let script = "watch part[0]; watch acc; run; delete 2; c; print part; delete; break sums.cu:19 if t == 0; c; \
                  cuda thread 1; set part[t] = acc * 10; set var t = 0; lane all; print t; delete; watch sums[0]; c; \
                  print calls; x/2 out";
    insta::assert_snapshot!(debug_cuda(script).success());
}

#[test]
fn expressions_follow_c() {
    for (expression, value) in [
        ("cols - t * 2", "2"),
        ("acc / 4", "2.5"),
        ("t % 2 == 1 && !(cols < 0)", "1"),
        ("threadIdx.x - 4", "4294967295"),
        ("-cols >> 1 | 1", "-3"),
        ("(int)2.9f + 1e-1", "2.1"),
        ("*(in + t)@2", "{3.0, 4.0}"),
        ("&in[t] - in", "3"),
        ("in + 1", "0x700000004 <x+4>"),
        ("*(int *)&in[2] == 0x40000000", "1"),
        ("blockDim", "{4, 1, 1}"),
    ] {
        let shown = debug_cuda(&format!("break 17; run; lane 3; print {expression}")).success();
        assert!(shown.ends_with(&format!("{expression} = {value}\n")), "{shown}");
    }
    for (command, says) in [
        ("print ac", "did you mean `acc`"),
        ("print sum", "`sum` in scope"),
        ("print part[4]", "no element 4"),
        ("print t / 0", "division by zero"),
        ("print (t", "expected `)`"),
        ("set cols = 1", "read-only"),
        ("break 24 if summ > 0", "did you mean `sum`"),
    ] {
        let refused = debug_cuda(&format!("break 17; run; {command}")).failure(2);
        assert!(refused.contains(says), "{command}: {refused}");
    }
}

#[test]
fn damaged_debug_information_leaves_the_ptx_to_debug() {
    let ptx = include_str!("../debug/sums.ptx");
    let cut = format!("{}}}\n", &ptx[..ptx.rfind(".b64").unwrap()]);
    let scratch = Scratch::with(&[("sums.ptx", &cut), ("sums.toml", include_str!("../debug/sums.toml"))]);
    let finished = scratch.warpsim(&["debug", "sums.toml", "--batch", "--ex", "run"]);
    assert!(finished.stderr.contains("cannot read the DWARF"), "{}", finished.stderr);
    assert!(finished.success().contains("// sums.cu:11"));
}
