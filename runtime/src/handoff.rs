//! Hand-offs between threads, in which the reader and the writer never wait for each other.
//!
//! Each end has a lock of its own, so that a hand-off can be cloned. Only two writers can meet at the writer's lock,
//! and the tick and the servo are always the only writer of what they write. A reader that meets another reader finds
//! nothing. Neither end allocates.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Ends<W, R> {
    writer: Mutex<W>,
    reader: Mutex<R>,
}

impl<W, R> Ends<W, R> {
    fn shared((writer, reader): (W, R)) -> Arc<Self> {
        Arc::new(Self { writer: Mutex::new(writer), reader: Mutex::new(reader) })
    }

    fn writer(&self) -> MutexGuard<'_, W> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

type SlotEnds<T> = Ends<triple_buffer::Input<Option<T>>, triple_buffer::Output<Option<T>>>;

/// Keeps only the newest value. Clones share the slot.
pub struct Slot<T: Send>(Arc<SlotEnds<T>>);

impl<T: Send> Slot<T> {
    /// Replaces any value that has not been taken.
    pub fn put(&self, value: T) {
        self.0.writer().write(Some(value));
    }

    /// The newest value, if one has been put since the last was taken.
    pub fn take(&self) -> Option<T> {
        let mut reader = self.0.reader.try_lock().ok()?;
        reader.update();
        reader.output_buffer_mut().take()
    }
}

impl<T: Send> Default for Slot<T> {
    fn default() -> Self {
        Self(Ends::shared(triple_buffer::TripleBuffer::default().split()))
    }
}

impl<T: Send> Clone for Slot<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send> fmt::Debug for Slot<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Slot")
    }
}

/// Keeps values in order, up to a fixed number. Clones share the queue.
pub struct Queue<T>(Arc<Ends<rtrb::Producer<T>, rtrb::Consumer<T>>>);

impl<T> Queue<T> {
    /// An empty queue with room for `capacity` values.
    pub fn new(capacity: usize) -> Self {
        Self(Ends::shared(rtrb::RingBuffer::new(capacity)))
    }

    /// Returns false, and drops the value, if the queue is full.
    pub fn push(&self, value: T) -> bool {
        self.0.writer().push(value).is_ok()
    }

    /// The oldest value.
    pub fn pop(&self) -> Option<T> {
        self.0.reader.try_lock().ok()?.pop().ok()
    }

    /// How many more values would fit. Only the writer may ask.
    pub(crate) fn room(&self) -> usize {
        self.0.writer().slots()
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Queue")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    /// Holds up whichever thread drops it, as a preemption in the middle of `put` would.
    struct Blocks(Option<Arc<Barrier>>);

    impl Drop for Blocks {
        fn drop(&mut self) {
            if let Some(barrier) = &self.0 {
                barrier.wait();
                barrier.wait();
            }
        }
    }

    #[test]
    fn a_reader_gets_the_newest_value_while_the_writer_is_stuck_inside_put() {
        let slot = Slot::default();
        let barrier = Arc::new(Barrier::new(2));
        slot.put((1, Blocks(Some(barrier.clone()))));
        slot.put((2, Blocks(None)));
        thread::scope(|scope| {
            // This overwrites the first value.
            scope.spawn(|| slot.put((3, Blocks(None))));
            barrier.wait();
            assert_eq!(slot.take().map(|(number, _)| number), Some(2));
            assert!(slot.take().is_none());
            barrier.wait();
        });
        assert_eq!(slot.take().map(|(number, _)| number), Some(3));
    }
}
