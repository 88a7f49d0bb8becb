//! The block dispatcher: gives the grid's blocks, in order, to places on SMs as those come free.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    NEVER,
    port::{Port, Ticks},
};
use crate::gpu::Gpu;

/// A block on its way to an SM. Place `n` is the `n / sm.count`th of SM `n % sm.count`, so first blocks spread out.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    pub block: u64,
    pub place: u32,
    pub start: u64,
}

pub struct Dispatcher {
    /// By the cycle from which each is free.
    free_places: BinaryHeap<Reverse<(u64, u32)>>,
    blocks: u64,
    started: u64,
    ended: u64,
    last_end: u64,
    latency: u64,
    interval: Ticks,
    pub port: Port,
}

impl Dispatcher {
    pub fn new(gpu: &Gpu, blocks: u64, blocks_per_sm: u32, start: u64) -> Self {
        let places = blocks.min((gpu.sm.count * blocks_per_sm).into()) as u32;
        Self {
            free_places: (0..places).map(|place| Reverse((start, place))).collect(),
            blocks,
            started: 0,
            ended: 0,
            last_end: start,
            latency: gpu.launch.block_latency.into(),
            interval: Ticks::of(gpu.launch.block_interval),
            port: Port::default(),
        }
    }

    pub fn next_event(&self) -> u64 {
        self.free_places.peek().filter(|_| self.started < self.blocks).map_or(NEVER, |place| place.0.0)
    }

    /// The next block, if a place has come free before `end`.
    pub fn dispatch(&mut self, end: u64) -> Option<Dispatch> {
        let Reverse((free, place)) = (self.next_event() < end).then(|| self.free_places.pop())??;
        self.started += 1;
        Some(Dispatch { block: self.started - 1, place, start: self.port.reserve(free, self.interval) + self.latency })
    }

    pub fn block_ends(&mut self, place: u32, cycle: u64) {
        self.ended += 1;
        self.last_end = self.last_end.max(cycle);
        self.free_places.push(Reverse((cycle, place)));
    }

    /// The end of the last block, if all have ended.
    pub fn finished_at(&self) -> Option<u64> {
        (self.ended == self.blocks).then_some(self.last_end)
    }
}
