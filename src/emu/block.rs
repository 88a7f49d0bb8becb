//! The state of one resident block and its warps.

use super::{
    barrier::{BARRIERS, Barrier},
    divergence::Paths,
    execute::RecentSpreads,
    launch::Context,
    spin::Spin,
};
use crate::{
    isa::{
        Extent, Modifier, Pc,
        rows::{LANES, Row, Rows},
    },
    trace::LaneMask,
};

pub struct Warp {
    pub paths: Paths,
    /// The barrier that it waits at.
    pub barrier: Option<u8>,
    /// The `BAR` instructions that its lanes last arrived by.
    pub arrivals: Vec<(Pc, LaneMask)>,
    /// For each 32 lanes, a row for each word of the threads' stacks.
    pub stacks: [Vec<Row>; 2],
    pub executed: u64,
    pub spin: Spin,
}

impl Warp {
    pub fn can_run(&self) -> bool {
        self.paths.live != 0 && self.barrier.is_none()
    }
}

pub struct Block {
    pub index: u64,
    pub position: Extent,
    pub sm: u32,
    /// The rows that the warps share, then each warp's own.
    pub rows: Vec<Row>,
    /// Of this type for its alignment; [`super::Launch::shared_bytes`] of it are in use.
    pub shared: Vec<Row>,
    pub spreads: Box<RecentSpreads>,
    pub warps: Vec<Warp>,
    pub live_warps: u32,
    pub barriers: [Barrier; BARRIERS],
    pub printed: Vec<u8>,
    pub faulting_lane: Option<usize>,
    /// Since they were last collected.
    pub warp_instructions: u64,
}

impl Context<'_> {
    /// How many sets of 32 lanes a warp has.
    #[inline(always)]
    pub fn halves(&self) -> usize {
        self.machine.warp_width as usize / LANES
    }

    /// Where a warp's own rows start for its first 32 lanes, or its second.
    #[inline(always)]
    pub fn first_row(&self, warp: usize, half: usize) -> u32 {
        self.code.shared_rows.len() as u32 + (warp * self.halves() + half) as u32 * self.code.own_rows
    }
}

/// The part of a mask that belongs to the first 32 lanes, or the second.
#[inline(always)]
pub fn half_of(lanes: LaneMask, half: usize) -> u32 {
    (lanes >> (half * LANES)) as u32
}

impl Block {
    /// Room for a block, which [`Self::start`] fills.
    pub fn new(context: &Context) -> Self {
        let warps = context.launch.shape.warps_per_block(context.machine.warp_width) as usize;
        let mut rows = Vec::with_capacity(context.first_row(warps, 0) as usize);
        rows.extend(&context.code.shared_rows);
        let warp = |_| Warp {
            paths: Paths::new(0),
            barrier: None,
            arrivals: Vec::new(),
            stacks: Default::default(),
            executed: 0,
            spin: Spin::default(),
        };
        Self {
            index: 0,
            position: Extent([0; 3]),
            sm: 0,
            rows,
            shared: vec![Row::ZERO; (context.launch.shared_bytes() as usize).div_ceil(size_of::<Row>())],
            spreads: Box::default(),
            warps: (0..warps).map(warp).collect(),
            live_warps: 0,
            barriers: Default::default(),
            printed: Vec::new(),
            faulting_lane: None,
            warp_instructions: 0,
        }
    }

    /// Everything starts as zero, so that a kernel which reads what it never wrote still gives the same results each time.
    pub fn start(&mut self, context: &Context, index: u64, sm: u32) {
        let shape = context.launch.shape;
        (self.index, self.position, self.sm) = (index, shape.grid.position(index), sm);
        self.rows.resize(context.first_row(self.warps.len(), 0) as usize, Row::ZERO);
        bytemuck::fill_zeroes(&mut self.rows[context.code.shared_rows.len()..]);
        bytemuck::fill_zeroes(&mut self.shared);
        self.barriers = Default::default();
        self.live_warps = self.warps.len() as u32;
        let width = u64::from(context.machine.warp_width);
        for (number, warp) in (0..).zip(&mut self.warps) {
            let threads = width.min(shape.block.count() - number * width);
            warp.paths.restart(LaneMask::MAX >> (64 - threads));
            warp.stacks.iter_mut().for_each(Vec::clear);
            (warp.executed, warp.spin) = (0, Spin::default());
        }
    }

    /// Whether every warp that is left spins to no effect, or waits at a barrier for one that does.
    pub fn is_stuck(&self) -> bool {
        let mut live = self.warps.iter().filter(|warp| warp.paths.live != 0);
        live.all(|warp| warp.spin.is_stuck() || warp.barrier.is_some() && !warp.spin.is_spinning())
    }

    /// If the barrier is full, lets its warps go on, each with the result of its reduction.
    #[inline(always)]
    pub fn open_if_full(&mut self, context: &Context, number: u8) {
        if self.barriers[usize::from(number)].is_full(self.live_warps) {
            self.open(context, number);
        }
    }

    #[inline(never)]
    fn open(&mut self, context: &Context, number: u8) {
        let barrier = std::mem::take(&mut self.barriers[usize::from(number)]);
        for (index, warp) in self.warps.iter_mut().enumerate().filter(|(_, warp)| warp.barrier == Some(number)) {
            warp.barrier = None;
            for &(pc, lanes) in warp.arrivals.iter().filter(|_| barrier.voters > 0) {
                let result =
                    match context.launch.kernel.code[pc as usize].modifiers.which(&[Modifier::And, Modifier::Or]) {
                        Some(Modifier::And) => (barrier.ayes == barrier.voters).into(),
                        Some(_) => (barrier.ayes > 0).into(),
                        None => barrier.ayes,
                    };
                let slot = context.code.ops[pc as usize].slots.results[0];
                for half in 0..context.halves() {
                    let mut rows = Rows::new(&mut self.rows, context.first_row(index, half));
                    rows.set(slot, half_of(lanes, half), &Row::splat(result));
                }
            }
        }
    }
}
