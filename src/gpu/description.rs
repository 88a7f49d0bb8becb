//! Every key of a description, with its bounds, its unit and its meaning. Cycles are the SM's unless a unit says not.

use std::{ops::RangeInclusive, path::PathBuf};

use super::{
    Class, Entry, Recipe,
    reader::{Reader, policy, section},
};

const CYCLES: RangeInclusive<u32> = 0..=100_000;
const SOME_CYCLES: RangeInclusive<u32> = 1..=100_000;
const PART_CYCLES: RangeInclusive<f64> = 0.0..=10_000.0;
const WIDTH: RangeInclusive<f64> = 0.1..=4096.0;
const MEGAHERTZ: RangeInclusive<u32> = 10..=20_000;
const CLOCKS: RangeInclusive<u32> = 1..=10_000;
const MIB: u32 = 1 << 20;

/// The unit in which memory traffic is counted.
pub const SECTOR_BYTES: u32 = 32;

/// A GPU, as its description file and any overrides give it.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// The built-in name, or the file's stem.
    pub(crate) name: String,
    pub(crate) about: About,
    pub(crate) sm: Sm,
    pub(crate) registers: Registers,
    pub(crate) limits: Limits,
    pub(crate) launch: Launch,
    pub(crate) compiler: Compiler,
    pub(super) pipelines: Vec<PipelineSpec>,
    pub(super) recipes: Vec<Recipe>,
    pub(crate) shared: Shared,
    pub(crate) memory: Memory,
    pub(crate) l1: L1,
    pub(crate) fetch: Fetch,
    pub(crate) tlb: Tlb,
    pub(crate) interconnect: Interconnect,
    pub(crate) l2: L2,
    pub(crate) dram: Dram,
    /// Every key, in the order above.
    pub(crate) entries: Vec<Entry>,
    /// The files that were read for it.
    pub(crate) files: Vec<PathBuf>,
}

impl Gpu {
    pub(super) fn read(name: String, reader: &mut Reader) -> Self {
        Self {
            name,
            about: About::read("about", reader),
            sm: Sm::read("sm", reader),
            registers: Registers::read("registers", reader),
            limits: Limits::read("limits", reader),
            launch: Launch::read("launch", reader),
            compiler: Compiler::read("compiler", reader),
            pipelines: Pipeline::ALL.iter().map(|it| PipelineSpec::read(&format!("pipeline.{it}"), reader)).collect(),
            recipes: Class::ALL.iter().map(|it| reader.read(it.key(), (), "", it.meaning())).collect(),
            shared: Shared::read("shared", reader),
            memory: Memory::read("memory", reader),
            l1: L1::read("l1", reader),
            fetch: Fetch::read("fetch", reader),
            tlb: Tlb::read("tlb", reader),
            interconnect: Interconnect::read("interconnect", reader),
            l2: L2::read("l2", reader),
            dram: Dram::read("dram", reader),
            entries: Vec::new(),
            files: Vec::new(),
        }
    }

    pub(crate) fn pipeline(&self, pipeline: Pipeline) -> &PipelineSpec {
        &self.pipelines[pipeline as usize]
    }

    pub(crate) fn recipe(&self, class: Class) -> &Recipe {
        &self.recipes[class as usize]
    }
}

section! { About {
    /// The board's full name.
    title: String,
    /// Its chip and generation.
    chip: String,
    /// Whether reports say that the timing is not calibrated.
    provisional: bool,
}}

policy! { Divergence {
    /// One path of a warp runs until it reaches the reconvergence point.
    Stack "stack",
    /// A path that waits yields to another.
    Independent "independent",
}}

policy! { Scheduling {
    LooseRoundRobin "loose_round_robin",
    GreedyThenOldest "greedy_then_oldest",
    Oldest "oldest",
    /// Round-robin within a group of warps, and on to the next group when none of them is ready.
    TwoLevel "two_level",
}}

section! { Sm {
    /// SMs, or compute units.
    count: u32 [1..=1024],
    /// The shader clock, in which all cycles are counted.
    clock_mhz: u32 [MEGAHERTZ] = "MHz",
    /// Threads in a warp: 32 or 64.
    warp_width: u32 [32..=64] = "lanes",
    /// How the paths of a divergent warp take turns.
    divergence: Divergence,
    /// Resident warps.
    warps: u32 [1..=64],
    /// Resident blocks.
    blocks: u32 [1..=64],
    /// Warp schedulers; each owns every nth warp.
    schedulers: u32 [1..=8],
    /// How a scheduler picks among its ready warps.
    scheduling: Scheduling,
    /// The size of a group under two-level scheduling.
    group_warps: u32 [1..=64] = "warps",
    /// From one turn of a scheduler to its next.
    issue_interval: u32 [1..=1000] = "cycles",
    /// Whether a turn may issue two independent instructions of one warp.
    dual_issue: bool,
    /// The least time from one turn of a warp to its next.
    warp_interval: u32 [1..=1000] = "cycles",
    /// Loads from beyond the SM that the scoreboard can track for one warp.
    scoreboard_entries: u32 [1..=1024],
    /// Added to the wait for a predicate that guards an instruction, as a branch's does.
    guard_latency: u32 [CYCLES] = "cycles",
    /// From a taken branch to the warp's next instruction.
    taken_branch_latency: u32 [CYCLES] = "cycles",
    /// From a branch that no lane takes to the warp's next instruction.
    untaken_branch_latency: u32 [CYCLES] = "cycles",
    /// Added where a branch splits the warp.
    divergence_latency: u32 [CYCLES] = "cycles",
    /// From the last arrival at a barrier to the warps' next instructions.
    barrier_latency: u32 [SOME_CYCLES] = "cycles",
    /// A fence within the block.
    block_fence_latency: u32 [CYCLES] = "cycles",
    /// A wider fence, once the warp's accesses are answered.
    device_fence_latency: u32 [CYCLES] = "cycles",
    /// From a warp's last instruction to its end.
    exit_latency: u32 [CYCLES] = "cycles",
}}

policy! { Allocation {
    PerWarp "per_warp",
    PerBlock "per_block",
}}

section! { Registers {
    /// The register file of an SM.
    per_sm: u32 [64..=16 * MIB] = "registers",
    /// The most that a thread may have.
    per_thread: u32 [16..=1024] = "registers",
    /// Whether each warp's share is rounded up, or the block's.
    allocation: Allocation,
    /// What a share is rounded up to.
    unit: u32 [1..=65_536] = "registers",
    /// Warps get registers in groups of so many.
    warp_granularity: u32 [1..=64] = "warps",
}}

section! { Limits {
    /// The largest block.
    threads_per_block: u32 [1..=4096] = "threads",
    /// The largest block in x, y and z.
    block: [u32; 3] [1..=4096] = "threads",
    /// The largest grid in x, y and z.
    grid: [u32; 3] [1..=u32::MAX] = "blocks",
    /// Static and dynamic shared memory of a block.
    shared_bytes_per_block: u32 [0..=16 * MIB] = "bytes",
    /// A kernel's parameters.
    parameter_bytes: u32 [0..=MIB] = "bytes",
}}

section! { Launch {
    /// From the start of a launch to its first block's dispatch.
    overhead_ns: u32 [0..=1_000_000] = "ns",
    /// From a free place on an SM to the start of the next block there.
    block_latency: u32 [SOME_CYCLES] = "cycles",
    /// From one block to the next, over the whole GPU.
    block_interval: f64 [PART_CYCLES] = "cycles",
    /// From one new warp to the next, on one SM.
    warp_interval: f64 [PART_CYCLES] = "cycles",
}}

section! {
    /// What the assembler needs to know beyond costs and limits.
    Compiler {
        /// Whether a float multiply and the add that uses it issue as one instruction.
        fuses_multiply_add: bool,
        /// Whether an integer atomic whose lanes all name one address is done once for the whole warp.
        combines_atomics: bool,
        /// Whether an instruction can take a parameter or a constant straight from its bank.
        constant_operands: bool,
        /// Registers that every thread has besides those in its code, such as a stack pointer.
        reserved_registers: u32 [0..=8],
        /// The registers that scheduling may use, unless the code as written needs more.
        register_target: u32 [1..=256],
        /// The most issue slots that a branch may skip and still be replaced by guards.
        predicated_slots: u32 [0..=256],
        /// How many times a small counted loop is unrolled when no `--unroll` names it.
        unroll: u32 [1..=64],
        /// The most issue slots in the body of such a loop.
        unrolled_slots: u32 [0..=4096],
        /// The widest load into which neighbouring loads from shared memory are merged.
        shared_vector_bytes: u32 [4..=16] = "bytes",
        /// Instructions with which every kernel starts, such as setting its stack pointer.
        setup_slots: u32 [0..=64],
        /// Further ones in a kernel that uses global memory.
        global_setup_slots: u32 [0..=64],
        /// Further ones in a kernel that uses shared memory.
        shared_setup_slots: u32 [0..=64],
    }
}

policy! {
    /// The execution units of an SM. Recipes say which instructions use which.
    Pipeline {
        Alu "alu",
        Fma "fma",
        Imad "imad",
        Fp64 "fp64",
        Sfu "sfu",
        Tensor "tensor",
        Scalar "scalar",
        Branch "branch",
        Adu "adu",
        Lsu "lsu",
    }
}

section! { PipelineSpec {
    /// Threads served each cycle, over the whole SM; 0 if the GPU has no such pipeline.
    lanes: f64 [0.0..=4096.0] = "lanes",
    /// Whether the lanes are divided among the schedulers, or shared by them.
    private: bool,
    /// From issue to a dependent instruction's issue.
    latency: u32 [SOME_CYCLES] = "cycles",
    /// Work that may queue in front of it.
    backlog: u32 [CYCLES] = "cycles",
    /// Whether waits count as short_scoreboard and mio_throttle, not as wait and math_pipe_throttle.
    decoupled: bool,
}}

policy! { BankRule {
    /// By half-warps; a pass serves one broadcast word, and one lane in each other bank.
    SingleBroadcast "single_broadcast",
    /// Only different words of one bank conflict; 128-bit accesses take a pass more.
    Multicast "multicast",
    /// As multicast, and neighbouring lanes that read the same wide value share its place in a pass.
    MergingMulticast "merging_multicast",
}}

section! { Shared {
    /// Shared memory of an SM.
    bytes: u32 [0..=16 * MIB] = "bytes",
    /// The smaller sizes that it can take, leaving the rest to the L1.
    carve_outs: Vec<u32> [0..=16 * MIB] = "bytes",
    /// What a block's share is rounded up to.
    unit: u32 [1..=65_536] = "bytes",
    /// Taken by the system from each block's share.
    reserved_bytes: u32 [0..=65_536] = "bytes",
    /// Whether the kernel's parameters take shared memory.
    holds_parameters: bool,
    /// Banks, each a 32-bit word wide.
    banks: u32 [1..=64],
    /// What conflicts.
    rule: BankRule,
    /// One pass through the banks.
    pass_cycles: f64 [PART_CYCLES] = "cycles",
    /// From the issue of a load without conflicts to its use.
    latency: u32 [SOME_CYCLES] = "cycles",
    /// Added to that by each further pass.
    conflict_latency: u32 [CYCLES] = "cycles",
    /// Whether the banks do integer atomics themselves, at a pass for each round.
    integer_atomics: bool,
    /// Each round of any other atomic, in which one lane for each address goes ahead.
    atomic_cycles: f64 [PART_CYCLES] = "cycles",
}}

policy! { Coalescing {
    /// By half-warps: lane k on word k of an aligned segment, or else a transaction for each lane.
    InOrder "in_order",
    /// By half-warps: a transaction for each segment, halved while only one half is used.
    Segments "segments",
    /// A transaction for each line, separately for each 128 bytes' worth of lanes.
    SplitLines "split_lines",
    /// A transaction for each line that the warp touches.
    Lines "lines",
}}

section! { Memory {
    /// The width of an address: 32 or 64.
    address_bits: u32 [32..=64] = "bits",
    /// How a warp's accesses become transactions.
    coalescing: Coalescing,
    /// The largest transaction, and a line of the L1 and the L2.
    line_bytes: u32 [64..=256] = "bytes",
    /// Load/store time taken by each transaction.
    transaction_cycles: f64 [PART_CYCLES] = "cycles",
    /// Scheduler time taken by each further transaction or pass of one instruction.
    replay_cycles: u32 [0..=1000] = "cycles",
    /// Memory partitions, each with a slice of the L2 and a DRAM channel.
    partitions: u32 [1..=512],
    /// Consecutive bytes that go to one partition.
    interleave_bytes: u32 [64..=MIB] = "bytes",
    /// Whether higher address bits stir the choice of partition.
    hashed: bool,
}}

policy! { Replacement {
    LeastRecentlyUsed "lru",
    FirstInFirstOut "fifo",
    Random "random",
}}

policy! { WritePolicy {
    /// The write goes on, and the line is dropped.
    Evict "evict",
    /// The write goes on, and the cache keeps a copy.
    Through "through",
    /// The write stays until its line is evicted.
    Back "back",
}}

section! { CacheSpec {
    /// Capacity; 0 for no cache.
    bytes: u32 [0..=512 * MIB] = "bytes",
    /// Lines in a set.
    ways: u32 [1..=256],
    /// Which line of a set makes room.
    replacement: Replacement,
    /// Whether higher address bits stir the choice of set.
    hashed: bool,
}}

section! { L1 {
    /// From the issue of a load that hits to its use; every other load pays it too.
    latency: u32 [SOME_CYCLES] = "cycles",
    /// The aligned piece that a miss fetches.
    fill_bytes: u32 [32..=256] = "bytes",
    /// Data read or written each cycle.
    bytes_per_cycle: f64 [WIDTH] = "bytes/cycle",
    /// Whether the data lies in the shared memory's banks, so that an access takes as many passes as it would there.
    banked: bool,
    /// Whether plain global loads are cached, or only local and non-coherent ones.
    caches_global_loads: bool,
    /// What a global store does.
    global_writes: WritePolicy,
    /// What a local store does.
    local_writes: WritePolicy,
    /// Reads that an SM may have in flight, with or without a cache.
    mshrs: u32 [1..=16_384],
} with { cache: CacheSpec, }}

section! { FetchCache {
    /// A line.
    line_bytes: u32 [16..=4096] = "bytes",
    /// From a request that hits here to its answer.
    latency: u32 [CYCLES] = "cycles",
} with { cache: CacheSpec, }}

section! {
    /// The read-only path: an instruction and a constant cache, then a second level in each SM and a third for the chip.
    Fetch {
        /// One instruction.
        instruction_bytes: u32 [1..=16] = "bytes",
        /// Instruction lines requested ahead of the one in use.
        prefetch_lines: u32 [0..=16] = "lines",
        /// Whether a launch puts its code and its parameters in the third level before it starts.
        preloads: bool,
        /// From a request that misses every level to its answer.
        miss_latency: u32 [CYCLES] = "cycles",
    } with { instructions: FetchCache, constants: FetchCache, l2: FetchCache, l3: FetchCache, }
}

section! { TlbLevel {
    /// Entries; 0 for no such level.
    entries: u32 [0..=65_536],
    /// Entries in a set.
    ways: u32 [1..=256],
    /// What an entry covers.
    page_bytes: u32 [4096..=1024 * MIB] = "bytes",
    /// Added by a miss.
    miss_latency: u32 [CYCLES] = "cycles",
}}

/// Address translation on the way out of an SM: a level in each SM, and one for the chip.
#[derive(Clone, Debug)]
pub struct Tlb {
    pub l1: TlbLevel,
    pub l2: TlbLevel,
}

impl Tlb {
    fn read(prefix: &str, reader: &mut Reader) -> Self {
        let [l1, l2] = ["l1", "l2"].map(|level| TlbLevel::read(&format!("{prefix}.{level}"), reader));
        Self { l1, l2 }
    }
}

section! { Interconnect {
    /// One way between an SM and a memory partition.
    latency: u32 [CYCLES] = "cycles",
    /// What a request takes beyond its data.
    header_bytes: u32 [0..=256] = "bytes",
    /// An SM's port for requests.
    sm_request_width: f64 [WIDTH] = "bytes/cycle",
    /// An SM's port for replies.
    sm_reply_width: f64 [WIDTH] = "bytes/cycle",
    /// A partition's port for requests.
    partition_request_width: f64 [WIDTH] = "bytes/cycle",
    /// A partition's port for replies.
    partition_reply_width: f64 [WIDTH] = "bytes/cycle",
    /// Writes that an SM may have in flight.
    write_credits: u32 [1..=16_384],
}}

policy! { Sharing {
    /// Each address has one place, in its partition.
    Shared "shared",
    /// Two halves, each near half of the SMs; a half keeps copies of what its SMs read from the other.
    Split "split",
    /// Each SM has an equal part to itself, which keeps what it reads.
    Private "private",
}}

section! { L2 {
    /// Which SMs use which part of it.
    sharing: Sharing,
    /// Through a partition, with or without a cache.
    latency: u32 [CYCLES] = "cycles",
    /// One way from an SM's near or private part to the address's own partition.
    far_latency: u32 [CYCLES] = "cycles",
    /// The aligned piece that a miss fetches.
    fill_bytes: u32 [32..=256] = "bytes",
    /// Data read or written each cycle by one slice.
    bytes_per_cycle: f64 [WIDTH] = "bytes/cycle",
    /// The least time that a slice spends on a request.
    request_cycles: f64 [PART_CYCLES] = "cycles",
    /// Added to the time for its data by each store.
    write_cycles: f64 [PART_CYCLES] = "cycles",
    /// Each sector of an atomic, and each further lane on one address.
    atomic_cycles: f64 [PART_CYCLES] = "cycles",
    /// What a store does.
    writes: WritePolicy,
    /// Misses that a slice may have in flight.
    mshrs: u32 [1..=16_384],
} with { cache: CacheSpec, }}

section! { Dram {
    /// The standard's name, for showing; its behaviour is in the keys below.
    standard: String,
    /// The command clock, tCK.
    clock_mhz: u32 [MEGAHERTZ] = "MHz",
    /// A channel's data bus.
    bus_bits: u32 [8..=1024] = "bits",
    /// Bits on each pin in one clock.
    transfers_per_clock: u32 [1..=16],
    /// Transfers for each read or write command.
    burst_length: u32 [1..=64],
    /// Banks in a channel.
    banks: u32 [1..=64],
    /// Groups that they form.
    bank_groups: u32 [1..=16],
    /// A row of one bank.
    row_bytes: u32 [256..=MIB] = "bytes",
    /// Consecutive bytes of a channel that go to one bank group.
    group_interleave_bytes: u32 [64..=MIB] = "bytes",
    /// Whether the row's number stirs the choice of bank.
    hashed: bool,
    /// Requests among which the controller picks, row hits first.
    queue: u32 [1..=1024],
    /// Through the controller and the pins, beyond the DRAM's own timing.
    latency: u32 [CYCLES] = "cycles",
} with { timing: DramTiming, }}

section! { DramTiming {
    /// The clock for which this table holds. At another, the times stay and are rounded up, but for tCCD.
    clock_mhz: u32 [MEGAHERTZ] = "MHz",
    /// Read to its data.
    cl: u32 [CLOCKS] = "tCK",
    /// Write to its data.
    wl: u32 [CLOCKS] = "tCK",
    /// Activate to read.
    rcd_read: u32 [CLOCKS] = "tCK",
    /// Activate to write.
    rcd_write: u32 [CLOCKS] = "tCK",
    /// Precharge to activate.
    rp: u32 [CLOCKS] = "tCK",
    /// Activate to precharge.
    ras: u32 [CLOCKS] = "tCK",
    /// Activate to activate in one bank.
    rc: u32 [CLOCKS] = "tCK",
    /// Activate to activate in a channel.
    rrd: u32 [CLOCKS] = "tCK",
    /// Activate to activate in a bank group.
    rrd_group: u32 [CLOCKS] = "tCK",
    /// The window that holds at most four activates.
    faw: u32 [CLOCKS] = "tCK",
    /// Read to read, or write to write, in a channel.
    ccd: u32 [CLOCKS] = "tCK",
    /// The same in a bank group.
    ccd_group: u32 [CLOCKS] = "tCK",
    /// The end of write data to precharge.
    wr: u32 [CLOCKS] = "tCK",
    /// The end of write data to read.
    wtr: u32 [CLOCKS] = "tCK",
    /// Read to precharge.
    rtp: u32 [CLOCKS] = "tCK",
    /// The bus's rest between read data and write data.
    turnaround: u32 [0..=10_000] = "tCK",
    /// Refresh to refresh; 0 for none.
    refi: u32 [0..=10_000_000] = "tCK",
    /// Refresh to activate.
    rfc: u32 [CLOCKS] = "tCK",
}}
