//! Builds a kernel around the user's instructions: it declares their results, puts their literals into registers, and
//! stores each result of each lane.

use std::{ops::Range, sync::Arc};

use indexmap::IndexMap;

use super::value;
use crate::{
    asm::ptx::{
        Role, operand_roles, syntax,
        syntax::{
            Constant,
            ast::{Expression, Instruction, Item, Statement, Term},
        },
    },
    diagnostic::{Diagnostic, Error, Result, Severity, SourceFile, Span},
    isa::Type,
};

/// One warp runs the instructions.
pub const LANES: usize = 32;

const HEAD: &str = ".version 9.0\n.target sm_90\n.address_size 64\n.entry eval(.param .u64 $results) {\n";

/// The target and the version that `HEAD` names.
const DIALECT: (u32, (u32, u32)) = (90, (9, 0));

/// PTX made from pieces of the user's text, which remembers where each came from.
struct Splice<'a> {
    original: &'a Arc<SourceFile>,
    text: String,
    /// Where each piece starts, and the range of the original that it stands for.
    pieces: Vec<(usize, Range<usize>)>,
}

impl<'a> Splice<'a> {
    fn new(original: &'a Arc<SourceFile>, head: &str) -> Self {
        Self { original, text: head.to_owned(), pieces: Vec::new() }
    }

    fn put(&mut self, text: &str, standing_for: Range<usize>) {
        self.pieces.push((self.text.len(), standing_for));
        self.text += text;
    }

    fn copy(&mut self, range: Range<usize>) {
        self.put(&self.original.text[range.clone()], range);
    }

    /// Copies the rest of the original, and ends its last instruction.
    fn finish(&mut self, from: usize, tail: &str) -> Arc<SourceFile> {
        self.copy(from..self.original.text.len());
        SourceFile::new(&self.original.name, format!("{}\n;\n{tail}}}\n", self.text))
    }

    fn original_range(&self, span: Span) -> Range<usize> {
        let original = |offset: usize| {
            let piece = self.pieces.iter().rfind(|(start, _)| *start <= offset);
            piece.map_or(0, |(start, range)| (range.start + offset - start).min(range.end))
        };
        original(span.range().start)..original(span.range().end)
    }

    /// Points an error at the user's own text.
    fn relocate(&self, mut error: Error) -> Error {
        for diagnostic in error.diagnostics.iter_mut().filter(|diagnostic| diagnostic.file.is_some()) {
            diagnostic.file = Some(Arc::clone(self.original));
            diagnostic.labels.iter_mut().for_each(|(span, _)| *span = self.original_range(*span).into());
        }
        error
    }
}

/// A constant among the sources.
pub struct Literal {
    pub range: Range<usize>,
    pub ty: Type,
    pub bits: u64,
}

/// What the instructions read and write.
#[derive(Default)]
pub struct EvalOperands {
    pub literals: Vec<Literal>,
    pub results: IndexMap<String, Type>,
}

impl EvalOperands {
    pub fn of(source: &Arc<SourceFile>) -> Result<Self> {
        let mut splice = Splice::new(source, HEAD);
        let wrapped = splice.finish(0, "");
        let parsed = syntax::parse(&wrapped).map_err(|error| splice.relocate(error))?;
        if !parsed.errors.is_empty() {
            return Err(splice.relocate(syntax::refusal(parsed.errors)));
        }
        let bodies = parsed.items.iter().filter_map(|item| match item {
            Item::Function(function) => function.body.as_ref(),
            _ => None,
        });
        let mut operands = Self::default();
        for statement in bodies.flat_map(|body| &body.statements) {
            let Statement::Instruction(instruction) = statement else {
                return Err(
                    Diagnostic::error("`eval` takes only instructions, and declares their registers itself").into()
                );
            };
            operands.add(instruction, &wrapped).map_err(|error| splice.relocate(error.into()))?;
        }
        if operands.results.is_empty() {
            return Err(Diagnostic::error("there is no result to show").help("try `add.s32 d, 1, 2`").into());
        }
        Ok(operands)
    }

    fn add(&mut self, instruction: &Instruction, file: &Arc<SourceFile>) -> Result<(), Diagnostic> {
        let as_error = |unsupported| Diagnostic { severity: Severity::Error, ..unsupported };
        let Some(roles) = operand_roles(instruction, file, DIALECT).map_err(as_error)? else {
            let message = format!("`{}` does not just compute on registers", instruction.opcode.text);
            return Err(Diagnostic::error(message)
                .at(file, instruction.span, "here")
                .help("run a kernel with `warpsim emu`"));
        };
        roles.into_iter().try_for_each(|(operand, role)| {
            self.add_operand(operand, role, &file.text[operand.span.range()])
                .map_err(|message| Diagnostic::error(message).at(file, operand.span, "here"))
        })
    }

    fn add_operand(&mut self, operand: &Expression, role: Role, written: &str) -> Result<(), String> {
        let (Role::Result(ty) | Role::Source(ty)) = role;
        if ty == Type::B128 {
            return Err("`eval` shows values of at most 64 bits".into());
        }
        let constant = match (&operand.term, role) {
            (Term::Reference(reference), Role::Result(_)) => {
                self.results.entry(reference.name.to_owned()).or_insert(ty);
                return Ok(());
            }
            (Term::Constant(constant), Role::Source(_)) => *constant,
            (Term::Reference(word), _) if !self.results.contains_key(word.name) => match word.name {
                "inf" | "nan" | "NaN" => Constant::Double(written.parse().map_err(|_| "this is not a number")?),
                "true" | "false" => Constant::Signed(((word.name == "true") != word.inverted).into()),
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        let bits = value::encode(constant, written.to_lowercase().starts_with("0x"), ty)?;
        let Range { start, end } = operand.span.range();
        self.literals.push(Literal { range: start - HEAD.len()..end - HEAD.len(), ty, bits });
        Ok(())
    }

    /// Gives `run` the kernel, which leaves result `r` of lane `l` in the 64-bit element `32r + l`.
    pub fn with_kernel<T>(
        &self,
        source: &Arc<SourceFile>,
        run: impl FnOnce(&Arc<SourceFile>) -> Result<T>,
    ) -> Result<T> {
        let mut splice = Splice::new(source, &self.prologue());
        let mut copied = 0;
        for (number, literal) in self.literals.iter().enumerate() {
            splice.copy(copied..literal.range.start);
            splice.put(&format!("$literal{number}"), literal.range.clone());
            copied = literal.range.end;
        }
        run(&splice.finish(copied, &self.epilogue())).map_err(|error| splice.relocate(error))
    }

    fn prologue(&self) -> String {
        let results = self.results.iter().map(|(name, &ty)| format!(".reg .{} {name};\n", register(ty)));
        let literals = self.literals.iter().enumerate().map(|(number, &Literal { ty, bits, .. })| {
            format!(".reg .{0} $literal{number}; mov.{0} $literal{number}, {bits:#x};\n", register(ty))
        });
        HEAD.to_owned() + &results.chain(literals).collect::<String>()
    }

    fn epilogue(&self) -> String {
        let setup = ".reg .b32 $word; .reg .b64 $address; ld.param.u64 $address, [$results]; \
                     cvta.to.global.u64 $address, $address; mov.u32 $word, %laneid; mad.wide.u32 $address, $word, 8, $address;\n";
        let stores = self.results.iter().zip((0..).step_by(8 * LANES)).map(|((name, &ty), offset)| match ty {
            Type::Pred => format!("selp.b32 $word, 1, 0, {name}; st.global.b32 [$address+{offset}], $word;\n"),
            _ => format!("st.global.{} [$address+{offset}], {name};\n", register(ty)),
        });
        setup.to_owned() + &stores.collect::<String>()
    }
}

/// The type of a register that can stand for a value of this type.
fn register(ty: Type) -> String {
    if ty == Type::Pred { "pred".to_owned() } else { format!("b{}", ty.bits().max(16)) }
}
