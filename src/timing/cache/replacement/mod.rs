//! Replacement policies: which line of a full set is evicted.
//!
//! To add one, give it a case and a name in `Replacement` (src/gpu/description/memory.rs), copy `lru.rs`, and add an
//! arm below. A description then chooses it with, for example, `l2.replacement`.

mod fifo;
mod lru;
mod policy;
mod random;

pub use policy::ReplacementPolicy;

use crate::gpu::Replacement;

pub fn named(name: Replacement) -> &'static dyn ReplacementPolicy {
    match name {
        Replacement::LeastRecentlyUsed => &lru::LeastRecentlyUsed,
        Replacement::FirstInFirstOut => &fifo::FirstInFirstOut,
        Replacement::Random => &random::Random,
    }
}
