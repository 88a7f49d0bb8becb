//! Which lanes of a warp are where: the paths that they follow, and the points at which they meet again.

use crate::{isa::Pc, trace::LaneMask};

const NO_MEETING: u32 = u32::MAX;

/// Lanes that run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub pc: Pc,
    pub lanes: LaneMask,
    /// The local address of the running function's frame.
    pub frame: u32,
    /// How many calls have not returned.
    pub depth: u32,
    /// The innermost meeting that expects these lanes.
    meeting: u32,
}

#[derive(Clone, Copy, Debug)]
struct Meeting {
    /// How the lanes go on from here; its `lanes` are those that are expected, and none once the meeting is over.
    after: Path,
    arrived: LaneMask,
    /// Whether it is the return from a call, which lanes reach by `RET`.
    is_return: bool,
}

/// Every live lane is in one place: on the current path, on a ready or a blocked one, or arrived at a meeting.
#[derive(Clone, Debug)]
pub struct Paths {
    /// It has no lanes where the last running path has stopped; [`Self::resume`] then picks another.
    pub current: Path,
    pub live: LaneMask,
    /// The last runs first.
    ready: Vec<Path>,
    /// At an instruction that needs other lanes of the warp.
    pub blocked: Vec<Path>,
    meetings: Vec<Meeting>,
    unused_meetings: Vec<u32>,
}

impl Paths {
    pub fn new(lanes: LaneMask) -> Self {
        Self {
            current: Self::entry(lanes),
            live: lanes,
            ready: Vec::new(),
            blocked: Vec::new(),
            meetings: Vec::new(),
            unused_meetings: Vec::new(),
        }
    }

    fn entry(lanes: LaneMask) -> Path {
        Path { pc: 0, lanes, frame: 0, depth: 0, meeting: NO_MEETING }
    }

    /// Starts over, once every lane has exited.
    pub fn restart(&mut self, lanes: LaneMask) {
        (self.current, self.live) = (Self::entry(lanes), lanes);
    }

    /// Keeps `lanes` on the current path, and lets its other lanes go on later from the next instruction.
    #[inline]
    pub fn keep(&mut self, lanes: LaneMask) {
        let others = self.current.lanes & !lanes;
        if others != 0 {
            self.ready.push(Path { pc: self.current.pc + 1, lanes: others, ..self.current });
            self.current.lanes = lanes;
        }
    }

    /// `BSSY`.
    #[inline]
    pub fn set_meeting(&mut self, join: Pc) {
        let next = self.meetings.get(self.current.meeting as usize);
        if !next.is_some_and(|meeting| !meeting.is_return && meeting.after.pc == join + 1) {
            self.open(Meeting { after: Path { pc: join + 1, ..self.current }, arrived: 0, is_return: false });
        }
        self.current.pc += 1;
    }

    #[inline]
    fn open(&mut self, meeting: Meeting) {
        self.current.meeting = self.unused_meetings.pop().unwrap_or(self.meetings.len() as u32);
        match self.meetings.get_mut(self.current.meeting as usize) {
            Some(unused) => *unused = meeting,
            None => self.meetings.push(meeting),
        }
    }

    /// How many meetings are open, which hand-written code could make grow without end.
    pub fn open_meetings(&self) -> usize {
        self.meetings.len() - self.unused_meetings.len()
    }

    /// The current path's meetings, innermost first.
    #[inline]
    fn enclosing(&self) -> impl Iterator<Item = (u32, &Meeting)> {
        let at = |index: u32| Some((index, self.meetings.get(index as usize)?));
        std::iter::successors(at(self.current.meeting), move |(_, meeting)| at(meeting.after.meeting))
    }

    /// `BSYNC`.
    #[inline]
    pub fn meet(&mut self) {
        let joins = self.enclosing().take_while(|(_, meeting)| !meeting.is_return);
        let here = { joins }.find(|(_, meeting)| meeting.after.pc == self.current.pc + 1).map(|(index, _)| index);
        match here {
            Some(index) => self.arrive(index),
            None => self.current.pc += 1,
        }
    }

    /// Sends each group of the current lanes to its function. The rest wait for them to return.
    pub fn call(&mut self, groups: &[(Pc, LaneMask)], frame: u32) {
        let callers = groups.iter().fold(0, |all, (_, lanes)| all | lanes);
        let after = Path { pc: self.current.pc + 1, ..self.current };
        self.open(Meeting { after, arrived: after.lanes & !callers, is_return: true });
        let callee = Path { frame, depth: after.depth + 1, ..self.current };
        self.ready.extend(groups.iter().rev().map(|&(pc, lanes)| Path { pc, lanes, ..callee }));
        self.current.lanes = 0;
    }

    /// `RET`, which outside any call ends the lanes.
    pub fn return_from_call(&mut self) {
        let call = self.enclosing().find(|(_, meeting)| meeting.is_return).map(|(index, _)| index);
        match call {
            Some(index) => self.arrive(index),
            None => self.exit(self.current.lanes),
        }
    }

    #[inline]
    pub fn exit(&mut self, lanes: LaneMask) {
        self.leave_meetings(lanes, NO_MEETING);
        self.live &= !lanes;
        self.current.lanes &= !lanes;
        self.current.pc += 1;
        // What they waited for may be complete now, so they try again.
        self.ready.append(&mut self.blocked);
    }

    #[inline]
    fn arrive(&mut self, index: u32) {
        let lanes = std::mem::take(&mut self.current.lanes);
        self.leave_meetings(lanes, index);
        let meeting = &mut self.meetings[index as usize];
        meeting.arrived |= lanes;
        if meeting.arrived == meeting.after.lanes {
            self.current = self.release(index);
        }
    }

    /// Tells the current path's meetings inside `outer` not to expect `lanes`.
    #[inline]
    fn leave_meetings(&mut self, lanes: LaneMask, outer: u32) {
        let mut index = self.current.meeting;
        while index != outer {
            let meeting = &mut self.meetings[index as usize];
            meeting.after.lanes &= !lanes;
            let enclosing = meeting.after.meeting;
            if meeting.arrived == meeting.after.lanes {
                let released = self.release(index);
                self.ready.extend(Some(released).filter(|path| path.lanes != 0));
            }
            index = enclosing;
        }
    }

    /// Lets the lanes that have arrived go on.
    #[inline]
    fn release(&mut self, index: u32) -> Path {
        let meeting = &mut self.meetings[index as usize];
        let lanes = std::mem::take(&mut meeting.arrived);
        meeting.after.lanes &= !lanes;
        if meeting.after.lanes == 0 {
            self.unused_meetings.push(index);
        }
        Path { lanes, ..meeting.after }
    }

    /// Stops the current path at its instruction until other lanes come.
    pub fn block(&mut self) {
        self.blocked.push(self.current);
        self.current.lanes = 0;
    }

    /// Moves the current path and the blocked ones among `lanes` past their instructions, as one where they can be.
    pub fn unblock(&mut self, lanes: LaneMask) {
        for path in self.blocked.extract_if(.., |path| path.lanes & lanes != 0) {
            if (path.pc, path.meeting) == (self.current.pc, self.current.meeting) {
                self.current.lanes |= path.lanes;
            } else {
                self.ready.push(Path { pc: path.pc + 1, ..path });
            }
        }
        self.current.pc += 1;
    }

    /// Picks a path for a warp that has none running. If none is ready, lanes at a meeting stop waiting for the others.
    /// Says whether there was one.
    #[inline]
    pub fn resume(&mut self) -> bool {
        self.ready.pop().or_else(|| self.give_up_waiting()).map(|path| self.current = path).is_some()
    }

    fn give_up_waiting(&mut self) -> Option<Path> {
        let waiting = (0..).zip(&self.meetings).filter(|(_, meeting)| meeting.arrived != 0);
        let (innermost, _) = waiting.min_by_key(|(_, meeting)| meeting.after.lanes.count_ones())?;
        Some(self.release(innermost))
    }

    /// Lets another ready path run, or if `insist`, lanes that wait at a meeting.
    pub fn yield_to_others(&mut self, insist: bool) {
        if let Some(next) = self.ready.pop().or_else(|| insist.then(|| self.give_up_waiting())?) {
            let previous = std::mem::replace(&mut self.current, next);
            match self.ready.iter_mut().find(|path| (path.pc, path.meeting) == (previous.pc, previous.meeting)) {
                Some(same_place) => same_place.lanes |= previous.lanes,
                None => self.ready.insert(0, previous),
            }
        }
    }

    /// The `CALL` instructions that the current path is within, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = Pc> {
        self.enclosing().filter(|(_, meeting)| meeting.is_return).map(|(_, meeting)| meeting.after.pc - 1)
    }

    /// Where every live lane is, with those that run first.
    pub fn places(&self) -> impl Iterator<Item = (Pc, LaneMask, Standing)> {
        let placed = |standing| move |path: &Path| (path.pc, path.lanes, standing);
        let meetings = self.meetings.iter().map(|meeting| (meeting.after.pc - 1, meeting.arrived, Standing::Meeting));
        (std::iter::once(&self.current).map(placed(Standing::Running)))
            .chain(self.ready.iter().rev().map(placed(Standing::Ready)))
            .chain(self.blocked.iter().map(placed(Standing::Blocked)))
            .chain(meetings)
            .filter(|&(_, lanes, _)| lanes != 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Running,
    Ready,
    Blocked,
    Meeting,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four lanes that will meet at 9, of which the low two have branched to 5.
    fn diverged() -> Paths {
        let mut paths = Paths::new(0b1111);
        paths.set_meeting(9);
        paths.keep(0b0011);
        paths.current.pc = 5;
        paths
    }

    fn meet_at(paths: &mut Paths, pc: Pc) {
        paths.current.pc = pc;
        paths.meet();
    }

    #[test]
    fn both_sides_of_a_branch_meet() {
        let mut paths = diverged();
        meet_at(&mut paths, 9);
        assert!(paths.resume());
        assert_eq!((paths.current.pc, paths.current.lanes), (2, 0b1100));
        meet_at(&mut paths, 9);
        assert_eq!((paths.current.pc, paths.current.lanes, paths.open_meetings()), (10, 0b1111, 0));
    }

    #[test]
    fn a_meeting_does_not_wait_for_lanes_that_exit() {
        let mut paths = diverged();
        meet_at(&mut paths, 9);
        paths.resume();
        paths.exit(0b1100);
        assert!(paths.resume());
        assert_eq!((paths.current.pc, paths.current.lanes, paths.open_meetings()), (10, 0b0011, 0));
    }

    #[test]
    fn lanes_that_skip_an_inner_meeting_leave_it() {
        let mut paths = diverged();
        paths.set_meeting(7);
        paths.keep(0b0001);
        meet_at(&mut paths, 7);
        paths.resume();
        meet_at(&mut paths, 9);
        assert!(paths.resume());
        assert_eq!((paths.current.pc, paths.current.lanes, paths.open_meetings()), (8, 0b0001, 1));
    }

    #[test]
    fn setting_the_next_meeting_again_changes_nothing() {
        let mut paths = diverged();
        paths.set_meeting(9);
        assert_eq!(paths.open_meetings(), 1);
    }
}
