//! `chanter episodes video`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chanter_episodes::{Reader, Video};
use chanter_station::{BadInput, refuse_existing};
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
    let mut reader = Reader::open(&arguments.episode)?;
    let named_after = || Path::new(arguments.episode.file_name().unwrap_or_default()).with_extension("mp4");
    let path = arguments.video.clone().unwrap_or_else(named_after);
    refuse_existing(&path)?;
    if reader.info.cameras.is_empty() {
        bail!(BadInput(format!("{} was recorded without cameras", arguments.episode.display())));
    }
    let frames = encode(&mut reader, &path).inspect_err(|_| drop(fs::remove_file(&path)))?;
    output.print(&json!({"video": path, "frames": frames}), format_args!("wrote {frames} frames to {}", path.display()))
}

fn encode(reader: &mut Reader, path: &Path) -> Result<u64> {
    let sizes = reader.info.sizes.clone();
    let width = sizes.iter().map(|[width, _]| width).sum::<u32>().next_multiple_of(2);
    let height = sizes.iter().map(|[_, height]| *height).max().unwrap_or(0).next_multiple_of(2);
    let (mut video, line) = (Video::for_watching(path, width, height)?, 3 * width as usize);
    let mut canvas = vec![0; line * height as usize];
    while let Some(tick) = reader.next_tick()? {
        let mut left = 0;
        for (jpeg, [own_width, _]) in tick.images.iter().zip(&sizes) {
            let (image, length) = (jpeg.decode()?, 3 * *own_width as usize);
            for (target, source) in canvas.chunks_mut(line).zip(image.rgb.chunks_exact(length)) {
                target[left..][..length].copy_from_slice(source);
            }
            left += length;
        }
        video.push(&canvas)?;
    }
    video.finish()?;
    Ok(reader.info.quality.frames)
}
