//! Makes a kernel self-contained: its parameters, its shared memory, and a routine for each function that it calls.

use std::collections::BTreeSet;

use super::{
    Outcome,
    builder::{Builder, op},
    module::{Module, function_address},
    scope::{Home, Label, Symbol},
    variable::is_opaque,
};
use crate::{
    asm::ptx::syntax::ast::{Count, Declaration, Declarator, Directive, Function, Word},
    isa::{
        Extent, Kernel, Modifier, Opcode, Origin, Parameter, Routine, Variable,
        address::{PARAMETERS, Space, WINDOW_BYTES},
    },
};

const MAX_PARAMETER_BYTES: u32 = 32764;
const EXCLUSIVE_BOUNDS: &str = "`.maxntid` and `.reqntid` exclude each other";
/// Dynamic shared memory is aligned for any access, whatever its declaration says.
const DYNAMIC_SHARED_ALIGN: u32 = 16;

impl<'a> Module<'a> {
    /// Lowers a function alone, to find its errors and to learn what it uses.
    pub fn check(&mut self, function: usize) {
        let mut builder = Builder::new(self, true);
        let outcome = builder.routine(function);
        builder.report(outcome);
        builder.uses.instructions = builder.kernel.code.len();
        self.functions[function].uses = builder.uses;
    }

    /// The functions that can run when this one does, itself first.
    pub fn reachable(&self, function: usize) -> indexmap::IndexSet<usize> {
        let (mut reached, mut next, mut indirect) = (indexmap::IndexSet::from([function]), 0, false);
        while let Some(&caller) = reached.get_index(next) {
            let uses = &self.functions[caller].uses;
            reached.extend(&uses.callees);
            if uses.calls_indirectly && !std::mem::replace(&mut indirect, true) {
                reached.extend(self.indirect_targets());
            }
            next += 1;
        }
        reached
    }

    fn indirect_targets(&self) -> impl Iterator<Item = usize> {
        let callable = |syntax: &Function| syntax.body.is_some() && !syntax.is_kernel;
        self.pointed_to.iter().copied().filter(move |&function| callable(self.functions[function].syntax))
    }

    pub fn link(&mut self, function: usize) -> Outcome<Kernel> {
        let reached = self.reachable(function);
        let uses = || reached.iter().map(|&function| &self.functions[function].uses);
        let statics: BTreeSet<usize> = uses().flat_map(|uses| uses.statics.iter().copied()).collect();
        let indirect = uses().any(|uses| uses.calls_indirectly);
        let targets: Vec<_> = self.indirect_targets().filter(|_| indirect).collect();
        let name = self.functions[function].syntax.name;

        let mut builder = Builder::new(self, false);
        builder.kernel.name = name.text.into();
        builder.lay_out(&statics, name)?;
        for function in [function].into_iter().chain(targets) {
            builder.entry(function);
        }
        while let Some((&function, &label)) = builder.entries.get_index(builder.kernel.routines.len()) {
            builder.place(label);
            builder.routine(function)?;
        }
        Ok(builder.finish())
    }
}

impl<'a> Builder<'a, '_> {
    /// Where a function's routine starts; asking for it has it appended to the kernel.
    pub fn entry(&mut self, function: usize) -> Label {
        if !self.entries.contains_key(&function) {
            let label = self.new_label();
            self.entries.insert(function, label);
        }
        self.entries[&function]
    }

    /// Gives addresses to the shared variables, and to the local ones that are declared outside functions.
    fn lay_out(&mut self, statics: &BTreeSet<usize>, kernel: Word) -> Outcome {
        let (mut end, mut dynamic) = (0u64, Vec::new());
        for &index in statics {
            let found = &self.module.statics[index];
            let (variable, shape) = (found.variable.clone(), found.shape.clone());
            let address = match variable.space {
                Space::Shared if found.is_external => {
                    dynamic.push((index, shape.align.max(DYNAMIC_SHARED_ALIGN)));
                    continue;
                }
                Space::Shared => {
                    let address = end.next_multiple_of(shape.align.into());
                    end = address + shape.bytes;
                    self.kernel.shared_variables.push(Variable { address, ..variable });
                    address
                }
                Space::Local => self.grow_frame(&shape, kernel.span)?.into(),
                _ => continue,
            };
            self.layout.insert(index, address);
        }
        end = end.next_multiple_of(dynamic.iter().map(|&(_, align)| align.into()).max().unwrap_or(1));
        if end > WINDOW_BYTES {
            let (name, limit) = (kernel.text, WINDOW_BYTES >> 20);
            return Err(self
                .source
                .error(kernel.span, format!("the shared variables of `{name}` exceed the limit of {limit} MiB")));
        }
        self.layout.extend(dynamic.iter().map(|&(index, _)| (index, end)));
        self.kernel.shared_bytes = end as u32;
        Ok(())
    }

    fn routine(&mut self, function: usize) -> Outcome {
        let (syntax, start) = (self.module.functions[function].syntax, self.pc());
        self.origin = Origin::default();
        self.module_registers.clear();
        self.move_to(syntax.name.span);
        for directive in &syntax.directives {
            if let Directive::Tuning(name, values) = directive {
                let outcome = self.tune(*name, values, syntax.is_kernel);
                self.report(outcome);
            }
        }
        if syntax.is_kernel {
            self.kernel_body(function, syntax)?;
        } else {
            let (parcels, bytes) = self.frame_slots(&syntax.signature, Modifier::Frame)?;
            (self.frame_top, self.frame_bytes) = (bytes, bytes);
            self.load_shared_registers();
            self.expand(function, &parcels, false)?;
            self.store_shared_registers();
            self.emit(op(Opcode::Ret, &[], &[]));
        }
        let (name, frame_bytes) = (syntax.name.text.into(), self.frame_bytes.next_multiple_of(16) as u32);
        self.kernel.routines.push(Routine { name, start, address: function_address(function), frame_bytes });
        Ok(())
    }

    fn kernel_body(&mut self, function: usize, syntax: &'a Function<'a>) -> Outcome {
        let Some(body) = &syntax.body else { return Ok(()) };
        self.enter(function, false);
        self.start_stack();
        for formal in &syntax.signature.parameters {
            self.kernel_parameter(formal, &formal.variables[0])?;
        }
        self.block(body);
        let ends = self.kernel.code.last().is_some_and(|last| last.opcode == Opcode::Exit && last.guard.is_none());
        if !ends || self.is_label_at_end() {
            self.move_to(body.closing_brace);
            self.emit(op(Opcode::Exit, &[], &[]));
        }
        Ok(())
    }

    pub fn kernel_parameter(&mut self, formal: &Declaration, variable: &Declarator<'a>) -> Outcome {
        let shape = self.parameter_shape(formal, variable)?;
        let name = variable.name;
        if formal.space.text != "param" {
            return Err(self.source.error(formal.space.span, "a kernel's parameter is a `.param`"));
        }
        let end = self.kernel.parameters.last().map_or(PARAMETERS, |last| last.offset + last.bytes);
        let (offset, bytes) = (end.next_multiple_of(shape.align), shape.bytes as u32);
        if offset + bytes > PARAMETERS + MAX_PARAMETER_BYTES {
            return Err(self
                .source
                .error(name.span, format!("a kernel's parameters have at most {MAX_PARAMETER_BYTES} bytes")));
        }
        self.kernel.parameters.push(Parameter { name: name.text.into(), ty: shape.ty, offset, bytes });
        let variable = Symbol::Variable { home: Home::Launch { offset, bytes }, element_bytes: shape.element_bytes() };
        self.define(
            name.text.into(),
            name.span,
            if is_opaque(formal) { Symbol::Unsupported("textures") } else { variable },
        )
    }

    fn tune(&mut self, name: Word, values: &[Count], is_kernel: bool) -> Outcome {
        let numbers: Vec<u32> = values.iter().map(|count| count.value.try_into().unwrap_or(u32::MAX)).collect();
        let extent = Extent(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(1)));
        let error = |message: String| Err(self.source.error(name.span, message));
        match (name.text, numbers.len(), is_kernel) {
            ("abi_preserve" | "abi_preserve_control", 1, false) | ("noreturn" | "noinline", 0, false) => {}
            (text, ..) if numbers.contains(&0) => return error(format!("`.{text}` takes positive numbers")),
            ("maxntid", ..) if self.kernel.required_block.is_some() => return error(EXCLUSIVE_BOUNDS.into()),
            ("reqntid", ..) if self.kernel.max_threads.is_some() => return error(EXCLUSIVE_BOUNDS.into()),
            ("maxntid", 1..=3, true) => self.kernel.max_threads = Some(extent.count().try_into().unwrap_or(u32::MAX)),
            ("reqntid", 1..=3, true) => self.kernel.required_block = Some(extent),
            ("maxnreg", 1, true) => self.kernel.max_registers = Some(numbers[0]),
            ("minnctapersm" | "maxnctapersm", 1, true) => self.kernel.min_blocks_per_sm = Some(numbers[0]),
            ("maxclusterrank", 1, true) => {}
            ("reqnctapercluster", 1..=3, true) if extent.count() == 1 => {}
            ("reqnctapercluster", 1..=3, true) | ("blocksareclusters", 0, true) => {
                return Err(self.source.unsupported(name.span, "clusters"));
            }
            ("explicitcluster", 0, true) => {}
            (text, ..) => {
                let error = error(format!("`.{text}` cannot stand here, or not with these numbers"));
                return error
                    .map_err(|it| it.help("a kernel takes `.maxntid`, `.reqntid`, `.maxnreg` and `.minnctapersm`"));
            }
        }
        Ok(())
    }
}
