//! Text to program and back, through the object file too, and what mistakes are told.

use std::fmt::Write;

use proptest::prelude::*;

use super::assemble;
use crate::{
    diagnostic::SourceFile,
    isa::{Instruction, Opcode, Operand, Origin, Program, Reg, Type},
};

const EVERYTHING: &str = include_str!("../../../tests/formats/everything.sass");

fn program(text: &str) -> Program {
    assemble(&SourceFile::new("test.sass", text)).unwrap().0
}

fn code(program: &Program) -> Vec<Instruction> {
    let code = program.kernels.iter().flat_map(|kernel| kernel.code.clone());
    code.map(|it| Instruction { origin: Origin { location: it.origin.location, ..Origin::default() }, ..it }).collect()
}

/// A line for each message: the text that it points at, what it says, and its help.
fn messages(text: &str) -> String {
    let diagnostics = assemble(&SourceFile::new("test.sass", text)).map_or_else(|error| error.diagnostics, |it| it.1);
    diagnostics.iter().fold(String::new(), |mut lines, it| {
        let help = it.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
        writeln!(lines, "{:?} at `{}`: {}{help}", it.severity, &text[it.labels[0].0.range()], it.message).unwrap();
        lines
    })
}

#[test]
fn a_listing_assembles_to_the_same_program() {
    let first = program(EVERYTHING);
    insta::assert_snapshot!(first);
    for with_source in [false, true] {
        let second = program(&first.listing(with_source).to_string());
        assert_eq!(code(&first), code(&second));
        assert_eq!(first.to_string(), second.to_string());
    }
}

#[test]
fn an_object_keeps_all_of_a_program() {
    let first = program(EVERYTHING);
    let second = Program::from_object("test.o", &first.to_object().unwrap()).unwrap();
    assert_eq!(format!("{first:#?}"), format!("{second:#?}"));
}

#[test]
fn every_cut_and_every_changed_byte_of_an_object_is_refused() {
    let object = program(".kernel k { EXIT }").to_object().unwrap();
    for at in 0..object.len() {
        let mut changed = object.clone();
        changed[at] ^= 0x10;
        assert!(Program::from_object("test.o", &changed).is_err(), "changed at {at}");
        assert!(Program::from_object("test.o", &object[..at]).is_err(), "cut at {at}");
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let windows = format!("\u{feff}{}", EVERYTHING.trim_end().replace('\n', "\r\n"));
    assert_eq!(code(&program(&windows)), code(&program(EVERYTHING)));
}

#[test]
fn mistakes_in_instructions() {
    insta::assert_snapshot!(messages(
        ".kernel k {
            .param .u32 count
            .shared .u32 tile[4]
        again:
            FMAA.F32 R0, R1, R2, R3
            mov.b32 R0, 1
            FADD R0, R1, R2
            FADD.F32.FZT R0, R1, R2
            FADD.F32.RN.RZ R0, R1, R2
            FADD.F32.WIDE R0, R1, R2
            FADD.S32 R0, R1, R2
            FADD.F32 R0, R1
            FADD.F32 R0, R1, 1e39
            FADD.F64 R1, R2, R4
            FADD.F64 R0, R2.32, R4
            ISETP.U32 P0, R0, R1
            ISETP.U32.LT R0, R0, R1
            IMUL.U32 R0, -R1, R2
            IADD.U32 R0, R1, 1.5
            IADD.U32 R0, R1, 0x100000000
            IADD.U32 4, R1, R2
            IADD.U32 R0, r1, R2
            IADD.U32 R0, R1, cuont
            IADD.U32 R0, %r1, R2
            IADD.U32 R0 R1, R2
            IADD.U64 R0, R2, count
            IADD.U16 R0, R1, 70000
            MOV.B32 R0, R99999
            BRA agian
        }"
    ));
}

#[test]
fn mistakes_in_addresses_and_guards() {
    insta::assert_snapshot!(messages(
        ".kernel k {
            .shared .u32 tile[4]
            S2R R0, SR_TID.W
            S2R R0, SR_NTID.X
            LDG.F32 R0, [R2.64]
            LDG.B32 R0, R2
            LDG.B32 R0, [R2]
            LDG.B32 R0, [R2.64+R4]
            LDG.B32 R0, [tile]
            LDG.B32 R0, [R2.64
            MOV.B32 R0, c[0x1][0x0]
            MOV.B32 R0, c[0x0][0x2]
            ATOMG.U32.CAS R0, [R2.64], R1
            @R0 EXIT
            SEL.B32 R0, R1, R2, -P0
        }"
    ));
}

#[test]
fn a_parameter_is_never_taken_for_its_address() {
    let said = messages(".kernel k { .param .u32 n; MOV.B32 R0, 4 + n; EXIT }");
    assert!(said.starts_with("Error at `n`: a parameter's value cannot be added"), "{said}");
}

#[test]
fn of_thousands_of_unknown_labels_the_first_are_told() {
    let branches: String = (0..10_000).map(|n| format!("label{n}: BRA missing{n}\n")).collect();
    let said = messages(&format!(".kernel k {{ {branches} }}"));
    assert!(said.starts_with("Error at `missing0`"), "{said}");
    assert_eq!(said.lines().count(), super::MAX_MESSAGES);
}

#[test]
fn mistakes_in_declarations() {
    insta::assert_snapshot!(messages(
        ".target 90
        .adress_size 64
        .address_size 48
        .param .u32 outside
        .global .u33 typo
        .global .u8 bytes[2] = { 1, 2, 3 }
        .global .u8 wide = { 256 }
        .global .u32 low @ 16
        .const .u8 huge[0x2000000]
        .global untyped
        EXIT
        .kernel k {
            .param .u32 n
            .param .u32 n
            .shared .u32 s = { 1 }
            .reqntid 32
            R1: twice: twice: EXIT
        }
        .kernel k { EXIT }"
    ));
}

#[test]
fn mistakes_in_a_kernel_as_a_whole() {
    insta::assert_snapshot!(messages(
        ".kernel k {
            .registers 2
            MOV.B32 R2, 0
            BSSY end
            CALL end
            BRA inner
            RET
        end: @P0 EXIT
            .function f
        inner: NOP
        }"
    ));
    assert!(messages(".kernel k { EXIT").contains("ends inside a kernel"));
    assert!(messages(".kernel k { }").contains("has no instructions"));
    assert!(messages("// nothing").contains("has no kernel"));
}

proptest! {
    #[test]
    fn any_immediate_survives_the_text_and_the_object(
        ty in prop::sample::select(&[Type::F16, Type::Bf16, Type::F16x2, Type::F32, Type::F64, Type::S32, Type::U64][..]),
        bits in any::<u64>(),
        shift in 0..64u32,
        negated in any::<bool>(),
    ) {
        let reg = Reg::new(0, ty.words()).into();
        let immediate = Operand { negated, ..Operand::imm((bits as i64 >> shift) as u64 & ty.immediate_mask()) };
        let add = Instruction::new(if ty.is_float() { Opcode::Fadd } else { Opcode::Iadd }, &[ty], &[reg], &[reg, immediate]);
        let assembled = program(&format!(".kernel k {{ {add} EXIT }}"));
        prop_assert_eq!(&code(&assembled)[0], &add);
        prop_assert_eq!(&code(&Program::from_object("test.o", &assembled.to_object().unwrap()).unwrap())[0], &add);
    }

    #[test]
    fn an_edited_file_is_refused_or_valid(at in 0..EVERYTHING.len(), length in 0..12usize, patch in "[ -~\n]{0,3}") {
        let before = EVERYTHING.get(..at);
        let after = EVERYTHING.get(at + length..);
        let text = [before.unwrap_or_default(), &patch, after.unwrap_or_default()].concat();
        if let Ok((program, _)) = assemble(&SourceFile::new("test.sass", text)) {
            prop_assert_eq!(program.validate(), Ok(()));
        }
    }
}
