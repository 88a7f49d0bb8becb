//! Runs a launch's blocks on all cores. A block that waits for another is set aside, as long as the GPU would have room.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    Controls, HostWrite, Launch, Machine, Memory,
    block::Block,
    execute::{Pause, Turn},
    launch::Context,
    whereabouts::{self, BARRIER_DEADLOCK, ENDLESS_SPIN},
};
use crate::{
    diagnostic::{Error, Result},
    trace::{Recorder, Steps},
};

/// Instructions that a warp runs before the next has its turn.
const QUOTA: u32 = 4096;

/// Rounds of its warps with polling in them, after which a block makes way for others.
const POLLING_ROUNDS: u32 = 64;

/// Instructions that a worker runs between looks at the limits.
const UNREPORTED_INSTRUCTIONS: u64 = 1 << 16;

pub fn run(
    launch: &Launch,
    machine: &Machine,
    controls: &Controls,
    memory: &mut Memory,
    recorder: Option<&mut dyn Recorder>,
) -> Result<()> {
    let context = Context::new(launch, machine, controls, memory)?;
    let grid = Grid::new(&context);
    match recorder {
        // One thread makes the same trace every time.
        Some(recorder) => grid.work(&mut Recording { recorder, steps: Steps::default() }),
        None => std::thread::scope(|scope| {
            for _ in 1..(controls.jobs as u64).min(launch.shape.grid.count()).min(machine.resident_blocks) {
                // A host that has no more threads to give runs the launch on fewer.
                std::thread::Builder::new().spawn_scoped(scope, || grid.work(&mut Unwatched)).ok();
            }
            grid.work(&mut Unwatched);
        }),
    }
    grid.finish()
}

/// Gives warps their turns, and may look on.
pub(super) trait Watcher {
    fn run_warp(&mut self, context: &Context, block: &mut Block, warp: usize) -> Result<Pause>;

    fn end_block(&mut self, _block: &Block) -> Result<()> {
        Ok(())
    }
}

struct Unwatched;

impl Watcher for Unwatched {
    #[inline(always)]
    fn run_warp(&mut self, context: &Context, block: &mut Block, warp: usize) -> Result<Pause> {
        block
            .run_warp(context, warp, Turn { quota: QUOTA, now: None, steps: None })
            .map_err(|fault| fault.explain(context, block))
    }
}

struct Recording<'a> {
    recorder: &'a mut dyn Recorder,
    steps: Steps,
}

impl Watcher for Recording<'_> {
    fn run_warp(&mut self, context: &Context, block: &mut Block, warp: usize) -> Result<Pause> {
        self.steps.clear();
        let turn = Turn { quota: QUOTA, now: None, steps: Some(&mut self.steps) };
        let pause = block.run_warp(context, warp, turn).map_err(|fault| fault.explain(context, block))?;
        self.recorder.record(block.index, warp as u32, &self.steps)?;
        Ok(pause)
    }

    fn end_block(&mut self, block: &Block) -> Result<()> {
        self.recorder.end_block(block.index)
    }
}

/// How a block's turn ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Finished,
    /// It did something, and is polling or has to stop.
    Some,
    /// All that it did was spin.
    None,
}

pub(super) struct Grid<'a> {
    context: &'a Context<'a>,
    next_block: AtomicU64,
    /// Whether a worker that finishes a block must look at the state, rather than start the next.
    needs_attention: AtomicBool,
    warp_instructions: AtomicU64,
    state: Mutex<State<'a>>,
    changed: Condvar,
}

#[derive(Default)]
struct State<'a> {
    running: u64,
    /// Each with the epoch in which it was last found stuck.
    waiting: VecDeque<(Block, Option<u64>)>,
    /// Counts the turns in which something happened.
    epoch: u64,
    /// Turns since a block last ended.
    polling_turns: u64,
    pending_writes: Vec<&'a HostWrite>,
    /// That of the lowest block.
    fault: Option<(u64, Error)>,
    stop: Option<String>,
    printed: BTreeMap<u64, Vec<u8>>,
}

impl<'a> Grid<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            next_block: AtomicU64::new(0),
            needs_attention: AtomicBool::new(false),
            warp_instructions: AtomicU64::new(0),
            state: Mutex::new(State { pending_writes: context.pending_writes(), ..State::default() }),
            changed: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn work(&self, watcher: &mut impl Watcher) {
        let mut spare = None;
        while let Some((mut block, epoch)) = self.next_turn(&mut spare) {
            let mut progress = self.run_block(&mut block, watcher);
            while matches!(progress, Ok(Progress::Finished))
                && block.printed.is_empty()
                && !self.needs_attention.load(Relaxed)
            {
                let Some(index) = self.claim() else { break };
                self.start(&mut block, index);
                progress = self.run_block(&mut block, watcher);
            }
            self.report(&mut block);
            spare = self.end_turn(block, epoch, progress);
        }
    }

    fn claim(&self) -> Option<u64> {
        Some(self.next_block.fetch_add(1, Relaxed)).filter(|&index| index < self.context.launch.shape.grid.count())
    }

    fn start(&self, block: &mut Block, index: u64) {
        block.start(self.context, index, (index % u64::from(self.context.machine.sm_count)) as u32);
    }

    /// A new block if there is room for one, or else one that may be able to go on.
    fn next_turn(&self, spare: &mut Option<Block>) -> Option<(Block, u64)> {
        let mut state = self.lock();
        while state.stop.is_none() {
            let resident = state.running + state.waiting.len() as u64;
            let has_room = resident < self.context.machine.resident_blocks.max(1) && state.fault.is_none();
            let block = match has_room.then(|| self.claim()).flatten() {
                Some(index) => {
                    let mut block = spare.take().unwrap_or_else(|| Block::new(self.context));
                    self.start(&mut block, index);
                    Some(block)
                }
                None => state.take_waiting(),
            };
            if let Some(block) = block {
                state.running += 1;
                return Some((block, state.epoch));
            }
            if state.running > 0 {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            } else if state.waiting.is_empty() {
                break;
            } else if !state.let_host_write(self.context) {
                state.stop = Some(ENDLESS_SPIN.into());
            }
        }
        None
    }

    /// Gives back the block if its room is free.
    fn end_turn(&self, mut block: Block, epoch: u64, progress: Result<Progress>) -> Option<Block> {
        let mut state = self.lock();
        state.running -= 1;
        state.epoch += u64::from(!matches!(progress, Ok(Progress::None)));
        state.stop = state.stop.take().or_else(|| self.reason_to_stop());
        if !block.printed.is_empty() {
            state.printed.entry(block.index).or_default().append(&mut block.printed);
        }
        let mut spare = None;
        match progress {
            Ok(Progress::Finished) => (spare, state.polling_turns) = (Some(block), 0),
            Ok(progress) => {
                state.waiting.push_back((block, (progress == Progress::None).then_some(epoch)));
                state.polling_turns += 1;
                // A loop that reads a clock is never found stuck, so the host does not wait for that for ever.
                if state.polling_turns > u64::from(POLLING_ROUNDS) * state.waiting.len() as u64 {
                    state.let_host_write(self.context);
                }
            }
            Err(error) if state.fault.as_ref().is_none_or(|(lowest, _)| block.index < *lowest) => {
                state.fault = Some((block.index, error));
            }
            Err(_) => {}
        }
        if let Some(&(lowest, _)) = state.fault.as_ref() {
            state.waiting.retain(|(block, _)| block.index < lowest);
        }
        let is_ending = state.fault.is_some() || state.stop.is_some();
        self.needs_attention.store(is_ending || !state.waiting.is_empty(), Relaxed);
        self.changed.notify_all();
        spare
    }

    fn run_block(&self, block: &mut Block, watcher: &mut impl Watcher) -> Result<Progress> {
        let (mut polling_rounds, mut only_spun) = (0, true);
        block.warps.iter_mut().for_each(|warp| warp.spin.idle_trips = 0);
        while block.live_warps > 0 {
            let (mut ran, mut polled) = (false, false);
            for warp in 0..block.warps.len() {
                if block.warps[warp].can_run() {
                    only_spun &= block.warps[warp].spin.is_spinning();
                    polled |= watcher.run_warp(self.context, block, warp)? == Pause::Polling;
                    only_spun &= block.warps[warp].spin.is_spinning();
                    ran = true;
                }
            }
            if !ran {
                return Err(whereabouts::explain(self.context, [&*block], BARRIER_DEADLOCK));
            }
            if only_spun && block.is_stuck() {
                return Ok(Progress::None);
            }
            polling_rounds += u32::from(polled);
            let must_look = block.warp_instructions > self.unreported_limit() && {
                self.report(block);
                self.reason_to_stop().is_some() || self.needs_attention.load(Relaxed)
            };
            if block.live_warps > 0 && (must_look || polling_rounds >= POLLING_ROUNDS) {
                return Ok(Progress::Some);
            }
        }
        self.context.controls.blocks_done.fetch_add(1, Relaxed);
        watcher.end_block(block).map(|()| Progress::Finished)
    }

    fn unreported_limit(&self) -> u64 {
        self.context.controls.max_instructions.unwrap_or(u64::MAX).min(UNREPORTED_INSTRUCTIONS)
    }

    fn report(&self, block: &mut Block) {
        self.warp_instructions.fetch_add(std::mem::take(&mut block.warp_instructions), Relaxed);
        if self.reason_to_stop().is_some() {
            self.needs_attention.store(true, Relaxed);
        }
    }

    fn reason_to_stop(&self) -> Option<String> {
        self.context.controls.reason_to_stop(self.warp_instructions.load(Relaxed))
    }

    pub fn finish(self) -> Result<()> {
        let mut state = self.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        state.printed.values().for_each(|text| (self.context.controls.print)(text));
        if let Some((_, error)) = state.fault {
            return Err(error);
        }
        let is_unfinished =
            !state.waiting.is_empty() || self.next_block.into_inner() < self.context.launch.shape.grid.count();
        if let Some(headline) = state.stop.as_ref().filter(|_| is_unfinished) {
            return Err(whereabouts::explain(self.context, state.waiting.iter().map(|(block, _)| block), headline));
        }
        while state.let_host_write(self.context) {}
        Ok(())
    }
}

impl State<'_> {
    fn take_waiting(&mut self) -> Option<Block> {
        let hopeful = self.waiting.iter().position(|(_, stuck_in)| *stuck_in != Some(self.epoch))?;
        self.waiting.remove(hopeful).map(|(block, _)| block)
    }

    /// Lands the host's next write, and says whether there was one.
    fn let_host_write(&mut self, context: &Context) -> bool {
        let Some(write) = self.pending_writes.pop() else { return false };
        context.memory.apply(write);
        (self.epoch, self.polling_turns) = (self.epoch + 1, 0);
        true
    }
}
