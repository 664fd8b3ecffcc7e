//! A camera of your own, recorded in each trial of a simulated study.
//!
//!     cargo run --release -p chanter-station --example own_camera

use std::sync::Arc;

use chanter_station::launch::{CameraDriver, Extensions};
use chanter_station::operator::Unattended;
use chanter_station::runtime::{Camera, Frame, Image, MonotonicClock, Pinhole, PolicyError, Stop, Time};
use chanter_station::study::{self, StudyOptions};
use chanter_station::{Launch, Station};

const LAUNCH: &str = r#"
arm.bus = "sim"
network.listen = "off"
cameras.side = { source = "custom:fade", mount = "overhead" }
policies.expert = { bundle = "builtin:expert" }
tasks.reach.seconds = 5
trials.layouts = 4
"#;

/// Fades from black to red in five seconds. A real camera captures on its own thread: see `runtime::FrameSender`.
struct Fade;

impl CameraDriver for Fade {
    fn pinhole(&self) -> Pinhole {
        Pinhole { width: 64, height: 48, fx: 60.0, fy: 60.0, cx: 31.5, cy: 23.5 }
    }

    fn is_real(&self) -> bool {
        false
    }

    fn open(&self, _clock: Option<MonotonicClock>) -> Result<Box<dyn Camera>, PolicyError> {
        Ok(Box::new(Self))
    }
}

impl Camera for Fade {
    fn newest(&mut self, now: Time) -> Arc<Frame> {
        let Pinhole { width, height, .. } = self.pinhole();
        let red = (now.since(Time::ZERO).as_secs_f64() * 50.0) as u8;
        let rgb = [red, 0, 0].repeat((width * height) as usize);
        Arc::new(Frame::new(Image { width, height, rgb }, now))
    }
}

fn main() -> chanter_station::Result<()> {
    let extensions = Extensions::default().with_camera("fade", Fade);
    let launch = Launch::from_text("own_camera".as_ref(), LAUNCH, &[], &extensions)?;
    let station = Station::lock(&launch, &Unattended, Stop::default())?;
    let (study, ending) = study::run(&station, &StudyOptions::default())?;
    println!("{} trials are in {}", study.history().trials.len(), study.folder.path().display());
    ending
}
