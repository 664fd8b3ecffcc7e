//! Testing a stored calibration against a few fresh views.

use chanter_calibration::{Finding, Slip};
use chanter_runtime::kinematics::{Kinematics, Mount};
use indexmap::IndexMap;

use super::observer::Placing;
use super::{CalibrationOptions, collect};
use crate::{Error, Result, Station};

/// Enough, and varied enough, to tell one joint from another; few enough to take seconds.
const VIEWS: usize = 4;
const SPREAD: f64 = 0.7;

/// What a check found.
pub struct CheckResult {
    /// Whether anything has moved, and what.
    pub finding: Finding,
    /// Each calibrated camera's errors.
    pub cameras: IndexMap<String, CameraError>,
}

/// How far a camera sees the board's corners from where its calibration puts them.
pub struct CameraError {
    /// In the fresh views.
    pub now_px: f64,
    /// When it was calibrated.
    pub then_px: f64,
}

/// Tests the calibration that the launch file names.
pub fn check(station: &Station, options: &CalibrationOptions) -> Result<CheckResult> {
    let launch = station.launch;
    let folder = options.folder(launch)?;
    let scene = options.scene(station)?;
    let stored = launch.calibration.iter().flat_map(|stored| &stored.calibration.cameras);
    let stored =
        Vec::from_iter(stored.filter_map(|(name, camera)| Some((launch.cameras.get_index_of(name)?, name, camera))));
    if stored.is_empty() {
        return Err(Error::input(
            "the launch file names no calibration of its cameras. Run `chanter calibrate`, and add the line that it prints",
        ));
    }
    // With a wrist camera the board can stay on the table, where a fixed camera sees it too.
    let has_wrist_camera = stored.iter().any(|(.., camera)| camera.mount == Mount::Flange);
    let board_mount = if has_wrist_camera { Mount::Base } else { Mount::Flange };
    let placing = Placing {
        board_mount,
        cameras: stored.iter().map(|(index, ..)| *index).collect(),
        views: VIEWS,
        spread: SPREAD,
    };
    let seen = collect::collect(station, scene, &[placing], options.manual, true, &folder)?;

    let views = Vec::from_iter(
        stored.iter().map(|(index, name, camera)| (name.as_str(), *camera, seen.cameras[*index].views.clone())),
    );
    let kinematics = Kinematics::new(seen.model, seen.joint_zero);
    let (finding, errors) = chanter_calibration::check(&kinematics, launch.board, board_mount, &views)
        .map_err(|problem| Error::Failed(problem.to_string()))?;
    // The views were compared with the stored offsets, so a slip that is among those shows as no change.
    let finding = match (launch.calibration.as_ref().and_then(|stored| stored.calibration.slip()), finding) {
        (Some(Slip { joint, degrees, .. }), Finding::Unchanged) => Finding::ZeroSlipped { joint, degrees },
        (Some(_), _) => Finding::MadeWithSlip,
        (None, finding) => finding,
    };
    let cameras = stored
        .iter()
        .zip(errors)
        .map(|((_, name, camera), now_px)| (name.to_string(), CameraError { now_px, then_px: camera.held_out_px }));
    Ok(CheckResult { finding, cameras: cameras.collect() })
}
