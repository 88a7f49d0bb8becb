//! Storage for short-lived records, which reuses their ids so that the hot path does not allocate.

use std::ops::{Index, IndexMut};

pub trait PoolId: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares the type of one pool's ids. An `Option` of it takes no more room.
macro_rules! pool_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(std::num::NonZeroU32);

        impl $crate::timing::pool::PoolId for $name {
            fn new(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}

pub(super) use pool_id;

pub struct Pool<Id, T> {
    items: Vec<T>,
    unused: Vec<Id>,
}

impl<Id, T> Default for Pool<Id, T> {
    fn default() -> Self {
        Self { items: Vec::new(), unused: Vec::new() }
    }
}

impl<Id: PoolId, T: Copy> Pool<Id, T> {
    pub fn insert(&mut self, item: T) -> Id {
        let Some(id) = self.unused.pop() else {
            self.items.push(item);
            return Id::new(self.items.len() - 1);
        };
        self[id] = item;
        id
    }

    pub fn remove(&mut self, id: Id) -> T {
        self.unused.push(id);
        self[id]
    }

    pub fn is_empty(&self) -> bool {
        self.items.len() == self.unused.len()
    }
}

impl<Id: PoolId, T> Index<Id> for Pool<Id, T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.items[id.index()]
    }
}

impl<Id: PoolId, T> IndexMut<Id> for Pool<Id, T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.items[id.index()]
    }
}
