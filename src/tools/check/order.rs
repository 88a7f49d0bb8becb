//! Which accesses happen before which, by the PTX memory model.
//!
//! A clock ticks at each synchronising event. What a thread knows is, for some groups of threads, the time before which
//! their accesses are ordered before its own. A release adds what its thread knows to a *channel*, the history of its
//! address, and an acquire notes only the channel and the time, so neither costs more as the launch grows.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::trace::{LaneMask, lanes_of};

pub type Time = u32;

/// A thread, counted through the launch with each block padded to whole warps.
pub type Thread = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    /// A generic address, as seen by all blocks or by one.
    Address {
        address: u64,
        block: Option<u32>,
    },
    Barrier {
        number: u8,
        block: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Group {
    Thread(Thread),
    /// By their first threads.
    Warp(Thread),
    Block(Thread),
}

#[derive(Clone, Default)]
struct Knowledge {
    groups: FxHashMap<Group, Time>,
    channels: FxHashMap<Channel, Time>,
}

impl Knowledge {
    fn absorb(&mut self, other: &Self) {
        raise(&mut self.groups, &other.groups);
        raise(&mut self.channels, &other.channels);
    }
}

fn raise<K: Copy + Eq + std::hash::Hash>(times: &mut FxHashMap<K, Time>, others: &FxHashMap<K, Time>) {
    for (&key, &time) in others {
        let known = times.entry(key).or_default();
        *known = time.max(*known);
    }
}

/// What was released to a channel. Each list rises in both when it was released and the time that it tells of.
#[derive(Default)]
struct History {
    groups: FxHashMap<Group, Vec<(Time, Time)>>,
    channels: FxHashMap<Channel, Vec<(Time, Time)>>,
}

fn append<K: Copy + Eq + std::hash::Hash>(
    history: &mut FxHashMap<K, Vec<(Time, Time)>>,
    news: &FxHashMap<K, Time>,
    now: Time,
) {
    for (&key, &time) in news {
        let entries = history.entry(key).or_default();
        if entries.last().is_none_or(|&(_, known)| known < time) {
            entries.push((now, time));
        }
    }
}

fn as_of(entries: &[(Time, Time)], time: Time) -> Option<Time> {
    entries[..entries.partition_point(|&(released, _)| released <= time)].last().map(|&(_, known)| known)
}

#[derive(Default)]
struct ThreadState {
    known: Knowledge,
    /// What it knew at its last fence of any scope, and at its last that reaches other blocks.
    fenced: [Option<Knowledge>; 2],
    /// Channels that it has read from without acquiring, which a fence acquires.
    observed: FxHashMap<Channel, Time>,
}

#[derive(Default)]
struct WarpState {
    known: Knowledge,
    threads: FxHashMap<Thread, ThreadState>,
}

#[derive(Default)]
struct BlockState {
    known: Knowledge,
    warps: FxHashMap<Thread, WarpState>,
}

pub struct Order {
    pub now: Time,
    warp_width: u32,
    block_threads: u32,
    /// Only those that know something.
    blocks: FxHashMap<Thread, BlockState>,
    histories: FxHashMap<Channel, History>,
}

impl Order {
    pub fn new(warp_width: u32, block_threads: u32) -> Self {
        Self { now: 1, warp_width, block_threads, blocks: FxHashMap::default(), histories: FxHashMap::default() }
    }

    fn tick(&mut self) -> Time {
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub fn block_of(&self, thread: Thread) -> Thread {
        thread - thread % self.block_threads
    }

    fn warp_of(&self, thread: Thread) -> Thread {
        thread - thread % self.warp_width
    }

    fn warp(&mut self, thread: Thread) -> &mut WarpState {
        let (block, warp) = (self.block_of(thread), self.warp_of(thread));
        self.blocks.entry(block).or_default().warps.entry(warp).or_default()
    }

    fn thread(&mut self, thread: Thread) -> &mut ThreadState {
        self.warp(thread).threads.entry(thread).or_default()
    }

    /// What a thread knows as a member of its block, of its warp, and alone.
    fn layers(&self, thread: Thread) -> impl Iterator<Item = &Knowledge> {
        let block = self.blocks.get(&self.block_of(thread));
        let warp = block.and_then(|block| block.warps.get(&self.warp_of(thread)));
        let own = warp.and_then(|warp| warp.threads.get(&thread));
        [block.map(|state| &state.known), warp.map(|state| &state.known), own.map(|state| &state.known)]
            .into_iter()
            .flatten()
    }

    /// Whether what `earlier` did at `time` is ordered before what `thread` does now.
    pub fn precedes(&self, earlier: Thread, time: Time, thread: Thread) -> bool {
        let groups = [Group::Thread(earlier), Group::Warp(self.warp_of(earlier)), Group::Block(self.block_of(earlier))];
        let mut channels = Vec::new();
        for known in self.layers(thread) {
            if groups.iter().any(|group| known.groups.get(group).is_some_and(|&until| time < until)) {
                return true;
            }
            channels.extend(known.channels.iter().map(|(&channel, &acquired)| (channel, acquired)));
        }
        let mut visited = FxHashSet::default();
        while let Some((channel, acquired)) = channels.pop() {
            // Nothing acquired before the access can tell of it.
            let Some(history) =
                self.histories.get(&channel).filter(|_| acquired > time && visited.insert((channel, acquired)))
            else {
                continue;
            };
            if groups.iter().filter_map(|group| as_of(history.groups.get(group)?, acquired)).any(|until| time < until) {
                return true;
            }
            channels
                .extend(history.channels.iter().filter_map(|(&next, entries)| Some((next, as_of(entries, acquired)?))));
        }
        false
    }

    /// All that a thread knows, its own past included.
    fn snapshot(&mut self, thread: Thread) -> Knowledge {
        let mut all = Knowledge::default();
        all.groups.insert(Group::Thread(thread), self.tick());
        self.layers(thread).for_each(|known| all.absorb(known));
        all
    }

    fn publish(&mut self, channel: Channel, known: &Knowledge) {
        let now = self.tick();
        let history = self.histories.entry(channel).or_default();
        append(&mut history.groups, &known.groups, now);
        append(&mut history.channels, &known.channels, now);
        history.channels.remove(&channel);
    }

    /// The channels of an address that a thread reaches: its block's, then the launch's if the scope is that wide.
    fn channels(&self, address: u64, thread: Thread, is_wide: bool) -> impl Iterator<Item = Channel> + use<> {
        let blocks = [Some(self.block_of(thread)), None];
        blocks.into_iter().take(1 + usize::from(is_wide)).map(move |block| Channel::Address { address, block })
    }

    /// A strong write. Unless it `releases`, it passes on what its thread knew at an earlier fence.
    pub fn write(&mut self, thread: Thread, address: u64, is_wide: bool, releases: bool) {
        for (scope, channel) in self.channels(address, thread, is_wide).enumerate() {
            let known = if releases { Some(self.snapshot(thread)) } else { self.fenced(thread, scope) };
            known.inspect(|known| self.publish(channel, known));
        }
    }

    fn fenced(&self, thread: Thread, scope: usize) -> Option<Knowledge> {
        self.blocks.get(&self.block_of(thread))?.warps.get(&self.warp_of(thread))?.threads.get(&thread)?.fenced[scope]
            .clone()
    }

    /// A strong read. Unless it `acquires`, what it sees counts only after a later fence.
    pub fn read(&mut self, thread: Thread, address: u64, is_wide: bool, acquires: bool) {
        for channel in self.channels(address, thread, is_wide) {
            if self.histories.contains_key(&channel) {
                let now = self.now;
                let state = self.thread(thread);
                if acquires { &mut state.known.channels } else { &mut state.observed }.insert(channel, now);
            }
        }
    }

    pub fn fence(&mut self, thread: Thread, is_wide: bool) {
        let state = self.thread(thread);
        let in_scope =
            |channel: &Channel, _: &mut Time| is_wide || !matches!(channel, Channel::Address { block: None, .. });
        state.known.channels.extend(state.observed.extract_if(in_scope));
        let known = self.snapshot(thread);
        self.thread(thread).fenced[..1 + usize::from(is_wide)].fill(Some(known));
    }

    /// `bar.warp.sync` among some lanes of the warp that starts at `first`.
    pub fn meet(&mut self, first: Thread, lanes: LaneMask) {
        let mut all = Knowledge::default();
        lanes_of(lanes).for_each(|lane| all.absorb(&self.snapshot(first + lane as u32)));
        lanes_of(lanes).for_each(|lane| self.thread(first + lane as u32).known.absorb(&all));
    }

    /// The same among all its lanes.
    pub fn meet_warp(&mut self, first: Thread) {
        let now = self.tick();
        let warp = self.warp(first);
        warp.threads.values_mut().for_each(|thread| warp.known.absorb(&std::mem::take(&mut thread.known)));
        warp.known.groups.insert(Group::Warp(first), now);
    }

    /// A barrier for the whole block has opened. Gives the time before which all the block's accesses are ordered.
    pub fn meet_block(&mut self, first: Thread) -> Time {
        let now = self.tick();
        let block = self.blocks.entry(first).or_default();
        for warp in block.warps.values_mut() {
            block.known.absorb(&std::mem::take(&mut warp.known));
            warp.threads.values_mut().for_each(|thread| block.known.absorb(&std::mem::take(&mut thread.known)));
        }
        block.known.groups.insert(Group::Block(first), now);
        now
    }

    /// A warp arrives at a barrier for part of the block.
    pub fn arrive(&mut self, first: Thread, number: u8) {
        self.meet_warp(first);
        let known = self.snapshot(first);
        self.publish(Channel::Barrier { number, block: self.block_of(first) }, &known);
    }

    pub fn pass(&mut self, first: Thread, number: u8) {
        let (channel, now) = (Channel::Barrier { number, block: self.block_of(first) }, self.now);
        self.warp(first).known.channels.insert(channel, now);
    }

    pub fn end_block(&mut self, first: Thread) {
        self.blocks.remove(&first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAG: u64 = 0x100;

    /// Blocks of two warps, in which thread 0 has made an access.
    fn after_access() -> (Order, Time) {
        let order = Order::new(32, 64);
        let time = order.now;
        (order, time)
    }

    #[test]
    fn a_relaxed_flag_orders_only_between_two_fences() {
        let (mut order, time) = after_access();
        order.fence(0, true);
        order.write(0, FLAG, true, false);
        order.read(64, FLAG, true, false);
        assert!(!order.precedes(0, time, 64));
        order.fence(64, true);
        assert!(order.precedes(0, time, 64));
        assert!(!order.precedes(0, order.now, 64) && !order.precedes(1, time, 64) && !order.precedes(0, time, 65));
    }

    #[test]
    fn a_release_to_the_block_does_not_reach_another() {
        let (mut order, time) = after_access();
        order.write(0, FLAG, false, true);
        [33, 64].into_iter().for_each(|thread| order.read(thread, FLAG, true, true));
        assert!(order.precedes(0, time, 33) && !order.precedes(0, time, 64));
    }

    #[test]
    fn order_passes_through_barriers_and_flags() {
        let (mut order, time) = after_access();
        order.meet_block(0);
        order.write(40, FLAG, true, true);
        order.read(64, FLAG, true, true);
        order.meet(64, 0b11);
        order.write(65, FLAG + 4, true, true);
        order.read(128, FLAG + 4, true, true);
        assert!(order.precedes(0, time, 128) && !order.precedes(0, time, 66));
    }
}
