//! The cameras, all streaming at once as they would in a run.

use std::sync::Arc;
use std::time::Duration;

use chanter_cameras::{Address, Description, LEAST_RATE, RATE, Settings};
use chanter_runtime::Frame;

use super::{Checks, Status};
use crate::RunFolder;
use crate::launch::CameraSource;
use crate::rig::{OpenCamera, Rig};

const WATCH: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(4);
/// Below this share of the frames that a camera agreed to, something is dropping them.
const HEALTHY_SHARE: f64 = 0.86;

/// Returns the cameras that opened.
pub(super) fn check(checks: &mut Checks, rig: &Rig, snapshots: Option<&RunFolder>) -> Vec<OpenCamera> {
    let openings = rig.launch.cameras.keys().zip(rig.start_cameras(0..rig.launch.policies.len()));
    let mut cameras: Vec<_> =
        openings.filter_map(|(name, opening)| checks.require(&label(name), opening.wait(&rig.stop))).collect();

    let clock = rig.clock();
    let mut seen: Vec<_> = cameras.iter_mut().map(|open| (open.camera.newest(clock.now()), 0.0)).collect();
    let began = clock.now();
    while clock.now().since(began) < WATCH && !cameras.is_empty() {
        clock.sleep(POLL_PERIOD);
        for (open, (last, count)) in cameras.iter_mut().zip(&mut seen) {
            let frame = open.camera.newest(clock.now());
            *count += f64::from(!Arc::ptr_eq(&frame, last));
            *last = frame;
        }
    }
    for (open, (frame, count)) in cameras.iter().zip(seen) {
        report(checks, rig, open, &frame, count / WATCH.as_secs_f64());
        if let Some(folder) = snapshots {
            let saved = folder.write_image(&format!("{}.png", open.name), &frame.image);
            checks.note(&label(&open.name), Status::Fail, saved.map(|path| format!("saved {}", path.display())));
        }
    }
    cameras
}

fn label(camera: &str) -> String {
    format!("camera {camera}")
}

fn report(checks: &mut Checks, rig: &Rig, open: &OpenCamera, frame: &Frame, rate: f64) {
    let name = &label(&open.name);
    let setup = &rig.launch.cameras[&open.name];
    let device = match (&open.device, &setup.source) {
        (Some(device), CameraSource::Device(Settings { address: Address::Bag(_), .. })) => {
            format!("{device}, a recording")
        }
        (Some(device), _) => device.to_string(),
        (None, CameraSource::Sim(_)) => "simulated".into(),
        (None, _) => setup.source_name(),
    };
    let depth = if frame.depth.is_some() { " with depth" } else { "" };
    let found = format!("{device}, {}x{}{depth} at {rate:.0} fps", frame.image.width, frame.image.height);
    let agreed = open.device.as_ref().map_or(RATE, |device| device.rate);
    if rate < HEALTHY_SHARE * agreed {
        let advice = if setup.is_real() {
            "Give it a USB 3 port of its own (`lsusb -t` shows the links), lower its size, or lighten the machine's load"
        } else {
            "Lower its size, or lighten the machine's load"
        };
        let status = if rate < LEAST_RATE && setup.is_real() { Status::Fail } else { Status::Warn };
        checks.add(name, status, format!("{found}, not {agreed:.0}. {advice}"));
    } else {
        checks.ok(name, found);
    }
    if open.device.as_ref().is_some_and(Description::is_on_usb2) {
        checks.add(name, Status::Warn, Description::USB2_ADVICE);
    }
    let CameraSource::Device(settings) = &setup.source else { return };
    if !matches!(settings.address, Address::Bag(_)) && (settings.exposure.is_none() || settings.white_balance.is_none())
    {
        let sensor = frame.sensor.as_ref();
        let values = [
            ("exposure_ms", sensor.and_then(|sensor| sensor.exposure_ms)),
            ("gain", sensor.and_then(|sensor| sensor.gain)),
            ("white_balance_k", sensor.and_then(|sensor| sensor.white_balance_k)),
        ];
        let keys = values.map(|(key, value)| value.map_or(key.into(), |value| format!("{key} = {value}"))).join(", ");
        checks.add(
            name,
            Status::Warn,
            format!(
                "its exposure or white balance is automatic, and so differs from day to day. For a study, set {keys}"
            ),
        );
    }
}
