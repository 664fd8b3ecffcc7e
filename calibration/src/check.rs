//! Whether a stored calibration still fits, and if not, what most simply explains why.

use chanter_runtime::JOINTS;
use chanter_runtime::kinematics::{Kinematics, Mount};
use serde::Serialize;

use crate::CalibrationError;
use crate::fit::{Geometry, Noise, PlacedCamera, Sighting, Unknown};
use crate::{Board, CalibratedCamera, View};

/// A camera passes within twice its held-out error, or this if that is more.
const LEAST_TOLERANCE_PX: f64 = 1.0;
/// Fewer views from the moving side would let the board's unknown pose absorb a change.
const FEWEST_VIEWS: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "finding", rename_all = "snake_case")]
pub enum Finding {
    Unchanged,
    /// The joint is really this far from where it reads. Joints count from 1.
    ZeroSlipped {
        joint: usize,
        degrees: f64,
    },
    CameraMoved {
        camera: String,
        millimetres: f64,
        degrees: f64,
    },
    /// It was made while a joint's zero had slipped, and the arm has changed since.
    MadeWithSlip,
    /// No one joint or camera explains it.
    Unexplained,
}

/// Gives each camera's error in pixels too. All views are of one board, which stayed on `board_mount`.
pub fn check(
    kinematics: &Kinematics,
    board: Board,
    board_mount: Mount,
    cameras: &[(&str, &CalibratedCamera, Vec<View>)],
) -> Result<(Finding, Vec<f64>), CalibrationError> {
    let needed = |camera: &CalibratedCamera| if camera.mount == board_mount { 1 } else { FEWEST_VIEWS };
    if let Some((name, camera, views)) = cameras.iter().find(|(_, camera, views)| views.len() < needed(camera)) {
        let (seen, needed) = (views.len(), needed(camera));
        return Err(CalibrationError::Views(format!(
            "camera \"{name}\" saw the board {seen} times, and the check needs {needed}. Put the board where it can see it"
        )));
    }
    let sightings: Vec<Sighting> =
        (0..).zip(cameras).flat_map(|(index, (.., views))| views.iter().map(move |view| (index, view))).collect();
    let placed = |(_, camera, _): &(_, &CalibratedCamera, _)| PlacedCamera {
        mount: camera.mount,
        lens: camera.lens(),
        mount_from_camera: camera.mount_from_camera.pose(),
        joint_offsets: camera.joint_offsets,
    };
    let mut stored = Geometry::new(kinematics, cameras.iter().map(placed).collect(), board, board_mount);
    stored
        .place_board(*sightings.first().ok_or(CalibrationError::Views("there is no camera to check".into()))?)
        .ok_or(CalibrationError::Views("the board's pose could not be found".into()))?;

    let errors = |fitted: &Geometry| -> Vec<f64> {
        (0..cameras.len())
            .map(|camera| fitted.error(sightings.iter().copied().filter(|sighting| sighting.0 == camera)))
            .collect()
    };
    // The worst camera's error, as a share of what it is allowed.
    let misfit = |fitted: &Geometry| {
        let allowed = cameras.iter().map(|(_, camera, _)| (2.0 * camera.held_out_px).max(LEAST_TOLERANCE_PX));
        errors(fitted).into_iter().zip(allowed).map(|(error, allowed)| error / allowed).fold(0.0, f64::max)
    };
    let as_stored = stored.fit(&[Unknown::Board], &sightings, Noise::PIXELS_ALONE).map_or(stored, |fit| fit.geometry);
    if misfit(&as_stored) <= 1.0 {
        return Ok((Finding::Unchanged, errors(&as_stored)));
    }

    let suspects = (0..JOINTS).map(Unknown::Zero).chain((0..cameras.len()).map(Unknown::Camera));
    let explanations = suspects.filter_map(|suspect| {
        let fitted = as_stored.fit(&[Unknown::Board, suspect], &sightings, Noise::PIXELS_ALONE)?.geometry;
        let misfit = Some(misfit(&fitted)).filter(|misfit| *misfit <= 1.0)?;
        // A moved camera has six freedoms to a joint's one, and can mimic the first joint or the last exactly.
        Some(match suspect {
            Unknown::Zero(joint) => {
                (misfit, Finding::ZeroSlipped { joint: joint + 1, degrees: fitted.zero_errors[joint].to_degrees() })
            }
            Unknown::Camera(camera) => {
                let change =
                    as_stored.cameras[camera].mount_from_camera.inverse() * fitted.cameras[camera].mount_from_camera;
                let (millimetres, degrees) =
                    (change.translation.vector.norm() * 1000.0, change.rotation.angle().to_degrees());
                (1.3 * misfit + 0.15, Finding::CameraMoved { camera: cameras[camera].0.into(), millimetres, degrees })
            }
            Unknown::Board | Unknown::Lens { .. } => return None,
        })
    });
    let simplest = explanations.min_by(|a, b| a.0.total_cmp(&b.0));
    Ok((simplest.map_or(Finding::Unexplained, |(_, finding)| finding), errors(&as_stored)))
}
