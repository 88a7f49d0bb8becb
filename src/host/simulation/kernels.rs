//! Finds the kernel that a launch names.

use crate::{
    diagnostic::Diagnostic,
    host::launch::{LaunchEntry, LaunchFile},
    isa::{Kernel, Program, names},
};

pub fn find_kernel<'a>(
    file: &LaunchFile,
    launch: &LaunchEntry,
    program: &'a Program,
) -> Result<&'a Kernel, Diagnostic> {
    let (name, span) = launch.kernel.as_ref().map_or((None, launch.span), |name| (Some(&*name.value), name.span));
    kernel_named(program, name).map_err(|error| file.place(span, error))
}

/// The kernel that a mangled or C++ name refers to; with no name, the only kernel.
pub fn kernel_named<'a>(program: &'a Program, wanted: Option<&str>) -> Result<&'a Kernel, Diagnostic> {
    let runnable = program.kernels.iter().map(|kernel| (kernel.name.as_str(), Ok(kernel)));
    let all: Vec<_> = runnable.chain(program.unsupported.iter().map(|(name, why)| (name.as_str(), Err(why)))).collect();
    let found = match wanted {
        Some(wanted) => names::best_matches(wanted, all.iter().copied(), |(name, _)| name),
        None => all.clone(),
    };
    let source = &program.source.name;
    let problem = match (found.as_slice(), wanted) {
        ([(_, kernel)], _) => return kernel.map_err(Clone::clone),
        _ if all.is_empty() => return Err(Diagnostic::error(format!("`{source}` has no kernel"))),
        ([], Some(wanted)) => format!("`{source}` has no kernel named `{wanted}`"),
        (_, Some(wanted)) => format!("several kernels of `{source}` are called `{wanted}`"),
        (_, None) => format!("`{source}` has several kernels: say which `kernel` is meant"),
    };
    let (listed, lead) = if found.is_empty() { (&all, "its kernels are") } else { (&found, "choose among") };
    let signatures: Vec<_> = listed.iter().map(|(name, _)| names::signature(name)).collect();
    let error = Diagnostic::error(problem).help(format!("{lead} `{}`", signatures.join("`, `")));
    match wanted {
        Some(wanted) if found.is_empty() => Err(error.suggest(wanted, all.iter().map(|it| names::plain_name(it.0)))),
        _ => Err(error),
    }
}
