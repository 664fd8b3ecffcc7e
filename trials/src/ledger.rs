//! The record of a study: one JSON object a line, each synced, and none ever rewritten.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Entry, Event, History, StudyHeader};

pub const LEDGER_FILE: &str = "trials.jsonl";
/// Format 1 has only trials, and no design. Format 2 has no secret, and freezes only the keys that were typed.
const FORMAT_VERSION: u64 = 3;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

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
    #[error(
        "{} was changed or removed while the study ran, as by an editor or a sync tool. The whole ledger, with the last \
         score, is saved as {}. Move that into its place, and run the same command again", path.display(), saved.display()
    )]
    Replaced { path: PathBuf, saved: PathBuf },
}

/// A ledger's first line.
#[derive(Serialize, Deserialize)]
struct FirstLine<S> {
    format: u64,
    study: S,
}

impl History {
    pub fn read(folder: &Path) -> Result<Self, LedgerError> {
        let path = folder.join(LEDGER_FILE);
        parse(&read(&path)?, &path)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, LedgerError> {
    fs::read(path).map_err(|cause| LedgerError::Unreadable { path: path.into(), cause })
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let lines = bytes[..whole_length(bytes)].split(|byte| *byte == b'\n');
    let lines = lines.map(|line| line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii());
    lines.zip(1..=usize::MAX).filter(|(line, _)| !line.is_empty())
}

fn parse(bytes: &[u8], path: &Path) -> Result<History, LedgerError> {
    let damaged =
        |line, problem: &dyn Display| LedgerError::Damaged { path: path.into(), line, problem: problem.to_string() };
    let mut lines = lines(bytes);
    let (first, _) = lines.next().unwrap_or_default();
    let FirstLine::<Value> { format, study } = serde_json::from_slice(first).map_err(|error| damaged(1, &error))?;
    if format > FORMAT_VERSION {
        return Err(LedgerError::TooNew { path: path.into(), format });
    }
    let header: StudyHeader = serde_json::from_value(study).map_err(|error| damaged(1, &error))?;
    if let Some(design) = &header.design {
        design.check().map_err(|problem| damaged(1, &problem))?;
    }
    let mut history = History::new(format, header);
    let mut seen = HashSet::new();
    for (line, number) in lines.filter(|(line, _)| *line != first) {
        let entry = serde_json::from_slice(line).map_err(|error| damaged(number, &error))?;
        if seen.insert(line) || history.expects(&entry) {
            history.check(&entry).map_err(|problem| damaged(number, &problem))?;
            history.add(entry);
        }
    }
    Ok(history)
}

/// A last line that a crash cut short was never acted on. One that lacks only its newline is whole.
fn whole_length(bytes: &[u8]) -> usize {
    let last_line = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    let tail = &bytes[last_line..];
    let is_whole = serde_json::from_slice::<IgnoredAny>(tail.strip_prefix(BYTE_ORDER_MARK).unwrap_or(tail)).is_ok();
    if is_whole { bytes.len() } else { last_line }
}

/// Changes whenever a file is replaced or written.
type Stamp = (u64, u64, u64, i64, i64);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.dev(), metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// Held by one process at a time.
pub struct Ledger {
    file: File,
    path: PathBuf,
    /// What the file must hold, from which it can be recovered.
    contents: Vec<u8>,
    /// The file's stamp when it last held that.
    checked: Option<Stamp>,
    pub history: History,
}

impl Ledger {
    /// Starts a ledger, and never replaces one. The header must have the design.
    pub fn create(folder: &Path, header: &StudyHeader) -> Result<Self, LedgerError> {
        let path = folder.join(LEDGER_FILE);
        // Write the header to a temporary file and rename it, so that a ledger never lacks one.
        let create = || {
            let mut file = new_file().tempfile_in(folder)?;
            write_synced(file.as_file_mut(), &line_of(&FirstLine { format: FORMAT_VERSION, study: header }))?;
            file.persist_noclobber(&path)?;
            File::open(folder)?.sync_all()
        };
        create().map_err(unwritable(&path))?;
        Self::resume(folder)
    }

    pub fn resume(folder: &Path) -> Result<Self, LedgerError> {
        let path = folder.join(LEDGER_FILE);
        let file = open_alone(&path).map_err(unwritable(&path))?.ok_or_else(|| LedgerError::InUse(folder.into()))?;
        let contents = read(&path)?;
        let history = parse(&contents, &path)?;
        Ok(Self { file, path, contents, checked: None, history })
    }

    /// Returns once the line is on the disk, in the file that the ledger's path names.
    pub fn append(&mut self, entry: Entry) -> Result<(), LedgerError> {
        let line = line_of(&entry);
        let is_in_place = self.is_in_place();
        self.contents.extend(&line);
        if !is_in_place {
            return Err(self.recover());
        }
        let write = |file: &mut File| write_synced(file, &line).and_then(|()| file.metadata());
        let written = write(&mut self.file).map_err(unwritable(&self.path))?;
        self.checked = (written.len() == self.contents.len() as u64).then(|| stamp(&written));
        self.history.add(entry);
        self.verify()
    }

    /// Fails unless the file at the ledger's path has every line.
    pub fn verify(&mut self) -> Result<(), LedgerError> {
        if self.is_in_place() { Ok(()) } else { Err(self.recover()) }
    }

    /// A file that has been replaced by a true copy is taken over. Another command may have added an unblinding.
    fn is_in_place(&mut self) -> bool {
        let Ok(found) = fs::metadata(&self.path) else { return false };
        if self.checked == Some(stamp(&found)) {
            return true;
        }
        let is_open = self.file.metadata().is_ok_and(|open| (open.dev(), open.ino()) == (found.dev(), found.ino()));
        if !is_open {
            let Ok(Some(file)) = open_alone(&self.path) else { return false };
            self.file = file;
        }
        let Ok(contents) = fs::read(&self.path) else { return false };
        let is_unblinding = |line: &[u8]| line.starts_with(br#"{"event":"unblind""#);
        let others = |bytes| lines(bytes).map(|(line, _)| line).filter(|line| !is_unblinding(line));
        if !contents.ends_with(b"\n") || !others(&contents).eq(others(&self.contents)) {
            return false;
        }
        self.contents = contents;
        self.checked = Some(stamp(&found));
        true
    }

    /// Saves every line beside the ledger, or among the temporary files if its folder is gone.
    fn recover(&self) -> LedgerError {
        let save = || {
            let mut builder = new_file();
            builder.prefix("trials-recovered-").suffix(".jsonl");
            let mut file = builder.tempfile_in(self.path.with_file_name(".")).or_else(|_| builder.tempfile())?;
            write_synced(file.as_file_mut(), &self.contents)?;
            Ok(file.keep()?.1)
        };
        save().map_or_else(unwritable(&self.path), |saved| LedgerError::Replaced { path: self.path.clone(), saved })
    }

    /// Works while the study is running, too.
    pub fn record_unblinding(folder: &Path, command: &str, time: &str) -> Result<(), LedgerError> {
        let path = folder.join(LEDGER_FILE);
        let record = || {
            let mut file = open_alone(&path)?.map_or_else(|| File::options().append(true).open(&path), Ok)?;
            write_synced(&mut file, &line_of(&json!({"event": Event::Unblind, "reason": command, "time": time})))
        };
        record().map_err(unwritable(&path))
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> LedgerError {
    |cause| LedgerError::Unwritable { path: path.into(), cause }
}

fn new_file() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(PermissionsExt::from_mode(0o666));
    builder
}

/// Locks the file, and leaves it ending in a whole line. `None` while another process has it.
fn open_alone(path: &Path) -> io::Result<Option<File>> {
    let mut file = File::options().append(true).open(path)?;
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Ok(None);
    }
    let bytes = fs::read(path)?;
    let whole = &bytes[..whole_length(&bytes)];
    // A file with no whole line is damaged, and is left as it is for its owner to mend.
    if !whole.is_empty() && whole.len() < bytes.len() {
        file.set_len(whole.len() as u64)?;
    } else if whole.last().is_some_and(|last| *last != b'\n') {
        file.write_all(b"\n")?;
    }
    Ok(Some(file))
}

fn line_of(entry: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(entry).expect("a ledger's lines are plain data");
    line.push(b'\n');
    line
}

fn write_synced(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.sync_data()
}
