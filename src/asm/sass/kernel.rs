//! Assembles one kernel: first its names, so that code may use any of them, then its instructions.

use std::collections::BTreeMap;

use super::{
    Checked, MOST_MESSAGES, Mistake, Module,
    ast::{self, Atom, Declaration, Directive, Spanned, Statement},
    declaration::Layout,
    directive::{IN_KERNEL, misplaced},
    instruction, numbers,
    operand::Names,
    scope::{Symbol, name_of},
};
use crate::{
    diagnostic::Span,
    isa::{
        Extent, Instruction, Kernel, Location, Opcode, Origin, Parameter, Pc, Routine,
        address::{FUNCTIONS, PARAMETERS, Space},
    },
};

/// Frames, function addresses and the start of dynamic shared memory are multiples of this.
const ALIGNMENT: u32 = 16;

pub(super) fn assemble(module: &mut Module, name: Spanned<Atom>, body: &[Spanned<Statement>]) -> Checked<()> {
    let own = Routine { name: name.name()?, ..Routine::default() };
    if module.program.kernels.iter().any(|kernel| kernel.name == own.name) {
        return Err(Mistake::new(name.span, format!("two kernels are called `{}`", own.name)));
    }
    let mut builder = Builder {
        kernel: Kernel { name: own.name.clone(), routines: vec![own], ..Kernel::default() },
        names: Names { scope: module.scope.kernel(), labels: BTreeMap::new() },
        parameters: Layout::new(Space::Param, PARAMETERS.into()),
        shared: Layout::new(Space::Shared, 0),
        functions: &mut module.functions,
        written: Vec::new(),
        location: None,
        stated: Stated::default(),
    };
    let mistakes = &mut module.mistakes;
    let (dynamic, others): (Vec<_>, Vec<_>) = body.iter().partition(|statement| is_dynamic(&statement.it));
    mistakes.extend(others.into_iter().filter_map(|statement| builder.statement(statement).err()));
    builder.close_shared(!dynamic.is_empty());
    mistakes.extend(dynamic.into_iter().filter_map(|statement| builder.statement(statement).err()));
    builder.assemble_code(&module.line_starts, module.program.address_bits, mistakes);
    // A line that was refused leaves a hole, which would look like further mistakes.
    let is_whole = mistakes.iter().all(|mistake| !mistake.is_error());
    let kernel = builder.finish(name.span, is_whole.then_some(mistakes));
    module.program.kernels.push(kernel);
    Ok(())
}

/// `.shared .ty name[]` names the start of dynamic shared memory.
fn is_dynamic(statement: &Statement) -> bool {
    matches!(statement, Statement::Declaration(it) if it.space.it == ".shared" && matches!(it.count, Some(None)))
}

/// Counts that the kernel states, rather than leaving them to follow from its code.
#[derive(Default)]
struct Stated {
    registers: Option<u32>,
    predicates: Option<u32>,
    shared_bytes: Option<u32>,
}

struct Builder<'a> {
    kernel: Kernel,
    names: Names<'a>,
    parameters: Layout,
    shared: Layout,
    functions: &'a mut u64,
    written: Vec<(&'a ast::Instruction<'a>, Span, Option<Location>)>,
    location: Option<Location>,
    stated: Stated,
}

impl<'a> Builder<'a> {
    fn pc(&self) -> Pc {
        self.written.len() as Pc
    }

    fn statement(&mut self, statement: &'a Spanned<Statement>) -> Checked<()> {
        match &statement.it {
            Statement::Label(label) => {
                self.define_label(label.name()?, label.span)?;
                self.kernel.labels.push((label.name()?, self.pc()));
            }
            Statement::Instruction(written) => self.written.push((written, statement.span, self.location)),
            Statement::Declaration(declaration) => self.declare(declaration)?,
            Statement::Directive(directive) => self.directive(directive)?,
        }
        Ok(())
    }

    fn define_label(&mut self, name: String, span: Span) -> Checked<()> {
        let twice = Mistake::new(span, format!("`{name}` is defined twice"));
        self.names.labels.insert(name, self.pc()).map_or(Ok(()), |_| Err(twice))
    }

    fn declare(&mut self, declaration: &Declaration) -> Checked<()> {
        let scope = &mut self.names.scope;
        match declaration.space.it {
            ".shared" => self.kernel.shared_variables.push(self.shared.declare(declaration, scope)?.0),
            ".param" => {
                let (placed, ty) = self.parameters.declare(declaration, scope)?;
                let (offset, bytes) = (placed.address as u32, placed.bytes as u32);
                self.kernel.parameters.push(Parameter { name: placed.name, ty, offset, bytes });
            }
            _ => return Err(misplaced(declaration.space, IN_KERNEL)),
        }
        Ok(())
    }

    fn close_shared(&mut self, has_dynamic: bool) {
        let used = (self.shared.end as u32).next_multiple_of(if has_dynamic { ALIGNMENT } else { 1 });
        self.kernel.shared_bytes = self.stated.shared_bytes.unwrap_or(used);
        self.shared.end = self.kernel.shared_bytes.into();
    }

    fn directive(&mut self, directive: &Directive) -> Checked<()> {
        let count = || directive.counts("COUNT").map(|[count]| count);
        let kernel = &mut self.kernel;
        match directive.name.it {
            ".registers" => self.stated.registers = Some(count()?),
            ".predicates" => self.stated.predicates = Some(count()?),
            ".shared_bytes" => self.stated.shared_bytes = Some(count()?),
            ".spill_bytes" => kernel.spill_bytes = count()?,
            ".maxntid" => kernel.max_threads = Some(count()?),
            ".maxnreg" => kernel.max_registers = Some(count()?),
            ".minnctapersm" => kernel.min_blocks_per_sm = Some(count()?),
            ".reqntid" => kernel.required_block = Some(Extent(directive.counts("X, Y, Z")?)),
            ".frame" => {
                let routine = kernel.routines.last_mut().expect("the kernel's own is there from the start");
                routine.frame_bytes = count()?.checked_next_multiple_of(ALIGNMENT).unwrap_or(u32::MAX);
            }
            ".function" => self.start_function(directive)?,
            ".loc" if directive.arguments.is_empty() => self.location = None,
            ".loc" => {
                let [file, line, column] = directive.counts("FILE, LINE, COLUMN")?;
                self.location = Some(Location { file, line, column });
            }
            _ => return Err(misplaced(directive.name, IN_KERNEL)),
        }
        Ok(())
    }

    fn start_function(&mut self, directive: &Directive) -> Checked<()> {
        let (written, address) = match &directive.arguments[..] {
            [name, address] => (name, numbers::count(address)?),
            _ => (&directive.arguments::<1>("NAME")?[0], FUNCTIONS + u64::from(ALIGNMENT) * *self.functions),
        };
        *self.functions += 1;
        let name = name_of(written)?;
        self.define_label(name.clone(), written.span)?;
        self.names.scope.define(&name, Symbol { space: None, address, bytes: 0 });
        self.kernel.routines.push(Routine { name, start: self.pc(), address, frame_bytes: 0 });
        Ok(())
    }

    fn assemble_code(&mut self, line_starts: &[u32], address_bits: u32, mistakes: &mut Vec<Mistake>) {
        let mut refused = 0;
        for &(written, span, location) in &self.written {
            // Later mistakes would not be shown, and each may search all the names for a near miss.
            if refused == MOST_MESSAGES {
                break;
            }
            let mut assembled = instruction::assemble(written, &self.names).unwrap_or_else(|mistake| {
                mistakes.push(mistake);
                refused += 1;
                Instruction::new(Opcode::Nop, &[], &[], &[])
            });
            mistakes.extend(instruction::warnings(&assembled, written, address_bits));
            let line = line_starts.partition_point(|&start| start <= span.start) as u32;
            assembled.origin = Origin { span, line, location };
            self.kernel.code.push(assembled);
        }
    }

    /// Counts the registers, and checks the kernel as a whole if given somewhere to put the mistakes.
    fn finish(mut self, name: Span, mistakes: Option<&mut Vec<Mistake>>) -> Kernel {
        let code = || self.kernel.code.iter();
        let registers = code().flat_map(|it| it.regs_read().chain(it.regs_written())).map(|reg| reg.range().end).max();
        let predicates = code().flat_map(|it| it.preds_read().chain(it.preds_written())).map(|pred| pred.0 + 1).max();
        self.kernel.registers = self.stated.registers.or(registers).unwrap_or(0);
        self.kernel.predicates = self.stated.predicates.or(predicates).unwrap_or(0);
        if let Some(mistakes) = mistakes {
            let flaws = self.kernel.validate_sizes().err().into_iter().chain(self.kernel.flaws());
            mistakes.extend(flaws.map(|flaw| match flaw.pc {
                Some(pc) => self.written[pc as usize].0.blame(flaw),
                None => Mistake::new(name, flaw.message),
            }));
        }
        self.kernel
    }
}
