//! Running and stepping.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    Progress, Target,
    breakpoints::{Hit, is_scaffolding},
};
use crate::{
    diagnostic::{Diagnostic, Error, Result},
    emu::{WarpId, numbered},
};

const TURN: u32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Continue,
    /// `Continue` into a new launch, whose first instruction may have a breakpoint.
    Enter,
    Step,
    Next,
    Finish,
    Instruction,
}

enum Stop {
    Arrived,
    Hit(Hit),
    Interrupted,
    Finished,
}

impl Target<'_, '_> {
    pub(super) fn advance(&mut self, motion: Motion, count: u32) -> Result<Progress> {
        if self.has_faulted {
            return Err(Diagnostic::error("the kernel cannot go on; look at its state, or `quit`").into());
        }
        let launch = self.session.launch();
        self.breakpoints.place(&launch);
        self.session.stop_before(|pc| {
            self.breakpoints.is_at(pc) || self.breakpoints.is_after(&launch.kernel.code[pc as usize])
        });
        self.controls.interrupted.store(false, Relaxed);
        let mut stop = Ok(Stop::Arrived);
        for _ in 0..count {
            stop =
                if matches!(motion, Motion::Continue | Motion::Enter) { self.run(motion) } else { self.step(motion) };
            if !matches!((&stop, motion), (Ok(Stop::Arrived), _) | (Ok(Stop::Hit(_)), Motion::Continue)) {
                break;
            }
        }
        let reason = match stop.or_else(|error| self.stop_at_error(error))? {
            Stop::Finished => return Ok(Progress::Finished),
            Stop::Hit((breakpoint, lanes)) => format!("{breakpoint}, in {}\n", numbered("lane", lanes)),
            Stop::Interrupted => "Interrupted\n".into(),
            Stop::Arrived => String::new(),
        };
        let mut text = self.describe_stop(&reason);
        if motion == Motion::Instruction && self.view().live() != 0 {
            text += &format!("=>    {}\n", launch.kernel.code[self.view().pc() as usize]);
        }
        self.console.write(&text).map(|()| Progress::Stopped)
    }

    fn stop_at_error(&mut self, error: Error) -> Result<Stop> {
        if self.controls.interrupted.swap(false, Relaxed) {
            return Ok(Stop::Interrupted);
        }
        self.has_faulted = true;
        self.lane = self.view().faulting_lane().or(self.lane);
        self.console.complain(error).map(|()| Stop::Arrived)
    }

    /// The warp in focus first leaves the breakpoint that it may be at.
    fn run(&mut self, motion: Motion) -> Result<Stop> {
        if motion == Motion::Continue
            && self.view().can_run()
            && let Some(hit) = self.turn(self.focus, 1)?
        {
            return Ok(Stop::Hit(hit));
        }
        while let Some(id) = self.session.next_warp()? {
            self.focus = id;
            if let Some(hit) = self.turn_unless_at_breakpoint(TURN)? {
                return Ok(Stop::Hit(hit));
            }
        }
        Ok(Stop::Finished)
    }

    fn turn_unless_at_breakpoint(&mut self, quota: u32) -> Result<Option<Hit>> {
        self.breakpoints.hit_before(&self.view()).map_or_else(|| self.turn(self.focus, quota), |hit| Ok(Some(hit)))
    }

    fn turn(&mut self, id: WarpId, quota: u32) -> Result<Option<Hit>> {
        let view = self.session.view(id);
        if !self.breakpoints.is_after(&view.launch().kernel.code[view.pc() as usize]) {
            return self.session.run(id, quota, &mut self.steps).map(|()| None);
        }
        let before = self.breakpoints.conditions(&view);
        self.session.run(id, 1, &mut self.steps)?;
        Ok(self.breakpoints.hit_after(&self.session.view(id), &self.steps, &before))
    }

    /// Only the warp in focus runs, unless it waits at a barrier: then the block's other warps run until it opens.
    fn step(&mut self, motion: Motion) -> Result<Stop> {
        let (id, code) = (self.focus, &self.session.launch().kernel.code);
        if self.view().live() == 0 {
            let Some(next) = self.session.next_warp()? else { return Ok(Stop::Finished) };
            self.focus = next;
            return Ok(Stop::Arrived);
        }
        let (start, depth) = (self.view().pc(), self.view().callers().count());
        let mut hit = if self.view().can_run() { self.turn(id, 1)? } else { None };
        loop {
            if let Some(hit) = hit {
                return Ok(Stop::Hit(hit));
            }
            if self.view().live() == 0 {
                return Ok(Stop::Arrived);
            }
            if let Some(hit) = self.open_barrier()? {
                return Ok(Stop::Hit(hit));
            }
            let (pc, now) = (self.view().pc(), self.view().callers().count());
            let is_elsewhere = (code[pc as usize].origin.span != code[start as usize].origin.span || pc <= start)
                && !is_scaffolding(&self.session.launch(), pc);
            let has_arrived = match motion {
                Motion::Step => is_elsewhere,
                Motion::Next => is_elsewhere && now <= depth,
                Motion::Finish => now < depth,
                _ => true,
            };
            if has_arrived {
                return Ok(Stop::Arrived);
            }
            hit = self.turn_unless_at_breakpoint(1)?;
        }
    }

    /// The other warps pass their breakpoints on lines, so that stepping stays with one warp.
    fn open_barrier(&mut self) -> Result<Option<Hit>> {
        let id = self.focus;
        while !self.session.view(id).can_run() {
            let Some(other) = self.session.next_warp()? else { break };
            self.focus = other;
            if let Some(hit) = self.turn(other, TURN)? {
                return Ok(Some(hit));
            }
        }
        self.focus = id;
        Ok(None)
    }
}
