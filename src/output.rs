//! Results, on standard output and in a run's folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::BadInput;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's one result, as JSON or for people.
    pub fn print(self, json: &impl Serialize, text: impl fmt::Display) -> Result<()> {
        let result = if self.json { serde_json::to_string(json)? } else { text.to_string() };
        match writeln!(io::stdout(), "{}", result.trim_end()) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// Lines up rows under the first, which is the heading.
pub fn table(rows: &[impl AsRef<[String]>]) -> String {
    // A name must not be able to steer the terminal.
    let rows = Vec::from_iter(
        rows.iter().map(|row| Vec::from_iter(row.as_ref().iter().map(|cell| cell.replace(char::is_control, " ")))),
    );
    let widths = Vec::from_iter(
        (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column].chars().count().min(200)).max().unwrap_or(0)),
    );
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

/// Where a run or a study keeps what it makes. Nothing already there is ever replaced.
pub struct RunFolder(PathBuf);

impl RunFolder {
    /// `asked`, or a new name under `runs/`. Nothing is made yet.
    pub fn choose(asked: Option<&Path>, launch: &Path) -> Result<Self, BadInput> {
        let Some(path) = asked else {
            let stem = launch.file_stem().unwrap_or_default().to_string_lossy();
            let name = format!("runs/{stem}-{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M%S"));
            let mut names =
                std::iter::once(name.clone()).chain((2..).map(|copy| format!("{name}-{copy}"))).map(PathBuf::from);
            return Ok(Self(names.find(|path| !path.exists()).expect("the names never run out")));
        };
        if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(BadInput(format!(
                "{} is in use, and nothing is overwritten. Name a new or empty folder",
                path.display()
            )));
        }
        Ok(Self(path.into()))
    }

    /// One that may have files from earlier runs.
    pub fn continuing(path: PathBuf) -> Self {
        Self(path)
    }

    /// A name that no file in it has yet.
    pub fn unused(&self, stem: &str, extension: &str) -> String {
        let mut names = (1..)
            .map(|copy| if copy == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{copy}.{extension}") });
        names.find(|name| !self.0.join(name).exists()).expect("the names never run out")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Finds out now, before anything moves, whether the folder can be written.
    pub fn make(&self) -> Result<()> {
        self.file("any")?;
        let advice = || format!("cannot write in {}; give --out a folder that can be written", self.0.display());
        tempfile::tempfile_in(&self.0).map(drop).with_context(advice)
    }

    /// The path for a new file, with the folders above it made.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        let folder = path.parent().expect("the file is inside the folder");
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}; give --out a folder that can be written", folder.display()))?;
        Ok(path)
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.file(name)?;
        fs::write(&path, serde_json::to_string_pretty(value)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
