//! The calls into librealsense.

use std::collections::HashSet;
use std::error::Error;
use std::ffi::CString;
use std::time::Duration;

use chanter_runtime::{Clock, Depth, Frame, Image, MonotonicClock, Pinhole, SensorStamp};
use realsense_rust::base::Rs2Intrinsics;
use realsense_rust::config::Config;
use realsense_rust::context::Context;
use realsense_rust::device::Device;
use realsense_rust::frame::{ColorFrame, DepthFrame, FrameEx, ImageFrame};
use realsense_rust::kind::{Rs2CameraInfo, Rs2Format, Rs2FrameMetadata, Rs2Option, Rs2StreamKind};
use realsense_rust::pipeline::{ActivePipeline, InactivePipeline};
use realsense_rust::sensor::Sensor;

use crate::{Address, CameraError, Description, Settings, Source, Stream};

/// 640x480 has no 10 fps mode, so stream at this rate and let the tick take the newest.
const RATE: usize = 30;
const FRAME_WAIT: Duration = Duration::from_secs(1);
/// The first frame waits for the sensor to power up.
const FIRST_FRAME_WAIT: Duration = Duration::from_secs(3);
/// The colour sensor counts its exposure in tenths of a millisecond.
const EXPOSURE_UNITS_PER_MS: f32 = 10.0;
/// The depth mode that both USB 2 and USB 3 offer.
const DEPTH_SIZE: (usize, usize) = (640, 480);

type Failure = Box<dyn Error>;

pub struct Library {
    context: Context,
    settings: Settings,
}

impl Library {
    pub fn new(settings: Settings) -> Result<Self, String> {
        let context =
            Context::new().map_err(|error| format!("librealsense did not start: {error}. Install version 2.56.5"))?;
        Ok(Self::with_context(context, settings))
    }

    /// For a context that has software devices.
    pub fn with_context(context: Context, settings: Settings) -> Self {
        Self { context, settings }
    }

    /// Enumerates afresh: a handle from before an unplugging or a reset can crash the library.
    fn find(&self, serial: &str) -> Result<Device, String> {
        let mut devices = self.context.query_devices(HashSet::new());
        let serials: Vec<_> =
            devices.iter().map(|device| info(device, Rs2CameraInfo::SerialNumber).unwrap_or_default()).collect();
        match serials.iter().position(|found| found == serial) {
            Some(index) => Ok(devices.swap_remove(index)),
            None if serials.is_empty() => {
                Err("no RealSense is connected. Check its cable with `lsusb -d 8086:`, and that librealsense's udev rules are installed".into())
            }
            None => Err(format!("no RealSense has the serial {serial}. Set source to one of: realsense:{}", serials.join(", realsense:"))),
        }
    }

    /// The library gives one error for a wrong serial and for a wrong mode, so look before starting.
    fn check_mode(&self, device: &Device) -> Result<(), String> {
        let profiles = device.sensors().iter().flat_map(Sensor::stream_profiles).collect::<Vec<_>>();
        let usable = profiles.iter().filter(|profile| {
            (profile.kind(), profile.format(), profile.framerate())
                == (Rs2StreamKind::Color, Rs2Format::Rgb8, RATE as i32)
        });
        let sizes: Vec<_> = usable
            .filter_map(|profile| profile.intrinsics().ok())
            .map(|lens| format!("{}x{}", lens.width(), lens.height()))
            .collect();
        let wanted = format!("{}x{}", self.settings.width, self.settings.height);
        if sizes.contains(&wanted) {
            return Ok(());
        }
        let on_usb2 = info(device, Rs2CameraInfo::UsbTypeDescriptor).is_some_and(|version| version.starts_with('2'));
        let advice = if on_usb2 { Description::USB2_ADVICE } else { "Set width and height to one of those" };
        Err(format!("it has no {wanted} colour at {RATE} fps, only [{}]. {advice}", sizes.join(", ")))
    }

    fn start(&self) -> Result<ActivePipeline, Failure> {
        let mut config = Config::new();
        // Zero takes whatever was recorded.
        let (colour, depth, rate) = match &self.settings.address {
            Address::Serial(serial) => {
                config.enable_device_from_serial(&CString::new(serial.as_str())?)?;
                ((self.settings.width as usize, self.settings.height as usize), DEPTH_SIZE, RATE)
            }
            Address::Bag(path) => {
                config.enable_device_from_file(path, false)?;
                ((0, 0), (0, 0), 0)
            }
        };
        config.enable_stream(Rs2StreamKind::Color, None, colour.0, colour.1, Rs2Format::Rgb8, rate)?;
        if self.settings.depth {
            config.enable_stream(Rs2StreamKind::Depth, None, depth.0, depth.1, Rs2Format::Z16, rate)?;
        }
        Ok(InactivePipeline::try_from(&self.context)?.start(Some(config))?)
    }

    /// A camera keeps its options from the last program, so "automatic" is set too. Each is read back.
    fn set_options(&self, device: &Device) -> Result<(), String> {
        let mut sensor = sensor_of(device, Rs2StreamKind::Color).ok_or("it has no colour sensor")?;
        let Settings { exposure, white_balance, .. } = self.settings;
        let options = [
            // Otherwise dim light lowers the frame rate.
            ("exposure priority", Rs2Option::AutoExposurePriority, Some(0.0)),
            ("automatic exposure", Rs2Option::EnableAutoExposure, Some(exposure.is_none().into())),
            (
                "exposure_ms",
                Rs2Option::Exposure,
                exposure.map(|fixed| (fixed.milliseconds * EXPOSURE_UNITS_PER_MS).round()),
            ),
            ("gain", Rs2Option::Gain, exposure.map(|fixed| fixed.gain)),
            ("automatic white balance", Rs2Option::EnableAutoWhiteBalance, Some(white_balance.is_none().into())),
            ("white_balance_k", Rs2Option::WhiteBalance, white_balance),
        ];
        for (name, option, value) in options {
            let Some(value) = value else { continue };
            let refusal = sensor
                .set_option(option, value)
                .err()
                .map_or("it reads back otherwise".into(), |error| error.to_string());
            if sensor.get_option(option) != Some(value) {
                return Err(format!(
                    "it would not take its {name}: {refusal}. Choose a value that `rs-enumerate-devices -o` lists"
                ));
            }
        }
        Ok(())
    }
}

impl Source for Library {
    fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError> {
        let pipeline = match &self.settings.address {
            Address::Serial(serial) => {
                self.find(serial).and_then(|device| self.check_mode(&device)).map_err(CameraError::Setup)?;
                let pipeline = self.start().map_err(|error| CameraError::Passing(error.to_string()))?;
                self.set_options(pipeline.profile().device()).map_err(CameraError::Setup)?;
                pipeline
            }
            Address::Bag(_) => self.start().map_err(|error| {
                CameraError::Setup(format!("it cannot be played: {error}. It needs RGB8 colour, and Z16 for depth, recorded by librealsense 2.56"))
            })?,
        };
        let (device, streams) = (pipeline.profile().device(), pipeline.profile().streams());
        let lens =
            |kind| streams.iter().find(|stream| stream.kind() == kind).and_then(|stream| stream.intrinsics().ok());
        let colour = lens(Rs2StreamKind::Color).ok_or_else(|| CameraError::Passing("it gave no intrinsics".into()))?;
        let units = sensor_of(device, Rs2StreamKind::Depth).and_then(|sensor| sensor.get_option(Rs2Option::DepthUnits));
        let depth = lens(Rs2StreamKind::Depth).map(|lens| pinhole(&lens)).zip(units);
        if self.settings.depth && depth.is_none() {
            return Err(CameraError::Setup(
                "it does not give its depth's units and intrinsics. Set depth = false".into(),
            ));
        }
        let text = |field| info(device, field).unwrap_or_default();
        let description = Description {
            product: text(Rs2CameraInfo::Name),
            serial: text(Rs2CameraInfo::SerialNumber),
            firmware: text(Rs2CameraInfo::FirmwareVersion),
            usb: info(device, Rs2CameraInfo::UsbTypeDescriptor)
                .filter(|_| matches!(self.settings.address, Address::Serial(_))),
            pinhole: pinhole(&colour),
            distortion: colour.distortion().coeffs,
        };
        Ok((Box::new(Streaming { pipeline, depth, wait: FIRST_FRAME_WAIT }), description))
    }

    fn settling_frames(&self) -> usize {
        if matches!(self.settings.address, Address::Serial(_)) { RATE } else { 0 }
    }

    fn reset(&mut self) {
        if let Address::Serial(serial) = &self.settings.address {
            // One that is gone cannot be reset, and the next opening says so.
            self.find(serial).map(Device::hardware_reset).ok();
        }
    }
}

/// Dropped and never stopped: the wrapper's `stop` leaks the device.
struct Streaming {
    pipeline: ActivePipeline,
    /// Intrinsics, and metres for each count.
    depth: Option<(Pinhole, f32)>,
    wait: Duration,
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
                exposure_ms: reported(Rs2FrameMetadata::ActualExposure).map(|units| units / EXPOSURE_UNITS_PER_MS),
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

fn info(device: &Device, field: Rs2CameraInfo) -> Option<String> {
    device.info(field).map(|text| text.to_string_lossy().into())
}

fn sensor_of(device: &Device, kind: Rs2StreamKind) -> Option<Sensor> {
    device.sensors().into_iter().find(|sensor| sensor.stream_profiles().iter().any(|profile| profile.kind() == kind))
}

fn pinhole(lens: &Rs2Intrinsics) -> Pinhole {
    let [fx, fy, cx, cy] = [lens.fx(), lens.fy(), lens.ppx(), lens.ppy()].map(f64::from);
    Pinhole { width: lens.width() as u32, height: lens.height() as u32, fx, fy, cx, cy }
}
