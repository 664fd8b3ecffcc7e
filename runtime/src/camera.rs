//! Images, and where they come from.

use std::sync::Arc;
use std::time::Duration;

use nalgebra::{Point2, Point3};
use serde::{Deserialize, Serialize};

use crate::{Fault, Slot, Time};

/// 8-bit RGB, row by row, without padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// Three bytes for each pixel.
    pub rgb: Vec<u8>,
}

impl Image {
    /// A plain mid-grey image.
    pub fn grey(width: u32, height: u32) -> Self {
        Self { width, height, rgb: vec![128; 3 * width as usize * height as usize] }
    }
}

/// As much of an image as a model takes. Only whoever knows the recipe can read the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReducedImage {
    /// Says how it was reduced.
    pub recipe: String,
    /// The width of the image that it was made from.
    pub width: u32,
    /// The height of the image that it was made from.
    pub height: u32,
    /// The reduced pixels.
    pub bytes: Vec<u8>,
}

/// Seen through its own lens, and not aligned to the colour image.
#[derive(Debug)]
pub struct Depth {
    /// The depth sensor's own intrinsics.
    pub pinhole: Pinhole,
    /// Row by row; zero where there is no reading.
    pub millimetres: Vec<u16>,
}

/// What a real camera says of a frame. Its clock may wrap or jump, so nothing is timed by it.
#[derive(Debug, Serialize)]
pub struct SensorStamp {
    /// The camera's count of its frames.
    pub number: u64,
    /// By the camera's clock.
    pub timestamp_ms: f64,
    /// Which clock that is.
    pub domain: String,
    /// The exposure, if the camera reports it.
    pub exposure_ms: Option<f32>,
    /// The gain, if the camera reports it.
    pub gain: Option<f32>,
    /// The white balance, if the camera reports it.
    pub white_balance_k: Option<f32>,
}

/// One capture of one camera.
#[derive(Debug)]
pub struct Frame {
    /// The colour image.
    pub image: Image,
    /// When it arrived, by the loop's clock.
    pub captured: Time,
    /// The depth image, if that was asked for.
    pub depth: Option<Depth>,
    /// What a real camera says of it.
    pub sensor: Option<SensorStamp>,
    /// The image as each of the models takes it, if that was worked out when the frame arrived.
    pub reduced: Vec<ReducedImage>,
}

impl Frame {
    /// A frame with only a colour image.
    pub fn new(image: Image, captured: Time) -> Self {
        Self { image, captured, depth: None, sensor: None, reduced: Vec::new() }
    }
}

/// A source of frames.
pub trait Camera: Send {
    /// The newest frame, however old. In real time this never blocks.
    fn newest(&mut self, now: Time) -> Arc<Frame>;

    /// Refuses a frame that is too old to act on.
    fn check_age(&self, name: &str, age: Duration) -> Result<(), Fault> {
        /// Seven frames missed at 30 Hz.
        const LIMIT: Duration = Duration::from_millis(250);
        if age > LIMIT { Err(Fault::StaleCamera { camera: name.into(), age, limit: LIMIT }) } else { Ok(()) }
    }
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
    /// A sender that puts each frame through these.
    pub fn new(reducers: Vec<Reducer>) -> Self {
        Self { frames: Slot::default(), reducers }
    }

    /// For [`StreamedCamera::new`].
    pub fn slot(&self) -> Slot<Frame> {
        self.frames.clone()
    }

    /// Replaces any frame that has not been read.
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
    /// Shows `first` until the slot has a newer frame.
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
    /// The image's width.
    pub width: u32,
    /// The image's height.
    pub height: u32,
    /// The focal length along x.
    pub fx: f64,
    /// The focal length along y.
    pub fy: f64,
    /// The column of the principal point.
    pub cx: f64,
    /// The row of the principal point.
    pub cy: f64,
}

impl Pinhole {
    /// The pixel at which a point in the optical frame appears.
    pub fn project(&self, in_camera: &Point3<f64>) -> Point2<f64> {
        Point2::new(self.fx * in_camera.x / in_camera.z + self.cx, self.fy * in_camera.y / in_camera.z + self.cy)
    }
}
