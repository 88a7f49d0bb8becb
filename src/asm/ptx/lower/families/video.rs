//! Video instructions, whose operands select bytes and halves.

use crate::{
    asm::ptx::{
        lower::{
            checked::Checked,
            emitter::op,
            lowering::Lowering,
            operand,
            source::{Result, Source},
            table::machine_modifiers,
            typing::Constraint,
        },
        syntax::ast::{Expression, Reference, Term},
    },
    diagnostic::Span,
    isa::{Modifier, Opcode, Operand, Type},
};

const SECOND_OPERATIONS: [&str; 3] = ["add", "min", "max"];
const PARTS: [&str; 6] = ["b0", "b1", "b2", "b3", "h0", "h1"];

#[derive(Clone, Copy)]
struct Selected<'a> {
    operand: Operand,
    selector: Option<&'a str>,
    negated: bool,
    span: Span,
}

pub fn lower<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    let source = cx.source;
    let d = selected(cx, it, "d")?;
    let a = selected(cx, it, "a")?;
    let b = selected(cx, it, "b")?;
    let c = selected(cx, it, "c")?;
    if c.selector.is_some() {
        return source.refuse(c.span, "the last operand takes no selector");
    }
    let never_negated: &[_] = if it.opcode == "vmad" && !it.has("po") { &[d] } else { &[d, a, b, c] };
    if let Some(negated) = never_negated.iter().find(|it| it.negated) {
        return source.refuse(negated.span, "only the sources of `vmad` without `.po` can be negated");
    }
    let (opcode, selectors, mode) = match it.opcode.chars().last() {
        Some('2') => (Opcode::Vsimd, simd_selectors(source, 2, [d, a, b])?, Some(Modifier::X2)),
        Some('4') => (Opcode::Vsimd, simd_selectors(source, 4, [d, a, b])?, Some(Modifier::X4)),
        _ => (Opcode::Vscalar, scalar_selectors(source, it, [d, a, b, c])?, None),
    };
    let name = it.opcode[1..].trim_end_matches(['2', '4']);
    let types = if name == "set" { &[Type::U32, it.types[0], it.types[1]] } else { &it.types[..] };
    // Here `.add`, `.min` and `.max` name the second operation, not the first.
    let written = it.machine_modifiers.without(Modifier::Add).without(Modifier::Min).without(Modifier::Max);
    let operation = machine_modifiers(if name == "avrg" { "avg" } else { name });
    let accumulate = (mode.is_some() && it.has("add")).then_some(Modifier::Accumulate);
    let modifiers = written.iter().chain(operation.iter()).chain(mode).chain(accumulate);
    let instruction = op(opcode, types, &[a.operand, b.operand, c.operand, Operand::imm(selectors)]);
    cx.code.assign(d.operand, instruction.with_allowed(modifiers));
    Ok(())
}

/// An operand that is left out is zero.
fn selected<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>, name: &str) -> Result<Selected<'a>> {
    let Some(&Expression { ref term, span }) = it.written_if_any(name) else {
        return Ok(Selected { operand: Operand::imm(0), selector: None, negated: false, span: it.span });
    };
    let (term, selector, negated) = match *term {
        Term::Reference(it) => {
            (Term::Reference(Reference { selector: None, negated: false, ..it }), it.selector, it.negated)
        }
        Term::Constant(constant) => (Term::Constant(constant), None, false),
        _ => return cx.source.refuse(span, "a register belongs here"),
    };
    let wanted = Constraint { is_result: name == "d", ..Constraint::source(Type::U32) };
    Ok(Selected { operand: operand::scalar(cx, &Expression { term, span }, wanted)?.operand, selector, negated, span })
}

fn simd_selectors(source: &Source, parts: u32, [d, a, b]: [Selected; 3]) -> Result<u64> {
    let [of_a, of_b] = if parts == 2 { ["h10", "h32"] } else { ["b3210", "b7654"] };
    let digits = |it: Selected, default: &str, radix| -> Option<Vec<u64>> {
        let digits = it.selector.unwrap_or(default).strip_prefix(&default[..1])?.chars();
        digits.map(|digit| digit.to_digit(radix).map(u64::from)).collect()
    };
    let wrong = |it: Selected, like| source.error(it.span, format!("a selector here looks like `.{like}`"));
    let nibbles = |it, default| match digits(it, default, 2 * parts) {
        Some(digits) if digits.len() == parts as usize => Ok(digits.iter().fold(0, |bits, digit| bits << 4 | digit)),
        _ => Err(wrong(it, default)),
    };
    let written = digits(d, of_a, parts).filter(|parts| !parts.is_empty() && parts.is_sorted_by(|a, b| a > b));
    let mask: u64 = written.ok_or_else(|| wrong(d, of_a))?.iter().map(|part| 1 << part).sum();
    Ok(nibbles(a, of_a)? | nibbles(b, of_b)? << 16 | mask << 32)
}

fn scalar_selectors(source: &Source, it: &Checked, [d, a, b, c]: [Selected; 4]) -> Result<u64> {
    let number = |list: &[&str], word: &str| list.iter().position(|&it| it == word).map(|index| index as u64 + 1);
    let part = |operand: Selected| match operand.selector {
        None => Ok(0),
        Some(selector) => number(&PARTS, selector)
            .ok_or_else(|| source.error(operand.span, "a selector here is `.b0` to `.b3`, `.h0` or `.h1`")),
    };
    let second = it.which(&SECOND_OPERATIONS).and_then(|word| number(&SECOND_OPERATIONS, word));
    let uses_of_c = [second.is_some(), d.selector.is_some(), it.opcode == "vmad"].into_iter().filter(|&used| used);
    if uses_of_c.count() != usize::from(it.written_if_any("c").is_some()) {
        let message = "a last operand goes with either a second operation or a selector on the result, and not both";
        return source.refuse(it.span, message);
    }
    if a.negated != b.negated && c.negated {
        return source.refuse(c.span, "`vmad` negates either the product or the last operand");
    }
    let shift = if it.has("shr7") { 7 } else { 15 * u64::from(it.has("shr15")) };
    let flags = u64::from(a.negated != b.negated) | u64::from(c.negated) << 1 | u64::from(it.has("po")) << 2;
    let nibbles = [part(a)?, part(b)?, part(d)?, second.unwrap_or(0), shift, flags];
    Ok(nibbles.iter().rfold(0, |bits, nibble| bits << 4 | nibble))
}
