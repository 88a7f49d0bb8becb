//! Assembles `.sass`, our SASS-style assembly, exactly as it is written: no pass runs, and no register is renamed.

pub mod ast;
mod declaration;
mod directive;
mod instruction;
mod kernel;
pub mod lexer;
mod mistake;
mod numbers;
mod operand;
mod parse;
mod scope;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::{
    ast::{Directive, Item, Spanned, Statement},
    declaration::Layout,
    mistake::{MAX_MESSAGES, Mistake},
    scope::{Scope, name_of},
};
use crate::{
    diagnostic::{Diagnostic, Error, Result, SourceFile, Span},
    isa::{
        Program,
        address::{GLOBAL_VARIABLES, Space},
    },
};

/// The `.target` of a file that names none.
const DEFAULT_TARGET: u32 = 90;

/// The program and any warnings.
pub fn assemble(source: &Arc<SourceFile>) -> Result<(Program, Vec<Diagnostic>)> {
    if source.text.contains('\0') {
        let message = format!("`{}` is binary data, or UTF-16 without a byte-order mark", source.name);
        return Err(Diagnostic::error(message).into());
    }
    let (items, mistakes) = parse::parse(&source.text);
    let mut assembler = Assembler::new(source, mistakes);
    for item in &items {
        if let Item::Statement(statement) = item {
            let result = assembler.statement(statement);
            assembler.mistakes.extend(result.err());
        }
    }
    for item in &items {
        if let Item::Kernel(name, body) = item {
            let Assembler { program, scope, functions, mistakes, .. } = &mut assembler;
            match kernel::assemble(program, scope, functions, mistakes, *name, body) {
                Ok(kernel) => program.kernels.push(kernel),
                Err(mistake) => mistakes.push(mistake),
            }
        }
    }
    let line_ends: Vec<_> = source.text.match_indices('\n').map(|(offset, _)| offset as u32).collect();
    for origin in assembler.program.kernels.iter_mut().flat_map(|kernel| &mut kernel.code).map(|it| &mut it.origin) {
        origin.line = line_ends.partition_point(|&end| end < origin.span.start) as u32 + 1;
    }
    assembler.finish()
}

struct Assembler {
    program: Program,
    scope: Scope<'static>,
    globals: Layout,
    constants: Layout,
    /// How many functions have been given an address.
    functions: u64,
    mistakes: Vec<Mistake>,
}

impl Assembler {
    fn new(source: &Arc<SourceFile>, mistakes: Vec<Mistake>) -> Self {
        Self {
            program: Program {
                source: Arc::clone(source),
                target: DEFAULT_TARGET,
                address_bits: 64,
                ..Program::default()
            },
            scope: Scope::module(),
            globals: Layout::new(Space::Global, GLOBAL_VARIABLES),
            constants: Layout::new(Space::Const, 0),
            functions: 0,
            mistakes,
        }
    }

    fn statement(&mut self, statement: &Spanned<Statement>) -> mistake::Result {
        match &statement.it {
            Statement::Directive(directive) => self.directive(directive),
            Statement::Declaration(declaration) => {
                let layout = match declaration.space.it {
                    ".global" => &mut self.globals,
                    ".const" => &mut self.constants,
                    _ => return Err(directive::misplaced(declaration.space, directive::IN_MODULE)),
                };
                self.program.variables.push(layout.declare(declaration, &mut self.scope)?.0);
                Ok(())
            }
            Statement::Label(_) | Statement::Instruction(_) => {
                Err(Mistake::new(statement.span, "code must stand inside a kernel").help("write `.kernel NAME { … }`"))
            }
        }
    }

    fn directive(&mut self, directive: &Directive) -> mistake::Result {
        let program = &mut self.program;
        match directive.name.it {
            ".target" => {
                let [target] = directive.arguments("sm_NN")?;
                let number = name_of(target)?.strip_prefix("sm_").and_then(|digits| digits.parse().ok());
                program.target =
                    number.ok_or_else(|| Mistake::new(target.span, "expected a target such as `sm_90`"))?;
            }
            ".address_size" => match directive.counts("BITS")? {
                [bits @ (32 | 64)] => program.address_bits = bits,
                _ => return Err(Mistake::new(directive.arguments[0].span, "addresses have 32 or 64 bits")),
            },
            ".file" => {
                let [number, name] = directive.arguments("NUMBER, \"NAME\"")?;
                program.files.insert(numbers::count(number)?, name_of(name)?);
            }
            ".unsupported" => {
                let [kernel, why] = directive.arguments("KERNEL, \"REASON\"")?;
                let refusal =
                    Diagnostic::error(name_of(why)?).at(&program.source, kernel.span, "left out of this file");
                program.unsupported.push((name_of(kernel)?, refusal));
            }
            _ => return Err(directive::misplaced(directive.name, directive::IN_MODULE)),
        }
        Ok(())
    }

    fn finish(mut self) -> Result<(Program, Vec<Diagnostic>)> {
        if !self.mistakes.iter().any(Mistake::is_error)
            && self.program.kernels.is_empty()
            && self.program.unsupported.is_empty()
        {
            self.mistakes
                .push(Mistake::new(Span::default(), "the file has no kernel").help("write `.kernel NAME { … }`"));
        }
        let failed = self.mistakes.iter().any(Mistake::is_error);
        self.mistakes.sort_by_key(|mistake| (!mistake.is_error(), mistake.span.start));
        let shown = self.mistakes.into_iter().take(MAX_MESSAGES);
        let diagnostics = shown.map(|mistake| mistake.in_file(&self.program.source)).collect();
        if failed { Err(Error::refused(diagnostics)) } else { Ok((self.program, diagnostics)) }
    }
}
