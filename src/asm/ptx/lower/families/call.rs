//! Calls: inlined, through the frame, or answered by the runtime.

use crate::{
    asm::ptx::{
        lower::{
            Outcome,
            builder::{Builder, op},
            instruction::Checked,
            operand::{Held, Want},
            passing::{Parcel, Parcels, Proxy, has_pragma},
            place::{Place, memory_type},
            scope::{Home, Symbol},
        },
        syntax::ast::{Declaration, Expression, Signature, Table, Term, Word},
    },
    diagnostic::Span,
    isa::{Modifier, Modifiers, Opcode, Operand, Type, address::Space},
};

/// A function is inlined while it and the kernel so far stay below these sizes, and blocks are not nested too deep.
const MAX_INLINED_FUNCTION: usize = 2_000;
const MAX_INLINING_KERNEL: usize = 30_000;
const MAX_INLINING_DEPTH: usize = 32;

/// The functions that the runtime provides, and how many arguments it reads of each.
const SERVICES: [(&str, Modifier, usize); 4] = [
    ("vprintf", Modifier::Printf, 2),
    ("malloc", Modifier::Malloc, 1),
    ("free", Modifier::Free, 1),
    ("__assertfail", Modifier::Assert, 4),
];

enum Callee {
    Direct(usize),
    Indirect(Operand),
}

impl<'a> Builder<'a, '_> {
    pub fn call(&mut self, it: &Checked<'a>) -> Outcome {
        let mut operands = it.syntax.operands.iter().peekable();
        let is_list = |operand: &&Expression| matches!(operand.term, Term::Parentheses(_));
        let (results, target) = (operands.next_if(is_list), operands.next());
        let (arguments, prototype) = (operands.next_if(is_list), operands.next());
        let (Some(target), None) = (target, operands.next()) else {
            return Err(self.source.error(it.span, "a call looks like `call (results), function, (arguments);`"));
        };
        let name = self.name_in(target)?;
        let (callee, signature) = self.callee(name, prototype)?;
        let results = self.actuals(results, &signature.results, name, true)?;
        let arguments = self.actuals(arguments, &signature.parameters, name, false)?;
        let parcels_of = |proxies: &[Proxy]| proxies.iter().map(|proxy| proxy.parcel).collect();
        let parcels = Parcels { results: parcels_of(&results), arguments: parcels_of(&arguments) };

        arguments.iter().for_each(|proxy| self.wrap(proxy));
        match callee {
            Callee::Indirect(pointer) => self.call_routine(pointer, signature, &parcels)?,
            Callee::Direct(function) if self.module.functions[function].syntax.body.is_none() => {
                self.call_service(name, &parcels)?;
            }
            Callee::Direct(function) if self.inlines(function) => {
                let origin = self.origin;
                self.expand(function, &parcels, true)?;
                self.origin = origin;
            }
            Callee::Direct(function) => {
                self.uses.callees.insert(function);
                let entry = self.entry(function);
                self.call_routine(entry.into(), signature, &parcels)?;
            }
        }
        results.iter().for_each(|proxy| self.unwrap(proxy));
        Ok(())
    }

    fn callee(&mut self, name: Word<'a>, prototype: Option<&Expression<'a>>) -> Outcome<(Callee, &'a Signature<'a>)> {
        let error = |message: String| Err(self.source.error(name.span, message));
        match (self.lookup(name.text, name.span)?, prototype) {
            (Symbol::Function(function), None) => match self.module.functions[function].syntax {
                syntax if syntax.is_kernel => error(format!("`{}` is a kernel, which cannot be called", name.text)),
                syntax => Ok((Callee::Direct(function), &syntax.signature)),
            },
            (
                Symbol::Register {
                    ty: Type::B32 | Type::U32 | Type::S32 | Type::B64 | Type::U64 | Type::S64,
                    lanes: 1,
                    ..
                },
                Some(prototype),
            ) => {
                self.uses.calls_indirectly = true;
                let Held { operand, ty } = self.register_lanes(name.text, name.span)?[0];
                let pointer = if ty.words() == 1 { self.widen(operand) } else { operand };
                Ok((Callee::Indirect(pointer), self.prototype(self.name_in(prototype)?)?))
            }
            (Symbol::Register { .. }, None) => error("a call through a register ends with a `.callprototype`".into()),
            (Symbol::Function(_), Some(_)) => error("a call by name takes no prototype".into()),
            _ => error(format!("`{}` is neither a function nor a pointer to one", name.text)),
        }
    }

    /// The signature that a prototype gives, or that of the first function of a list or an array.
    fn prototype(&self, name: Word<'a>) -> Outcome<&'a Signature<'a>> {
        let function = match self.lookup(name.text, name.span)? {
            Symbol::Table(Table::Prototype(signature)) => return Ok(signature),
            Symbol::Table(Table::Calls(targets)) => match self.lookup(targets[0].text, targets[0].span)? {
                Symbol::Function(function) => Some(function),
                _ => None,
            },
            Symbol::Variable { home: Home::Static(index), .. } => self.module.first_function_in(index),
            _ => None,
        };
        let signature = function.map(|function| &self.module.functions[function].syntax.signature);
        signature.ok_or_else(|| self.source.error(name.span, "a `.callprototype` or a list of functions belongs here"))
    }

    fn actuals(
        &mut self,
        list: Option<&'a Expression<'a>>,
        formals: &[Declaration],
        callee: Word,
        is_result: bool,
    ) -> Outcome<Vec<Proxy>> {
        let actuals = match list.map(|list| &list.term) {
            Some(Term::Parentheses(actuals)) => actuals.as_slice(),
            _ => &[],
        };
        if actuals.len() != formals.len() {
            let (name, count, what) = (callee.text, formals.len(), if is_result { "result" } else { "argument" });
            let message =
                format!("`{name}` has {count} {what}{}, not {}", if count == 1 { "" } else { "s" }, actuals.len());
            return Err(self.source.error(list.map_or(callee.span, |list| list.span), message));
        }
        actuals.iter().zip(formals).map(|(actual, formal)| self.actual(actual, formal, is_result)).collect()
    }

    fn actual(&mut self, actual: &Expression<'a>, formal: &Declaration, is_result: bool) -> Outcome<Proxy> {
        let shape = self.formal_shape(formal)?;
        let parcel = match actual.word().and_then(|word| self.find(word.text)) {
            Some(Symbol::Variable { home: Home::Parcel(parcel, _), .. }) => parcel,
            Some(Symbol::Variable { home: Home::Launch { offset, bytes }, .. }) if !is_result => Parcel {
                place: Place::fixed(Space::Param, offset.into(), None),
                bytes,
                align: 1 << offset.trailing_zeros(),
            },
            _ if shape.dimensions.is_empty() => {
                let want = Want { is_result, ..Want::source(shape.ty) };
                let lanes = self.vector(actual, shape.lanes.into(), want)?;
                return self.new_proxy(&lanes, Span::default());
            }
            _ => return Err(self.source.error(actual.span, "an array is passed in a `.param` variable")),
        };
        if u64::from(parcel.bytes) != shape.bytes {
            let message = format!("this has {} bytes, but the function's parameter has {}", parcel.bytes, shape.bytes);
            return Err(self.source.error(actual.span, message).at(
                self.source.file,
                formal.variables[0].name.span,
                "declared here",
            ));
        }
        Ok(Proxy { lanes: Vec::new(), parcel })
    }

    fn inlines(&self, function: usize) -> bool {
        let callee = &self.module.functions[function];
        let forbidden = self.module.debug || callee.is_recursive || has_pragma(&callee.syntax.directives, "noinline");
        let small = callee.uses.instructions <= MAX_INLINED_FUNCTION && self.kernel.code.len() <= MAX_INLINING_KERNEL;
        // Inlining a function that has no instructions takes time all the same, and makes labels.
        !self.is_checking
            && !forbidden
            && small
            && self.depth < MAX_INLINING_DEPTH
            && self.label_count() < 10 * MAX_INLINING_KERNEL
    }

    fn call_routine(&mut self, target: Operand, signature: &Signature, parcels: &Parcels) -> Outcome {
        let (slots, _) = self.frame_slots(signature, Modifier::Callee)?;
        slots.arguments.iter().zip(&parcels.arguments).for_each(|(&to, &from)| self.copy_parcel(to, from));
        self.store_shared_registers();
        self.emit(op(Opcode::Call, &[], &[target]));
        self.load_shared_registers();
        parcels.results.iter().zip(&slots.results).for_each(|(&to, &from)| self.copy_parcel(to, from));
        Ok(())
    }

    fn call_service(&mut self, name: Word, parcels: &Parcels) -> Outcome {
        let Some(&(_, service, count)) = SERVICES.iter().find(|service| service.0 == name.text) else {
            return Err(self
                .source
                .unrunnable(name.span, format!("`{}` is declared, but defined in another module", name.text)));
        };
        let is_scalar = |parcel: &Parcel| [4, 8].contains(&parcel.bytes) && parcel.align >= parcel.bytes;
        if parcels.arguments.len() < count || !parcels.arguments.iter().chain(&parcels.results).all(is_scalar) {
            return Err(self
                .source
                .error(name.span, format!("`{}` is not declared as the runtime defines it", name.text)));
        }
        let mut sources = Vec::new();
        for argument in &parcels.arguments[..count] {
            let ty = memory_type(argument.bytes, false);
            let value = self.temporary(ty);
            self.load(argument.place, ty, value, Modifiers::default());
            sources.push(if ty.words() == 1 { self.widen(value) } else { value });
        }
        let answer = Held { operand: self.compute(op(Opcode::Service, &[], &sources).with(service)), ty: Type::B64 };
        for result in &parcels.results {
            let ty = memory_type(result.bytes, false);
            self.store(result.place, ty, answer.low(ty), Modifiers::default());
        }
        Ok(())
    }
}
