//! Branches and returns.

use crate::{
    asm::ptx::{
        lower::{
            checked::Checked,
            emitter::{Emitter, Label, op},
            lowering::Lowering,
            scope::Symbol,
            source::Result,
        },
        syntax::ast::{Table, Word},
    },
    isa::{Modifier, Opcode, Operand, Type},
};

pub fn lower<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    match it.opcode {
        "brx" => indexed_branch(cx, it)?,
        "bra" => {
            let name = cx.source.expect_name(it.written("label"))?;
            cx.code.branch(cx.label(name.text, name.span)?);
        }
        _ if cx.function().is_kernel => cx.code.emit(op(Opcode::Exit, &[], &[])),
        _ => cx.code.branch(cx.activation.exit),
    }
    Ok(())
}

fn indexed_branch<'a>(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result {
    let name = cx.source.expect_name(it.written("labels"))?;
    let Symbol::Table(Table::Branches(list)) = cx.lookup(name.text, name.span)? else {
        return cx.source.refuse(name.span, format!("`{}` is not a `.branchtargets` list", name.text));
    };
    let mut labels = Vec::new();
    for &(Word { text, span }, range) in list {
        match range {
            None => labels.push(cx.label(text, span)?),
            Some(count) => {
                for number in 0..count.value {
                    labels.push(cx.label(&format!("{text}{number}"), span)?);
                }
            }
        }
    }
    let index = it.get("index");
    let is_outside = cx.code.compare(Modifier::Ge, Type::U32, index, labels.len() as u64);
    cx.code.push_if(is_outside, op(Opcode::Trap, &[], &[]));
    binary_search(&mut cx.code, index, &labels, 0);
    Ok(())
}

/// Branches to one of the labels, the first of which has the index `first`.
fn binary_search(code: &mut Emitter, index: Operand, labels: &[Label], first: usize) {
    let (lower, upper) = labels.split_at(labels.len() / 2);
    let [middle, ..] = *upper else { return };
    if lower.is_empty() {
        return code.branch(middle);
    }
    let is_in_upper = code.compare(Modifier::Ge, Type::U32, index, (first + lower.len()) as u64);
    let upper_search = if upper.len() == 1 { middle } else { code.new_label() };
    code.branch_if(is_in_upper, upper_search);
    binary_search(code, index, lower, first);
    if upper.len() > 1 {
        code.bind(upper_search);
        binary_search(code, index, upper, first + lower.len());
    }
}
