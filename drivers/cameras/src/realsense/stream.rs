//! The frames of a RealSense that has started.

use std::time::Duration;

use chanter_runtime::{Clock, Depth, Frame, Image, MonotonicClock, Pinhole, SensorStamp};
use realsense_rust::frame::{ColorFrame, DepthFrame, FrameEx, ImageFrame};
use realsense_rust::kind::Rs2FrameMetadata;
use realsense_rust::pipeline::ActivePipeline;

use crate::Stream;
use crate::capture::{FIRST_FRAME_WAIT, FRAME_WAIT};

/// Dropped and never stopped: the wrapper's `stop` leaks the device.
pub(super) struct Streaming {
    pipeline: ActivePipeline,
    /// Intrinsics, and metres for each count.
    depth: Option<(Pinhole, f32)>,
    exposure_units_per_ms: f32,
    wait: Duration,
}

impl Streaming {
    pub fn new(pipeline: ActivePipeline, depth: Option<(Pinhole, f32)>, exposure_units_per_ms: f32) -> Self {
        Self { pipeline, depth, exposure_units_per_ms, wait: FIRST_FRAME_WAIT }
    }
}

impl Stream for Streaming {
    fn next(&mut self, clock: &MonotonicClock) -> Result<Frame, String> {
        // The library's frames are copied and released at once: holding a few of them stops the stream.
        loop {
            let wait = std::mem::replace(&mut self.wait, FRAME_WAIT);
            let frames = self.pipeline.wait(Some(wait)).map_err(|error| format!("its frames stopped ({error})"))?;
            let captured = clock.now();
            let Some(colour) = frames.frames_of_type::<ColorFrame>().pop() else { continue };
            let depth = self.depth.zip(frames.frames_of_type::<DepthFrame>().pop()).map(|((pinhole, units), depth)| {
                let counts = packed_rows(&depth, 2)
                    .as_chunks()
                    .0
                    .iter()
                    .map(|bytes| u16::from_le_bytes(*bytes))
                    .collect::<Vec<_>>();
                Depth {
                    pinhole,
                    millimetres: counts
                        .into_iter()
                        .map(|count| (f32::from(count) * units * 1000.0 + 0.5) as u16)
                        .collect(),
                }
            });
            let reported = |field| colour.metadata(field).map(|value| value as f32);
            let sensor = SensorStamp {
                number: colour.frame_number(),
                timestamp_ms: colour.timestamp(),
                domain: colour.timestamp_domain().as_str().into(),
                exposure_ms: reported(Rs2FrameMetadata::ActualExposure).map(|units| units / self.exposure_units_per_ms),
                gain: reported(Rs2FrameMetadata::GainLevel),
                white_balance_k: reported(Rs2FrameMetadata::ManualWhiteBalance),
            };
            let image =
                Image { width: colour.width() as u32, height: colour.height() as u32, rgb: packed_rows(&colour, 3) };
            return Ok(Frame { image, captured, depth, sensor: Some(sensor), reduced: Vec::new() });
        }
    }
}

/// The frame's bytes without row padding. The wrapper's own pixel access mislabels RGB, and is slow.
fn packed_rows<K>(frame: &ImageFrame<K>, bytes_per_pixel: usize) -> Vec<u8> {
    let (row, stride) = (frame.width() * bytes_per_pixel, frame.stride());
    // SAFETY: a frame's data is `height` rows of `stride` bytes, and lives as long as the frame.
    let bytes = unsafe {
        std::slice::from_raw_parts(std::ptr::from_ref(frame.get_data()).cast::<u8>(), stride * frame.height())
    };
    bytes.chunks(stride).map(|padded| &padded[..row]).collect::<Vec<_>>().concat()
}
