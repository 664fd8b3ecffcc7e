//! Goal images, from an episode or from a rig's cameras.

use std::path::Path;
use std::time::Duration;

use chanter_episodes::Reader;
use chanter_runtime::{Image, Stop};

use crate::rig::{Pace, Rig};
use crate::{Error, Launch, Result};

/// Time for automatic exposure to settle.
const SETTLING: Duration = Duration::from_secs(1);

/// Each camera's name and image at a tick of an episode, or at its last.
pub fn recorded_views(episode: &Path, wanted: Option<u64>) -> Result<Vec<(String, Image)>> {
    let mut reader = Reader::open(episode)?;
    let mut found = None;
    while let Some(tick) = reader.next_tick()? {
        if wanted.is_none_or(|wanted| tick.state.tick == wanted) {
            found = Some(tick);
        }
    }
    let Some(tick) = found else {
        let ticks = reader.info.quality.frames;
        return Err(Error::input(format!(
            "{} has {ticks} ticks, counted from 0. Name one of those",
            episode.display()
        )));
    };
    reader.info.cameras.into_iter().zip(tick.images).map(|(name, jpeg)| Ok((name, jpeg.decode()?))).collect()
}

/// Each camera's name and what it sees now. The arm's bus is not opened.
pub fn live_views(launch: &Launch, stop: &Stop) -> Result<Vec<(String, Image)>> {
    let rig = Rig::open(launch, None, Pace::Real, stop);
    let cameras = rig.open_cameras(0..0)?;
    rig.clock().sleep(SETTLING);
    let newest = cameras.into_iter().map(|mut open| {
        let now = rig.clock().now();
        let frame = open.camera.newest(now);
        open.camera.check_age(&open.name, now.since(frame.captured))?;
        Ok((open.name, frame.image.clone()))
    });
    newest.collect()
}
