//! A port: hardware that serves one thing at a time, in order of asking.

/// A length of time in fractions of a cycle, so that rates need not divide the clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(u64);

const TICKS_PER_CYCLE: u64 = 3 << 8;

impl Ticks {
    pub fn of(cycles: f64) -> Self {
        Self((cycles * TICKS_PER_CYCLE as f64).round() as u64)
    }

    pub fn whole_cycles(self) -> u64 {
        self.0 / TICKS_PER_CYCLE
    }

    pub fn cycles(self) -> f64 {
        self.0 as f64 / TICKS_PER_CYCLE as f64
    }

    pub fn beyond(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::ops::Add for Ticks {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl std::ops::AddAssign for Ticks {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl std::ops::Mul<u32> for Ticks {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self(self.0 * u64::from(times))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Port {
    free: u64,
    pub busy: Ticks,
}

impl Port {
    /// Takes the port at `now`, or as soon after as it is free. Gives the cycle in which the work starts.
    pub fn reserve(&mut self, now: u64, work: Ticks) -> u64 {
        let start = self.free.max(now * TICKS_PER_CYCLE);
        self.free = start;
        self.extend(work);
        start / TICKS_PER_CYCLE
    }

    /// Lengthens the last reservation.
    pub fn extend(&mut self, work: Ticks) {
        self.free += work.0;
        self.busy += work;
    }

    /// The cycle in which the next reservation could start.
    pub fn free_at(&self) -> u64 {
        self.free / TICKS_PER_CYCLE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_of_a_cycle_add_up_and_idle_time_is_not_saved() {
        let mut port = Port::default();
        let starts = [10, 10, 10, 10, 50].map(|now| port.reserve(now, Ticks::of(2.0 / 3.0)));
        assert_eq!(starts, [10, 10, 11, 12, 50]);
    }
}
