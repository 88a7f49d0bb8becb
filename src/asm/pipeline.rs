//! The list of passes, and what they share.

use std::{fmt::Write, mem::take, ops::Range};

use super::{
    Level, LoopName, Options, allocate,
    cfg::{Cfg, ENTRY, Form, emit},
    passes::*,
    verify::verify,
};
use crate::{
    diagnostic::{Diagnostic, Severity},
    gpu::Gpu,
    isa::{Instruction, Kernel, Origin, Program, address::Space},
};

struct Pass {
    name: &'static str,
    /// The lowest level at which it runs.
    level: Level,
    run: fn(&mut Cfg, &mut Context),
}

const fn pass(name: &'static str, level: Level, run: fn(&mut Cfg, &mut Context)) -> Pass {
    Pass { name, level, run }
}

const PASSES: &[Pass] = {
    use Level::*;
    &[
        pass("lower", Unallocated, |_, _| {}),
        pass("narrow", AsWritten, narrow::run),
        pass("tidy", Optimised, tidy::run),
        pass("ssa", Optimised, enter_ssa),
        pass("simplify", Optimised, simplify::run),
        pass("dead", Optimised, dead::run),
        pass("hoist", Optimised, hoist::run),
        pass("leave-ssa", Optimised, |cfg, _| ssa::destruct(cfg)),
        pass("unroll", Optimised, unroll::run),
        pass("tidy", Optimised, tidy::run),
        pass("ssa", Optimised, enter_ssa),
        pass("simplify", Optimised, simplify::run),
        pass("strength", Optimised, strength::run),
        pass("dead", Optimised, dead::run),
        pass("offsets", Optimised, offsets::run),
        pass("simplify", Optimised, simplify::run),
        pass("vectors", Optimised, vectors::run),
        pass("dead", Optimised, dead::run),
        pass("fuse", Optimised, fuse::run),
        pass("select", Optimised, select::run),
        pass("dead", Optimised, dead::run),
        pass("reciprocals", Optimised, hints::reciprocals),
        pass("constants", Optimised, constants::run),
        pass("pair", Optimised, hints::pair),
        pass("leave-ssa", Optimised, |cfg, _| ssa::destruct(cfg)),
        pass("coalesce", Optimised, coalesce::run),
        pass("tidy", Optimised, tidy::run),
        pass("predicate", Optimised, predicate::run),
        pass("tidy", Optimised, tidy::run),
        pass("uniform", Optimised, hints::uniform),
        pass("schedule", Optimised, schedule::run),
        pass("setup", Optimised, hints::setup),
        pass("reconverge", Unallocated, reconverge::run),
        pass("preserve", Unallocated, preserve::run),
        pass("allocate", AsWritten, allocate::run),
    ]
};

/// The most registers that all of a module's calls save together.
const MOST_SAVES: usize = 1 << 20;

fn enter_ssa(cfg: &mut Cfg, context: &mut Context) {
    if ssa::construct(cfg).is_err() {
        context.level = Level::AsWritten;
        let warning = Diagnostic::warning("this code has too many live values or nested loops to be optimised");
        let label = "the kernel or function that starts here is assembled as under `-O 0`";
        context.warnings.push(warning.at(&context.program.source, cfg[ENTRY].first_origin().span, label));
    }
}

/// In the order in which they first run.
pub fn pass_names() -> Vec<&'static str> {
    PASSES.iter().map(|pass| pass.name).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

pub struct Context<'a> {
    pub gpu: &'a Gpu,
    pub options: &'a Options<'a>,
    /// The module, without its kernels.
    pub program: &'a Program,
    /// The addresses of its `.const` variables, in order.
    pub constants: Vec<Range<u64>>,
    /// That of the present routine.
    level: Level,
    /// The length of all the loops that have been unrolled.
    pub unrolled_instructions: usize,
    saves: usize,
    /// Why the module cannot be assembled.
    refusal: Option<Diagnostic>,
    /// How many registers the present kernel's code may name.
    pub register_limit: u32,
    /// How many it may take to hide latency.
    register_target: u32,
    /// For each of [`Options::unroll`], whether it named some loop.
    pub unroll_used: Vec<bool>,
    warnings: Vec<Diagnostic>,
    remarks: Vec<Diagnostic>,
    printed: String,
}

impl<'a> Context<'a> {
    pub fn new(program: &'a Program, options: &'a Options) -> Self {
        let constants = program.variables.iter().filter(|variable| variable.space == Space::Const);
        Self {
            constants: constants.map(|variable| variable.address..variable.address + variable.bytes).collect(),
            level: options.level,
            unrolled_instructions: 0,
            saves: 0,
            refusal: None,
            gpu: options.gpu,
            options,
            program,
            register_limit: 0,
            register_target: 0,
            unroll_used: vec![false; options.unroll.len()],
            warnings: Vec::new(),
            remarks: Vec::new(),
            printed: String::new(),
        }
    }

    /// The issue slots that an instruction takes on the GPU.
    pub fn slots(&self, instruction: &Instruction) -> u32 {
        self.gpu.cost(instruction).micro_ops.slots()
    }

    /// The registers that code may use if it needs so many: the target, or else the thread's next multiple of eight.
    pub fn register_budget(&self, needed: u32) -> u32 {
        let reserved = self.gpu.compiler.reserved_registers;
        let rounded = (needed + reserved).next_multiple_of(8) - reserved;
        let budget = if needed <= self.register_target { self.register_target } else { rounded };
        budget.min(self.register_limit)
    }

    /// Whether a routine's calls may save so many registers. If not, the module is refused.
    pub fn reserve_saves(&mut self, saves: usize, cfg: &Cfg) -> bool {
        self.saves += saves;
        if self.saves > MOST_SAVES {
            let error = Diagnostic::error(format!("the calls exceed the limit of {MOST_SAVES} saved registers in all"));
            let label = "each call in the code that starts here saves the registers that are live across it";
            self.refusal = Some(error.at(&self.program.source, cfg[ENTRY].first_origin().span, label));
        }
        self.refusal.is_none()
    }

    pub fn remark(&mut self, origin: Origin, message: String, label: &str) {
        self.remarks.push(Diagnostic::new(Severity::Remark, message).at(&self.program.source, origin.span, label));
    }

    /// The warnings, the remarks and what was printed.
    pub fn conclude(mut self) -> (Vec<Diagnostic>, Vec<Diagnostic>, String) {
        for (unroll, _) in self.options.unroll.iter().zip(self.unroll_used).filter(|&(_, used)| !used) {
            let message = match (&unroll.name, self.options.level) {
                (LoopName::Every, _) if unroll.factor == 1 => continue,
                (_, Level::Unallocated) | (LoopName::Every, Level::Optimised) => continue,
                (_, Level::AsWritten) => "`-O 0` keeps the code as written, so `--unroll` does nothing".into(),
                (LoopName::Label(label), _) => format!("no innermost loop holds the label `{label}`"),
                (LoopName::Line(line), _) => format!("no innermost loop holds line {line}"),
            };
            self.warnings.push(Diagnostic::warning(message));
        }
        // A function is assembled once for each kernel that calls it.
        let key = |it: &Diagnostic| (it.labels.first().map(|(span, _)| span.start), it.message.clone());
        self.remarks.sort_by_cached_key(key);
        self.remarks.dedup_by_key(|remark| key(remark));
        (self.warnings, self.remarks, self.printed)
    }
}

pub fn run(kernel: &mut Kernel, context: &mut Context) -> Result<(), Diagnostic> {
    let (limit, reserved) = (register_limit(kernel, context.options), context.gpu.compiler.reserved_registers);
    context.register_limit = limit.saturating_sub(reserved);
    let is_limit_chosen = context.options.max_registers.or(kernel.max_registers).is_some();
    let target = if is_limit_chosen { limit } else { context.gpu.compiler.register_target };
    context.register_target = target.saturating_sub(reserved);
    // `preserve` moves predicates through one more register.
    kernel.registers += u32::from(context.options.level == Level::Unallocated);
    let lengths: Vec<_> = (0..kernel.routines.len()).map(|routine| kernel.routine_range(routine).len()).collect();
    let mut code = take(&mut kernel.code).into_iter();
    let mut routines: Vec<_> = (0..)
        .zip(lengths)
        .map(|(routine, length)| Cfg::new(kernel, routine, code.by_ref().take(length).collect()))
        .collect();
    drop(code);

    let (mut registers, mut predicates) = (0, 0);
    for (cfg, routine) in routines.iter_mut().zip(&kernel.routines) {
        run_passes(cfg, &routine.name, context)?;
        kernel.spill_bytes += cfg.frame_bytes - routine.frame_bytes;
        if let Form::Physical { registers: its_registers, predicates: its_predicates } = cfg.form {
            (registers, predicates) = (registers.max(its_registers), predicates.max(its_predicates));
        }
    }
    emit(kernel, routines);
    if context.options.level != Level::Unallocated {
        (kernel.registers, kernel.predicates, kernel.named_registers) = (registers + reserved, predicates, Vec::new());
        kernel.shared_references.clear();
        if kernel.registers > limit {
            let (name, count) = (&kernel.name, kernel.registers);
            let message =
                format!("`{name}` has {count} registers, not {limit}: one of its instructions needs that many");
            context.warnings.push(Diagnostic::warning(message));
        }
    }
    debug_assert_eq!(kernel.validate(), Ok(()));
    Ok(())
}

fn run_passes(cfg: &mut Cfg, routine: &str, context: &mut Context) -> Result<(), Diagnostic> {
    let options = context.options;
    context.level = options.level;
    for pass in PASSES {
        if pass.level > context.level {
            continue;
        }
        (pass.run)(cfg, context);
        if let Some(refusal) = context.refusal.take() {
            return Err(refusal);
        }
        if options.print_after.iter().any(|name| name == pass.name || name == "all") {
            writeln!(context.printed, "// {routine} after {}\n{cfg}", pass.name).expect("a string takes any write");
        }
        if cfg!(debug_assertions) || !options.print_after.is_empty() {
            assert_eq!(verify(cfg), Ok(()), "{routine} after {}:\n{cfg}", pass.name);
        }
    }
    Ok(())
}

/// The least of the GPU's limit, the user's, and what lets the blocks that the kernel promises fit on an SM.
fn register_limit(kernel: &Kernel, options: &Options) -> u32 {
    let gpu = options.gpu;
    let limit =
        [options.max_registers, kernel.max_registers].into_iter().flatten().fold(gpu.registers.per_thread, u32::min);
    let Some(threads) = kernel.max_threads.map(u64::from).or(kernel.required_block.map(|block| block.count())) else {
        return limit;
    };
    let warps = threads.min(gpu.limits.threads_per_block.into()).div_ceil(gpu.sm.warp_width.into()).max(1) as u32;
    // A promise of more blocks than the SM has warps for is ignored, as `ptxas` does.
    let blocks = kernel.min_blocks_per_sm.filter(|&blocks| blocks <= gpu.sm.warps / warps).unwrap_or(1);
    (1..=limit).rev().find(|&registers| gpu.blocks_by_registers(registers, warps) >= blocks).unwrap_or(limit)
}
