//! `chanter episodes export`

use std::path::PathBuf;

use anyhow::Result;
use chanter_episodes::Codec;
use chanter_station::episodes::{ExportOptions, Exported, FrameStorage, Scores, export};

use crate::flags::choice;
use crate::output::Output;
use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder, which is searched for episodes
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,

    /// A new folder for the dataset
    dataset: PathBuf,

    /// The cameras to export, each with a new name if you like: overhead=cam_high,wrist=cam_wrist [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME[=NEW]")]
    cameras: Vec<String>,

    /// av1 or h264 [default: av1, as LeRobot uses, or h264 if ffmpeg's AV1 encoder is absent or fails]
    #[arg(long, value_parser = |text: &str| choice(text, &[Codec::Av1, Codec::H264]))]
    codec: Option<Codec>,

    /// Keep the recorded JPEG images in the tables. It is larger, and needs no ffmpeg
    #[arg(long, conflicts_with = "codec")]
    images: bool,

    /// Also export episodes that were marked or judged as failures
    #[arg(long)]
    failures: bool,

    /// Also export episodes that a stop ended, such as runs with takeovers that you ended by a key
    #[arg(long)]
    stopped: bool,

    /// Allow episodes from simulated, emulated and real rigs in one dataset
    #[arg(long)]
    mixed: bool,
}

pub fn run(arguments: &Arguments, scores: &Scores, output: Output) -> Result<()> {
    let frames = match arguments.codec {
        Some(codec) => FrameStorage::Video(codec),
        None if arguments.images => FrameStorage::Images,
        None => FrameStorage::AnyVideo,
    };
    let options = ExportOptions {
        folder: &arguments.folder,
        dataset: &arguments.dataset,
        cameras: &arguments.cameras,
        frames,
        failures: arguments.failures,
        stopped: arguments.stopped,
        mixed: arguments.mixed,
    };
    let exported = export(&options, scores, terminal::operator(), &signals::end_tidily()?)?;
    let Exported { dataset, episodes, frames, held_frames, left_out, .. } = &exported;
    let mut text =
        format!("wrote {episodes} episodes, {frames} frames, to {}; left out {}", dataset.display(), left_out.len());
    if *held_frames > 0 {
        text += &format!(", and {held_frames} frames at which the arm was held or gliding");
    }
    output.print(&exported, text)
}
