//! A datasheet's timing parameters as a table of delays between commands. One table serves GDDR3, GDDR5 and HBM.

use crate::gpu::DramSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Read,
    Write,
    Activate,
    Precharge,
    Refresh,
}

const COMMANDS: usize = 5;

/// Which later commands a constraint applies to: those for the same bank, for the same bank group, or all.
#[derive(Clone, Copy)]
pub enum ConstraintScope {
    Bank,
    BankGroup,
    Channel,
}

pub struct Constraints {
    /// By scope, earlier command and later command.
    delays: [[[u64; COMMANDS]; COMMANDS]; 3],
    /// tFAW: the window that holds at most four activates.
    pub faw: u64,
    /// tREFI, unless there is no refresh.
    pub refi: Option<u64>,
    /// From a read to the end of its burst.
    pub read_done: u64,
    pub write_done: u64,
}

impl Constraints {
    pub fn new(dram: &DramSpec) -> Self {
        use {Command::*, ConstraintScope::*};
        let t = &dram.timing;
        let scale = |clocks: u32| (u64::from(clocks) * u64::from(dram.clock_mhz)).div_ceil(t.clock_mhz.into());
        let burst = u64::from(dram.burst_clocks());
        let read_done = scale(t.cl) + burst;
        let write_done = scale(t.wl) + burst;
        let any = &[Read, Write, Activate, Precharge, Refresh];
        let table: &[(ConstraintScope, &[Command], &[Command], u64)] = &[
            (Bank, &[Activate], &[Read], scale(t.rcd_read)),
            (Bank, &[Activate], &[Write], scale(t.rcd_write)),
            (Bank, &[Activate], &[Precharge], scale(t.ras)),
            (Bank, &[Activate], &[Activate], scale(t.rc)),
            (Bank, &[Precharge], &[Activate], scale(t.rp)),
            (Bank, &[Read], &[Precharge], scale(t.rtp)),
            (Bank, &[Write], &[Precharge], write_done + scale(t.wr)),
            (BankGroup, &[Activate], &[Activate], scale(t.rrd_group)),
            (BankGroup, &[Read, Write], &[Read, Write], t.ccd_group.into()),
            (Channel, &[Activate], &[Activate], scale(t.rrd)),
            (Channel, &[Read, Write], &[Read, Write], burst.max(t.ccd.into())),
            (Channel, &[Read], &[Write], (read_done + scale(t.turnaround)).saturating_sub(scale(t.wl))),
            (Channel, &[Write], &[Read], write_done + scale(t.wtr)),
            (Channel, &[Precharge], &[Refresh], scale(t.rp)),
            (Channel, &[Refresh], &[Activate, Refresh], scale(t.rfc)),
            (Channel, any, any, 1),
        ];
        let mut delays = [[[0; COMMANDS]; COMMANDS]; 3];
        for &(scope, earlier_commands, later_commands, clocks) in table {
            for &earlier in earlier_commands {
                for &later in later_commands {
                    let delay = &mut delays[scope as usize][earlier as usize][later as usize];
                    *delay = clocks.max(*delay);
                }
            }
        }
        Self { delays, faw: scale(t.faw), refi: (t.refi > 0).then(|| scale(t.refi)), read_done, write_done }
    }

    /// The mean time from one activate to the next at the highest rate that tRRD, tFAW and tRC allow.
    pub fn activate_interval(&self, banks: usize) -> f64 {
        let activate = Command::Activate as usize;
        let rrd = self.delays[ConstraintScope::Channel as usize][activate][activate] as f64;
        let rc = self.delays[ConstraintScope::Bank as usize][activate][activate] as f64;
        rrd.max(self.faw as f64 / 4.0).max(rc / banks as f64)
    }
}

/// For one bank, bank group or channel: the first clock at which each command is legal.
#[derive(Clone, Copy, Default)]
pub struct Earliest([u64; COMMANDS]);

impl Earliest {
    pub fn of(&self, command: Command) -> u64 {
        self.0[command as usize]
    }

    pub fn delay(&mut self, command: Command, until: u64) {
        self.0[command as usize] = self.of(command).max(until);
    }

    /// Applies the constraints that follow from a command issued at `clock`.
    #[inline(always)]
    pub fn update(&mut self, constraints: &Constraints, scope: ConstraintScope, issued: Command, clock: u64) {
        for (earliest, delay) in self.0.iter_mut().zip(constraints.delays[scope as usize][issued as usize]) {
            *earliest = (clock + delay).max(*earliest);
        }
    }
}
