//! The record of a study's trials: one JSON object a line, never rewritten.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub layout: usize,
    pub success: bool,
}

pub struct Ledger(File);

impl Ledger {
    const FORMAT_VERSION: u32 = 1;

    /// Never replaces a file. The first line describes the study.
    pub fn create(path: &Path, study: &impl Serialize) -> io::Result<Self> {
        let mut ledger = Self(File::create_new(path)?);
        ledger.write_line(&serde_json::json!({"format": Self::FORMAT_VERSION, "study": study}))?;
        Ok(ledger)
    }

    /// Returns once the line is on the disk.
    pub fn append(&mut self, trial: &impl Serialize) -> io::Result<()> {
        self.write_line(trial)
    }

    fn write_line(&mut self, entry: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.0.write_all(&line)?;
        self.0.sync_data()
    }
}
