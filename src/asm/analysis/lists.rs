//! A list for each of many small numbers, all in one allocation.

use std::ops::Index;

pub struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts pairs of a key below `keys` and an item. The items of one key keep their order.
    pub fn new(keys: usize, pairs: impl IntoIterator<Item = (usize, T)>) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut starts = vec![0; keys + 1];
        pairs.iter().for_each(|&(key, _)| starts[key] += 1);
        for key in 1..=keys {
            starts[key] += starts[key - 1];
        }
        let mut items = vec![T::default(); pairs.len()];
        for &(key, item) in pairs.iter().rev() {
            starts[key] -= 1;
            items[starts[key] as usize] = item;
        }
        Self { starts, items }
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    fn index(&self, key: usize) -> &[T] {
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}
