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

impl Image {
    pub fn grey(width: u32, height: u32) -> Self {
        Self { width, height, rgb: vec![128; 3 * width as usize * height as usize] }
    }
}

/// As much of an image as a model takes. Only whoever knows the recipe can read the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReducedImage {
    pub recipe: String,
    pub width: u32,
    pub height: u32,
    pub bytes: Vec<u8>,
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
    /// The image as each of the models takes it, if that was worked out when the frame arrived.
    pub reduced: Vec<ReducedImage>,
}

impl Frame {
    pub fn new(image: Image, captured: Time) -> Self {
        Self { image, captured, depth: None, sensor: None, reduced: Vec::new() }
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

/// Gives `None` if it fails. The policy then tries for itself, and reports why.
pub type Reducer = Box<dyn FnMut(&Image) -> Option<ReducedImage> + Send>;

/// The writing end of a camera that captures on its own thread. Frames are reduced there, so that no tick waits for that.
#[derive(Default)]
pub struct FrameSender {
    frames: Slot<Frame>,
    reducers: Vec<Reducer>,
}

impl FrameSender {
    pub fn new(reducers: Vec<Reducer>) -> Self {
        Self { frames: Slot::default(), reducers }
    }

    /// For [`StreamedCamera::new`].
    pub fn slot(&self) -> Slot<Frame> {
        self.frames.clone()
    }

    pub fn send(&mut self, mut frame: Frame) {
        frame.reduced = self.reducers.iter_mut().filter_map(|reduce| reduce(&frame.image)).collect();
        self.frames.put(frame);
    }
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
