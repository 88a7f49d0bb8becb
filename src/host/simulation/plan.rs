//! The host's part: filling memory, checking each launch and packing its arguments, and judging the results.

use indexmap::IndexMap;

use super::{Finished, Purpose, Simulation};
use crate::{
    diagnostic::{Diagnostic, Result},
    emu::{self, HostBuffer, Memory, ModuleId},
    gpu::{self, Gpu},
    host::launch::{Array, Element, Launch, LaunchFile, Packer, VariableBuffers},
    isa::{Extent, Kernel, LaunchShape, Program, names},
    report::{Check, LaunchReport, Report},
};

/// A simulation's launches, ready to run.
pub struct Plan<'a> {
    simulation: &'a Simulation,
    module: ModuleId,
    /// Of the file's buffers, in its order.
    addresses: Vec<u64>,
    launches: Vec<Planned<'a>>,
    warnings: Vec<Diagnostic>,
}

struct Planned<'a> {
    written: &'a Launch,
    kernel: &'a Kernel,
    parameters: Vec<u8>,
    host_writes: Vec<emu::HostWrite>,
    machine: emu::Machine,
}

/// The launch file's buffers, as the last launch left them.
pub struct Buffers {
    contents: IndexMap<String, (Element, HostBuffer)>,
    /// By their plain names.
    variable_contents: IndexMap<String, HostBuffer>,
    variables: VariableBuffers,
}

impl Simulation {
    /// Checks every launch, and gives the memory that the first one starts with.
    pub fn plan(&self, purpose: Purpose) -> Result<(Plan<'_>, Memory)> {
        let file = &self.file;
        file.check_sizes()?;
        let mut memory = Memory::default();
        let module = memory.load(&self.program)?;
        let mut plan =
            Plan { simulation: self, module, addresses: Vec::new(), launches: Vec::new(), warnings: Vec::new() };
        for (name, buffer) in &file.buffers {
            let address =
                filled(&buffer.value).and_then(|it| memory.allocate(name, Some(buffer.value.element.ty()), it));
            plan.addresses.push(address.map_err(|error| file.place(buffer.span, error))?);
        }
        file.launches.iter().try_for_each(|launch| plan.add(launch, purpose))?;
        self.fill_symbols(module, &memory)?;
        Ok((plan, memory))
    }

    fn fill_symbols(&self, module: ModuleId, memory: &Memory) -> Result<(), Diagnostic> {
        let file = &self.file;
        file.symbols.iter().try_for_each(|(name, symbol)| {
            let variable = self.program.variables.iter().find(|variable| variable.name == *name).ok_or_else(|| {
                let error = file.error(symbol.span, format!("there is no `.const` or `.global` variable `{name}`"));
                error.suggest(name, self.program.variables.iter().map(|variable| &variable.name))
            })?;
            let (given, room) = (symbol.value.bytes(), variable.bytes);
            if given > room {
                let message = format!("these are {given} bytes, but the variable `{name}` has {room}");
                return Err(file.error(symbol.span, message));
            }
            let contents = filled(&symbol.value).map_err(|error| file.place(symbol.span, error))?;
            memory.write(Memory::address_of(module, variable), &contents)
        })
    }
}

fn filled(array: &Array) -> Result<HostBuffer, Diagnostic> {
    let mut buffer = HostBuffer::zeroed(array.bytes())?;
    array.write_over_zeros(&mut buffer)?;
    Ok(buffer)
}

impl<'a> Plan<'a> {
    fn add(&mut self, written: &'a Launch, purpose: Purpose) -> Result<(), Diagnostic> {
        let Simulation { file, gpu, program, .. } = self.simulation;
        let kernel = find_kernel(file, written, program)?;
        check_limits(file, written, kernel, gpu, purpose)?;
        let address_bits = program.address_bits;
        let mut packer = Packer { file, addresses: &self.addresses, address_bits, warnings: &mut self.warnings };
        let parameters = packer.pack(written, kernel)?;
        let host_writes = written.host_writes.iter().map(|write| &write.value).map(|write| emu::HostWrite {
            cycle: write.cycle,
            address: packer.address(&write.buffer) + write.offset,
            bytes: write.bytes.clone(),
        });
        let (host_writes, machine) =
            (host_writes.collect(), machine(gpu, kernel, &written.shape(), self.simulation.allows_stray_reads));
        self.launches.push(Planned { written, kernel, parameters, host_writes, machine });
        Ok(())
    }

    /// Every launch in order, repeats included.
    pub fn launches(&self) -> impl Iterator<Item = (emu::Launch<'_>, &emu::Machine)> {
        let repeated = self.launches.iter().flat_map(|planned| (0..planned.written.repeat).map(move |_| planned));
        repeated.enumerate().map(|(index, Planned { written, kernel, parameters, host_writes, machine })| {
            let program = &self.simulation.program;
            (
                emu::Launch {
                    module: self.module,
                    program,
                    kernel,
                    shape: written.shape(),
                    parameters,
                    host_writes,
                    index,
                },
                machine,
            )
        })
    }

    fn buffers(&self, mut memory: Memory) -> Result<Buffers, Diagnostic> {
        let file = &self.simulation.file;
        let mut contents = IndexMap::new();
        for ((name, buffer), &address) in file.buffers.iter().zip(&self.addresses) {
            contents.insert(name.clone(), (buffer.value.element, memory.free(address)?));
        }
        let mut variable_contents = IndexMap::new();
        for (name, buffer) in file.variables.iter() {
            let mut bytes = HostBuffer::zeroed(buffer.bytes() as u64)?;
            memory.read(Memory::address_of(self.module, &buffer.variable), &mut bytes)?;
            variable_contents.insert(name.clone(), bytes);
        }
        Ok(Buffers { contents, variable_contents, variables: file.variables.clone() })
    }

    /// Holds the memory against the file's expectations.
    pub fn finish(self, memory: Memory, launches: Vec<LaunchReport>, warnings: Vec<Diagnostic>) -> Result<Finished> {
        let Simulation { file, gpu, program, .. } = self.simulation;
        let (buffers, mut unmet) = (self.buffers(memory)?, Vec::new());
        let mut report = Report::new(gpu, program, launches);
        for name in file.expectations.keys() {
            let miss = file.unmet(name, buffers.get(name)?.1)?;
            report.expectations.push(Check { buffer: name.clone(), met: miss.is_none() });
            unmet.extend(miss);
        }
        Ok(Finished { report, buffers, warnings: distinct(self.warnings.into_iter().chain(warnings)), unmet })
    }
}

/// Each warning once, however many launches raised it.
pub fn distinct(warnings: impl IntoIterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let mut places = std::collections::HashSet::new();
    warnings.into_iter().filter(|warning| places.insert(warning.labels.first().map(|label| label.0))).collect()
}

impl Buffers {
    /// A buffer, or else a variable.
    pub fn get(&self, name: &str) -> Result<(Element, &[u8]), Diagnostic> {
        if let Some((element, contents)) = self.contents.get(name) {
            return Ok((*element, contents));
        }
        let (name, buffer) = self.variables.find(name).map_err(|error| {
            let message = format!("there is no buffer named `{name}`, and no one variable");
            Diagnostic { message, ..error }.suggest(name, self.contents.keys())
        })?;
        Ok((buffer.element, &self.variable_contents[name]))
    }

    /// Whether the launch file gives its type, which is otherwise a guess.
    pub fn has_stated_type(&self, name: &str) -> bool {
        self.contents.contains_key(name) || self.variables.find(name).is_ok_and(|(_, buffer)| buffer.has_stated_type)
    }
}

pub fn find_kernel<'a>(file: &LaunchFile, launch: &Launch, program: &'a Program) -> Result<&'a Kernel, Diagnostic> {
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

/// Tries the block, then the grid, then the shared memory, so that the error points at the one to change.
fn check_limits(
    file: &LaunchFile,
    launch: &Launch,
    kernel: &Kernel,
    gpu: &Gpu,
    purpose: Purpose,
) -> Result<(), Diagnostic> {
    let whole = launch.shape();
    let unshared = LaunchShape { dynamic_shared_bytes: 0, ..whole };
    let one_block = LaunchShape { grid: Extent([1; 3]), ..unshared };
    for (shape, span) in
        [(one_block, launch.block.span), (unshared, launch.grid.span), (whole, launch.shared_bytes.span)]
    {
        gpu.check_shape(kernel, &shape).map_err(|error| file.place(span, error))?;
    }
    let (name, block) = (&kernel.name, whole.block);
    if let Some(required) = kernel.required_block.filter(|&required| required != block) {
        return Err(
            file.error(launch.block.span, format!("`{name}` needs a block of {required} (`.reqntid`), not {block}"))
        );
    }
    if let Some(most) = kernel.max_threads.filter(|&most| block.count() > most.into()) {
        let message = format!("{} threads a block exceeds the limit of {most} of `{name}` (`.maxntid`)", block.count());
        return Err(file.error(launch.block.span, message));
    }
    match gpu.check_launch(kernel, &whole) {
        Err(error) if purpose == Purpose::Timing => {
            let warps = whole.warps_per_block(gpu.sm.warp_width);
            let fitting = (1..=gpu.registers.per_thread).rev().find(|&count| gpu.blocks_by_registers(count, warps) > 0);
            let cure = fitting.filter(|&count| count < kernel.registers);
            let help = cure.map(|count| format!("use a smaller block, or `--max-registers {count}`"));
            Err(file.place(launch.block.span, Diagnostic { help, ..error }))
        }
        _ => Ok(()),
    }
}

fn machine(gpu: &Gpu, kernel: &Kernel, shape: &LaunchShape, allows_stray_reads: bool) -> emu::Machine {
    emu::Machine {
        warp_width: gpu.sm.warp_width,
        divergence: match gpu.sm.divergence {
            gpu::Divergence::Stack => emu::Divergence::Stack,
            gpu::Divergence::Independent => emu::Divergence::Independent,
        },
        sm_count: gpu.sm.count,
        warps_per_sm: gpu.sm.warps,
        resident_blocks: u64::from(gpu.occupancy(kernel, shape).blocks_per_sm.max(1)) * u64::from(gpu.sm.count),
        total_shared_bytes: gpu.total_shared_bytes(kernel, shape),
        reserved_shared_bytes: gpu.shared.reserved_bytes,
        clock_mhz: gpu.sm.clock_mhz.into(),
        caches_global_loads: gpu.caches_global_loads(),
        allows_stray_reads,
    }
}
