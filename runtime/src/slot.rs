//! A hand-off between threads that keeps only the newest value.

use std::sync::Arc;

use crossbeam::queue::ArrayQueue;

/// Neither side locks or allocates. Clones share the slot.
#[derive(Debug)]
pub struct Slot<T>(Arc<ArrayQueue<T>>);

impl<T> Slot<T> {
    pub fn put(&self, value: T) {
        self.0.force_push(value);
    }

    pub fn take(&self) -> Option<T> {
        self.0.pop()
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(Arc::new(ArrayQueue::new(1)))
    }
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
