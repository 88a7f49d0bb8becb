//! What can go wrong in a thread, and how it is told.

use super::{Launch, barrier::BARRIERS, block::Block, context::Context, whereabouts};
use crate::{
    diagnostic::{Diagnostic, Error},
    isa::{Pc, Variable, address::Space, names::plain_name},
};

pub const MAX_CALL_DEPTH: u32 = 4096;
pub const MAX_STACK_BYTES: u32 = crate::isa::limits::STACK_BYTES;
pub const MAX_OPEN_MEETINGS: usize = 1 << 16;

/// An address this low is a null pointer plus an index.
const NULL_PAGE: u64 = 1 << 24;

/// A fault at the instruction that its warp is stopped at.
#[derive(Debug)]
pub struct Fault {
    pub warp: usize,
    pub lane: usize,
    pub cause: Cause,
}

/// One lane's access.
#[derive(Clone, Copy, Debug)]
pub struct LaneAccess {
    pub lane: usize,
    /// Never generic.
    pub space: Space,
    pub address: u64,
    pub bytes: u32,
    pub writes: bool,
}

#[derive(Debug)]
pub enum Cause {
    OutOfBounds(LaneAccess),
    Misaligned(LaneAccess),
    ReadOnly(LaneAccess),
    Trap,
    Assertion { text: String, file: String, line: u32, function: String },
    StackOverflow,
    NotAFunction(u64),
    BadFree(u64),
    NoSuchBarrier(u32),
    PartialWarpAtBarrier(u32),
    TooManyMeetings,
    LanesNeverMeet,
}

impl Fault {
    pub fn explain(&self, context: &Context, block: &mut Block) -> Error {
        block.faulting_lane = Some(self.lane);
        let (message, help) = match &self.cause {
            Cause::OutOfBounds(reach) if reach.space == Space::Global && is_freed(context, reach.address) => {
                (format!("use after free: {}", access(reach)), surroundings(context, reach))
            }
            Cause::OutOfBounds(reach) if !reach.writes && !context.machine.allows_stray_reads => {
                let way_on = "`--allow-stray-reads` makes `run` and `emu` warn of such loads and go on";
                (format!("out-of-bounds {}", access(reach)), format!("{}\n{way_on}", surroundings(context, reach)))
            }
            Cause::OutOfBounds(reach) => (format!("out-of-bounds {}", access(reach)), surroundings(context, reach)),
            Cause::Misaligned(reach) => (
                format!("misaligned {}", access(reach)),
                format!("the address must be aligned to {} bytes; {}", reach.bytes, surroundings(context, reach)),
            ),
            Cause::ReadOnly(reach) => (access(reach), format!("{} memory is read-only", reach.space.name())),
            Cause::Trap => ("the kernel executed `trap`".into(), String::new()),
            Cause::Assertion { text, file, line, function } => {
                (format!("assertion `{text}` failed in `{function}` at {file}:{line}"), String::new())
            }
            Cause::StackOverflow => (
                "stack overflow: does the recursion end?".into(),
                format!("a thread may be {MAX_CALL_DEPTH} calls deep, with {} KiB of stack", MAX_STACK_BYTES >> 10),
            ),
            Cause::NotAFunction(address) => (format!("call through {address:#x}, which is no function"), String::new()),
            Cause::BadFree(address) if is_freed(context, *address) => {
                (format!("{address:#x} is freed twice"), String::new())
            }
            Cause::BadFree(address) => (format!("`free` of {address:#x}, which `malloc` did not give"), String::new()),
            Cause::NoSuchBarrier(number) => {
                (format!("there is no barrier {number}"), format!("a block has barriers 0 to {}", BARRIERS - 1))
            }
            Cause::PartialWarpAtBarrier(threads) => {
                (format!("a barrier for {threads} threads"), "the count must be a multiple of 32".into())
            }
            Cause::TooManyMeetings => (
                format!("{MAX_OPEN_MEETINGS} reconvergence points are open at once"),
                "each `BSSY` needs its lanes to reach the `BSYNC` that it names".into(),
            ),
            Cause::LanesNeverMeet => {
                return whereabouts::explain(
                    context,
                    [&*block],
                    "deadlock: lanes of a warp wait for one another forever",
                );
            }
        };
        let pc = block.warps[self.warp].paths.current.pc;
        let thread =
            context.launch.shape.block.position((self.warp * context.machine.warp_width as usize + self.lane) as u64);
        let label = format!("in thread {thread} of block {}", block.position);
        let diagnostic = context.launch.point_at(Diagnostic::error(message), pc, label);
        Error::faulted(vec![if help.is_empty() { diagnostic } else { diagnostic.help(help) }])
    }
}

impl Launch<'_> {
    pub fn point_at(&self, diagnostic: Diagnostic, pc: Pc, label: String) -> Diagnostic {
        self.program.point_at(diagnostic, &[(self.kernel.code[pc as usize].origin, label)])
    }
}

impl Context<'_> {
    /// The named things in a space, each with its start and size.
    pub fn contents(&self, space: Space) -> Vec<(String, u64, u64)> {
        let (program, kernel) = (self.launch.program, self.launch.kernel);
        let named = |variable: &Variable| (variable.name.clone(), variable.address, variable.bytes);
        match space {
            Space::Shared => {
                let dynamic = (kernel.shared_bytes.into(), self.launch.shape.dynamic_shared_bytes.into());
                let all = kernel.shared_variables.iter().map(named);
                let all = all.chain([("the dynamic shared memory".into(), dynamic.0, dynamic.1)]);
                all.filter(|&(_, _, bytes)| bytes > 0).collect()
            }
            Space::Const => program.variables.iter().filter(|variable| variable.space == space).map(named).collect(),
            Space::Param => {
                let parameters = kernel.parameters.iter();
                parameters.map(|each| (each.name.clone(), each.offset.into(), each.bytes.into())).collect()
            }
            Space::Local => vec![("the thread's stack".into(), 0, self.code.stack_reach)],
            Space::Global | Space::Generic => {
                let regions = self.memory.regions().iter();
                regions.map(|region| (region.name.clone(), region.start, region.bytes)).collect()
            }
        }
    }
}

fn access(reach: &LaneAccess) -> String {
    let verb = if reach.writes { "store" } else { "load" };
    format!("{}-byte {verb} at {} address {:#x}", reach.bytes, reach.space.name(), reach.address)
}

fn is_freed(context: &Context, address: u64) -> bool {
    context.memory.heap().is_some_and(|heap| heap.freed_at(address).is_some())
}

/// Where an address lies, by the nearest buffer or variable.
fn surroundings(context: &Context, &LaneAccess { space, address, bytes: size, .. }: &LaneAccess) -> String {
    if space == Space::Global && address < NULL_PAGE {
        return "this looks like a null pointer, or an offset with no base".into();
    }
    let mut contents = context.contents(space);
    if let Some(heap) = context.memory.heap().filter(|_| space == Space::Global) {
        let allocations = [("a freed allocation", heap.freed_at(address)), ("an allocation", heap.live_below(address))];
        contents.extend(
            allocations.into_iter().filter_map(|(name, at)| at.map(|at| (name.into(), at.start, at.end - at.start))),
        );
    }
    // A 32-bit address that went below zero has wrapped.
    let address = if space == Space::Global { i128::from(address) } else { i128::from(address as i32) };
    let offsets =
        contents.into_iter().map(|(name, start, bytes)| (name, address - i128::from(start), i128::from(bytes)));
    let Some((name, offset, bytes)) =
        offsets.min_by_key(|&(_, offset, bytes)| (-offset).max(offset + 1 - bytes).max(0))
    else {
        let cure = if space == Space::Shared { ": set `shared_bytes` for an `.extern .shared` array" } else { "" };
        return format!("the launch has no {} memory{cure}", space.name());
    };
    let name = quoted(&name);
    match offset {
        ..0 => format!("it is {} bytes before the start of {name}, which has {bytes} bytes", -offset),
        _ if offset + i128::from(size) <= bytes => format!("it is at byte {offset} of {name}, which has {bytes} bytes"),
        _ => format!("it is at byte {offset} of {name}, and reaches past the end of its {bytes} bytes"),
    }
}

/// A variable's name in backticks, as its source writes it, or a description such as "the heap" as it is.
pub fn quoted(name: &str) -> String {
    if name.contains(' ') {
        return name.into();
    }
    format!("`{}`", plain_name(name).rsplit("::").next().unwrap_or(name))
}
