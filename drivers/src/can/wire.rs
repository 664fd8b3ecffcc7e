//! A bus between two parts of one process.

use std::io;

use chanter_runtime::Queue;

use super::{Bus, CanFrame};

/// A third of a second of an arm's feedback.
const CAPACITY: usize = 1024;

pub struct Wire {
    outgoing: Queue<CanFrame>,
    incoming: Queue<CanFrame>,
}

impl Wire {
    pub fn pair() -> (Self, Self) {
        let (there, back) = (Queue::new(CAPACITY), Queue::new(CAPACITY));
        (Self { outgoing: there.clone(), incoming: back.clone() }, Self { outgoing: back, incoming: there })
    }
}

impl Bus for Wire {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        if frames.iter().all(|frame| self.outgoing.push(*frame)) { Ok(()) } else { Err(super::queue_full()) }
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        Ok(self.incoming.pop())
    }
}
