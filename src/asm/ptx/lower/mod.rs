//! Checks a PTX module and lowers it to machine instructions on virtual registers.
//!
//! Each function is first lowered alone, which finds its errors and what it uses. Then each kernel is lowered with the
//! functions that it reaches, inlined or appended as routines. The code is plain, with many temporaries and moves; the
//! emulator can run it as it is, and the passes tidy it.

mod body;
mod builder;
mod demote;
mod families;
mod form;
mod instruction;
mod kernel;
mod module;
mod module_registers;
mod operand;
mod passing;
mod place;
mod roles;
mod scope;
mod source;
mod special;
mod table;
mod variable;

use std::sync::Arc;

use petgraph::{algo::kosaraju_scc, graph::DiGraph};

pub use self::roles::{Role, operand_roles};
use self::{body::MAX_INSTRUCTIONS, module::Module, source::Source};
use crate::{
    asm::ptx::syntax,
    diagnostic::{Diagnostic, MAX_ERRORS, Result, Severity, SourceFile, Span},
    isa::{Program, address::Space},
};

/// An `Err` that is only a warning marks legal PTX that cannot run here.
type Outcome<T = ()> = Result<T, Diagnostic>;

/// The program, and a warning for each thing in it that cannot run.
pub fn lower(file: &Arc<SourceFile>) -> Result<(Program, Vec<Diagnostic>)> {
    let syntax::Parsed { items, errors } = syntax::parse(file)?;
    let source = Source::new(file);
    let mut module = Module::declare(&source, &items);
    module.errors.extend(errors);
    let defined: Vec<_> =
        (0..module.functions.len()).filter(|&it| module.functions[it].syntax.body.is_some()).collect();
    defined.iter().for_each(|&function| module.check(function));
    mark_recursion(&mut module);
    module.errors.extend(check_size(&module).err());

    let mut program = Program {
        source: Arc::clone(file),
        target: module.dialect.target,
        is_debug: module.debug,
        address_bits: module.address_bits(),
        ..Program::default()
    };
    for function in defined {
        if module.functions[function].syntax.is_kernel && module.errors.is_empty() {
            let outcome = add_kernel(&mut module, function, &mut program);
            module.errors.extend(outcome.err());
        }
    }
    if !module.errors.is_empty() {
        return Err(syntax::refusal(module.errors));
    }
    let warnings = module.functions.into_iter().flat_map(|function| function.uses.unsupported).take(MAX_ERRORS);
    let typed = module.statics.iter().filter(|it| !it.shape.ty.is_untyped());
    program.variable_types = typed.map(|it| (it.variable.name.clone(), it.shape.ty)).collect();
    let variables = module.statics.into_iter().filter(|it| !it.is_external).map(|it| it.variable);
    program.variables = variables.filter(|it| matches!(it.space, Space::Global | Space::Const)).collect();
    program.files = module.files;
    program.call_sites = module.call_sites;
    Ok((program, warnings.collect()))
}

/// Each kernel gets its own copy of the functions that it reaches. This refuses too many before any is made.
fn check_size(module: &Module) -> Outcome {
    let mut instructions = 0;
    for (index, kernel) in module.functions.iter().enumerate().filter(|(_, it)| it.syntax.is_kernel) {
        instructions += module.reachable(index).iter().map(|&it| module.functions[it].uses.instructions).sum::<usize>();
        if instructions > MAX_INSTRUCTIONS {
            return Err(too_long(module, kernel.syntax.name.span));
        }
    }
    Ok(())
}

fn too_long(module: &Module, kernel: Span) -> Diagnostic {
    let error = module.source.error(kernel, format!("the kernels exceed the limit of {MAX_INSTRUCTIONS} instructions"));
    error.help("a function counts once for each kernel that reaches it")
}

fn add_kernel(module: &mut Module, function: usize, program: &mut Program) -> Outcome {
    let name = module.functions[function].syntax.name;
    let reached = module.reachable(function);
    if let Some(obstacle) = reached.iter().find_map(|&it| module.functions[it].uses.unsupported.first()) {
        program.unsupported.push((name.text.into(), Diagnostic { severity: Severity::Error, ..obstacle.clone() }));
        return Ok(());
    }
    let kernel = module.link(function)?;
    module.instructions += kernel.code.len();
    if module.instructions > MAX_INSTRUCTIONS {
        return Err(too_long(module, name.span));
    }
    program.kernels.push(kernel);
    Ok(())
}

fn mark_recursion(module: &mut Module) {
    let functions = module.functions.iter().zip(0..);
    let calls =
        functions.flat_map(|(function, caller)| function.uses.callees.iter().map(move |&it| (caller, it as u32)));
    for cycle in kosaraju_scc(&DiGraph::<(), ()>::from_edges(calls)) {
        for member in cycle.iter().map(|node| node.index()) {
            let function = &mut module.functions[member];
            function.is_recursive = cycle.len() > 1 || function.uses.callees.contains(&member);
        }
    }
}
