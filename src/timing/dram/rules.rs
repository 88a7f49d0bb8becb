//! A DRAM's timing as a table of delays between commands. One table serves GDDR3, GDDR5 and HBM.

use crate::gpu::Dram;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Read,
    Write,
    Activate,
    Precharge,
    Refresh,
}

pub const COMMANDS: usize = 5;

/// Which later commands a delay holds back: those for the same bank, for the same bank group, or all.
#[derive(Clone, Copy)]
pub enum Scope {
    Bank,
    Group,
    Channel,
}

/// Times in clocks of the DRAM.
pub struct Rules {
    /// By scope, earlier command and later command.
    delays: [[[u64; COMMANDS]; COMMANDS]; 3],
    /// The window that holds at most four activates.
    pub four_activates: u64,
    pub refresh_interval: Option<u64>,
    /// From a read or a write to the end of its data.
    pub read_end: u64,
    pub write_end: u64,
}

impl Rules {
    pub fn new(dram: &Dram) -> Self {
        use {Command::*, Scope::*};
        let t = &dram.timing;
        let scale = |clocks: u32| (u64::from(clocks) * u64::from(dram.clock_mhz)).div_ceil(t.clock_mhz.into());
        let burst = u64::from(dram.burst_clocks());
        let (read_end, write_end) = (scale(t.cl) + burst, scale(t.wl) + burst);
        let any = &[Read, Write, Activate, Precharge, Refresh];
        let table: &[(Scope, &[Command], &[Command], u64)] = &[
            (Bank, &[Activate], &[Read], scale(t.rcd_read)),
            (Bank, &[Activate], &[Write], scale(t.rcd_write)),
            (Bank, &[Activate], &[Precharge], scale(t.ras)),
            (Bank, &[Activate], &[Activate], scale(t.rc)),
            (Bank, &[Precharge], &[Activate], scale(t.rp)),
            (Bank, &[Read], &[Precharge], scale(t.rtp)),
            (Bank, &[Write], &[Precharge], write_end + scale(t.wr)),
            (Group, &[Activate], &[Activate], scale(t.rrd_group)),
            (Group, &[Read, Write], &[Read, Write], t.ccd_group.into()),
            (Channel, &[Activate], &[Activate], scale(t.rrd)),
            (Channel, &[Read, Write], &[Read, Write], burst.max(t.ccd.into())),
            (Channel, &[Read], &[Write], (read_end + scale(t.turnaround)).saturating_sub(scale(t.wl))),
            (Channel, &[Write], &[Read], write_end + scale(t.wtr)),
            (Channel, &[Precharge], &[Refresh], scale(t.rp)),
            (Channel, &[Refresh], &[Activate, Refresh], scale(t.rfc)),
            (Channel, any, any, 1),
        ];
        let mut delays = [[[0; COMMANDS]; COMMANDS]; 3];
        for &(scope, earlier, later, clocks) in table {
            for (&earlier, &later) in earlier.iter().flat_map(|earlier| later.iter().map(move |later| (earlier, later)))
            {
                let delay = &mut delays[scope as usize][earlier as usize][later as usize];
                *delay = clocks.max(*delay);
            }
        }
        let refresh_interval = (t.refi > 0).then(|| scale(t.refi));
        Self { delays, four_activates: scale(t.faw), refresh_interval, read_end, write_end }
    }

    /// The mean time from one activate to the next when nothing else holds them back.
    pub fn activate_interval(&self, banks: usize) -> f64 {
        let between =
            |scope: Scope| self.delays[scope as usize][Command::Activate as usize][Command::Activate as usize];
        let by_window = (self.four_activates as f64 / 4.0).max(between(Scope::Channel) as f64);
        by_window.max(between(Scope::Bank) as f64 / banks as f64)
    }
}

/// For one bank, group or channel: the first clock at which each command is legal.
#[derive(Clone, Copy, Default)]
pub struct Earliest([u64; COMMANDS]);

impl Earliest {
    pub fn of(&self, command: Command) -> u64 {
        self.0[command as usize]
    }

    pub fn hold(&mut self, command: Command, until: u64) {
        self.0[command as usize] = self.of(command).max(until);
    }

    pub fn follow(&mut self, rules: &Rules, scope: Scope, command: Command, clock: u64) {
        for (earliest, delay) in self.0.iter_mut().zip(rules.delays[scope as usize][command as usize]) {
            *earliest = (clock + delay).max(*earliest);
        }
    }
}
