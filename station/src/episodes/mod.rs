//! Jobs on recorded episodes that need more than the files: a study's scores, a policy, or a rig.

mod export;
mod goal;
mod replay;
mod rerun;
mod scores;
mod video;

pub use export::{ExportOptions, Exported, FrameStorage, LeftOut, export};
pub use goal::{live_views, recorded_views};
pub use replay::{Replay, ReplayResult};
pub use rerun::{Rerun, rerun};
pub use scores::{Scores, usable_episodes};
pub use video::write_video;

use std::path::Path;

/// An episode's path within the folder that was named.
pub fn name_within(folder: &Path, episode: &Path) -> String {
    let name = episode.strip_prefix(folder).ok().filter(|name| !name.as_os_str().is_empty());
    name.unwrap_or(episode).display().to_string()
}
