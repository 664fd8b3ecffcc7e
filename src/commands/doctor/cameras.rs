//! The cameras, all streaming at once as they would in a run.

use std::sync::Arc;
use std::time::Duration;

use chanter_realsense::{Address, Description};
use chanter_runtime::Frame;

use super::{Checks, Status};
use crate::images;
use crate::launch::CameraSource;
use crate::output::RunFolder;
use crate::rig::{OpenCamera, Rig};

const WATCH: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(4);
/// Below these, of the 30 a second asked for: ticks would repeat frames; something is dropping frames.
const RATES: [f64; 2] = [12.0, 26.0];

/// Gives the cameras that opened.
pub fn check(checks: &mut Checks, rig: &mut Rig, snapshots: Option<&RunFolder>) -> Vec<OpenCamera> {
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
            let saved = folder
                .file(&format!("{}.png", open.name))
                .and_then(|path| images::write(&path, &frame.image).map(|()| path));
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
    let device = open.device.as_ref().map_or("simulated".into(), |device| {
        let link = device.usb.as_ref().map_or("a recording".into(), |version| format!("USB {version}"));
        format!("{} {}, {link}", device.product, device.serial)
    });
    let depth = if frame.depth.is_some() { " with depth" } else { "" };
    let found = format!("{device}, {}x{}{depth} at {rate:.0} fps", frame.image.width, frame.image.height);
    match RATES.iter().position(|least| rate < *least) {
        None => checks.ok(name, found),
        Some(level) => {
            let advice = "Give it a USB 3 port of its own (`lsusb -t` shows the links), lower its size, or lighten the machine's load";
            checks.add(name, [Status::Fail, Status::Warn][level], format!("{found}, not 30. {advice}"));
        }
    }
    if open.device.as_ref().is_some_and(Description::is_on_usb2) {
        checks.add(name, Status::Warn, Description::USB2_ADVICE);
    }
    let CameraSource::RealSense(settings) = &rig.launch.cameras[&open.name].source else { return };
    if matches!(settings.address, Address::Serial(_))
        && (settings.exposure.is_none() || settings.white_balance.is_none())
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
