//! Storage for short-lived records, which reuses their places so that the hot path does not allocate.

use std::ops::{Index, IndexMut};

pub struct Pool<T> {
    items: Vec<T>,
    unused: Vec<u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Vec::new(), unused: Vec::new() }
    }
}

impl<T: Copy> Pool<T> {
    pub fn insert(&mut self, item: T) -> u32 {
        let Some(id) = self.unused.pop() else {
            self.items.push(item);
            return self.items.len() as u32 - 1;
        };
        self[id] = item;
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.unused.push(id);
        self[id]
    }

    pub fn is_empty(&self) -> bool {
        self.items.len() == self.unused.len()
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.items[id as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.items[id as usize]
    }
}
