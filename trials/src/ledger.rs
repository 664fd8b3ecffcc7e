//! The record of a study: one JSON object a line, each synced, and none ever rewritten.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Design, Entry, Event};

pub const LEDGER_FILE: &str = "trials.jsonl";
/// Format 1 has only trials, and no design.
const FORMAT_VERSION: u64 = 2;

/// Why a ledger could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}:{line}: {problem}. Restore the file from a copy", path.display())]
    Damaged { path: PathBuf, line: usize, problem: String },
    #[error("{} is format {format}, and this Chanter reads up to {FORMAT_VERSION}. Update Chanter", path.display())]
    TooNew { path: PathBuf, format: u64 },
    #[error("cannot write {}: {cause}. Check that the disk has room and can be written, and run the same command again", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error("another Chanter is running the study in {}", .0.display())]
    InUse(PathBuf),
}

/// A ledger's first line.
#[derive(Serialize, Deserialize)]
struct FirstLine<S> {
    format: u64,
    study: S,
}

/// What a study was begun with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StudyHeader {
    /// The text of the launch file.
    pub launch: String,
    pub overrides: Vec<String>,
    /// The version of Chanter.
    pub chanter: String,
    pub began: Option<String>,
    /// Format 1 has none.
    pub design: Option<Design>,
    /// Each policy's settings, which differ from family to family.
    pub policies: IndexMap<String, Value>,
}

/// What a ledger's lines add up to.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub header: StudyHeader,
    pub trials: Vec<Entry>,
    pub voids: Vec<Entry>,
    /// An attempt that has been started or has ended, and has no score.
    pub open: Option<Entry>,
    pub attempts: usize,
    pub undos: usize,
    /// How many trials had been scored when the results were first shown, if anything was done after that.
    pub unblinded_early: Option<usize>,
    unblinded: Option<usize>,
    /// How the last attempt was settled, if by the operator.
    last_scored: Option<Event>,
}

impl History {
    pub fn read(folder: &Path) -> Result<Self, LedgerError> {
        let path = folder.join(LEDGER_FILE);
        let bytes = fs::read(&path).map_err(|cause| LedgerError::Unreadable { path: path.clone(), cause })?;
        let damaged = |line, problem: &dyn Display| LedgerError::Damaged {
            path: path.clone(),
            line,
            problem: problem.to_string(),
        };
        let mut lines = bytes[..whole_length(&bytes)]
            .split(|byte| *byte == b'\n')
            .zip(1..)
            .filter(|(line, _)| !line.trim_ascii().is_empty());
        let (first, _) = lines.next().unwrap_or_default();
        let FirstLine::<Value> { format, study } = serde_json::from_slice(first).map_err(|error| damaged(1, &error))?;
        if format > FORMAT_VERSION {
            return Err(LedgerError::TooNew { path, format });
        }
        let header: StudyHeader = serde_json::from_value(study).map_err(|error| damaged(1, &error))?;
        if let Some(design) = &header.design {
            design.check().map_err(|problem| damaged(1, &problem))?;
        }
        let mut history = Self { header, ..Self::default() };
        for (line, number) in lines {
            let entry = serde_json::from_slice(line).map_err(|error| damaged(number, &error))?;
            history.check(&entry).map_err(|problem| damaged(number, &problem))?;
            history.add(entry);
        }
        Ok(history)
    }

    pub fn design(&self) -> Option<&Design> {
        self.header.design.as_ref()
    }

    fn check(&self, entry: &Entry) -> Result<(), &'static str> {
        let is_attempt = !matches!(entry.event, Event::Undo | Event::Unblind);
        let is_planned = |design: &Design| design.planned(entry).is_some_and(|trial| trial.layout < design.layouts);
        if u32::try_from(entry.attempt).is_err() {
            Err("its attempt has a number that no study reaches")
        } else if is_attempt && !self.design().is_none_or(is_planned) {
            Err("its task, condition, policy or layout is not in the study's plan")
        } else {
            Ok(())
        }
    }

    pub fn can_undo(&self) -> bool {
        self.last_scored.is_some()
    }

    fn add(&mut self, entry: Entry) {
        if entry.event == Event::Unblind {
            return self.unblinded = self.unblinded.or(Some(self.trials.len()));
        }
        self.unblinded_early = self.unblinded;
        if entry.event == Event::Undo {
            let scored = self
                .last_scored
                .take()
                .and_then(|event| if event == Event::Void { self.voids.pop() } else { self.trials.pop() });
            self.open = scored.map(|scored| Entry { event: Event::Ended, success: false, reason: None, ..scored });
            return self.undos += 1;
        }
        self.attempts = self.attempts.max(entry.attempt + 1);
        self.last_scored = self.open.take().filter(|open| open.event == Event::Ended).map(|_| entry.event);
        match entry.event {
            Event::Trial => self.trials.push(entry),
            Event::Void => self.voids.push(entry),
            _ => self.open = Some(entry),
        }
    }
}

/// A line that a crash cut short was never acted on.
fn whole_length(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)
}

/// Held by one process at a time.
pub struct Ledger {
    file: File,
    path: PathBuf,
    pub history: History,
}

impl Ledger {
    /// Starts a ledger, and never replaces one. The header must have the design.
    pub fn create(folder: &Path, header: &StudyHeader) -> Result<Self, LedgerError> {
        let path = folder.join(LEDGER_FILE);
        // Write the header to a temporary file and rename it, so that a ledger never lacks one.
        let create = || {
            let mut file =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
            write_line(file.as_file_mut(), &FirstLine { format: FORMAT_VERSION, study: header })?;
            file.persist_noclobber(&path)?;
            File::open(folder)?.sync_all()
        };
        create().map_err(unwritable(&path))?;
        Self::resume(folder)
    }

    pub fn resume(folder: &Path) -> Result<Self, LedgerError> {
        let path = folder.join(LEDGER_FILE);
        let file = open_alone(&path).map_err(unwritable(&path))?.ok_or_else(|| LedgerError::InUse(folder.into()))?;
        Ok(Self { file, path, history: History::read(folder)? })
    }

    /// Returns once the line is on the disk.
    pub fn append(&mut self, entry: Entry) -> Result<(), LedgerError> {
        write_line(&mut self.file, &entry).map_err(unwritable(&self.path))?;
        self.history.add(entry);
        Ok(())
    }

    /// Works while the study is running, too.
    pub fn record_unblinding(folder: &Path, command: &str, time: &str) -> Result<(), LedgerError> {
        let path = folder.join(LEDGER_FILE);
        let record = || {
            let mut file = open_alone(&path)?.map_or_else(|| File::options().append(true).open(&path), Ok)?;
            write_line(&mut file, &json!({"event": Event::Unblind, "reason": command, "time": time}))
        };
        record().map_err(unwritable(&path))
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> LedgerError {
    |cause| LedgerError::Unwritable { path: path.into(), cause }
}

/// Locks the file, and drops a last line that was cut short. `None` while another process has it.
fn open_alone(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().append(true).open(path)?;
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Ok(None);
    }
    file.set_len(whole_length(&fs::read(path)?) as u64)?;
    Ok(Some(file))
}

fn write_line(file: &mut File, entry: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    file.write_all(&line)?;
    file.sync_data()
}
