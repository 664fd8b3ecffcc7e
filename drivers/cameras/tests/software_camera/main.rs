//! The shipping driver on librealsense itself, with software devices in the place of cameras.

mod devices;
mod usb;

use std::ffi::CStr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use chanter_cameras::{Address, CapturedCamera, Description, Exposure, RealSense, Settings, Starting};
use chanter_runtime::{Camera, Frame, MonotonicClock, Stop, Time};
use devices::{D405, D415, D435, D455, Fake, Model, SIZE};
use realsense_rust::context::Context;

type Opened = Result<(CapturedCamera, Description), String>;

/// A context with the camera `serial` on USB 3, and "222" on USB 2.
fn bench(model: Model, serial: &CStr) -> (Context, Fake) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let context = devices::context();
    let first = Fake::plug_in(&context, model, serial, c"3.2", 11);
    Fake::plug_in(&context, D435, c"222", c"2.1", 22);
    (context, first)
}

fn start(context: Context, serial: &str, change: impl FnOnce(&mut Settings)) -> Starting {
    let mut settings = Settings::automatic(Address::Serial(serial.into()), SIZE);
    change(&mut settings);
    Starting::spawn("test", MonotonicClock::start(), Default::default(), || {
        Ok(RealSense::with_context(context, settings))
    })
}

fn wait(starting: Starting) -> Opened {
    starting.wait(&Stop::default()).map_err(|error| error.to_string())
}

/// Opens `serial` on a bench on which `model` is "111".
fn open(model: Model, serial: &str, change: impl FnOnce(&mut Settings)) -> (Opened, Fake) {
    let (context, fake) = bench(model, c"111");
    (wait(start(context, serial, change)), fake)
}

/// The newest frame, again and again, for long enough that only a fault runs out of them.
fn frames(camera: &mut CapturedCamera) -> impl Iterator<Item = Arc<Frame>> {
    (0..3000).map(|_| {
        thread::sleep(Duration::from_millis(10));
        camera.newest(Time::ZERO)
    })
}

fn refusal(serial: &str, change: impl FnOnce(&mut Settings)) -> String {
    open(D435, serial, change).0.err().expect("it opened")
}

#[test]
fn a_camera_is_chosen_by_serial_and_gives_its_pixels_and_intrinsics() {
    for (serial, uid, on_usb2) in [("111", 11, false), ("222", 22, true)] {
        let (mut camera, description) = open(D435, serial, |_| ()).0.unwrap();
        assert_eq!((description.serial.as_str(), description.is_on_usb2()), (serial, on_usb2));
        assert_eq!(description.pinhole.map(|pinhole| (pinhole.fy, pinhole.cx)), Some((37.5, 33.5)));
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
    let (_camera, automatic) = open(D435, "111", |_| ());
    assert_eq!(automatic.options(), [0.0, 1.0, 156.0, 64.0, 1.0, 4600.0]);
    let (_camera, fixed) = open(D435, "111", |settings| {
        (settings.exposure, settings.white_balance) =
            (Some(Exposure { milliseconds: 8.3, gain: Some(32.0) }), Some(5003.0));
    });
    assert_eq!(fixed.options(), [0.0, 0.0, 83.0, 32.0, 0.0, 5000.0]);
    assert!(
        refusal("111", |settings| settings.white_balance = Some(9000.0)).contains("would not take its white_balance_k")
    );
}

#[test]
fn frames_come_back_after_a_stall_and_their_times_never_go_backwards() {
    let (opened, fake) = open(D435, "111", |_| ());
    let (mut camera, _) = opened.unwrap();
    fake.streaming.store(false, Ordering::Relaxed);
    thread::sleep(Duration::from_secs(2));
    let before = camera.newest(Time::ZERO);
    fake.streaming.store(true, Ordering::Relaxed);
    let after = frames(&mut camera).find(|frame| !Arc::ptr_eq(frame, &before)).expect("it never came back");
    assert!(after.captured > before.captured);
    assert!(after.sensor.as_ref().unwrap().timestamp_ms < before.sensor.as_ref().unwrap().timestamp_ms);
}

#[test]
fn every_model_opens_with_its_depth_and_its_distortion() {
    for model in [D405, D415, D435, D455] {
        let (mut camera, description) = open(model, "111", |settings| settings.depth = true).0.unwrap();
        assert_eq!(description.product, model.name.to_str().unwrap());
        assert_eq!(description.distortion, model.distortion.map(f64::from));
        let frame = frames(&mut camera).find(|frame| frame.depth.is_some()).expect("it gave no depth");
        assert!(frame.depth.as_ref().unwrap().millimetres.iter().all(|depth| *depth == 250));
    }
}

#[test]
fn a_d405_takes_its_exposure_in_microseconds_and_has_its_own_range_of_gain() {
    let with_gain = |gain| open(D405, "111", |settings| settings.exposure = Some(Exposure { milliseconds: 8.3, gain }));
    let (_camera, fake) = with_gain(None);
    assert_eq!(fake.options(), [0.0, 8300.0, 16.0, 1.0, 4600.0]);
    assert!(with_gain(Some(200.0)).0.is_ok());
    assert!(with_gain(Some(8.0)).0.err().unwrap().ends_with("Choose a value from 16 to 248"));
}

#[test]
fn a_d455s_lens_projects_as_librealsense_does() {
    let (_camera, description) = open(D455, "111", |_| ()).0.unwrap();
    let lens = chanter_calibration::Lens { pinhole: description.pinhole.unwrap(), distortion: description.distortion };
    let grid = (-10..=10).flat_map(|x| (-10..=10).map(move |y| [0.085 * x as f32, 0.065 * y as f32, 1.0]));
    let (mut worst, mut worst_without_distortion) = (0.0_f64, 0.0_f64);
    for point in grid {
        let mut theirs = [0.0; 2];
        // SAFETY: the arrays have the lengths that the header asks for.
        unsafe { realsense_sys::rs2_project_point_to_pixel(theirs.as_mut_ptr(), &D455.lens(), point.as_ptr()) };
        let point = point.map(f64::from).into();
        // In the pixels of a 640x480 image.
        let miss = |[x, y]: [f64; 2]| 10.0 * (x - f64::from(theirs[0])).hypot(y - f64::from(theirs[1]));
        worst = worst.max(miss(lens.project(&point).into()));
        worst_without_distortion = worst_without_distortion.max(miss(lens.pinhole.project(&point).into()));
    }
    assert!(worst < 0.03 && worst_without_distortion > 3.0, "{worst} px, and {worst_without_distortion} px");
}

#[test]
fn two_cameras_that_start_together_never_enumerate_at_once() {
    let benches = [bench(D435, c"111").0, bench(D435, c"111").0];
    let startings =
        Vec::from_iter(benches.into_iter().zip(["111", "222"]).map(|(context, serial)| start(context, serial, |_| ())));
    for starting in startings {
        wait(starting).unwrap();
    }
    assert_eq!(usb::COLLISIONS.load(Ordering::Relaxed), 0);
}

#[test]
fn a_stuck_camera_is_reset_once_and_starts_when_it_returns() {
    let resets = || usb::RESETS.lock().unwrap().iter().filter(|(serial, _)| serial == "444").count();
    let (context, fake) = bench(D435, c"444");
    fake.streaming.store(false, Ordering::Relaxed);
    let starting = start(context, "444", |_| ());
    thread::spawn(move || {
        while resets() == 0 {
            thread::sleep(Duration::from_millis(10));
        }
        fake.streaming.store(true, Ordering::Relaxed);
    });
    wait(starting).unwrap();
    assert_eq!(resets(), 1);
}

#[test]
fn the_cameras_that_are_plugged_in_are_listed_with_settings_that_open_them() {
    let (context, _) = bench(D405, c"111");
    let mut listed = RealSense::connected(&context);
    listed.sort_by_key(|camera| camera.product.clone());
    let found = Vec::from_iter(listed.into_iter().map(|camera| (camera.product, camera.settings.unwrap())));
    let expected = [("Intel RealSense D405", "111"), ("Intel RealSense D435", "222")];
    assert_eq!(
        found,
        expected.map(|(name, serial)| (name.into(), Settings::automatic(Address::Serial(serial.into()), SIZE)))
    );
}
