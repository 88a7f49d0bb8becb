//! The keys of a DRAM channel: its geometry, its controller and its datasheet's timings.

use std::ops::RangeInclusive;

use super::{CYCLES, MEGAHERTZ, MIB};
use crate::gpu::reader::section;

const CLOCKS: RangeInclusive<u32> = 1..=10_000;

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
    /// Whether the channels take turns to refresh, or all do so together.
    staggers_refresh: bool,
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
