//! Episodes as MCAP files, and LeRobot datasets made of them.
//!
//! A [`Recording`] takes the loop's tick records, and compresses and writes them on its own thread. A [`Reader`] gives
//! them back tick by tick, from a whole file or one that was cut short. A [`Collection`] is a folder of numbered
//! episodes, and a [`lerobot::Plan`] turns episodes into a dataset. `docs/formats.md` describes the files.

mod collection;
mod container;
mod error;
mod jpeg;
pub mod lerobot;
mod quality;
mod reader;
mod recording;
mod video;
mod writer;

pub use collection::{Collection, discard, find, is_discarded, number_of, restore};
pub use container::seal;
pub use error::Error;
pub use jpeg::Jpeg;
pub use quality::Quality;
pub use reader::{About, Ending, Reader, RecordedTick};
pub use recording::{Patience, Recording, RecordingError, Saving};
pub use video::{Codec, Video};
pub use writer::{FORMAT_VERSION, Header};
