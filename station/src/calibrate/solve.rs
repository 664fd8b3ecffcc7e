//! From views to a stored calibration.

use std::path::PathBuf;

use chanter_calibration::{CalibratedCamera, Calibration, Intrinsics, StoredPose, picture, solve};
use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{Joints, Pinhole};
use chanter_sim::Scene;
use indexmap::IndexMap;
use serde::Serialize;

use super::views::Views;
use super::zeros;
use crate::{Error, Launch, Result, RunFolder};

/// A calibration that has been written.
#[derive(Serialize)]
pub struct CalibrationResult {
    /// Each camera that was solved.
    pub cameras: IndexMap<String, SolvedCamera>,
    /// The file.
    pub calibration: PathBuf,
    /// Why no other job will move the arm with it: it found a joint's zero slipped.
    #[serde(skip)]
    pub refusal: Option<Error>,
}

/// What was found for one camera.
#[derive(Serialize)]
pub struct SolvedCamera {
    /// Its pose on its mount.
    pub mount_from_camera: StoredPose,
    /// How many views that came from.
    pub views: usize,
    /// Its error on views that it was not fitted to.
    pub held_out_px: f64,
    /// How far the joints' readings seem to scatter.
    pub joint_error_deg: f64,
    /// What to add to the measured angles.
    pub joint_offsets: Joints,
    /// Its intrinsics.
    pub pinhole: Pinhole,
    /// Its k1, k2, p1, p2 and k3.
    pub distortion: [f64; 5],
    /// Where those two came from.
    pub intrinsics: IntrinsicsOrigin,
    /// In simulation, how it compares with the truth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truth: Option<TrueMount>,
    /// A picture of the errors.
    #[serde(skip)]
    pub picture: PathBuf,
}

/// Where a calibration's intrinsics came from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IntrinsicsOrigin {
    /// The camera's own fit the views.
    Reported,
    /// The views called for a change to the camera's own.
    Refined,
    /// The camera reports none.
    Estimated,
}

/// Where the simulator has a camera.
#[derive(Serialize)]
pub struct TrueMount {
    /// Its pose on its mount.
    pub mount_from_camera: StoredPose,
    /// How far the solved position is from that.
    pub error_mm: f64,
    /// How far the solved orientation is from that.
    pub error_deg: f64,
}

/// `truth` is the simulated scene, which knows the answer.
pub(super) fn solve_all(
    launch: &Launch,
    views: &Views,
    truth: Option<&Scene>,
    folder: &RunFolder,
) -> Result<CalibrationResult> {
    // First, so that a refusal loses none of the operator's work.
    views.save(folder)?;
    let kinematics = Kinematics::new(views.model, views.joint_zero);
    let mut calibration = Calibration::new(views.model, views.joint_zero);
    if let Some(stored) = launch.calibration.as_ref().map(|stored| &stored.calibration)
        && stored.model == views.model
        && stored.joint_zero == views.joint_zero
    {
        calibration.cameras = stored.cameras.clone();
        calibration.cameras.retain(|name, _| launch.cameras.contains_key(name));
    }

    let mut cameras = IndexMap::new();
    for (name, seen) in &views.cameras {
        let solution =
            solve(&kinematics, seen.mount, seen.intrinsics(), launch.board, &seen.views).map_err(|problem| {
                Error::Failed(format!("camera \"{name}\": {problem}. Its images are in {}", folder.path().display()))
            })?;
        let path = folder.file(&format!("{name}.png"))?;
        picture(&seen.images, &seen.views, &solution).save(&path).map_err(Error::writing(&path))?;
        let truth = truth.map(|scene| {
            let true_pose = scene.mount_from_camera(seen.mount);
            let error = true_pose.inverse() * solution.mount_from_camera;
            TrueMount {
                mount_from_camera: true_pose.into(),
                error_mm: error.translation.vector.norm() * 1000.0,
                error_deg: error.rotation.angle().to_degrees(),
            }
        });
        let solved = SolvedCamera {
            mount_from_camera: solution.mount_from_camera.into(),
            views: seen.views.len(),
            held_out_px: solution.held_out_px,
            joint_error_deg: solution.joint_error_deg,
            joint_offsets: solution.joint_offsets,
            pinhole: solution.lens.pinhole,
            distortion: solution.lens.distortion,
            intrinsics: match seen.intrinsics() {
                Intrinsics::Reported(lens) if lens == solution.lens => IntrinsicsOrigin::Reported,
                Intrinsics::Reported(_) => IntrinsicsOrigin::Refined,
                Intrinsics::Unknown { .. } => IntrinsicsOrigin::Estimated,
            },
            truth,
            picture: path,
        };
        let stored = CalibratedCamera {
            source: seen.source.clone(),
            mount: seen.mount,
            mount_from_camera: solved.mount_from_camera,
            joint_offsets: solved.joint_offsets,
            joint_offset_deviations: solution.joint_offset_deviations,
            pinhole: solved.pinhole,
            distortion: solved.distortion,
            views: solved.views,
            held_out_px: solved.held_out_px,
        };
        calibration.cameras.insert(name.clone(), stored);
        cameras.insert(name.clone(), solved);
    }
    let refusal = calibration.slip().map(|slip| zeros::slip_error(launch, &slip));
    Ok(CalibrationResult { cameras, calibration: folder.write_json("calibration.json", &calibration)?, refusal })
}
