//! The machine: real-time permission, the disk and the network port.

use std::io;
use std::path::Path;

use chanter_runtime::{TICK_HZ, priority};

use super::{Checks, Status};
use crate::Publishers;
use crate::launch::CameraSource;
use crate::rig::{OpenCamera, Rig};

/// A JPEG of a real scene at quality 90, on the high side.
const BYTES_PER_PIXEL: f64 = 0.3;
const DEPTH_BYTES: f64 = 640.0 * 480.0 * 2.0;
/// The state and a chunk.
const BYTES_PER_TICK: f64 = 8000.0;

pub(super) fn check(checks: &mut Checks, rig: &Rig, cameras: &[OpenCamera], out: &Path) {
    let launch = rig.launch;
    let allowed = priority::check().and_then(|()| priority::lock_memory());
    // The models that load next should not be pinned.
    priority::unlock_memory().ok();
    let advice = |error| {
        format!(
            "{error}, so a busy machine can delay ticks. Run `chanter deploy {}`, and install its limits",
            launch.path.display()
        )
    };
    checks.note(
        "real time",
        Status::Warn,
        allowed.map(|()| "SCHED_FIFO and locked memory are allowed").map_err(advice),
    );

    let per_camera = cameras.iter().map(|open| {
        let has_depth = matches!(&launch.cameras[&open.name].source, CameraSource::Device(settings) if settings.depth);
        f64::from(open.size[0] * open.size[1]) * BYTES_PER_PIXEL + f64::from(has_depth) * DEPTH_BYTES
    });
    let per_tick = (per_camera.sum::<f64>() + BYTES_PER_TICK) * f64::from(launch.recording);
    let ticks = launch.tasks.values().map(|task| task.ticks as f64).sum::<f64>()
        * (launch.plan.count() / launch.plan.tasks.max(1)) as f64;
    // The sum of no tasks is -0.
    let study = per_tick * ticks.abs() / 1e9;
    let hour = per_tick * f64::from(TICK_HZ) * 3600.0 / 1e9;
    let room = free_gigabytes(out).map_err(|error| {
        format!("cannot record under {}: {error}. Give --out a folder that you can write", out.display())
    });
    let enough = room.and_then(|free| {
        let found = format!("{free:.1} GB free; the study needs up to {study:.1} GB, and a run {hour:.1} GB an hour");
        if free > study {
            Ok(found)
        } else {
            Err(format!("{found}. Free some (`du -sh runs/*`), or give --out another disk"))
        }
    });
    checks.note("disk", Status::Fail, enough);

    let opened = Publishers::on_network(launch, &rig.stop);
    checks.note(
        "network",
        Status::Fail,
        opened.map(|_| launch.listen.as_ref().map_or("off".into(), |endpoint| format!("{endpoint} is free"))),
    );
}

/// The room on the disk where `folder` is, or would be made.
fn free_gigabytes(folder: &Path) -> io::Result<f64> {
    let absolute = std::path::absolute(folder)?;
    let existing = absolute.ancestors().find(|path| path.exists()).unwrap_or(&absolute);
    // The dot makes a file in the way an error.
    let inside = existing.join(".");
    rustix::fs::access(&inside, rustix::fs::Access::WRITE_OK)?;
    let disk = rustix::fs::statvfs(&inside)?;
    Ok(disk.f_bavail as f64 * disk.f_frsize as f64 / 1e9)
}
