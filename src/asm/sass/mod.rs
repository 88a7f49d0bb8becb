//! Assembles `.sass`, our SASS-style assembly, exactly as it is written: no pass runs, and no register is renamed.

pub mod ast;
mod declaration;
mod directive;
mod instruction;
mod kernel;
pub mod lexer;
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
    scope::{Scope, name_of},
};
use crate::{
    diagnostic::{Diagnostic, Error, Result, Severity, SourceFile, Span},
    isa::{
        Program,
        address::{GLOBAL_VARIABLES, Space},
    },
};

/// Past this many, messages bury the first, which is the one to read.
const MOST_MESSAGES: usize = 25;

/// The `.target` of a file that names none.
const DEFAULT_TARGET: u32 = 90;

/// The program and any warnings.
pub fn assemble(source: &Arc<SourceFile>) -> Result<(Program, Vec<Diagnostic>)> {
    if source.text.contains('\0') {
        let message = format!("`{}` is binary data or UTF-16 text; `.sass` is text in UTF-8", source.name);
        return Err(Diagnostic::error(message).into());
    }
    let (items, mistakes) = parse::parse(&source.text);
    let mut module = Module::new(source, mistakes);
    for item in &items {
        if let Item::Statement(statement) = item {
            let outcome = module.statement(statement);
            module.note(outcome);
        }
    }
    for item in &items {
        if let Item::Kernel(name, body) = item {
            let outcome = kernel::assemble(&mut module, *name, body);
            module.note(outcome);
        }
    }
    module.finish()
}

/// A diagnostic that does not know its file yet.
pub struct Mistake(Box<Diagnostic>, Span);

type Checked<T> = std::result::Result<T, Mistake>;

impl Mistake {
    fn new(span: Span, message: impl Into<String>) -> Self {
        Self(Box::new(Diagnostic::error(message)), span)
    }

    fn warning(span: Span, message: impl Into<String>) -> Self {
        Self(Box::new(Diagnostic::warning(message)), span)
    }

    fn is_error(&self) -> bool {
        self.0.severity == Severity::Error
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self(Box::new(self.0.help(help)), self.1)
    }

    fn suggest<S: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = S>) -> Self {
        Self(Box::new(self.0.suggest(written, known)), self.1)
    }
}

struct Module {
    program: Program,
    scope: Scope<'static>,
    globals: Layout,
    constants: Layout,
    /// How many functions have been given an address.
    functions: u64,
    line_starts: Vec<u32>,
    mistakes: Vec<Mistake>,
}

impl Module {
    fn new(source: &Arc<SourceFile>, mistakes: Vec<Mistake>) -> Self {
        let later_lines = source.text.match_indices('\n').map(|(at, _)| at as u32 + 1);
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
            line_starts: [0].into_iter().chain(later_lines).collect(),
            mistakes,
        }
    }

    fn note(&mut self, outcome: Checked<()>) {
        self.mistakes.extend(outcome.err());
    }

    fn statement(&mut self, statement: &Spanned<Statement>) -> Checked<()> {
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

    fn directive(&mut self, directive: &Directive) -> Checked<()> {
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
        self.mistakes.sort_by_key(|mistake| (!mistake.is_error(), mistake.1.start));
        let shown = self.mistakes.into_iter().take(MOST_MESSAGES);
        let diagnostics =
            shown.map(|Mistake(diagnostic, span)| diagnostic.at(&self.program.source, span, "here")).collect();
        if failed { Err(Error::refused(diagnostics)) } else { Ok((self.program, diagnostics)) }
    }
}
