//! A DRAM channel and its controller, which serves row hits first and otherwise the oldest request.
//!
//! All times are in the DRAM's own clock. The controller plans its next command and jumps to the clock of that.

mod rules;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use rules::{Command, Earliest, Rules, Scope};

use super::{NEVER, cache::deal};
use crate::{gpu::Dram, trace::lanes_of};

/// Bursts to or from one row.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub token: u32,
    /// Within the channel.
    pub address: u64,
    pub bursts: u32,
    pub is_write: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Done {
    pub job: Job,
    /// The end of its data.
    pub clock: u64,
    pub opened_row: bool,
}

/// A command on the bus.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub clock: u64,
    command: Command,
    bank: usize,
}

#[derive(Clone, Copy)]
struct Queued {
    job: Job,
    row: u64,
    age: u64,
    bursts_left: u32,
    opened_row: bool,
}

#[derive(Clone)]
struct Bank {
    group: usize,
    open_row: Option<u64>,
    earliest: Earliest,
    /// Oldest first.
    queue: Vec<Queued>,
    was_writing: bool,
    /// The place in `queue` of the job to work on.
    chosen: usize,
}

/// A bank's next command. Planning reads all busy banks' for each command, so they are kept small and together.
#[derive(Clone, Copy)]
struct Wish {
    command: Command,
    group: u8,
    /// As far as the bank itself goes.
    legal_from: u64,
    /// What breaks a tie, above the bank's number.
    rank: u64,
}

const BANK_BITS: u32 = 6;

impl Bank {
    /// Among row hits it keeps to one direction, since turning the bus around is slow.
    fn choose(&mut self, index: usize) -> Wish {
        let mut hits = self.queue.iter().enumerate().filter(|(_, queued)| Some(queued.row) == self.open_row);
        let onward = hits.clone().find(|(_, queued)| queued.job.is_write == self.was_writing);
        let command;
        (self.chosen, command) = match onward.or_else(|| hits.next()) {
            Some((index, hit)) => (index, if hit.job.is_write { Command::Write } else { Command::Read }),
            None if self.open_row.is_some() => (0, Command::Precharge),
            None => (0, Command::Activate),
        };
        let is_row_command = matches!(command, Command::Activate | Command::Precharge);
        let age = self.queue.get(self.chosen).map_or(0, |queued| queued.age);
        let rank = u64::from(is_row_command) << 63 | age << BANK_BITS | index as u64;
        Wish { command, group: self.group as u8, legal_from: self.earliest.of(command), rank }
    }
}

pub struct Channel {
    spec: Dram,
    rules: Rules,
    banks: Vec<Bank>,
    /// Of the busy banks.
    wishes: Vec<Wish>,
    groups: Vec<Earliest>,
    earliest: Earliest,
    /// A bit for each bank whose queue is not empty.
    busy_banks: u64,
    queued: u32,
    /// Jobs for which the queue has no room yet.
    overflow: VecDeque<Job>,
    last_arrival: u64,
    arrivals: u64,
    recent_activates: [u64; 4],
    refresh_due: u64,
    /// Work must be done between refreshes, or a slow enough table would starve it.
    may_refresh: bool,
    plan: Option<Planned>,
    bursts: u64,
    activates: u64,
}

impl Channel {
    pub fn new(spec: &Dram) -> Self {
        let rules = Rules::new(spec);
        let bank = |index| Bank {
            group: index % spec.bank_groups as usize,
            open_row: None,
            earliest: Earliest::default(),
            queue: Vec::new(),
            was_writing: false,
            chosen: 0,
        };
        Self {
            spec: spec.clone(),
            banks: (0..spec.banks as usize).map(bank).collect(),
            wishes: vec![bank(0).choose(0); spec.banks as usize],
            groups: vec![Earliest::default(); spec.bank_groups as usize],
            earliest: Earliest::default(),
            busy_banks: 0,
            queued: 0,
            overflow: VecDeque::new(),
            last_arrival: 0,
            arrivals: 0,
            recent_activates: [0; 4],
            refresh_due: rules.refresh_interval.unwrap_or(NEVER),
            may_refresh: true,
            plan: None,
            bursts: 0,
            activates: 0,
            rules,
        }
    }

    /// Moves every refresh earlier by so many `parts` of the interval.
    pub fn advance_refresh(&mut self, count: u32, parts: u32) {
        self.refresh_due -= self.rules.refresh_interval.unwrap_or(0) * u64::from(count) / u64::from(parts);
    }

    /// The next command, unless a job arrives before it.
    pub fn plan(&self) -> Option<Planned> {
        self.plan
    }

    /// Every command planned before `clock` must have been issued.
    pub fn push(&mut self, job: Job, clock: u64) {
        if self.queued == self.spec.queue {
            return self.overflow.push_back(job);
        }
        if self.queued == 0 {
            self.skip_idle_refreshes(clock);
        }
        self.last_arrival = clock;
        self.enqueue(job);
        self.replan();
    }

    /// Issues the planned command, and gives the job that it finishes.
    pub fn issue(&mut self) -> Option<Done> {
        let Planned { clock, command, bank: index } = self.plan?;
        let bank = &mut self.banks[index];
        bank.earliest.follow(&self.rules, Scope::Bank, command, clock);
        self.groups[bank.group].follow(&self.rules, Scope::Group, command, clock);
        self.earliest.follow(&self.rules, Scope::Channel, command, clock);
        let mut done = None;
        match command {
            Command::Read | Command::Write => done = self.transfer(index, clock),
            Command::Activate => self.activate(index, clock),
            Command::Precharge => bank.open_row = None,
            Command::Refresh => {
                self.refresh_due += self.rules.refresh_interval.unwrap_or(0);
                self.may_refresh = false;
            }
        }
        self.wishes[index] = self.banks[index].choose(index);
        self.replan();
        done
    }

    /// The clocks for which the data bus was busy, and those that the activates needed at their highest rate.
    pub fn busy_clocks(&self) -> [f64; 2] {
        // The first few wait for no earlier ones.
        let paced = self.activates.saturating_sub(self.banks.len().max(self.recent_activates.len()) as u64);
        let activating = paced as f64 * self.rules.activate_interval(self.banks.len());
        [(self.bursts * u64::from(self.spec.burst_clocks())) as f64, activating]
    }

    /// Pieces go to the bank groups in turn; a row's worth of a group's pieces go to one of its banks.
    fn locate(&self, address: u64) -> (usize, u64) {
        let spec = &self.spec;
        let piece_shift = spec.group_interleave_bytes.min(spec.row_bytes).ilog2();
        let (group, piece) = deal(address >> piece_shift, spec.bank_groups, spec.hashed);
        let (bank, row) =
            deal(piece >> (spec.row_bytes.ilog2() - piece_shift), spec.banks / spec.bank_groups, spec.hashed);
        (bank * spec.bank_groups as usize + group, row)
    }

    fn enqueue(&mut self, job: Job) {
        let (index, row) = self.locate(job.address);
        self.arrivals += 1;
        self.queued += 1;
        self.busy_banks |= 1 << index;
        let bank = &mut self.banks[index];
        bank.queue.push(Queued { job, row, age: self.arrivals, bursts_left: job.bursts, opened_row: false });
        self.wishes[index] = bank.choose(index);
    }

    /// Of the refreshes that fell due while there was nothing to do, only the last can still be in the way.
    fn skip_idle_refreshes(&mut self, clock: u64) {
        if let Some(interval) = self.rules.refresh_interval {
            self.refresh_due += clock.saturating_sub(self.refresh_due) / interval * interval;
        }
    }

    fn activate(&mut self, index: usize, clock: u64) {
        let bank = &mut self.banks[index];
        let queued = &mut bank.queue[bank.chosen];
        (bank.open_row, queued.opened_row) = (Some(queued.row), true);
        self.recent_activates[self.activates as usize % 4] = clock;
        self.activates += 1;
        if self.activates >= 4 {
            let fourth_last = self.recent_activates[self.activates as usize % 4];
            self.earliest.hold(Command::Activate, fourth_last + self.rules.four_activates);
        }
    }

    fn transfer(&mut self, index: usize, clock: u64) -> Option<Done> {
        let bank = &mut self.banks[index];
        let queued = &mut bank.queue[bank.chosen];
        queued.bursts_left -= 1;
        bank.was_writing = queued.job.is_write;
        self.bursts += 1;
        self.may_refresh = true;
        if queued.bursts_left > 0 {
            return None;
        }
        let Queued { job, opened_row, .. } = bank.queue.remove(bank.chosen);
        self.busy_banks &= !(u64::from(bank.queue.is_empty()) << index);
        self.queued -= 1;
        if let Some(waiting) = self.overflow.pop_front() {
            self.enqueue(waiting);
        }
        let end = if job.is_write { self.rules.write_end } else { self.rules.read_end };
        Some(Done { job, clock: clock + end, opened_row })
    }

    fn legal_from(&self, bank: &Bank, command: Command) -> u64 {
        bank.earliest.of(command).max(self.groups[bank.group].of(command)).max(self.earliest.of(command))
    }

    fn replan(&mut self) {
        let mut first = u128::MAX;
        for bank in lanes_of(self.busy_banks) {
            let Wish { command, group, legal_from, rank } = self.wishes[bank];
            let clock = legal_from.max(self.groups[usize::from(group)].of(command)).max(self.earliest.of(command));
            first = first.min(u128::from(clock.max(self.last_arrival)) << 64 | u128::from(rank));
        }
        self.plan = (self.busy_banks != 0).then(|| {
            let bank = first as usize % (1 << BANK_BITS);
            let planned = Planned { clock: (first >> 64) as u64, command: self.wishes[bank].command, bank };
            if planned.clock >= self.refresh_due && self.may_refresh { self.plan_refresh() } else { planned }
        });
    }

    /// Every row must be closed first.
    #[cold]
    fn plan_refresh(&self) -> Planned {
        let open = self.banks.iter().enumerate().filter(|(_, bank)| bank.open_row.is_some());
        let (clock, bank, command) = match open.map(|(at, bank)| (self.legal_from(bank, Command::Precharge), at)).min()
        {
            Some((clock, bank)) => (clock, bank, Command::Precharge),
            None => (self.earliest.of(Command::Refresh), 0, Command::Refresh),
        };
        Planned { clock: clock.max(self.refresh_due), command, bank }
    }
}
