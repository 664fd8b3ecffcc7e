//! The cameras that are plugged in, with a snapshot from each. No launch file is needed.

use std::path::PathBuf;

use chanter_cameras::{CameraError, Connected, Description, Settings};
use chanter_runtime::{Camera, Clock, FrameSender, Image, MonotonicClock, Stop};
use serde::Serialize;

use crate::{Error, Result, RunFolder};

/// A camera that is plugged in.
#[derive(Serialize)]
pub struct FoundCamera {
    /// A name for it that no other has.
    pub name: String,
    /// Its product, and whatever else it says of itself.
    pub description: String,
    /// Its keys in a launch file. `None` if it could not be asked for its modes.
    #[serde(flatten)]
    pub keys: Option<CameraKeys>,
    /// What it sees, if it opened.
    pub snapshot: Option<PathBuf>,
    /// What is wrong with it, and what to do.
    pub problem: Option<String>,
}

/// What a launch file needs to open a camera.
#[derive(Serialize)]
pub struct CameraKeys {
    /// As a launch file spells it.
    pub source: String,
    /// The width of its mode that is nearest to the default.
    pub width: u32,
    /// The height of that mode.
    pub height: u32,
}

/// Opens one camera at a time, so that none fails for lack of bandwidth. The folder is made only for a snapshot.
pub fn find(folder: &RunFolder, stop: &Stop) -> Result<Vec<FoundCamera>> {
    let mut found = Vec::new();
    for (number, Connected { product, settings }) in (1..).zip(chanter_cameras::connected()) {
        let name = format!("camera{number}");
        let keys = settings.as_ref().ok().map(|Settings { address, width, height, .. }| CameraKeys {
            source: address.to_string(),
            width: *width,
            height: *height,
        });
        let opened = settings.and_then(|settings| take_snapshot(&name, &settings, stop));
        if stop.is_requested() {
            return Err(Error::Stopped("stopped on request"));
        }
        let (description, snapshot, problem) = match opened {
            Ok((device, image)) => {
                let path = folder.write_image(&format!("{name}.png"), &image)?;
                (device.to_string(), Some(path), device.is_on_usb2().then(|| Description::USB2_ADVICE.into()))
            }
            Err(problem) => (product, None, Some(problem)),
        };
        found.push(FoundCamera { name, description, keys, snapshot, problem });
    }
    Ok(found)
}

fn take_snapshot(name: &str, settings: &Settings, stop: &Stop) -> Result<(Description, Image), String> {
    let clock = MonotonicClock::start();
    let starting = chanter_cameras::start(name, settings, clock, FrameSender::default());
    let (mut camera, device) = starting.wait_once(stop).map_err(|error| match error {
        CameraError::Passing(problem) => {
            format!("{problem}. Close whatever else uses it, or unplug it and plug it in again")
        }
        explained => explained.to_string(),
    })?;
    Ok((device, camera.newest(clock.now()).image.clone()))
}
