//! Why episodes could not be read or converted.

use std::fmt::Display;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's to fix: a path, or a file that is not what it should be.
    #[error("{0}")]
    Input(String),
    /// The machine's: a disk or a program.
    #[error("{0}")]
    Machine(String),
    /// ffmpeg ran, and did not encode every frame. Another codec may work.
    #[error("{evidence}. {advice}")]
    Encoder { evidence: String, advice: &'static str },
}

impl Error {
    pub(crate) fn about(path: &Path, problem: impl Display) -> Self {
        Self::Input(format!("{}: {problem}", path.display()))
    }

    pub(crate) fn writing(path: &Path, cause: impl Display) -> Self {
        Self::Machine(format!(
            "cannot write {}: {cause}. Check that the disk has room and can be written",
            path.display()
        ))
    }
}
