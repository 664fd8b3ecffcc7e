//! Real cameras: RealSense, recordings of one, and webcams.
//!
//! Each [`CapturedCamera`] has a thread that opens its [`Source`], keeps the newest frame, and reconnects when frames
//! stop. Nothing ever waits for that thread for long, because a camera's library can hang in any call. Only
//! `realsense/` touches librealsense, and only with the feature `realsense`.

mod capture;
mod controls;
#[cfg(feature = "realsense")]
mod realsense;
mod settings;
mod webcam;

pub use capture::{CameraError, CapturedCamera, START_LIMIT, Source, Starting, Stream};
#[cfg(feature = "realsense")]
pub use realsense::RealSense;
pub use settings::{Address, Connected, Description, Exposure, LEAST_RATE, RATE, Settings};

use chanter_runtime::{FrameSender, MonotonicClock};
use webcam::Webcam;

#[cfg(not(feature = "realsense"))]
const NO_REALSENSE: &str = "this Chanter was built without RealSense support. Install the release wheel, \
    or build with `--features realsense`; see docs/install.md";

/// Starts opening a camera in the background.
pub fn start(name: &str, settings: &Settings, clock: MonotonicClock, sender: FrameSender) -> Starting {
    let settings = settings.clone();
    match settings.address.clone() {
        Address::Webcam(path) => Starting::spawn(name, clock, sender, move || Ok(Webcam { path, settings })),
        #[cfg(feature = "realsense")]
        Address::Serial(_) | Address::Bag(_) => Starting::spawn(name, clock, sender, move || RealSense::new(settings)),
        #[cfg(not(feature = "realsense"))]
        Address::Serial(_) | Address::Bag(_) => {
            Starting::spawn(name, clock, sender, || Err::<Webcam, _>(NO_REALSENSE.into()))
        }
    }
}

/// The cameras that are plugged in. None is started.
pub fn connected() -> Vec<Connected> {
    let (mut cameras, has_realsense) = webcam::connected();
    cameras.splice(0..0, connected_realsense(has_realsense));
    cameras
}

/// `is_plugged_in` says whether the kernel has video devices of a RealSense.
fn connected_realsense(is_plugged_in: bool) -> Vec<Connected> {
    #[cfg(feature = "realsense")]
    let problem = match realsense::context().map(|context| RealSense::connected(&context)) {
        Ok(cameras) if !cameras.is_empty() => return cameras,
        Ok(_) => {
            "librealsense cannot open it. Close whatever else uses it, and install the udev rule from `chanter deploy`"
                .into()
        }
        Err(problem) => problem,
    };
    #[cfg(not(feature = "realsense"))]
    let problem = NO_REALSENSE.to_owned();
    Vec::from_iter(is_plugged_in.then(|| Connected { product: "RealSense".into(), settings: Err(problem) }))
}
