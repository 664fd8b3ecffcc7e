//! Episodes as MCAP files.
//!
//! A [`Recording`] takes the loop's tick records, and compresses and writes them on its own thread.
//! `docs/formats.md` describes the file.

mod recording;
mod writer;

pub use recording::{Recording, RecordingError};
pub use writer::{FORMAT_VERSION, Header};
