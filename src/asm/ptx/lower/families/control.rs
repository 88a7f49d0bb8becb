//! Branches and returns.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::{Builder, op},
            instruction::Checked,
            scope::{Label, Symbol},
        },
        syntax::ast::{Expression, Table, Word},
    },
    isa::{Modifier, Opcode, Operand, Type},
};

impl<'a> Builder<'a, '_> {
    pub fn control(&mut self, it: &Checked<'a>) -> Outcome {
        let target = match it.opcode {
            "call" => return self.without_guard(|this| this.call(it)),
            "brx" => return self.without_guard(|this| this.indexed_branch(it)),
            "bra" => {
                let label = self.name_in(it.written("label"))?;
                self.label_named(label.text, label.span)?
            }
            _ if self.in_kernel() => {
                self.emit(op(Opcode::Exit, &[], &[]));
                return Ok(());
            }
            _ => self.activation.exit,
        };
        self.emit(op(Opcode::Bra, &[], &[target.into()]));
        Ok(())
    }

    pub fn name_in(&self, operand: &Expression<'a>) -> Outcome<Word<'a>> {
        operand.word().ok_or_else(|| self.source.error(operand.span, "a name belongs here"))
    }

    fn indexed_branch(&mut self, it: &Checked<'a>) -> Outcome {
        let name = self.name_in(it.written("labels"))?;
        let Symbol::Table(Table::Branches(list)) = self.lookup(name.text, name.span)? else {
            return Err(self.source.error(name.span, format!("`{}` is not a `.branchtargets` list", name.text)));
        };
        let mut labels = Vec::new();
        for (Word { text, span }, range) in list {
            match range {
                None => labels.push(self.label_named(text, *span)?),
                Some(count) => {
                    for number in 0..count.value {
                        labels.push(self.label_named(&format!("{text}{number}"), *span)?);
                    }
                }
            }
        }
        let index = it.get("index");
        let outside = self.compare(Modifier::Ge, Type::U32, index, labels.len() as u64);
        self.push_if(outside, op(Opcode::Trap, &[], &[]));
        self.search(index, &labels, 0);
        Ok(())
    }

    /// Halves the targets, the first of which has the index `first`, until one is left.
    fn search(&mut self, index: Operand, labels: &[Label], first: usize) {
        let (lower, upper) = labels.split_at(labels.len() / 2);
        let [nearest, ..] = *upper else { return };
        if lower.is_empty() {
            return self.emit(op(Opcode::Bra, &[], &[nearest.into()]));
        }
        let in_upper = self.compare(Modifier::Ge, Type::U32, index, (first + lower.len()) as u64);
        let rest = if upper.len() == 1 { nearest } else { self.new_label() };
        self.push_if(in_upper, op(Opcode::Bra, &[], &[rest.into()]));
        self.search(index, lower, first);
        if upper.len() > 1 {
            self.place(rest);
            self.search(index, upper, first + lower.len());
        }
    }
}
