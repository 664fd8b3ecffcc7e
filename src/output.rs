//! Results on standard output.

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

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
