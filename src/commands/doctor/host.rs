//! The machine: real-time permission, the disk and the network port.

use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use chanter_runtime::{TICK_HZ, priority};

use super::{Checks, Status};
use crate::audience::Audience;
use crate::launch::CameraSource;
use crate::rig::{OpenCamera, Rig};

/// A JPEG of a real scene at quality 90, on the high side.
const BYTES_PER_PIXEL: f64 = 0.3;
const DEPTH_BYTES: f64 = 640.0 * 480.0 * 2.0;
/// The state and a chunk.
const BYTES_PER_TICK: f64 = 8000.0;

pub fn check(checks: &mut Checks, rig: &Rig, cameras: &[OpenCamera], out: &Path) {
    let launch = rig.launch;
    let allowed = priority::check().and_then(|()| priority::lock_memory());
    // SAFETY: takes no argument. The models that load next should not be pinned.
    unsafe { libc::munlockall() };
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
        let has_depth =
            matches!(&launch.cameras[&open.name].source, CameraSource::RealSense(settings) if settings.depth);
        f64::from(open.pinhole.width * open.pinhole.height) * BYTES_PER_PIXEL + f64::from(has_depth) * DEPTH_BYTES
    });
    let per_tick = (per_camera.sum::<f64>() + BYTES_PER_TICK) * f64::from(launch.recording);
    let ticks = launch.tasks.values().map(|task| task.ticks as f64).sum::<f64>()
        * (launch.plan.count() / launch.plan.tasks.max(1)) as f64;
    let (study, hour) = (per_tick * ticks / 1e9, per_tick * f64::from(TICK_HZ) * 3600.0 / 1e9);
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

    let opened = Audience::on_network(launch, &rig.stop);
    checks.note(
        "network",
        Status::Fail,
        opened.map(|_| launch.listen.as_ref().map_or("off".into(), |endpoint| format!("{endpoint} is free"))),
    );
}

/// On the disk where `folder` is, or would be made.
fn free_gigabytes(folder: &Path) -> io::Result<f64> {
    let absolute = std::path::absolute(folder)?;
    let existing = absolute.ancestors().find(|path| path.exists()).unwrap_or(&absolute);
    let (path, mut disk) = (CString::new(existing.join(".").as_os_str().as_bytes())?, MaybeUninit::uninit());
    // SAFETY: the path ends in a zero, and `statvfs` fills `disk` when it succeeds.
    let disk = unsafe {
        if libc::access(path.as_ptr(), libc::W_OK) != 0 || libc::statvfs(path.as_ptr(), disk.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        disk.assume_init()
    };
    Ok(disk.f_bavail as f64 * disk.f_frsize as f64 / 1e9)
}
