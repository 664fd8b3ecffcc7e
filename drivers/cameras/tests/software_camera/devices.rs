//! Software devices with the sensors, options and lenses of real models, as librealsense's own source gives them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::thread;
use std::time::Duration;

use realsense_rust::context::Context;
use realsense_sys::*;

/// From librealsense's `rs_internal.h`, which the bindings leave out.
#[repr(C)]
struct VideoStream(rs2_stream, [c_int; 6], rs2_format, rs2_intrinsics);

#[repr(C)]
struct VideoFrame {
    pixels: *const u8,
    deleter: extern "C" fn(*mut c_void),
    stride: c_int,
    bytes_per_pixel: c_int,
    timestamp: f64,
    domain: rs2_timestamp_domain,
    number: c_int,
    profile: *const rs2_stream_profile,
    depth_units: f32,
}

pub type Failure = *mut *mut rs2_error;

unsafe extern "C" {
    fn rs2_create_software_device(error: Failure) -> *mut rs2_device;
    fn rs2_software_device_register_info(
        device: *mut rs2_device,
        info: rs2_camera_info,
        text: *const c_char,
        error: Failure,
    );
    fn rs2_software_device_add_sensor(device: *mut rs2_device, name: *const c_char, error: Failure) -> *mut rs2_sensor;
    fn rs2_software_sensor_add_video_stream(
        sensor: *mut rs2_sensor,
        stream: VideoStream,
        error: Failure,
    ) -> *mut rs2_stream_profile;
    fn rs2_software_sensor_add_option(
        sensor: *mut rs2_sensor,
        option: rs2_option,
        min: f32,
        max: f32,
        step: f32,
        default: f32,
        writable: c_int,
        error: Failure,
    );
    fn rs2_software_sensor_on_video_frame(sensor: *mut rs2_sensor, frame: VideoFrame, error: Failure);
}

extern "C" fn keep_pixels(_: *mut c_void) {}

/// The context holds added devices weakly; never freeing these lists keeps them.
extern "C" fn keep_devices(_: *mut rs2_device_list, _: *mut rs2_device_list, _: *mut c_void) {}

/// The id, the least, the most, the step and the default.
type SensorOption = (rs2_option, f32, f32, f32, f32);

const AUTOMATIC_EXPOSURE: SensorOption = (rs2_option_RS2_OPTION_ENABLE_AUTO_EXPOSURE, 0.0, 1.0, 1.0, 1.0);
/// Off, as an earlier program might have left it.
const AUTOMATIC_WHITE_BALANCE: SensorOption = (rs2_option_RS2_OPTION_ENABLE_AUTO_WHITE_BALANCE, 0.0, 1.0, 1.0, 0.0);
const WHITE_BALANCE: SensorOption = (rs2_option_RS2_OPTION_WHITE_BALANCE, 2800.0, 6500.0, 10.0, 4600.0);
const DEPTH_UNITS: SensorOption = (rs2_option_RS2_OPTION_DEPTH_UNITS, 0.0, 0.01, 0.0, 0.0001);
const COLOUR_SENSOR: &[SensorOption] = &[
    (rs2_option_RS2_OPTION_AUTO_EXPOSURE_PRIORITY, 0.0, 1.0, 1.0, 1.0),
    AUTOMATIC_EXPOSURE,
    (rs2_option_RS2_OPTION_EXPOSURE, 1.0, 10_000.0, 1.0, 156.0),
    (rs2_option_RS2_OPTION_GAIN, 0.0, 128.0, 1.0, 64.0),
    AUTOMATIC_WHITE_BALANCE,
    WHITE_BALANCE,
];
/// A depth sensor that gives colour too. It has no exposure priority, and counts its exposure in microseconds.
const SHARED_SENSOR: &[SensorOption] = &[
    AUTOMATIC_EXPOSURE,
    (rs2_option_RS2_OPTION_EXPOSURE, 1.0, 165_000.0, 1.0, 33_000.0),
    (rs2_option_RS2_OPTION_GAIN, 16.0, 248.0, 1.0, 16.0),
    AUTOMATIC_WHITE_BALANCE,
    WHITE_BALANCE,
];

#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static CStr,
    pub has_colour_sensor: bool,
    pub distortion: [f32; 5],
}

pub const D435: Model = Model { name: c"Intel RealSense D435", has_colour_sensor: true, distortion: [0.0; 5] };
pub const D415: Model = Model { name: c"Intel RealSense D415", ..D435 };
/// The coefficients are a real camera's.
pub const D455: Model =
    Model { name: c"Intel RealSense D455", distortion: [-0.0565, 0.0682, 0.00037, 0.00069, -0.0218], ..D435 };
pub const D405: Model = Model { name: c"Intel RealSense D405", has_colour_sensor: false, ..D455 };

/// The size of every colour stream.
pub const SIZE: [u32; 2] = [64, 48];
/// Bytes beyond the end of each row.
const PADDING: usize = 8;

impl Model {
    /// As wide as a D455's.
    pub fn lens(&self) -> rs2_intrinsics {
        let model = rs2_distortion_RS2_DISTORTION_INVERSE_BROWN_CONRADY;
        rs2_intrinsics {
            width: 64,
            height: 48,
            ppx: 33.5,
            ppy: 22.0,
            fx: 38.0,
            fy: 37.5,
            model,
            coeffs: self.distortion,
        }
    }
}

/// A context that keeps the software devices that are added to it.
pub fn context() -> Context {
    let context = Context::new().unwrap();
    // SAFETY: the context is alive, and the callback does nothing.
    unsafe { rs2_set_devices_changed_callback(raw(&context), Some(keep_devices), null_mut(), null_mut()) };
    context
}

fn raw(context: &Context) -> *mut rs2_context {
    // SAFETY: in the pinned version a `Context` is one pointer, which the wrapper does not give out.
    unsafe { std::mem::transmute_copy(context) }
}

pub struct Fake {
    /// The sensor that gives colour. It is a pointer, as a number so that threads can share it.
    sensor: usize,
    options: &'static [SensorOption],
    pub streaming: Arc<AtomicBool>,
}

impl Fake {
    /// A camera whose pixels are all `[red, 2, 3]` and 250 mm away, and whose clock runs backwards.
    pub fn plug_in(context: &Context, model: Model, serial: &CStr, usb: &CStr, red: u8) -> Self {
        let streaming = Arc::new(AtomicBool::new(true));
        let options = if model.has_colour_sensor { COLOUR_SENSOR } else { SHARED_SENSOR };
        let depth_size = if model.has_colour_sensor { (640, 480) } else { (64, 48) };
        let depth_lens = rs2_intrinsics { width: depth_size.0, height: depth_size.1, ..D435.lens() };
        // SAFETY: the calls follow the header, and nothing that they return is ever freed.
        unsafe {
            let device = rs2_create_software_device(null_mut());
            for (field, text) in [
                (rs2_camera_info_RS2_CAMERA_INFO_NAME, model.name),
                (rs2_camera_info_RS2_CAMERA_INFO_SERIAL_NUMBER, serial),
                (rs2_camera_info_RS2_CAMERA_INFO_USB_TYPE_DESCRIPTOR, usb),
            ] {
                rs2_software_device_register_info(device, field, text.as_ptr(), null_mut());
            }
            let add_sensor = |name: &CStr| rs2_software_device_add_sensor(device, name.as_ptr(), null_mut());
            let stereo = add_sensor(c"Stereo Module");
            let colour = if model.has_colour_sensor { add_sensor(c"RGB Camera") } else { stereo };
            let every_option = options.iter().map(|option| (colour, *option)).chain([(stereo, DEPTH_UNITS)]);
            for (sensor, (id, least, most, step, default)) in every_option {
                rs2_software_sensor_add_option(sensor, id, least, most, step, default, 1, null_mut());
            }
            let colour_stream = (rs2_stream_RS2_STREAM_COLOR, rs2_format_RS2_FORMAT_RGB8);
            let depth_stream = (rs2_stream_RS2_STREAM_DEPTH, rs2_format_RS2_FORMAT_Z16);
            let feeds = [
                Feed::add(colour, colour_stream, model.lens(), &[red, 2, 3]),
                Feed::add(stereo, depth_stream, depth_lens, &2500_u16.to_le_bytes()),
            ];
            rs2_context_add_software_device(raw(context), device, null_mut());
            let is_streaming = streaming.clone();
            thread::spawn(move || {
                for number in 1..=c_int::MAX {
                    thread::sleep(Duration::from_millis(10));
                    if is_streaming.load(Ordering::Relaxed) {
                        feeds.iter().for_each(|feed| feed.send(number));
                    }
                }
            });
            Self { sensor: colour as usize, options, streaming }
        }
    }

    /// In the order of its table.
    pub fn options(&self) -> Vec<f32> {
        // SAFETY: the sensor is never freed, and a sensor is a set of options.
        self.options.iter().map(|(id, ..)| unsafe { rs2_get_option(self.sensor as _, *id, null_mut()) }).collect()
    }
}

/// One stream of identical frames.
struct Feed {
    sensor: usize,
    profile: usize,
    pixels: &'static [u8],
    stride: c_int,
    bytes_per_pixel: c_int,
}

impl Feed {
    /// # Safety
    /// `sensor` is a software sensor that is never freed.
    unsafe fn add(
        sensor: *mut rs2_sensor,
        (kind, format): (rs2_stream, rs2_format),
        lens: rs2_intrinsics,
        pixel: &[u8],
    ) -> Self {
        static NEXT_ID: AtomicI32 = AtomicI32::new(1);
        let (id, bytes_per_pixel) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), pixel.len() as c_int);
        let stream = VideoStream(kind, [0, id, lens.width, lens.height, 30, bytes_per_pixel], format, lens);
        // SAFETY: the caller vouches for the sensor.
        let profile = unsafe { rs2_software_sensor_add_video_stream(sensor, stream, null_mut()) };
        let row = [pixel.repeat(lens.width as usize), vec![255; PADDING]].concat();
        let pixels = row.repeat(lens.height as usize).leak();
        Self { sensor: sensor as usize, profile: profile as usize, pixels, stride: row.len() as c_int, bytes_per_pixel }
    }

    fn send(&self, number: c_int) {
        let frame = VideoFrame {
            pixels: self.pixels.as_ptr(),
            deleter: keep_pixels,
            stride: self.stride,
            bytes_per_pixel: self.bytes_per_pixel,
            timestamp: 1e6 - f64::from(number),
            domain: rs2_timestamp_domain_RS2_TIMESTAMP_DOMAIN_HARDWARE_CLOCK,
            number,
            profile: self.profile as _,
            depth_units: DEPTH_UNITS.4,
        };
        // SAFETY: neither the sensor nor the pixels are ever freed.
        unsafe { rs2_software_sensor_on_video_frame(self.sensor as _, frame, &mut null_mut()) };
    }
}
