//! PTX of old toolkits and of OpenCL, the corners in which `ptxas` decides, and hints for common slips.

use warpsim::{Gpu, Program};

use crate::support::Scratch;

const HOPPER: &str = ".version 8.8\n.target sm_90\n.address_size 64\n";

/// A kernel whose `body` has the buffer's address in `out`.
fn kernel(body: &str) -> String {
    format!(
        ".entry k(.param .u64 buffer) {{
            .reg .b64 out, pair; .reg .b32 a, b; .reg .f32 x; .reg .f64 y; .reg .pred p;
            ld.param.u64 out, [buffer];
            {body}
        }}\n"
    )
}

fn launch_file(before: &[u32], arguments: &str) -> String {
    format!(
        "source = 'k.ptx'\nbuffers.out = {{ type = 'u32', values = {before:?} }}\n\
         launch = [{{ grid = 1, block = 1, {arguments} }}]\n"
    )
}

/// Checks what one thread makes of a buffer, as written and optimised.
#[track_caller]
fn check_launch(source: &str, arguments: &str, before: &[u32], after: &[u32]) {
    let launch = format!("{}expect.out.values = {after:?}", launch_file(before, arguments));
    let scratch = Scratch::with(&[("k.ptx", source), ("k.toml", &launch)]);
    scratch.warpsim(&["emu", "k.toml", "-O", "0"]).success();
    scratch.warpsim(&["run", "k.toml", "--gpu", "h100"]).success();
}

#[track_caller]
fn check(source: &str, before: &[u32], after: &[u32]) {
    check_launch(source, "args = ['out']", before, after);
}

fn words(value: f64) -> [u32; 2] {
    [value.to_bits() as u32, (value.to_bits() >> 32) as u32]
}

fn refusal(source: &str) -> String {
    Program::assemble(source, &Gpu::load("h100").unwrap()).unwrap_err().to_string()
}

#[test]
fn doubles_need_no_rounding_modifier_before_ptx_1_4() {
    let body = "{ .param .u64 buffer; .reg .u64 out; .reg .f64 y; ld.param.u64 out, [buffer]; ld.global.f64 y, [out];
        sqrt.f64 y, y; mad.f64 y, y, y, y; div.f64 y, y, 3.0; rcp.f64 y, y; st.global.f64 [out], y; }";
    check(&format!(".version 1.3\n.target sm_13\n.entry k {body}"), &words(9.0), &words(0.25));
    assert!(refusal(&format!(".version 1.4\n.target sm_13\n{}", kernel("rcp.f64 y, y;"))).contains("needs"));
}

#[test]
fn conversions_to_64_bits_keep_subnormals_up_to_ptx_1_4() {
    let code = kernel("ld.global.f32 x, [out]; cvt.f64.f32 y, x; st.global.f64 [out], y;");
    check(&format!(".version 1.4\n.target sm_13\n{code}"), &[1, 0], &words(f32::from_bits(1).into()));
    check(&format!(".version 1.5\n.target sm_13\n{code}"), &[1, 0], &[0, 0]);
}

#[test]
fn map_f64_to_f32_computes_in_single_precision() {
    let code = kernel(
        "ld.global.f64 y, [out]; sub.f64 y, 1.0, y; setp.eq.f64 p, y, 1.0; @p div.rn.f64 y, y, 3.0; @!p neg.f64 y, y;
         st.global.f64 [out], y;",
    );
    let tiny = words(1e-10);
    check(&format!(".version 1.4\n.target sm_10, map_f64_to_f32\n{code}"), &tiny, &words((1.0_f32 / 3.0).into()));
    check(&format!(".version 1.4\n.target sm_13\n{code}"), &tiny, &words(1e-10 - 1.0));
}

#[test]
fn a_load_may_name_its_constant_bank() {
    let code = kernel("mov.u32 a, table; ld.const[2].u32 a, [a+4]; st.global.u32 [out], a;");
    check(&format!(".version 2.1\n.target sm_20\n.const[2] .u32 table[2] = {{5, 6}};\n{code}"), &[0], &[6]);
}

#[test]
fn one_constant_pointer_reaches_a_buffer_or_a_variable() {
    let source = format!(
        "{HOPPER}.const .u32 table[2] = {{30, 400}};
        .const .u64 pointer = table;
        .func (.reg .u32 value) read(.reg .u64 at) {{ ld.const.u32 value, [at]; }}
        .entry k(.param .u64 buffer, .param .u64 .ptr .const weights) {{
            .reg .u64 at; .reg .u32 sum, term;
            ld.param.u64 at, [weights]; call (sum), read, (at);
            mov.u64 at, table+4; call (term), read, (at); add.u32 sum, sum, term;
            ld.const.u64 at, [pointer]; cvta.const.u64 at, at; ld.u32 term, [at]; add.u32 sum, sum, term;
            ld.param.u64 at, [buffer]; st.global.u32 [at+4], sum;
        }}"
    );
    check_launch(&source, "args = ['out', 'out']", &[2, 0], &[2, 432]);
}

#[test]
fn registers_at_module_scope_cross_calls_that_are_not_inlined() {
    let source = format!(
        ".version 2.3\n.target sm_20\n.reg .u32 %n<2>;\n.reg .pred more;
        .func count {{ add.u32 %n0, %n0, %n1; sub.u32 %n1, %n1, 1; setp.ne.u32 more, %n1, 0; @more call count; }}\n{}",
        kernel("mov.u32 %n0, 0; mov.u32 %n1, 4; setp.eq.u32 more, 0, 0; call count; @!more st.global.u32 [out], %n0;")
    );
    check(&source, &[0], &[10]);
}

#[test]
fn prototypes_need_no_semicolon_before_any_item() {
    let prototypes = ".func f()\n.func g() .pragma \"nounroll\";\n.extern .func h()\n.global .u32 seven = 7;\n";
    let code = kernel("ld.global.u32 a, [seven]; st.global.u32 [out], a;");
    check(&format!("{HOPPER}{prototypes}{code}.func last()"), &[0], &[7]);
}

#[test]
fn a_float_constant_beside_a_register_in_braces_is_its_low_bits() {
    let code = kernel(
        "mov.b32 a, 1; mov.b64 pair, {a, 2.1}; st.global.b64 [out], pair;
         st.global.v2.u32 [out+8], {2.1, a}; st.global.v2.f32 [out+16], {a, 2.1};",
    );
    let [low, _] = words(2.1);
    check(&format!("{HOPPER}{code}"), &[0; 6], &[1, low, low, 1, 1, 2.1_f32.to_bits()]);
    assert!(refusal(&format!("{HOPPER}{}", kernel("mov.b64 pair, {1.0, 2.0};"))).contains("`0f3F800000`"));
}

#[test]
fn forms_of_sm_100_run_or_stop_only_their_kernel() {
    let mixed = ".entry mixed() { .reg .f32 x; .reg .f16 h; add.f32.f16 x, h, x; }\n";
    let code = kernel("ld.global.f32 x, [out]; max.abs.f32 x, x, -3.0, 1.0; st.global.f32 [out], x;");
    let source = format!(".version 8.8\n.target sm_100\n{mixed}{code}");
    check_launch(&source, "kernel = 'k', args = ['out']", &[2_f32.to_bits()], &[3_f32.to_bits()]);
}

#[test]
fn shared_memory_sizes_count_in_allocation_units() {
    let code = kernel(
        ".shared .b32 five[5]; st.shared.u32 [five], 1; mov.u32 a, %total_smem_size; mov.u32 b, %aggr_smem_size;
         st.global.v2.u32 [out], {a, b};",
    );
    check(&format!("{HOPPER}{code}"), &[0; 2], &[128, 1152]);
    check_launch(&format!("{HOPPER}{code}"), "args = ['out'], shared_bytes = 200", &[0; 2], &[256, 1280]);
}

#[test]
fn a_thread_has_512_kib_of_stack() {
    let local = |bytes: u32| format!(".local .b8 big[{bytes}]; st.local.u8 [big], 1;");
    let callee = |bytes, directive| format!(".func f() {directive} {{ {} }}\n", local(bytes));
    let caller = kernel(&format!("{} call f;", local(300_000)));
    for source in [kernel(&local(4_000_000)), callee(4_000_000, ""), callee(300_000, "") + &caller] {
        assert!(refusal(&format!("{HOPPER}{source}")).contains("512 KiB"), "{source}");
    }
    let source = format!("{HOPPER}{}{caller}", callee(300_000, ".noinline"));
    let scratch = Scratch::with(&[("k.ptx", &source), ("k.toml", &launch_file(&[0], "args = ['out']"))]);
    assert!(scratch.warpsim(&["emu", "k.toml"]).failure(1).contains("512 KiB"));
}

#[test]
fn slips_get_the_spelling_that_was_meant() {
    for (slip, hint) in [
        ("st.global.u32 a, [out];", "write `st.global.u32 [out], a;`"),
        ("ld.global.u32 [out+4], a;", "write `ld.global.u32 a, [out+4];`"),
        ("atom.add.u32 [out], a, 1;", "write `atom.add.u32 a, [out], 1;`"),
        ("mov.u32 5, a;", "the result comes first"),
        ("mov.u32 a, %threadIdx.x;", "`%tid.x`"),
        ("add.u32 a, blockDim.y, 1;", "`%ntid.y`"),
        ("__syncthreads();", "`bar.sync 0`"),
    ] {
        let said = refusal(&format!("{HOPPER}{}", kernel(slip)));
        assert!(said.contains(hint), "{said}");
    }
}

#[test]
fn a_lone_carriage_return_ends_a_line() {
    let scratch = Scratch::with(&[
        ("k.ptx", ".version 8.0\r.target sm_90 // a remark\r.entry k() {\rtrap;\r}\r"),
        ("k.sass", "// a remark\r.kernel k {\rNOP\rTRAP\r}\r"),
    ]);
    for name in ["k.ptx", "k.sass"] {
        let said = scratch.warpsim(&["emu", name, "--grid", "1", "--block", "1"]).failure(1);
        assert!(said.contains(&format!("{name}:4:")), "{said}");
    }
}

#[test]
fn machine_code_may_be_guarded_by_a_constant() {
    let scratch = Scratch::with(&[("k.sass", ".kernel k {\n@!PT TRAP\n@PF TRAP\n@PT EXIT\n}")]);
    scratch.warpsim(&["emu", "k.sass", "--grid", "1", "--block", "1"]).success();
    scratch.write("k.sass", ".kernel k {\nSTG.B32 R0, [R2.64]\nMOV.B32 R0, threadIdx.x\nEXIT\n}");
    let said = scratch.warpsim(&["asm", "k.sass"]).failure(2);
    assert!(said.contains("the operands are swapped") && said.contains("`SR_TID.X`"), "{said}");
}

#[test]
fn the_report_names_the_products_that_are_timed_as_fused() {
    // (1 + 2^-12)^2 - 1 is 2^-11 if the product is rounded, and 2^-11 + 2^-24 if it is not.
    let before = [(1.0 + 2_f32.powi(-12)).to_bits()];
    for (product, is_fused) in [("mul", true), ("mul.rn", false), ("mul.ftz", false)] {
        let body = format!("ld.global.f32 x, [out]; {product}.f32 x, x, x; sub.f32 x, x, 1.0; st.global.f32 [out], x;");
        let source = format!("{HOPPER}{}", kernel(&body));
        check(&source, &before, &[2_f32.powi(-11).to_bits()]);
        let scratch = Scratch::with(&[("k.ptx", &source), ("k.toml", &launch_file(&before, "args = ['out']"))]);
        let report = scratch.warpsim(&["run", "k.toml"]).success();
        assert_eq!(report.contains("line 7: `mul` and `add` are timed as fused"), is_fused, "{report}");
        let unfused = scratch.warpsim(&["run", "k.toml", "--set", "compiler.fuses_multiply_add=false"]).success();
        assert!(!unfused.contains("fused"), "{unfused}");
    }
}
