//! A kernel's `printf` warns of the conversions that a GPU does not support.

use crate::support::{Finished, Scratch};

/// Prints in two blocks, with 2 and 1.5 for arguments.
fn print(command: &str, format: &str) -> Finished {
    let bytes: Vec<_> = format.bytes().chain([0]).collect();
    let source = format!(
        ".version 7.8\n.target sm_70\n.address_size 64
        .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);
        .global .b8 text[] = {{{}}};
        .global .align 8 .b64 values[] = {{2, 0x3ff8000000000000}};
        .entry k() {{
            .reg .u64 at; .param .b64 format, arguments; .param .b32 count;
            cvta.global.u64 at, text; st.param.b64 [format], at;
            cvta.global.u64 at, values; st.param.b64 [arguments], at;
            call (count), vprintf, (format, arguments);
        }}",
        bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(", ")
    );
    Scratch::with(&[("k.ptx", &source)]).warpsim(&[command, "k.ptx", "--grid", "2", "--block", "1"])
}

#[test]
fn an_unsupported_conversion_is_warned_of_once() {
    let cases = [
        ("[%.*f]", "`%.*f`", "[%.*f]"),
        ("[%d %Lf]", "`%Lf`", "[2 %Lf]"),
        ("[%zu]", "`%zu`", "[2]"),
        ("[%hhd]", "`%hhd`", "[2]"),
    ];
    for (command, (format, conversion, printed)) in ["emu", "run", "check", "emu"].into_iter().zip(cases) {
        let finished = print(command, format);
        assert_eq!(finished.stderr.matches(&format!("does not support {conversion}")).count(), 1, "{finished:?}");
        assert!(finished.success().starts_with(&printed.repeat(2)), "{format}");
    }
}

#[test]
fn a_width_from_an_argument_is_supported() {
    let finished = print("emu", "[%*f]");
    assert_eq!(finished.stderr, "");
    assert!(finished.success().starts_with("[1.500000]"));
}
