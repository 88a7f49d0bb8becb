//! A warp's groups of asynchronous copies, as `cp.async.commit_group` forms them.

use std::collections::VecDeque;

use super::scoreboard::ReadyAt;

#[derive(Clone, Copy)]
pub struct CopyGroupId(u32);

#[derive(Clone, Copy, Default)]
struct CopyGroup {
    in_flight: u32,
    completion: ReadyAt,
}

#[derive(Default)]
pub struct CopyGroups {
    /// Oldest first. The last is not committed yet.
    groups: VecDeque<CopyGroup>,
    first_id: u32,
}

impl CopyGroups {
    pub fn clear(&mut self) {
        self.groups.clear();
    }

    pub fn start_copy(&mut self) -> CopyGroupId {
        if self.groups.is_empty() {
            self.groups.push_back(CopyGroup::default());
        }
        let last = self.groups.len() - 1;
        self.groups[last].in_flight += 1;
        CopyGroupId(self.first_id.wrapping_add(last as u32))
    }

    pub fn finish_copy(&mut self, id: CopyGroupId, completion: ReadyAt) {
        let group = &mut self.groups[id.0.wrapping_sub(self.first_id) as usize];
        group.in_flight -= 1;
        group.completion = group.completion.max(completion);
    }

    /// Starts a new group, and forgets the oldest ones if they are complete by the launch's cycle `now`.
    pub fn commit(&mut self, now: u64) {
        while self.groups.front().is_some_and(|group| group.in_flight == 0 && group.completion.cycle() <= now) {
            self.groups.pop_front();
            self.first_id = self.first_id.wrapping_add(1);
        }
        self.groups.push_back(CopyGroup::default());
    }

    /// When all committed groups but the last `pending_groups` are complete, if that is known.
    pub fn completion(&self, pending_groups: u32) -> Option<ReadyAt> {
        let mut latest = ReadyAt::default();
        for group in self.groups.iter().rev().skip(1 + pending_groups as usize) {
            if group.in_flight > 0 {
                return None;
            }
            latest = latest.max(group.completion);
        }
        Some(latest)
    }
}
