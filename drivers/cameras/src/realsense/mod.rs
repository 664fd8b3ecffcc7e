//! Finding and starting a RealSense, through librealsense.

mod options;
mod stream;
mod turn;

use std::collections::HashSet;
use std::error::Error;
use std::ffi::CString;

use chanter_runtime::Pinhole;
use realsense_rust::base::Rs2Intrinsics;
use realsense_rust::config::Config;
use realsense_rust::context::Context;
use realsense_rust::device::Device;
use realsense_rust::kind::{Rs2CameraInfo, Rs2DistortionModel, Rs2Format, Rs2Option, Rs2StreamKind};
use realsense_rust::pipeline::{ActivePipeline, InactivePipeline};
use realsense_rust::sensor::Sensor;

use crate::capture::SETTLING_FRAMES;
use crate::controls::{self, Controls};
use crate::settings::list_sizes;
use crate::{Address, CameraError, Connected, Description, RATE, Settings, Source, Stream};
use options::ColourSensor;
use stream::Streaming;

/// The depth mode that both USB 2 and USB 3 offer.
const DEPTH_SIZE: [u32; 2] = [640, 480];
/// Takes whatever was recorded.
const ANY_SIZE: [u32; 2] = [0, 0];

pub(crate) fn context() -> Result<Context, String> {
    Context::new().map_err(|error| format!("librealsense did not start: {error}. Install version 2.56.5"))
}

pub struct RealSense {
    context: Context,
    settings: Settings,
}

impl RealSense {
    pub(crate) fn new(settings: Settings) -> Result<Self, String> {
        Ok(Self::with_context(context()?, settings))
    }

    /// For a context that has software devices.
    pub fn with_context(context: Context, settings: Settings) -> Self {
        Self { context, settings }
    }

    pub fn connected(context: &Context) -> Vec<Connected> {
        let _turn = turn::take();
        let describe = |device: Device| Connected {
            product: info(&device, Rs2CameraInfo::Name).unwrap_or_default(),
            settings: Settings::suggested(Address::Serial(serial_of(&device)), &colour_sizes(&device)),
        };
        context.query_devices(HashSet::new()).into_iter().map(describe).collect()
    }

    /// Enumerates afresh: a handle from before an unplugging or a reset can crash the library.
    fn find(&self, serial: &str) -> Result<Device, String> {
        let mut devices = self.context.query_devices(HashSet::new());
        let serials = Vec::from_iter(devices.iter().map(serial_of));
        match serials.iter().position(|found| found == serial) {
            Some(index) => Ok(devices.swap_remove(index)),
            None if serials.is_empty() => {
                Err("no RealSense is connected. Check its cable with `lsusb -d 8086:`, and install the udev rule from `chanter deploy`".into())
            }
            None => Err(format!("no RealSense has the serial {serial}. Set source to one of: realsense:{}", serials.join(", realsense:"))),
        }
    }

    /// The library gives one error for a wrong serial and for a wrong mode, so look before starting.
    fn check_mode(&self, device: &Device) -> Result<(), String> {
        let Settings { width, height, .. } = self.settings;
        let sizes = colour_sizes(device);
        if sizes.contains(&[width, height]) {
            return Ok(());
        }
        let on_usb2 = info(device, Rs2CameraInfo::UsbTypeDescriptor).is_some_and(|version| version.starts_with('2'));
        let advice = if on_usb2 { Description::USB2_ADVICE } else { "Set width and height to one of those" };
        Err(format!("it has no {width}x{height} colour at {RATE} fps, only [{}]. {advice}", list_sizes(&sizes)))
    }

    fn start_device(&self, serial: &str) -> Result<ActivePipeline, CameraError> {
        let _turn = turn::take();
        let colour = [self.settings.width, self.settings.height];
        let depth = {
            let device = self.find(serial).map_err(CameraError::Unavailable)?;
            self.check_mode(&device).map_err(CameraError::Setup)?;
            // One imager runs in one mode.
            if colour_sensor(&device)?.gives_depth_too() { colour } else { DEPTH_SIZE }
        };
        let pipeline = self.start(colour, depth).map_err(|error| CameraError::Passing(error.to_string()))?;
        controls::apply(&mut colour_sensor(pipeline.profile().device())?, &self.settings)
            .map_err(CameraError::Setup)?;
        Ok(pipeline)
    }

    fn start(&self, colour: [u32; 2], depth: [u32; 2]) -> Result<ActivePipeline, Box<dyn Error>> {
        let mut config = Config::new();
        match &self.settings.address {
            Address::Serial(serial) => config.enable_device_from_serial(&CString::new(serial.as_str())?)?,
            Address::Bag(path) => config.enable_device_from_file(path, false)?,
            Address::Webcam(_) => return Err("it is not a RealSense".into()),
        };
        let mut enable = |kind, size: [u32; 2], format| {
            let rate = if size == ANY_SIZE { 0 } else { RATE as usize };
            config.enable_stream(kind, None, size[0] as usize, size[1] as usize, format, rate).map(drop)
        };
        enable(Rs2StreamKind::Color, colour, Rs2Format::Rgb8)?;
        if self.settings.depth {
            enable(Rs2StreamKind::Depth, depth, Rs2Format::Z16)?;
        }
        Ok(InactivePipeline::try_from(&self.context)?.start(Some(config))?)
    }
}

impl Source for RealSense {
    fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError> {
        let pipeline = match &self.settings.address {
            Address::Serial(serial) => self.start_device(serial)?,
            _ => self.start(ANY_SIZE, ANY_SIZE).map_err(|error| {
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
        let distortion = distortion(&colour);
        let description = Description {
            product: text(Rs2CameraInfo::Name),
            serial: serial_of(device),
            firmware: text(Rs2CameraInfo::FirmwareVersion),
            usb: info(device, Rs2CameraInfo::UsbTypeDescriptor)
                .filter(|_| matches!(self.settings.address, Address::Serial(_))),
            format: None,
            rate: RATE,
            pinhole: distortion.map(|_| pinhole(&colour)),
            distortion: distortion.unwrap_or_default(),
        };
        let exposure_units_per_ms = colour_sensor(device)?.exposure_units_per_ms();
        Ok((Box::new(Streaming::new(pipeline, depth, exposure_units_per_ms)), description))
    }

    fn settling_frames(&self) -> usize {
        if matches!(self.settings.address, Address::Serial(_)) { SETTLING_FRAMES } else { 0 }
    }

    fn reset(&mut self) -> bool {
        let Address::Serial(serial) = &self.settings.address else { return false };
        let _turn = turn::take();
        // One that is gone cannot be reset, and the next opening says so.
        self.find(serial).map(Device::hardware_reset).is_ok()
    }
}

fn info(device: &Device, field: Rs2CameraInfo) -> Option<String> {
    device.info(field).map(|text| text.to_string_lossy().into())
}

fn serial_of(device: &Device) -> String {
    info(device, Rs2CameraInfo::SerialNumber).unwrap_or_default()
}

fn sensor_of(device: &Device, kind: Rs2StreamKind) -> Option<Sensor> {
    device.sensors().into_iter().find(|sensor| sensor.stream_profiles().iter().any(|profile| profile.kind() == kind))
}

fn colour_sensor(device: &Device) -> Result<ColourSensor, CameraError> {
    let sensor = sensor_of(device, Rs2StreamKind::Color);
    sensor.map(ColourSensor).ok_or_else(|| CameraError::Passing("its colour sensor has gone".into()))
}

/// The sizes in which it gives colour at the usual rate.
fn colour_sizes(device: &Device) -> Vec<[u32; 2]> {
    let profiles = device.sensors().iter().flat_map(Sensor::stream_profiles).collect::<Vec<_>>();
    let usable = profiles.iter().filter(|profile| {
        (profile.kind(), profile.format(), profile.framerate()) == (Rs2StreamKind::Color, Rs2Format::Rgb8, RATE as i32)
    });
    usable
        .filter_map(|profile| profile.intrinsics().ok())
        .map(|lens| [lens.width() as u32, lens.height() as u32])
        .collect()
}

fn pinhole(lens: &Rs2Intrinsics) -> Pinhole {
    let [fx, fy, cx, cy] = [lens.fx(), lens.fy(), lens.ppx(), lens.ppy()].map(f64::from);
    Pinhole { width: lens.width() as u32, height: lens.height() as u32, fx, fy, cx, cy }
}

/// The Brown-Conrady coefficients. `None` for a fisheye, which has another model.
fn distortion(lens: &Rs2Intrinsics) -> Option<[f64; 5]> {
    use Rs2DistortionModel as Model;
    let reported = lens.distortion();
    match reported.model {
        Model::None => Some([0.0; 5]),
        // Whatever their names say, librealsense projects through all three in the same direction. They differ only in
        // whether the tangential terms come after the radial ones, which is hundredths of a pixel on a D455.
        Model::BrownConrady | Model::BrownConradyModified | Model::BrownConradyInverse => {
            Some(reported.coeffs.map(f64::from))
        }
        Model::FThetaFisheye | Model::KannalaBrandt => None,
    }
}
