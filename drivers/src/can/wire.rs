//! A bus between two parts of one process.

use std::io;
use std::sync::Arc;

use crossbeam::queue::ArrayQueue;

use super::{Bus, CanFrame};

/// A third of a second of an arm's feedback.
const CAPACITY: usize = 1024;

pub struct Wire {
    outgoing: Arc<ArrayQueue<CanFrame>>,
    incoming: Arc<ArrayQueue<CanFrame>>,
}

impl Wire {
    pub fn pair() -> (Self, Self) {
        let (there, back) = (Arc::new(ArrayQueue::new(CAPACITY)), Arc::new(ArrayQueue::new(CAPACITY)));
        (Self { outgoing: there.clone(), incoming: back.clone() }, Self { outgoing: back, incoming: there })
    }
}

impl Bus for Wire {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        frames.iter().try_for_each(|frame| self.outgoing.push(*frame).map_err(|_| super::queue_full()))
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        Ok(self.incoming.pop())
    }
}
