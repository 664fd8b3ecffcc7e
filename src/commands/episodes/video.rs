//! `chanter episodes video`

use std::path::{Path, PathBuf};

use anyhow::Result;
use chanter_station::episodes::write_video;
use serde_json::json;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// An episode's .mcap file
    pub episode: PathBuf,

    /// A new mp4 file [default: <episode>.mp4, in the working folder]
    video: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let named_after = || Path::new(arguments.episode.file_name().unwrap_or_default()).with_extension("mp4");
    let path = arguments.video.clone().unwrap_or_else(named_after);
    let frames = write_video(&arguments.episode, &path)?;
    output.print(&json!({"video": path, "frames": frames}), format_args!("wrote {frames} frames to {}", path.display()))
}
