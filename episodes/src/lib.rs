//! Episodes as MCAP files, and LeRobot datasets made of them.
//!
//! A [`Recording`] takes the loop's tick records, and compresses and writes them on its own thread. A [`Reader`] gives
//! them back tick by tick, from a whole file or one that was cut short. A [`Collection`] is a folder of numbered
//! episodes, and a [`lerobot::Plan`] turns episodes into a dataset. [`why_unusable`] is the one rule for which of them may
//! be learned from. `docs/formats.md` describes the files.

mod collection;
mod container;
mod error;
mod find;
mod info;
mod jpeg;
mod leftovers;
pub mod lerobot;
mod metadata;
mod quality;
mod reader;
mod recording;
mod usability;
mod video;
mod writer;

pub use collection::Collection;
pub use container::{Repair, repair};
pub use error::Error;
pub use find::{discard, find, is_discarded, number_of, restore};
pub use info::{EpisodeInfo, RigKind};
pub use jpeg::Jpeg;
pub use leftovers::remove_unnamed_episodes;
pub use metadata::{Context, Named, Outcome};
pub use quality::Quality;
pub use reader::{Reader, RecordedTick};
pub use recording::{Recording, RecordingError, Saving, WhenFull};
pub use usability::{Ending, Unusable, why_unusable};
pub use video::{Codec, Video};
pub use writer::{FORMAT_VERSION, Header, Optics};
