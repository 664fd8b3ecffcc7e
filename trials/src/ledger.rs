//! The record of a study: one JSON object a line, each synced, and none ever rewritten.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chanter_runtime::{Interventions, Percentiles};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Design, Novelty};

pub const LEDGER_FILE: &str = "trials.jsonl";
/// Format 1 has only trials, and no design.
const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// The arm is about to move. If nothing follows, the attempt was cut off.
    Started,
    /// It has stopped, and the operator is to score it.
    Ended,
    /// An attempt that counts.
    #[default]
    Trial,
    /// One that does not, and is run again.
    Void,
    /// The last score is taken back, and that attempt is to be scored again.
    Undo,
    Unblind,
}

/// One attempt, as far as it has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub event: Event,
    /// Counts every attempt, voided ones too, from 0.
    pub attempt: usize,
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub layout: usize,
    pub success: bool,
    pub milestones: IndexMap<String, bool>,
    /// Why it cannot be a success.
    pub failure: Option<String>,
    /// Why it is void.
    pub reason: Option<String>,
    pub time: Option<String>,
    pub instruction: String,
    pub seed: u64,
    pub start_distance: Option<f64>,
    pub final_distance: Option<f64>,
    pub ticks: u64,
    pub missed_ticks: u64,
    pub starved_ticks: u64,
    pub inference_ms: Option<Percentiles>,
    pub interventions: Interventions,
    /// The root mean square of the joints' commanded acceleration, rad/s².
    pub smoothness: Option<f64>,
    pub novelty: Option<Novelty>,
    pub fault: Option<String>,
    pub stopped: bool,
    /// Within the study's folder: the recording, and a picture of the first and the last frame.
    pub episode: Option<String>,
    pub frames: Option<String>,
}

/// What a ledger's lines add up to.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// As the first line has it.
    pub study: Value,
    pub design: Option<Design>,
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
    pub fn read(folder: &Path) -> Result<Self, String> {
        let path = folder.join(LEDGER_FILE);
        let bytes = fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let damaged = |number: usize, problem: &dyn std::fmt::Display| {
            format!("{}:{number}: {problem}. Restore the file from a copy", path.display())
        };
        let mut lines = bytes[..whole_length(&bytes)]
            .split(|byte| *byte == b'\n')
            .zip(1..)
            .filter(|(line, _)| !line.trim_ascii().is_empty());
        let mut header: Value =
            serde_json::from_slice(lines.next().unwrap_or_default().0).map_err(|error| damaged(1, &error))?;
        if header["format"].as_u64().is_none_or(|format| format > FORMAT_VERSION) {
            return Err(format!(
                "{} is format {}, and this Chanter reads up to {FORMAT_VERSION}. Update Chanter",
                path.display(),
                header["format"]
            ));
        }
        let design = Deserialize::deserialize(&header["study"]["design"]).map_err(|error| damaged(1, &error))?;
        let mut history = Self { study: header["study"].take(), design, ..Self::default() };
        for (line, number) in lines {
            history.add(serde_json::from_slice(line).map_err(|error| damaged(number, &error))?);
        }
        Ok(history)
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
    /// Never replaces one. `study` must have the `design`.
    pub fn create(folder: &Path, study: &Value) -> Result<Self, String> {
        // Under its name, it always has its first line.
        let create = || {
            let mut file = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
                .tempfile_in(folder)?;
            write_line(file.as_file_mut(), &json!({"format": FORMAT_VERSION, "study": study}))?;
            file.persist_noclobber(folder.join(LEDGER_FILE))?;
            File::open(folder)?.sync_all()
        };
        create().map_err(|error| format!("cannot start a ledger in {}: {error}", folder.display()))?;
        Self::resume(folder)?.ok_or_else(|| format!("another Chanter has taken {}", folder.display()))
    }

    /// `None` while another process has it.
    pub fn resume(folder: &Path) -> Result<Option<Self>, String> {
        let path = folder.join(LEDGER_FILE);
        let open = || {
            let file = File::options().append(true).open(&path)?;
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(None);
            }
            file.set_len(whole_length(&fs::read(&path)?) as u64).map(|()| Some(file))
        };
        let file = open().map_err(|error: io::Error| format!("cannot write {}: {error}", path.display()))?;
        file.map(|file| Ok(Self { file, path, history: History::read(folder)? })).transpose()
    }

    /// Returns once the line is on the disk.
    pub fn append(&mut self, entry: Entry) -> Result<(), String> {
        write_line(&mut self.file, &entry).map_err(|error| {
            format!("cannot write {}: {error}. Make room, and run the same command again", self.path.display())
        })?;
        self.history.add(entry);
        Ok(())
    }

    /// Works while the study is running, too.
    pub fn record_unblinding(folder: &Path, command: &str, time: &str) -> Result<(), String> {
        let (path, _whole) = (folder.join(LEDGER_FILE), Self::resume(folder)?);
        let line = json!({"event": Event::Unblind, "reason": command, "time": time});
        let written = File::options().append(true).open(&path).and_then(|mut file| write_line(&mut file, &line));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))
    }
}

fn write_line(file: &mut File, entry: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    file.write_all(&line)?;
    file.sync_data()
}
