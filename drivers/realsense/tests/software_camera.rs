//! The shipping driver on librealsense itself, with software devices in the place of cameras.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use chanter_realsense::{Address, Description, Exposure, Library, RealSense, Settings, Starting};
use chanter_runtime::{Camera, MonotonicClock, Stop, Time};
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

type Failure = *mut *mut rs2_error;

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

const OPTIONS: [(rs2_option, f32, f32); 6] = [
    (rs2_option_RS2_OPTION_AUTO_EXPOSURE_PRIORITY, 1.0, 1.0),
    (rs2_option_RS2_OPTION_ENABLE_AUTO_EXPOSURE, 1.0, 1.0),
    (rs2_option_RS2_OPTION_EXPOSURE, 10_000.0, 156.0),
    (rs2_option_RS2_OPTION_GAIN, 128.0, 64.0),
    // As an earlier program might have left it.
    (rs2_option_RS2_OPTION_ENABLE_AUTO_WHITE_BALANCE, 1.0, 0.0),
    (rs2_option_RS2_OPTION_WHITE_BALANCE, 6500.0, 4600.0),
];
/// Wider than a row of 64 pixels.
const STRIDE: usize = 200;

struct Fake {
    /// A pointer, as a number so that threads can share it.
    sensor: usize,
    streaming: Arc<AtomicBool>,
}

impl Fake {
    /// A 64x48 camera whose pixels are all `[uid, 2, 3]`, and whose clock runs backwards.
    fn plug_in(context: *mut rs2_context, serial: &CStr, usb: &CStr, uid: u8) -> Self {
        let lens = rs2_intrinsics {
            width: 64,
            height: 48,
            ppx: 33.5,
            ppy: 22.0,
            fx: 61.0,
            fy: 60.5,
            model: 0,
            coeffs: [0.0; 5],
        };
        let stream =
            VideoStream(rs2_stream_RS2_STREAM_COLOR, [0, uid.into(), 64, 48, 30, 3], rs2_format_RS2_FORMAT_RGB8, lens);
        // SAFETY: the calls follow the header, and nothing that they return is ever freed.
        let (sensor, profile) = unsafe {
            let device = rs2_create_software_device(null_mut());
            rs2_software_device_register_info(
                device,
                rs2_camera_info_RS2_CAMERA_INFO_SERIAL_NUMBER,
                serial.as_ptr(),
                null_mut(),
            );
            rs2_software_device_register_info(
                device,
                rs2_camera_info_RS2_CAMERA_INFO_USB_TYPE_DESCRIPTOR,
                usb.as_ptr(),
                null_mut(),
            );
            let sensor = rs2_software_device_add_sensor(device, c"RGB Camera".as_ptr(), null_mut());
            for (option, max, default) in OPTIONS {
                rs2_software_sensor_add_option(sensor, option, 0.0, max, 1.0, default, 1, null_mut());
            }
            let profile = rs2_software_sensor_add_video_stream(sensor, stream, null_mut());
            rs2_context_add_software_device(context, device, null_mut());
            (sensor as usize, profile as usize)
        };
        let streaming = Arc::new(AtomicBool::new(true));
        let (is_streaming, pixels) =
            (streaming.clone(), [[uid, 2, 3].repeat(64), vec![255; STRIDE - 192]].concat().repeat(48));
        thread::spawn(move || {
            for number in 1.. {
                thread::sleep(Duration::from_millis(10));
                let frame = VideoFrame {
                    pixels: pixels.as_ptr(),
                    deleter: keep_pixels,
                    stride: STRIDE as c_int,
                    bytes_per_pixel: 3,
                    timestamp: 1e6 - f64::from(number),
                    domain: rs2_timestamp_domain_RS2_TIMESTAMP_DOMAIN_HARDWARE_CLOCK,
                    number,
                    profile: profile as _,
                    depth_units: 0.0,
                };
                if is_streaming.load(Ordering::Relaxed) {
                    // SAFETY: the pixels live as long as this thread, which never ends.
                    unsafe { rs2_software_sensor_on_video_frame(sensor as _, frame, &mut null_mut()) };
                }
            }
        });
        Self { sensor, streaming }
    }

    fn options(&self) -> [f32; 6] {
        // SAFETY: the sensor is never freed, and a sensor is a set of options.
        OPTIONS.map(|(option, ..)| unsafe { rs2_get_option(self.sensor as _, option, null_mut()) })
    }
}

/// Opens a camera on a bench with "111" on USB 3 and "222" on USB 2.
fn open(serial: &str, change: impl FnOnce(&mut Settings)) -> (Result<(RealSense, Description), String>, [Fake; 2]) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let context = Context::new().unwrap();
    // SAFETY: in the pinned version a `Context` is one pointer, which the wrapper does not give out.
    let raw: *mut rs2_context = unsafe { std::mem::transmute_copy(&context) };
    // SAFETY: the context is alive, and the callback does nothing.
    unsafe { rs2_set_devices_changed_callback(raw, Some(keep_devices), null_mut(), null_mut()) };
    let fakes = [Fake::plug_in(raw, c"111", c"3.2", 11), Fake::plug_in(raw, c"222", c"2.1", 22)];

    let address = Address::Serial(serial.into());
    let mut settings = Settings { address, width: 64, height: 48, depth: false, exposure: None, white_balance: None };
    change(&mut settings);
    let starting = Starting::spawn("test", MonotonicClock::start(), Default::default(), || {
        Ok(Library::with_context(context, settings))
    });
    (starting.wait(&Stop::default()).map_err(|error| error.to_string()), fakes)
}

fn refusal(serial: &str, change: impl FnOnce(&mut Settings)) -> String {
    open(serial, change).0.err().expect("it opened")
}

#[test]
fn a_camera_is_chosen_by_serial_and_gives_its_pixels_and_intrinsics() {
    for (serial, uid, on_usb2) in [("111", 11, false), ("222", 22, true)] {
        let (mut camera, description) = open(serial, |_| ()).0.unwrap();
        assert_eq!((description.serial.as_str(), description.is_on_usb2()), (serial, on_usb2));
        assert_eq!((description.pinhole.fy, description.pinhole.cx), (60.5, 33.5));
        let frame = camera.newest(Time::ZERO);
        assert_eq!(frame.image.rgb, [uid, 2, 3].repeat(64 * 48));
        assert!(frame.sensor.as_ref().unwrap().number > 30, "it was not left to settle");
    }
}

#[test]
fn a_wrong_serial_a_wrong_mode_and_usb_2_are_told_apart() {
    assert!(refusal("333", |_| ()).contains("no RealSense has the serial 333. Set source to one of: realsense:"));
    assert!(
        refusal("111", |settings| settings.width = 1280)
            .ends_with("only [64x48]. Set width and height to one of those")
    );
    assert!(refusal("222", |settings| settings.width = 1280).contains("USB 2"));
}

#[test]
fn exposure_and_white_balance_are_set_whatever_the_camera_was_left_at() {
    let (_camera, [automatic, _]) = open("111", |_| ());
    assert_eq!(automatic.options(), [0.0, 1.0, 156.0, 64.0, 1.0, 4600.0]);
    let (_camera, [fixed, _]) = open("111", |settings| {
        (settings.exposure, settings.white_balance) = (Some(Exposure { milliseconds: 8.3, gain: 32.0 }), Some(5000.0));
    });
    assert_eq!(fixed.options(), [0.0, 0.0, 83.0, 32.0, 0.0, 5000.0]);
    assert!(
        refusal("111", |settings| settings.white_balance = Some(9000.0)).contains("would not take its white_balance_k")
    );
}

#[test]
fn frames_come_back_after_a_stall_and_their_times_never_go_backwards() {
    let (opened, [fake, _]) = open("111", |_| ());
    let (mut camera, _) = opened.unwrap();
    fake.streaming.store(false, Ordering::Relaxed);
    thread::sleep(Duration::from_secs(2));
    let before = camera.newest(Time::ZERO);
    fake.streaming.store(true, Ordering::Relaxed);
    let mut frames = (0..3000).map(|_| {
        thread::sleep(Duration::from_millis(10));
        camera.newest(Time::ZERO)
    });
    let after = frames.find(|frame| !Arc::ptr_eq(frame, &before)).expect("it never came back");
    assert!(after.captured > before.captured);
    assert!(after.sensor.as_ref().unwrap().timestamp_ms < before.sensor.as_ref().unwrap().timestamp_ms);
}
