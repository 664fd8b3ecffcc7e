//! One episode being written in the background.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use chanter_runtime::TickRecord;
use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender, TrySendError};

use crate::Outcome;
use crate::leftovers::UNNAMED_EPISODE;
use crate::writer::{EpisodeWriter, Header, WriteError};

/// Five seconds of ticks may wait for the disk.
const BACKLOG: usize = 50;
const TOO_SLOW: &str = "the disk has fallen 5 s behind";

#[derive(Debug, thiserror::Error)]
#[error("cannot record to {}: {cause}. Check that the disk has room and can be written, or give --out a faster one.", path.display())]
pub struct RecordingError {
    path: PathBuf,
    cause: WriteError,
}

/// What to do when the disk is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// A virtual clock can wait.
    Block,
    /// A real one cannot, and an episode with a hole in it is no use.
    Fail,
}

pub struct Recording {
    ticks: Sender<TickRecord>,
    outcome: Sender<Outcome>,
    when_full: WhenFull,
    has_given_up: bool,
    saving: Saving,
}

/// An episode on its way to the disk.
pub struct Saving {
    pub path: PathBuf,
    result: Receiver<Result<(), WriteError>>,
}

impl Recording {
    /// Returns at once; a failure shows at a later tick. Never replaces a file.
    pub fn start(path: &Path, header: Header, when_full: WhenFull) -> Self {
        let (ticks, queued) = channel::bounded(BACKLOG);
        let (outcome, ending) = channel::bounded(1);
        let (report, result) = channel::bounded(1);
        let own = path.to_owned();
        let body = move || report.send(write(&own, &header, queued, &ending));
        thread::Builder::new().name("recorder".into()).spawn(body).expect("a thread can be started");
        Self { ticks, outcome, when_full, has_given_up: false, saving: Saving { path: path.into(), result } }
    }

    /// False once the recording has failed; [`Self::finish`] then says why.
    #[must_use]
    pub fn record(&mut self, tick: TickRecord) -> bool {
        match self.ticks.try_send(tick) {
            Err(TrySendError::Full(tick)) if self.when_full == WhenFull::Block => self.ticks.send(tick).is_ok(),
            sent => {
                self.has_given_up |= sent.as_ref().is_err_and(TrySendError::is_full);
                sent.is_ok() && !self.has_given_up
            }
        }
    }

    /// Adds the outcome, which marks the episode as complete. Returns at once.
    pub fn finish(self, outcome: &Outcome) -> Result<Saving, RecordingError> {
        if self.has_given_up {
            return Err(RecordingError { path: self.saving.path, cause: TOO_SLOW.into() });
        }
        // If the writer has gone, waiting gives its reason.
        self.outcome.send(outcome.clone()).ok();
        Ok(self.saving)
    }
}

impl Saving {
    pub fn is_done(&self) -> bool {
        !self.result.is_empty()
    }

    /// Returns once the file is on the disk.
    pub fn wait(self) -> Result<PathBuf, RecordingError> {
        /// Longer than a working disk takes over any one episode.
        const LIMIT_SECONDS: usize = 60;
        // Counted second by second, so that the time for which the process was suspended does not count.
        let mut seconds = (0..LIMIT_SECONDS).map(|_| self.result.recv_timeout(Duration::from_secs(1)));
        let written = seconds.find(|answer| !matches!(answer, Err(RecvTimeoutError::Timeout))).and_then(Result::ok);
        match written.unwrap_or_else(|| Err("the disk does not answer".into())) {
            Ok(()) => Ok(self.path),
            Err(cause) => Err(RecordingError { path: self.path, cause }),
        }
    }
}

fn write(
    path: &Path,
    header: &Header,
    ticks: Receiver<TickRecord>,
    outcome: &Receiver<Outcome>,
) -> Result<(), WriteError> {
    // The file gets its name only once it has a header, so that a kill never leaves one that cannot be read.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let (file, unnamed) = tempfile::Builder::new()
        .prefix(UNNAMED_EPISODE)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?
        .into_parts();
    // Says that it is being recorded. Not every file system can.
    file.try_lock().ok();
    let mut writer = EpisodeWriter::start(file, header)?;
    unnamed.persist_noclobber(path).map_err(|failure| failure.error)?;
    ticks.into_iter().try_for_each(|tick| writer.write_tick(&tick))?;
    writer.finish(&outcome.recv()?)?;
    Ok(File::open(folder)?.sync_all()?)
}
