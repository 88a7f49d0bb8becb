//! Video instructions, whose operands select bytes and halves.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::{Builder, op},
            instruction::Checked,
            operand::Want,
            place::carrying,
            table::machine_modifiers,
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

impl<'a> Builder<'a, '_> {
    pub fn video(&mut self, it: &Checked<'a>) -> Outcome {
        let d = self.selected(it, "d", Want::result(Type::U32))?;
        let [a, b, c] = ["a", "b", "c"].map(|name| self.selected(it, name, Want::source(Type::U32)));
        let (a, b, c) = (a?, b?, c?);
        if c.selector.is_some() {
            return Err(self.source.error(c.span, "the last operand takes no selector"));
        }
        let negates = it.opcode == "vmad" && !it.has("po");
        if let Some(negated) =
            [d, a, b, c].iter().enumerate().find(|(index, it)| it.negated && (*index == 0 || !negates))
        {
            return Err(self.source.error(negated.1.span, "only the sources of `vmad` without `.po` can be negated"));
        }
        let name = it.opcode[1..].trim_end_matches(['2', '4']);
        let (opcode, selectors, mode) = match it.opcode.as_bytes()[it.opcode.len() - 1] {
            b'2' => (Opcode::Vsimd, self.simd_selectors(2, [d, a, b])?, Some(Modifier::X2)),
            b'4' => (Opcode::Vsimd, self.simd_selectors(4, [d, a, b])?, Some(Modifier::X4)),
            _ => (Opcode::Vscalar, self.scalar_selectors(it, [d, a, b, c])?, None),
        };
        let types =
            if name == "set" { [Type::U32, it.types[0], it.types[1]] } else { [it.types[0], it.types[1], it.types[2]] };
        // Here `.add`, `.min` and `.max` name the second operation, not the first.
        let written = it.carried.iter().filter(|it| ![Modifier::Add, Modifier::Min, Modifier::Max].contains(it));
        let operation = machine_modifiers(if name == "avrg" { "avg" } else { name }).iter();
        let accumulate = mode.and(it.has("add").then_some(Modifier::Accumulate));
        let modifiers = written.chain(operation).chain(mode).chain(accumulate).collect();
        let instruction = op(opcode, &types, &[a.operand, b.operand, c.operand, Operand::imm(selectors)]);
        self.assign(d.operand, carrying(instruction, modifiers));
        Ok(())
    }

    /// An operand that is left out is zero.
    fn selected(&mut self, it: &Checked<'a>, name: &str, want: Want) -> Outcome<Selected<'a>> {
        let Some(&Expression { ref term, span }) = it.written_if_any(name) else {
            return Ok(Selected { operand: Operand::imm(0), selector: None, negated: false, span: it.span });
        };
        let (plain, selector, negated) = match *term {
            Term::Reference(it) => {
                (Term::Reference(Reference { selector: None, negated: false, ..it }), it.selector, it.negated)
            }
            Term::Constant(constant) => (Term::Constant(constant), None, false),
            _ => return Err(self.source.error(span, "a register belongs here")),
        };
        Ok(Selected { operand: self.scalar(&Expression { term: plain, span }, want)?.operand, selector, negated, span })
    }

    fn simd_selectors(&self, parts: u32, [d, a, b]: [Selected; 3]) -> Outcome<u64> {
        let (letter, defaults) =
            if parts == 2 { ('h', ["h10", "h10", "h32"]) } else { ('b', ["b3210", "b3210", "b7654"]) };
        let digits = |it: Selected, default, radix| -> Option<Vec<u64>> {
            let digits = it.selector.unwrap_or(default).strip_prefix(letter)?.chars();
            digits.map(|digit| digit.to_digit(radix).map(u64::from)).collect()
        };
        let wrong = |it: Selected, like| self.source.error(it.span, format!("a selector here looks like `.{like}`"));
        let source = |it, default| match digits(it, default, 2 * parts) {
            Some(digits) if digits.len() == parts as usize => {
                Ok(digits.iter().fold(0, |bits, digit| bits << 4 | digit))
            }
            _ => Err(wrong(it, default)),
        };
        let written =
            digits(d, defaults[0], parts).filter(|parts| !parts.is_empty() && parts.is_sorted_by(|a, b| a > b));
        let mask: u64 = written.ok_or_else(|| wrong(d, defaults[0]))?.iter().map(|part| 1 << part).sum();
        Ok(source(a, defaults[1])? | source(b, defaults[2])? << 16 | mask << 32)
    }

    fn scalar_selectors(&self, it: &Checked, [d, a, b, c]: [Selected; 4]) -> Outcome<u64> {
        let number = |list: &[&str], word: &str| list.iter().position(|&it| it == word).map(|index| index as u64 + 1);
        let part = |operand: Selected| match operand.selector {
            None => Ok(0),
            Some(selector) => number(&PARTS, selector)
                .ok_or_else(|| self.source.error(operand.span, "a selector here is `.b0` to `.b3`, `.h0` or `.h1`")),
        };
        let second = it.which(&SECOND_OPERATIONS).and_then(|word| number(&SECOND_OPERATIONS, word));
        let uses_of_c =
            [second.is_some(), d.selector.is_some(), it.opcode == "vmad"].iter().filter(|&&used| used).count();
        if uses_of_c != usize::from(it.written_if_any("c").is_some()) {
            let message =
                "a last operand goes with either a second operation or a selector on the result, and not both";
            return Err(self.source.error(it.span, message));
        }
        if a.negated != b.negated && c.negated {
            return Err(self.source.error(c.span, "`vmad` negates either the product or the last operand"));
        }
        let shift = if it.has("shr7") { 7 } else { 15 * u64::from(it.has("shr15")) };
        let flags = u64::from(a.negated != b.negated) | u64::from(c.negated) << 1 | u64::from(it.has("po")) << 2;
        Ok([part(a)?, part(b)?, part(d)?, second.unwrap_or(0), shift, flags]
            .iter()
            .rfold(0, |bits, nibble| bits << 4 | nibble))
    }
}
