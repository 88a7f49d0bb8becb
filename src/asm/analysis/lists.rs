//! A list for each of many dense keys, all in one allocation.

use std::{marker::PhantomData, ops::Index};

pub struct Lists<K, T> {
    starts: Vec<u32>,
    items: Vec<T>,
    keys: PhantomData<K>,
}

impl<K: Copy + Into<usize>, T: Copy> Lists<K, T> {
    /// Sorts pairs of a key below `keys` and an item. The items of one key keep their order.
    pub fn new(keys: usize, pairs: impl IntoIterator<Item = (K, T)>) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut starts = vec![0; keys + 1];
        pairs.iter().for_each(|&(key, _)| starts[key.into()] += 1);
        (1..=keys).for_each(|key| starts[key] += starts[key - 1]);
        let mut items: Vec<_> = pairs.iter().map(|&(_, item)| item).collect();
        for &(key, item) in pairs.iter().rev() {
            starts[key.into()] -= 1;
            items[starts[key.into()] as usize] = item;
        }
        Self { starts, items, keys: PhantomData }
    }
}

impl<K: Into<usize>, T> Index<K> for Lists<K, T> {
    type Output = [T];

    fn index(&self, key: K) -> &[T] {
        let key = key.into();
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}
