//! The checks of loads, stores and atomics.

use super::{Taken, Watch};
use crate::{
    isa::{Effect, Modifier, Opcode, Value, address::Space},
    tools::check::{
        races::{IN_FLIGHT, Judge},
        shadow::{Access, Cell},
        unwritten::{HeapWords, Taint, WrittenBytes},
    },
    trace::{Detail, LaneMask, Pattern, lanes_of},
};

/// The lanes in a row of a block that is as narrow as is common.
const RUN: usize = 16;

/// What a memory instruction does to the words that it touches.
#[derive(Clone, Copy)]
enum Touch {
    Read,
    /// With the lanes whose value is unwritten.
    Write(LaneMask),
    /// Changes what is there, so what was unwritten stays so.
    Update,
    /// Writes a value that the checks do not know.
    Replace,
    StartCopy,
}

impl Watch<'_> {
    pub(super) fn check_memory(&mut self, taken: &Taken) {
        let (instruction, lanes) = (taken.instruction, taken.step.enabled);
        self.check_address(taken);
        self.warp(taken.id).worked |= lanes;
        let space = instruction.space().unwrap_or(Space::Global);
        let bytes = instruction.ty().bytes();
        let accesses = || taken.steps.accesses(taken.step);
        let is_strong = instruction.is_ordered();
        match (instruction.opcode, instruction.opcode.effect()) {
            (Opcode::Ldc, _) => self.set_results(taken, lanes, Taint::default()),
            (Opcode::Mbar, _) => self.order_by_barrier_object(taken),
            (Opcode::Ldgsts, _) => self.start_copies(taken),
            (Opcode::Ldsm | Opcode::Stsm, effect) => {
                let touch = if effect == Effect::Load { Touch::Read } else { Touch::Replace };
                (0..4).for_each(|word| _ = self.touch(taken, accesses(), space, word, 4, touch));
                self.set_results(taken, taken.step.active, Taint::default());
            }
            (_, Effect::Store) => {
                for word in 0..bytes.div_ceil(4) {
                    let row = self.flows[taken.step.pc as usize].sources[1].clone().nth(word as usize);
                    let taint = self.warp(taken.id).registers.read(taken.step.pc, row, lanes);
                    let lost = self.touch(taken, accesses(), space, word, bytes.min(4), Touch::Write(taint.lanes));
                    self.report_unwritten(taken, taint.within(lost), "is stored");
                }
            }
            (_, effect) => {
                if effect == Effect::Atomic {
                    self.report_unwritten(
                        taken,
                        self.source(taken, 1, lanes).or(self.source(taken, 2, lanes)),
                        "is stored",
                    );
                }
                if is_strong {
                    self.order_reads(taken);
                }
                let touch = match effect {
                    Effect::Load => Touch::Read,
                    _ if instruction.has(Modifier::Exch) => Touch::Replace,
                    _ => Touch::Update,
                };
                for word in 0..bytes.div_ceil(4) {
                    let quickly = (effect == Effect::Load && bytes >= 4).then(|| self.read_runs(taken, space, word));
                    let unwritten = quickly
                        .flatten()
                        .unwrap_or_else(|| self.touch(taken, accesses(), space, word, bytes.min(4), touch));
                    if let Some(&row) = self.flows[taken.step.pc as usize].writes.get(word as usize) {
                        self.warp(taken.id).registers.write(
                            row,
                            lanes,
                            Taint { lanes: unwritten, origin: Some(taken.step.pc), is_masked: false },
                        );
                    }
                }
            }
        }
        if is_strong && matches!(instruction.opcode.effect(), Effect::Store | Effect::Atomic) {
            self.order_writes(taken);
        }
    }

    /// Does what [`Self::touch`] would, for the commonest loads: each 16 lanes read consecutive words, or the same one.
    fn read_runs(&mut self, taken: &Taken, space: Space, word: u32) -> Option<LaneMask> {
        let Detail::Pattern(pattern @ Pattern { stride: 0 | 4, row_shift: 4.., .. }) = taken.step.detail else {
            return None;
        };
        let block = &mut self.blocks[taken.id.slot];
        let (shadow, written) = match space {
            _ if taken.step.enabled != LaneMask::from(u32::MAX) => return None,
            Space::Global if self.unwritten_heap.is_empty() => (&mut self.global, None),
            Space::Shared if self.reserved_shared.is_empty() => (&mut block.shadow, Some(&block.written)),
            _ => return None,
        };
        let step = pattern.stride as usize / 4;
        let (words, readers) = if step == 0 { (1, 2) } else { (RUN, RUN) };
        let starts = [0, RUN].map(|first| (first, pattern.address(first) + u64::from(4 * word)));
        starts.iter().try_for_each(|&(_, start)| shadow.run(start, words).map(drop))?;
        let (order, findings) = (&self.order, &mut *self.findings);
        let mut judge =
            Judge { view: taken.view, order, findings, block: block.threads.clone(), synchronised: block.synchronised };
        let mut unwritten = 0;
        for (first, start) in starts {
            let cells = shadow.run(start, words)?;
            for reader in 0..readers {
                let (lane, address) = (first + reader, start + (4 * step * reader) as u64);
                let access = Access { time: order.now, thread: taken.first_thread + lane as u32, pc: taken.step.pc };
                judge.read_cell(&mut cells[step * reader], space, address, access);
                if written.is_some_and(|written| !written.any(address, 4)) {
                    unwritten |= if step == 0 { ((1 << RUN) - 1) << first } else { 1 << lane };
                }
            }
        }
        Some(unwritten)
    }

    /// Touches one word of each lane's access. Gives the lanes that read something unwritten, or that store something
    /// unwritten where it cannot be followed.
    #[inline(always)]
    fn touch(
        &mut self,
        taken: &Taken,
        accesses: impl Iterator<Item = (usize, u64)>,
        space: Space,
        word: u32,
        bytes: u32,
        touch: Touch,
    ) -> LaneMask {
        let block = &mut self.blocks[taken.id.slot];
        let (order, findings) = (&self.order, &mut *self.findings);
        let mut judge =
            Judge { view: taken.view, order, findings, block: block.threads.clone(), synchronised: block.synchronised };
        let time = if matches!(touch, Touch::StartCopy) { IN_FLIGHT } else { order.now };
        let (mut flagged, mut last_read, mut repeats) = (0, (u64::MAX, false), 0);
        for (lane, address) in accesses {
            let (space, address) = if space == Space::Generic { Space::resolve(address) } else { (space, address) };
            let address = address + u64::from(4 * word);
            // A third reader in a row of one word adds nothing to the first two.
            repeats = if last_read.0 == address + space.window() { repeats + 1 } else { 0 };
            if repeats >= 2 && matches!(touch, Touch::Read) && space != Space::Local {
                flagged |= LaneMask::from(last_read.1) << lane;
                continue;
            }
            let (shadow, written) = match space {
                Space::Global => (Some(&mut self.global), None),
                Space::Shared if self.reserved_shared.contains(&address) => continue,
                Space::Shared => (Some(&mut block.shadow), Some(&mut block.written)),
                Space::Local => {
                    let stacks = &mut block.warps[taken.id.warp].stacks;
                    stacks.resize_with(self.width as usize, WrittenBytes::default);
                    (None, Some(&mut stacks[lane]))
                }
                _ => continue,
            };
            let access = Access { time, thread: taken.first_thread + lane as u32, pc: taken.step.pc };
            match (shadow, touch) {
                (Some(shadow), Touch::Read) => judge.read(shadow, space, address, bytes, access),
                (Some(shadow), Touch::Write(_)) => {
                    judge.write(shadow, space, address, bytes, access, Some(self.operands.words[word as usize][lane]));
                }
                (Some(shadow), _) => judge.write(shadow, space, address, bytes, access, None),
                (None, _) => {}
            }
            let is_flagged = follow_value(written, self.unwritten_heap, address, bytes, touch, lane);
            flagged |= LaneMask::from(is_flagged) << lane;
            last_read = (address + space.window(), is_flagged);
        }
        flagged
    }

    fn start_copies(&mut self, taken: &Taken) {
        let targets: Vec<_> =
            lanes_of(taken.step.enabled).map(|lane| (lane, u64::from(self.operands.words[0][lane]))).collect();
        let reading = self.operands.words[2];
        for word in 0..taken.instruction.ty().words().into() {
            let sources = taken.steps.accesses(taken.step).filter(|&(lane, _)| 4 * word < reading[lane]);
            self.touch(taken, sources, Space::Global, word, 4, Touch::Read);
            self.touch(taken, targets.iter().copied(), Space::Shared, word, 4, Touch::StartCopy);
            let groups = &mut self.warp(taken.id).copies;
            if groups.is_empty() {
                groups.push_back(Vec::new());
            }
            groups
                .back_mut()
                .into_iter()
                .for_each(|open| open.extend(targets.iter().map(|(_, at)| at + u64::from(4 * word))));
        }
    }

    /// `LDGDEPBAR` closes a group of copies; `DEPBAR` makes the writes of the older groups happen now.
    pub(super) fn wait_for_copies(&mut self, taken: &Taken) {
        let block = &mut self.blocks[taken.id.slot];
        let groups = &mut block.warps[taken.id.warp].copies;
        let Some(Value::Imm(pending)) = taken.instruction.sources.first().map(|source| source.value) else {
            groups.resize_with(groups.len().max(1) + 1, Vec::new);
            return;
        };
        let finished = groups.len().saturating_sub((pending as usize).saturating_add(1));
        for address in groups.drain(..finished).flatten() {
            let cells = block.shadow.cells(address, 4).0.iter_mut();
            cells.filter(|cell| cell.write.time == IN_FLIGHT).for_each(|cell| cell.write.time = self.order.now);
        }
    }

    /// What `malloc` gives is unwritten, and has no past to race with.
    pub(super) fn note_allocation(&mut self, taken: &Taken) {
        self.set_results(taken, taken.step.enabled, Taint::default());
        for lane in lanes_of(taken.step.enabled).filter(|_| taken.instruction.has(Modifier::Malloc)) {
            let [low, high] =
                [0, 1].map(|word| u64::from(taken.view.word(taken.instruction.results[0].value, word, lane)));
            let (start, bytes) = (high << 32 | low, u64::from(self.operands.words[0][lane]));
            for address in (start..start + bytes).step_by(4).filter(|_| start != 0) {
                self.unwritten_heap.insert(address);
                self.global.cells(address, 4).0.fill(Cell::default());
            }
        }
    }
}

/// Keeps track of what is written. Global memory, which has no `written`, starts so but for the heap.
#[inline(always)]
fn follow_value(
    written: Option<&mut WrittenBytes>,
    unwritten_heap: &mut HeapWords,
    address: u64,
    bytes: u32,
    touch: Touch,
    lane: usize,
) -> bool {
    let is_heap_in_use = !unwritten_heap.is_empty();
    match (written, touch) {
        (Some(written), Touch::Read | Touch::Update) => !written.any(address, bytes),
        (None, Touch::Read | Touch::Update) => is_heap_in_use && unwritten_heap.contains(&(address & !3)),
        (Some(written), Touch::Write(unwritten)) => {
            written.set(address, bytes, unwritten >> lane & 1 == 0);
            false
        }
        (Some(written), Touch::Replace | Touch::StartCopy) => {
            written.set(address, bytes, true);
            false
        }
        (None, touch) => {
            if is_heap_in_use {
                unwritten_heap.remove(&(address & !3));
            }
            matches!(touch, Touch::Write(unwritten) if unwritten >> lane & 1 != 0)
        }
    }
}
