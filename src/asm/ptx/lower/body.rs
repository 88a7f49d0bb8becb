//! A function's body: blocks, labels and declarations.

use std::borrow::Cow;

use super::{
    Outcome,
    builder::Builder,
    scope::{Home, Scope, Symbol, names},
    variable::Shape,
};
use crate::{
    asm::ptx::syntax::ast::{Block, Declaration, Declarator, Spot, Statement, Word},
    diagnostic::{MAX_ERRORS, Severity, Span},
    isa::{Location, Origin, limits},
};

/// The most instructions in all of a module's kernels together.
pub const MAX_INSTRUCTIONS: usize = 1 << 21;

/// How many lines are kept of an inlined instruction and its call sites.
const MAX_INLINE_STACK: usize = 8;

const LIBRARY_FOLDERS: [&str; 3] = ["include", "site-packages", "dist-packages"];

impl<'a> Builder<'a, '_> {
    pub fn block(&mut self, block: &'a Block<'a>) {
        self.activation.scopes.push(Scope::default());
        self.depth += 1;
        // A branch may name a label that comes later, but a variable exists only from its declaration on.
        for statement in &block.statements {
            let (name, symbol) = match statement {
                Statement::Label(name) => (name, Symbol::Label(self.new_label())),
                Statement::Table(name, table) => (name, Symbol::Table(table)),
                _ => continue,
            };
            let outcome = self.define(name.text.into(), name.span, symbol);
            self.report(outcome);
        }
        for statement in &block.statements {
            if self.module.errors.len() >= MAX_ERRORS || self.kernel.code.len() > MAX_INSTRUCTIONS {
                break;
            }
            self.statement(statement);
        }
        self.depth -= 1;
        self.activation.scopes.pop();
    }

    fn statement(&mut self, statement: &'a Statement<'a>) {
        self.temporaries.clear();
        match statement {
            Statement::Instruction(instruction) => {
                self.move_to(instruction.span);
                if self.is_checking && !self.activation.call_sites.is_empty() {
                    self.module.call_sites.insert(instruction.span, self.activation.call_sites.clone());
                }
                let outcome = self.instruction(instruction);
                self.guard = None;
                self.report(outcome);
            }
            Statement::Declaration(declaration) => {
                self.move_to(declaration.space.span);
                let outcome = declaration.variables.iter().try_for_each(|it| self.declare(declaration, it));
                self.report(outcome);
            }
            Statement::Label(name) => self.label(*name),
            Statement::Block(block) => self.block(block),
            Statement::Location { place, inlined_at } => self.locate(*place, *inlined_at),
            Statement::File(number, name) => self.module.name_file(number.value, name.text),
            Statement::Pragma(words) if words.iter().any(|word| word.text == "nounroll") => {
                self.kernel.keep_rolled.push(self.pc());
            }
            Statement::Pragma(_) | Statement::Prototype(_) | Statement::Table(..) => {}
        }
    }

    /// Code from a library's headers is attributed to the line that called it, which is the one that a user can change.
    fn locate(&mut self, place: Spot, inlined_at: Option<Spot>) {
        let is_library = |path: &String| path.split(['/', '\\']).any(|folder| LIBRARY_FOLDERS.contains(&folder));
        let mut stack = Vec::new();
        if inlined_at.is_none() || !self.module.files.get(&place[0]).is_some_and(is_library) {
            stack.push(place);
        }
        if let Some(call) = inlined_at {
            stack.extend(self.activation.inline_stacks.get(&call).map_or(&[call][..], Vec::as_slice));
            stack.truncate(MAX_INLINE_STACK);
            self.activation.inline_stacks.insert(place, stack.clone());
        } else {
            self.activation.inline_stacks.remove(&place);
        }
        let mut locations = stack.into_iter().map(|[file, line, column]| Location { file, line, column });
        self.origin.location = locations.next();
        self.activation.call_sites = locations.collect();
    }

    pub fn move_to(&mut self, span: Span) {
        self.origin = Origin { span, line: self.source.line(span), ..self.origin };
    }

    /// Keeps an error for the module, and the first use of each unsupported feature for the function.
    pub fn report(&mut self, outcome: Outcome) {
        let unsupported = &mut self.uses.unsupported;
        match outcome {
            Err(error) if error.severity == Severity::Error => self.module.errors.push(error),
            Err(warning)
                if unsupported.len() < MAX_ERRORS && unsupported.iter().all(|it| it.message != warning.message) =>
            {
                unsupported.push(warning)
            }
            _ => {}
        }
    }

    fn label(&mut self, name: Word<'a>) {
        if let Some(Symbol::Label(label)) = self.find(name.text) {
            self.place(label);
            self.kernel.labels.push((name.text.into(), self.pc()));
            if self.activation.keeps_loops_rolled {
                self.kernel.keep_rolled.push(self.pc());
            }
        }
    }

    fn innermost_scope(&mut self) -> &mut Scope<'a> {
        self.activation.scopes.last_mut().unwrap_or(&mut self.module.scope)
    }

    pub fn define(&mut self, name: Cow<'a, str>, span: Span, symbol: Symbol<'a>) -> Outcome {
        let source = self.source;
        self.innermost_scope().define(source, name, span, symbol)
    }

    pub fn declare(&mut self, declaration: &Declaration, variable: &Declarator<'a>) -> Outcome {
        let (space, span, source) = (declaration.space.text, variable.name.span, self.source);
        if let Some(linkage) = declaration.linkage {
            return Err(
                source.error(linkage.span, format!("what is `.{}` is declared outside functions", linkage.text))
            );
        }
        if space == "reg" {
            return self.innermost_scope().define_registers(source, declaration, variable);
        }
        if space == "param" && self.in_kernel() && self.module.dialect.version < (1, 4) {
            return self.kernel_parameter(declaration, variable);
        }
        let shape = Shape::of(source, declaration, variable)?;
        if let (Some(value), "local" | "param") = (&variable.initialiser, space) {
            return Err(source.error(value.span, format!("a `.{space}` variable takes no initialiser")));
        }
        if shape.bytes == 0 && ["local", "param"].contains(&space) {
            return Err(source.error(span, format!("`{}` needs a size", variable.name.text)));
        }
        for name in names(source, variable)? {
            let variable_in = |home| Symbol::Variable { home, element_bytes: shape.element_bytes() };
            let symbol = match space {
                "local" => variable_in(Home::Frame { offset: self.grow_frame(&shape, span)?, align: shape.align }),
                "param" => variable_in(Home::Parcel(self.new_parcel(&shape, span)?, span)),
                _ => self.module.add_static(declaration, variable, &name)?,
            };
            self.define(name, span, symbol)?;
        }
        if self.is_checking { self.module.initialise(variable, &self.activation.scopes) } else { Ok(()) }
    }

    /// Makes room for a variable in the routine's frame, and gives its offset.
    pub fn grow_frame(&mut self, shape: &Shape, span: Span) -> Outcome<u32> {
        let offset = self.frame_top.next_multiple_of(shape.align.into());
        // A function's frame is aligned to 16 only, so a stricter variable needs room to slide.
        let slack = if self.in_kernel_frame() { 0 } else { shape.align.saturating_sub(16) };
        let end = offset + shape.bytes + u64::from(slack);
        if end > limits::STACK_BYTES.into() {
            let limit = limits::STACK_BYTES >> 10;
            return Err(self.source.error(span, format!("a thread's local variables exceed the limit of {limit} KiB")));
        }
        (self.frame_top, self.frame_bytes) = (end, self.frame_bytes.max(end));
        Ok(offset as u32)
    }

    /// Whether the body being lowered is a kernel's, and not that of a function inlined into it.
    pub fn in_kernel(&self) -> bool {
        self.module.functions[self.activation.function].syntax.is_kernel
    }

    /// Whether the routine being lowered is the kernel's own, whose frame starts at local address 0.
    pub fn in_kernel_frame(&self) -> bool {
        self.kernel.routines.is_empty()
    }
}
