//! What the operator is shown, from a thread of its own: a slow SSH link must not hold the recording up.

use std::thread::{self, JoinHandle};

use chanter_runtime::Slot;
use crossbeam::channel::{self, Sender};

use crate::terminal::Progress;

pub struct Screen {
    status: Slot<String>,
    /// `None` only asks for the status to be drawn.
    notes: Option<Sender<Option<String>>>,
    thread: Option<JoinHandle<()>>,
}

impl Screen {
    pub fn new() -> Self {
        let (status, (notes, queued)) = (Slot::default(), channel::bounded::<Option<String>>(1024));
        let newest = status.clone();
        let thread = thread::spawn(move || {
            let mut progress = None;
            for (count, note) in queued.iter().enumerate() {
                let progress = progress.get_or_insert_with(|| Progress::new(None));
                note.inspect(|note| progress.note(note));
                newest.take().into_iter().for_each(|status| progress.show(count as u64, status));
            }
        });
        Self { status, notes: Some(notes), thread: Some(thread) }
    }

    pub fn show(&self, status: String) {
        self.status.put(status);
        self.notes.iter().filter(|notes| notes.is_empty()).for_each(|notes| drop(notes.try_send(None)));
    }

    /// A line that stays.
    pub fn note(&self, line: String) {
        self.notes.as_ref().map(|notes| notes.try_send(Some(line)));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.notes = None;
        self.thread.take().map(JoinHandle::join);
    }
}
