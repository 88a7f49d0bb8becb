//! What a replacement policy decides.

/// A set keeps its lines in order, by position. A new line enters at position 0 and pushes the others back.
pub trait ReplacementPolicy: Sync {
    /// The position to which a hit moves the line at `position`: the same or a lower one. It is not asked for position 0.
    fn promote(&self, position: usize) -> usize;

    /// The position of the line to evict from a full set of `ways` lines. `misses` counts the cache's misses so far.
    ///
    /// If that line is waiting for data, the cache takes the nearest one before it that is not, or else the last.
    fn victim(&self, ways: usize, misses: u64) -> usize;
}
