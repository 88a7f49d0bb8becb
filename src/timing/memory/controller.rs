//! The crossing between the SMs' clock and a DRAM channel's.
//!
//! A job's result takes `dram.latency` to come back, so the channel may lag by that much and then catch up at once.

use super::{Calendar, Event};
use crate::{
    gpu::Gpu,
    timing::{
        NEVER,
        dram::{Channel, Job},
    },
};

pub struct Controller {
    channel: Channel,
    sm_mhz: u64,
    dram_mhz: u64,
    latency: u64,
    /// When its next `CatchUp` comes.
    alarm: u64,
    /// Jobs whose results are not back.
    pub in_flight: u32,
}

impl Controller {
    pub fn new(gpu: &Gpu, partition: u32) -> Self {
        let mut channel = Channel::new(&gpu.dram);
        if gpu.dram.staggers_refresh {
            channel.advance_refresh(partition, gpu.memory.partitions);
        }
        Self {
            channel,
            sm_mhz: gpu.sm.clock_mhz.into(),
            dram_mhz: gpu.dram.clock_mhz.into(),
            latency: u64::from(gpu.dram.latency.max(1)),
            alarm: NEVER,
            in_flight: 0,
        }
    }

    pub fn submit(&mut self, partition: u16, job: Job, now: u64, calendar: &mut Calendar<Event>) {
        let clock = self.catch_up(partition, now, calendar);
        self.in_flight += 1;
        self.channel.push(job, clock);
        if self.alarm == NEVER {
            self.set_alarm(partition, now, calendar);
        }
    }

    pub fn wake(&mut self, partition: u16, now: u64, calendar: &mut Calendar<Event>) {
        self.catch_up(partition, now, calendar);
        self.alarm = NEVER;
        if self.channel.plan().is_some() {
            self.set_alarm(partition, now, calendar);
        }
    }

    /// The data bus, and opening rows.
    pub fn busy_cycles(&self) -> [f64; 2] {
        self.channel.busy_clocks().map(|clocks| clocks * self.sm_mhz as f64 / self.dram_mhz as f64)
    }

    /// Whatever the channel does from now on has no result before then.
    fn set_alarm(&mut self, partition: u16, now: u64, calendar: &mut Calendar<Event>) {
        self.alarm = now + self.latency;
        calendar.schedule(self.alarm, Event::CatchUp { partition });
    }

    /// Issues every command before the first clock at or after `now`, and gives that clock.
    fn catch_up(&mut self, partition: u16, now: u64, calendar: &mut Calendar<Event>) -> u64 {
        let clock = (now * self.dram_mhz).div_ceil(self.sm_mhz);
        while self.channel.plan().is_some_and(|planned| planned.clock < clock) {
            if let Some(done) = self.channel.issue() {
                let event = Event::Transferred { partition, request: done.job.token, opened_row: done.opened_row };
                calendar.schedule((done.clock * self.sm_mhz).div_ceil(self.dram_mhz) + self.latency, event);
            }
        }
        clock
    }
}
