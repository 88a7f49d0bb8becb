//! Calls: inlined, through the frame, or answered by the runtime.

use crate::{
    asm::ptx::{
        lower::{
            checked::Checked,
            emitter::{Emitter, low, op},
            lowering::Lowering,
            operand,
            passing::{Binding, CallSlots, ParamSlot},
            place::{Place, memory_type},
            scope::{DeclaredRegister, FunctionId, Storage, Symbol},
            source::{Result, counted},
            typing::{Constraint, Elements, Typed},
            variable::VariableType,
        },
        syntax::ast::{Declaration, Expression, Signature, Table, Term, Word},
    },
    diagnostic::Span,
    isa::{Modifier, Opcode, Operand, Type, address::Space},
};

/// A function is inlined while it and the kernel so far stay below these sizes, and blocks are not nested too deep.
const MAX_INLINED_FUNCTION: usize = 2_000;
const MAX_INLINING_KERNEL: usize = 30_000;
const MAX_INLINING_DEPTH: usize = 32;
/// Inlining a function that has no instructions takes time all the same, and makes labels.
const MAX_INLINING_LABELS: usize = 300_000;

/// The functions that the runtime provides, and how many arguments it reads of each.
const SERVICES: [(&str, Modifier, usize); 4] = [
    ("vprintf", Modifier::Printf, 2),
    ("malloc", Modifier::Malloc, 1),
    ("free", Modifier::Free, 1),
    ("__assertfail", Modifier::Assert, 4),
];

enum Callee {
    Direct(FunctionId),
    Indirect(Operand),
}

/// A call whose arguments are in their slots. Between `begin` and `end` comes either `emit` or the callee's body.
pub struct Call<'a> {
    name: Word<'a>,
    callee: Callee,
    signature: &'a Signature<'a>,
    results: Vec<Binding>,
    pub slots: CallSlots,
}

impl<'a> Call<'a> {
    pub fn begin(cx: &mut Lowering<'a, '_>, it: &Checked<'a>) -> Result<Self> {
        let is_list = |operand: &&Expression| matches!(operand.term, Term::Parentheses(_));
        let mut operands = it.syntax.operands.iter().peekable();
        let results = operands.next_if(is_list);
        let target = operands.next();
        let arguments = operands.next_if(is_list);
        let prototype = operands.next();
        let (Some(target), None) = (target, operands.next()) else {
            return cx.source.refuse(it.span, "a call looks like `call (results), function, (arguments);`");
        };
        let name = cx.source.expect_name(target)?;
        let (callee, signature) = callee(cx, name, prototype)?;
        let results = actuals(cx, results, &signature.results, name, true)?;
        let arguments = actuals(cx, arguments, &signature.parameters, name, false)?;
        arguments.iter().for_each(|argument| argument.store(&mut cx.code));
        let slots_of = |bindings: &[Binding]| bindings.iter().map(|binding| binding.slot).collect();
        let slots = CallSlots { results: slots_of(&results), arguments: slots_of(&arguments) };
        Ok(Self { name, callee, signature, results, slots })
    }

    pub fn inlined_callee(&self, cx: &Lowering) -> Option<FunctionId> {
        let Callee::Direct(function) = self.callee else { return None };
        let callee = &cx.module[function];
        let is_forbidden = cx.module.header.is_debug || callee.is_recursive || callee.syntax.has_pragma("noinline");
        let is_small = callee.uses.instructions <= MAX_INLINED_FUNCTION
            && cx.code.kernel.code.len() <= MAX_INLINING_KERNEL
            && cx.depth < MAX_INLINING_DEPTH
            && cx.code.label_count() < MAX_INLINING_LABELS;
        (!cx.is_checking && callee.syntax.body.is_some() && !is_forbidden && is_small).then_some(function)
    }

    pub fn emit(&self, cx: &mut Lowering) -> Result {
        let target = match self.callee {
            Callee::Indirect(pointer) => pointer,
            Callee::Direct(function) if cx.module[function].syntax.body.is_none() => return self.emit_service(cx),
            Callee::Direct(function) => {
                cx.uses.callees.insert(function);
                cx.entry(function).into()
            }
        };
        let (frame, _) = CallSlots::in_frame(cx.source, self.signature, Modifier::Callee)?;
        let shared_registers = cx.shared_registers();
        let code = &mut cx.code;
        frame.arguments.iter().zip(&self.slots.arguments).for_each(|(to, &from)| to.copy_from(code, from));
        shared_registers.iter().for_each(|it| it.store(code));
        code.emit(op(Opcode::Call, &[], &[target]));
        shared_registers.iter().for_each(|it| it.load(code));
        self.slots.results.iter().zip(frame.results).for_each(|(to, from)| to.copy_from(code, from));
        Ok(())
    }

    fn emit_service(&self, cx: &mut Lowering) -> Result {
        let Word { text: name, span } = self.name;
        let CallSlots { results, arguments } = &self.slots;
        let Some(&(_, service, count)) = SERVICES.iter().find(|service| service.0 == name) else {
            return Err(cx.source.unrunnable(span, format!("`{name}` is declared, but defined in another module")));
        };
        let is_scalar = |slot: &ParamSlot| [4, 8].contains(&slot.bytes) && slot.align >= slot.bytes;
        if arguments.len() < count || !arguments.iter().chain(results).all(is_scalar) {
            return cx.source.refuse(span, format!("`{name}` is not declared as the runtime defines it"));
        }
        let mut sources = Vec::new();
        for argument in &arguments[..count] {
            let value = argument.place.read(&mut cx.code, memory_type(argument.bytes));
            sources.push(if argument.bytes == 4 { cx.code.zero_extend(value) } else { value });
        }
        let answer = cx.code.compute(op(Opcode::Service, &[], &sources).with(service));
        for result in results {
            let ty = memory_type(result.bytes);
            result.place.write(&mut cx.code, ty, low(answer, ty));
        }
        Ok(())
    }

    pub fn end(self, code: &mut Emitter) {
        self.results.iter().for_each(|result| result.load(code));
    }
}

fn callee<'a>(
    cx: &mut Lowering<'a, '_>,
    Word { text: name, span }: Word<'a>,
    prototype: Option<&Expression<'a>>,
) -> Result<(Callee, &'a Signature<'a>)> {
    use Type::{B32, B64, S32, S64, U32, U64};
    let message = match (cx.lookup(name, span)?, prototype) {
        (Symbol::Function(function), None) if cx.module[function].syntax.is_kernel => {
            format!("`{name}` is a kernel, which cannot be called")
        }
        (Symbol::Function(function), None) => {
            return Ok((Callee::Direct(function), &cx.module[function].syntax.signature));
        }
        (
            Symbol::Register(DeclaredRegister { ty: B32 | U32 | S32 | B64 | U64 | S64, vector_length: 1, .. }),
            Some(prototype),
        ) => {
            cx.uses.calls_indirectly = true;
            let Typed { operand, ty } = cx.register_elements(name, span)?[0];
            let pointer = if ty.words() == 1 { cx.code.zero_extend(operand) } else { operand };
            return Ok((Callee::Indirect(pointer), signature_of(cx, cx.source.expect_name(prototype)?)?));
        }
        (Symbol::Register(_), None) => "a call through a register ends with a `.callprototype`".into(),
        (Symbol::Function(_), Some(_)) => "a call by name takes no prototype".into(),
        _ => format!("`{name}` is neither a function nor a pointer to one"),
    };
    cx.source.refuse(span, message)
}

/// The signature that a prototype gives, or that of the first function of a list or an array.
fn signature_of<'a>(cx: &Lowering<'a, '_>, name: Word) -> Result<&'a Signature<'a>> {
    let function = match cx.lookup(name.text, name.span)? {
        Symbol::Table(Table::Prototype(signature)) => return Ok(signature),
        Symbol::Table(Table::Calls(targets)) => match cx.lookup(targets[0].text, targets[0].span)? {
            Symbol::Function(function) => Some(function),
            _ => None,
        },
        Symbol::Variable { storage: Storage::Static(array), .. } => cx.module.first_function_in(array),
        _ => None,
    };
    let signature = function.map(|function| &cx.module[function].syntax.signature);
    signature.ok_or_else(|| cx.source.error(name.span, "a `.callprototype` or a list of functions belongs here"))
}

fn actuals<'a>(
    cx: &mut Lowering<'a, '_>,
    list: Option<&'a Expression<'a>>,
    formals: &[Declaration],
    callee: Word,
    is_result: bool,
) -> Result<Vec<Binding>> {
    let actuals = match list.map(|list| &list.term) {
        Some(Term::Parentheses(actuals)) => actuals.as_slice(),
        _ => &[],
    };
    if actuals.len() != formals.len() {
        let expected = counted(formals.len(), if is_result { "result" } else { "argument" });
        let message = format!("`{}` has {expected}, not {}", callee.text, actuals.len());
        return cx.source.refuse(list.map_or(callee.span, |list| list.span), message);
    }
    actuals.iter().zip(formals).map(|(written, formal)| actual(cx, written, formal, is_result)).collect()
}

fn actual<'a>(
    cx: &mut Lowering<'a, '_>,
    it: &Expression<'a>,
    formal: &Declaration,
    is_result: bool,
) -> Result<Binding> {
    let ty = VariableType::of_formal(cx.source, formal)?;
    let slot = match it.word().and_then(|word| cx.find(word.text)) {
        Some(Symbol::Variable { storage: Storage::Slot(slot, _), .. }) => slot,
        Some(Symbol::Variable { storage: Storage::KernelParameter { offset, bytes }, .. }) if !is_result => {
            let place = Place::fixed(Space::Param, offset.into(), None);
            ParamSlot { place, bytes, align: 1 << offset.trailing_zeros() }
        }
        _ if ty.dimensions.is_empty() => {
            let wanted = Constraint { is_result, ..Constraint::source(ty.scalar) };
            let registers = operand::vector(cx, it, ty.vector_length.into(), wanted)?;
            return cx.new_binding(registers, Span::default());
        }
        _ => return cx.source.refuse(it.span, "an array is passed in a `.param` variable"),
    };
    if u64::from(slot.bytes) != ty.bytes {
        let message = format!("this has {} bytes, but the function's parameter has {}", slot.bytes, ty.bytes);
        let declaration = formal.variables[0].name.span;
        return Err(cx.source.error(it.span, message).at(cx.source.file, declaration, "declared here"));
    }
    Ok(Binding { registers: Elements::new(), slot })
}
