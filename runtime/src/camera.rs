//! Images, and where they come from.

use std::sync::Arc;
use std::time::Duration;

use nalgebra::{Point2, Point3};
use serde::{Deserialize, Serialize};

use crate::{Fault, Slot, Time};

/// 8-bit RGB, row by row, without padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub width: u32,
    pub height: u32,
    pub rgb: Vec<u8>,
}

/// Seen through its own lens, and not aligned to the colour image.
#[derive(Debug)]
pub struct Depth {
    pub pinhole: Pinhole,
    /// Row by row; zero where there is no reading.
    pub millimetres: Vec<u16>,
}

/// What a real camera says of a frame. Its clock may wrap or jump, so nothing is timed by it.
#[derive(Debug, Serialize)]
pub struct SensorStamp {
    pub number: u64,
    pub timestamp_ms: f64,
    pub domain: String,
    pub exposure_ms: Option<f32>,
    pub gain: Option<f32>,
    pub white_balance_k: Option<f32>,
}

#[derive(Debug)]
pub struct Frame {
    pub image: Image,
    pub captured: Time,
    pub depth: Option<Depth>,
    pub sensor: Option<SensorStamp>,
}

impl Frame {
    pub fn new(image: Image, captured: Time) -> Self {
        Self { image, captured, depth: None, sensor: None }
    }

    pub fn check_age(&self, camera: &str, now: Time) -> Result<(), Fault> {
        /// Seven frames missed at 30 Hz.
        const LIMIT: Duration = Duration::from_millis(250);
        let age = now.since(self.captured);
        if age > LIMIT { Err(Fault::StaleCamera { camera: camera.into(), age, limit: LIMIT }) } else { Ok(()) }
    }
}

pub trait Camera: Send {
    /// The newest frame, however old. In real time this never blocks.
    fn newest(&mut self, now: Time) -> Arc<Frame>;
}

/// The reading end of a camera that captures on its own thread.
pub struct StreamedCamera {
    frames: Slot<Frame>,
    newest: Arc<Frame>,
}

impl StreamedCamera {
    pub fn new(first: Frame, frames: Slot<Frame>) -> Self {
        Self { frames, newest: Arc::new(first) }
    }
}

impl Camera for StreamedCamera {
    fn newest(&mut self, _now: Time) -> Arc<Frame> {
        if let Some(frame) = self.frames.take() {
            self.newest = Arc::new(frame);
        }
        self.newest.clone()
    }
}

/// Intrinsics in pixels. The optical frame has x right, y down and z forward; pixel centres are whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pinhole {
    pub width: u32,
    pub height: u32,
    pub fx: f64,
    pub fy: f64,
    pub cx: f64,
    pub cy: f64,
}

impl Pinhole {
    pub fn project(&self, in_camera: &Point3<f64>) -> Point2<f64> {
        Point2::new(self.fx * in_camera.x / in_camera.z + self.cx, self.fy * in_camera.y / in_camera.z + self.cy)
    }
}
