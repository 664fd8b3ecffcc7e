//! One episode being written in the background.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use chanter_runtime::TickRecord;
use crossbeam::channel::{self, Sender};

use crate::writer::{EpisodeWriter, Header, WriteError};

/// Three seconds of ticks may wait for the disk.
const BACKLOG: usize = 30;

#[derive(Debug, thiserror::Error)]
#[error("cannot record to {}: {cause}. Check that the disk has room and can be written.", path.display())]
pub struct RecordingError {
    path: PathBuf,
    cause: WriteError,
}

pub struct Recording {
    path: PathBuf,
    ticks: Sender<TickRecord>,
    thread: JoinHandle<Result<EpisodeWriter, WriteError>>,
}

impl Recording {
    /// Never replaces a file.
    pub fn create(path: &Path, header: Header) -> Result<Self, RecordingError> {
        let failed = |cause: std::io::Error| RecordingError { path: path.into(), cause: cause.into() };
        let file = File::create_new(path).map_err(failed)?;
        let (ticks, queued) = channel::bounded(BACKLOG);
        let write = move || {
            let mut writer = EpisodeWriter::start(file, &header)?;
            queued.iter().try_for_each(|tick| writer.write_tick(&tick))?;
            Ok(writer)
        };
        let thread = thread::Builder::new().name("recorder".into()).spawn(write).map_err(failed)?;
        Ok(Self { path: path.into(), ticks, thread })
    }

    /// Waits if the disk is behind, so never call it from a thread that keeps time.
    /// False once writing has failed; [`Self::finish`] then says why.
    #[must_use]
    pub fn record(&self, tick: TickRecord) -> bool {
        self.ticks.send(tick).is_ok()
    }

    /// Adds the outcome, which marks the episode as complete, and returns once the file is on the disk.
    pub fn finish(self, outcome: &serde_json::Value) -> Result<(), RecordingError> {
        drop(self.ticks);
        let writer = self.thread.join().expect("the recorder does not panic");
        writer.and_then(|writer| writer.finish(outcome)).map_err(|cause| RecordingError { path: self.path, cause })
    }
}
