//! RealSense cameras, and recordings of them.
//!
//! Each [`RealSense`] has a thread that opens its [`Source`], keeps the newest frame, and reconnects when frames
//! stop. Nothing ever waits for that thread for long, because librealsense can hang in any call. Only
//! `library.rs` touches librealsense, and only with the feature `library`.

mod capture;
#[cfg(feature = "library")]
mod library;
mod settings;

pub use capture::{CameraError, RealSense, Source, Starting, Stream};
#[cfg(feature = "library")]
pub use library::Library;
pub use settings::{Address, Description, Exposure, Settings};

use chanter_runtime::{FrameSender, MonotonicClock};

/// Starts opening a camera in the background.
#[cfg(feature = "library")]
pub fn start(
    name: &str,
    settings: &Settings,
    clock: MonotonicClock,
    sender: FrameSender,
) -> Result<Starting, CameraError> {
    let settings = settings.clone();
    Ok(Starting::spawn(name, clock, sender, move || Library::new(settings)))
}

#[cfg(not(feature = "library"))]
pub fn start(
    _name: &str,
    _settings: &Settings,
    _clock: MonotonicClock,
    _sender: FrameSender,
) -> Result<Starting, CameraError> {
    Err(CameraError::Setup(
        "this Chanter was built without RealSense support. Install librealsense 2.56.5, then run \
         `cargo install --locked --path . --features realsense` in Chanter's source; see docs/deployment.md"
            .into(),
    ))
}
