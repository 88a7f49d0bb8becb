//! What to try. Each piece of advice is given only where the launch shows its symptom, and names the line.

mod memory;
mod overlap;
mod warps;
mod work;

use self::{memory::*, overlap::*, warps::*, work::*};
use super::{Bound, case::Case};

/// A symptom is worth a mention from this share of the whole on.
const NOTABLE: f64 = 0.2;
const MOST_SHOWN: usize = 3;

pub struct Tip {
    pub text: String,
    /// The line that it is about.
    pub line: Option<u32>,
}

impl Tip {
    fn general(text: impl Into<String>) -> Self {
        Self { text: text.into(), line: None }
    }

    fn at(line: u32, text: String) -> Self {
        Self { text, line: Some(line) }
    }
}

type Rule = fn(&Case) -> Option<Tip>;

impl Case<'_> {
    pub fn advice(&self, bound: Bound) -> Vec<Tip> {
        let (rules, otherwise): (&[Rule], _) = match bound {
            Bound::LaunchOverhead => (&[], "give each launch more work, or fuse this kernel with its neighbours"),
            Bound::BlockDispatch => (&[], "use fewer blocks, with more work for each thread"),
            Bound::Tail => (&[whole_waves], "some blocks take much longer than others: even out their work"),
            Bound::Occupancy => (&[more_warps, scattered, overlap_loads], "let more warps be resident"),
            Bound::Latency => (
                &[
                    small_grid,
                    scattered,
                    conflicts,
                    overlap_loads,
                    global_atomics,
                    shared_atomics,
                    spills,
                    barriers,
                    divergence,
                    doubles,
                    divisions,
                    chains,
                ],
                "give each thread independent work to do while it waits",
            ),
            Bound::Issue | Bound::Pipeline => (
                &[small_grid, divergence, conflicts, scattered, doubles, divisions, costly_line, hot_loop],
                "run fewer instructions",
            ),
            Bound::SharedBanks => (
                &[small_grid, conflicts, shared_atomics],
                "read shared memory less: keep values in registers, or load them 16 bytes at a time",
            ),
            Bound::L1 => {
                (&[small_grid, scattered, global_atomics, spills], "keep values in registers, or use wider accesses")
            }
            Bound::Interconnect | Bound::L2 => {
                (&[small_grid, scattered, global_atomics, camping, spills, rereads], FEWER_BYTES)
            }
            Bound::Dram => (&[scattered, global_atomics, camping, spills, row_misses], FEWER_BYTES),
        };
        let tips: Vec<_> = rules.iter().filter_map(|rule| rule(self)).take(MOST_SHOWN).collect();
        if tips.is_empty() { vec![Tip::general(otherwise)] } else { tips }
    }
}

const FEWER_BYTES: &str = "the accesses are coalesced, so move fewer bytes: use narrower types, or fuse kernels";
