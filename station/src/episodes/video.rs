//! An episode's cameras side by side, as a video.

use std::fs;
use std::path::Path;

use chanter_episodes::{Reader, Video};

use crate::{Error, Result, refuse_existing};

/// Writes a new mp4 file, and returns its number of frames.
pub fn write_video(episode: &Path, video: &Path) -> Result<u64> {
    let mut reader = Reader::open(episode)?;
    refuse_existing(video)?;
    if reader.info.cameras.is_empty() {
        return Err(Error::input(format!("{} was recorded without cameras", episode.display())));
    }
    encode(&mut reader, video).inspect_err(|_| drop(fs::remove_file(video)))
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
