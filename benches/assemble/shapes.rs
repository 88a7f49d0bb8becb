//! Modules of any size, each in a shape that is hard for some part of the assembler.

/// In the repeated parts `#` stands for the repetition's number, from 1, and `$` for the one before. In the others `#` is
/// the last number.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub name: &'static str,
    /// Repeated, before the kernel.
    functions: &'static str,
    /// Repeated, after those.
    kernels: &'static str,
    /// The kernel's parts. `opening` and `body` are repeated, and `closing` is too, backwards.
    opening: &'static str,
    middle: &'static str,
    body: &'static str,
    closing: &'static str,
}

const LEAF: &str = ".func (.reg .b32 r) f#(.reg .b32 x) { add.u32 r, x, #; ret; }";
const CALLER: &str = ".func (.reg .b32 r) f#(.reg .b32 x) { add.u32 r, x, #; call (r), f$, (r); ret; }";
const LOAD: &str = "ld.volatile.global.u32 s#, [at]; add.u32 s#, s#, #;";
const USE: &str = "mad.lo.u32 sum, sum, 3, s#;";

pub fn all() -> Vec<Shape> {
    let named = |name| Shape { name, ..Shape::default() };
    vec![
        Shape {
            body: "ld.global.u32 a#, [at+8]; mul.lo.u32 b#, a#, s$; add.u32 c#, b#, n; xor.b32 c#, c#, a#; shr.u32 c#, c#, 3;
                   and.b32 c#, c#, 255; add.u32 c#, c#, b#; max.u32 c#, c#, n; st.global.u32 [at], c#; add.u32 s#, c#, s$;",
            ..named("straight")
        },
        Shape {
            body: "ld.global.u32 a#, [at+8]; setp.lt.u32 p#, a#, s$; @p# bra else#; mul.lo.u32 s#, a#, 7;
                   st.global.u32 [at], s#; bra join#; else#: div.u32 b#, s$, a#; xor.b32 s#, b#, n;
                   join#: add.u32 sum, sum, s#; st.global.u32 [at+4], sum;",
            ..named("branches")
        },
        Shape {
            body: "mov.u32 c#, 0; mov.u32 s#, s$; top#: mad.wide.u32 w, c#, 4, at; ld.global.u32 a#, [w]; xor.b32 s#, s#, a#;
                   add.u32 c#, c#, 1; setp.lt.u32 p#, c#, n; @p# bra top#; add.u32 sum, sum, s#; st.global.u32 [at], sum;",
            ..named("loops")
        },
        Shape { body: "setp.eq.u32 p#, sum, #; @p# bra end; mad.lo.u32 sum, sum, 3, s0;", ..named("exits") },
        Shape {
            middle: "top: add.u32 n, n, 1; setp.gt.u32 p0, n, 3; @p0 bra end;",
            body: "setp.eq.u32 p#, sum, #; @p# bra top; mad.lo.u32 sum, sum, 3, s0;",
            ..named("continues")
        },
        Shape {
            opening: "setp.eq.u32 p#, sum, #; @p# bra case#;",
            body: "case#: mad.lo.u32 sum, sum, #, s0;",
            ..named("switch")
        },
        Shape {
            body: "setp.eq.u32 p#, sum, #; @p# bra join#; mad.lo.u32 sum, sum, 3, s0;",
            closing: "join#: xor.b32 sum, sum, #; bar.warp.sync -1;",
            ..named("nested_ifs")
        },
        Shape {
            body: "mov.u32 c#, 0; top#: add.u32 sum, sum, #;",
            closing: "add.u32 c#, c#, 1; setp.lt.u32 p#, c#, n; @p# bra top#;",
            ..named("nested_loops")
        },
        Shape {
            opening: "setp.eq.u32 p#, s0, #; @p# bra into#;",
            middle: "into0:",
            body: "into#: add.u32 sum, sum, 1; setp.eq.u32 p#, sum, #; @p# bra into$;",
            ..named("irreducible")
        },
        Shape {
            opening: LOAD,
            body: "setp.eq.u32 p#, s0, #; @p# bra join#; add.u32 s#, s#, 1; membar.cta; join#:",
            closing: USE,
            ..named("live_across_blocks")
        },
        Shape { opening: LOAD, body: "call (sum), f0, (sum);", closing: USE, ..named("live_across_calls") },
        Shape { functions: LEAF, body: "call (sum), f#, (sum);", ..named("functions") },
        Shape { functions: CALLER, middle: "call (sum), f#, (sum);", ..named("call_chain") },
        Shape {
            functions: LEAF,
            middle: "any: .callprototype (.reg .b32 _) _ (.reg .b32 _);",
            body: "mov.u64 w, f#; call (sum), w, (sum), any;",
            ..named("indirect_calls")
        },
        Shape {
            functions: CALLER,
            kernels: ".entry k#() { .reg .b32 x; mov.u32 x, %tid.x; call (x), f#, (x); ret; }",
            ..named("shared_library")
        },
    ]
}

impl Shape {
    /// A module whose kernel `k(data, count)` leaves a sum for each thread at `data + 16 * thread`.
    pub fn module(&self, size: usize) -> String {
        let fill = |text: &str, number: usize| {
            text.replace('#', &number.to_string()).replace('$', &(number - 1).to_string()) + "\n"
        };
        let repeat = |text: &str| (1..=size).map(|number| fill(text, number)).collect::<String>();
        let numbers = size + 1;
        [
            ".version 8.0\n.target sm_90\n.address_size 64\n".into(),
            ".func (.reg .b32 r) f0(.reg .b32 x) .noinline { add.u32 r, x, 1; ret; }\n".into(),
            repeat(self.functions),
            repeat(self.kernels),
            format!(
                ".entry k(.param .u64 data, .param .u32 count) {{
                 .reg .b32 a<{numbers}>, b<{numbers}>, c<{numbers}>, s<{numbers}>, n, sum; .reg .b64 at, w;
                 .reg .pred p<{numbers}>; ld.param.u64 at, [data]; ld.param.u32 n, [count];
                 mov.u32 s0, %tid.x; mov.u32 sum, s0; mad.wide.u32 at, s0, 16, at;\n"
            ),
            repeat(self.opening),
            fill(self.middle, size),
            repeat(self.body),
            (1..=size).rev().map(|number| fill(self.closing, number)).collect(),
            "end: st.global.u32 [at], sum;\nret;\n}\n".into(),
        ]
        .concat()
    }
}
