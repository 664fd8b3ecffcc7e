//! One camera's pose from its views, and how well that predicts views it was not given.

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{JOINTS, Joints, Pinhole};
use nalgebra::{Matrix3, Point2};

use crate::CalibrationError;
use crate::fit::{Geometry, Noise, PlacedCamera, Sighting, Unknown};
use crate::{Board, View, closed_form};

/// Three would do in theory; these leave enough when a fifth is held out.
const FEWEST_VIEWS: usize = 8;
/// The least that the poses must turn about each of two axes, as a standard deviation.
const LEAST_TURN_DEG: f64 = 4.0;
/// A tenth of a degree of error in every joint gives 2 to 4 px.
const WORST_HELD_OUT_PX: f64 = 10.0;
/// Fitting four zeros must lower minus twice the log likelihood by this, which chance does once in 2,000.
const EVIDENCE_FOR_ZEROS: f64 = 20.0;
const FOLDS: usize = 5;
/// The joint errors among which the likeliest is chosen. The least is the rounding in the arm's feedback.
const JOINT_ERRORS_DEG: [f64; 7] = [0.0003, 0.002, 0.006, 0.02, 0.05, 0.12, 0.3];

#[derive(Clone, Debug)]
pub struct Solution {
    pub mount_from_camera: Pose,
    /// To add to the measured angles, rad.
    pub joint_offsets: Joints,
    /// How far corners are from where a solution made without their view puts them; root mean square.
    pub held_out_px: f64,
    /// Where that is, for each view.
    pub held_out_corners: Vec<Vec<Point2<f64>>>,
    /// The error in the joint angles that best explains the views.
    pub joint_error_deg: f64,
}

/// The board is on the table for a camera on the flange, and in the gripper for a fixed camera.
/// An error says what is wrong with the views and what to do.
pub fn solve(
    kinematics: &Kinematics,
    mount: Mount,
    pinhole: Pinhole,
    board: Board,
    views: &[View],
) -> Result<Solution, CalibrationError> {
    check_variety(kinematics, views)?;
    let advice = "Check that the board is flat and did not shift, that the camera is firmly mounted, and board.square and arm.model";
    let camera = PlacedCamera { mount, pinhole, mount_from_camera: Pose::identity(), joint_offsets: [0.0; JOINTS] };
    let (board_mount, mount_from_board) = (mount.other(), Pose::identity());
    let geometry = Geometry {
        kinematics,
        cameras: vec![camera],
        board,
        board_mount,
        mount_from_board,
        zero_errors: [0.0; JOINTS],
    };
    match solve_from(geometry, views) {
        Some(solution) if solution.held_out_px <= WORST_HELD_OUT_PX => Ok(solution),
        Some(Solution { held_out_px, .. }) => Err(CalibrationError::Views(format!(
            "the views disagree: held-out corners are {held_out_px:.1} px off (limit {WORST_HELD_OUT_PX}). {advice}"
        ))),
        None => Err(CalibrationError::Views(format!("no camera pose fits the views. {advice}"))),
    }
}

fn solve_from(mut geometry: Geometry, views: &[View]) -> Option<Solution> {
    use Unknown::{Camera, Zero};
    const POSES: &[Unknown] = &[Camera(0), Unknown::Board];
    // An error in the first joint's zero or the last's is the same as a turn of the camera or the board.
    const POSES_AND_ZEROS: &[Unknown] = &[Camera(0), Unknown::Board, Zero(1), Zero(2), Zero(3), Zero(4)];
    let sightings: Vec<Sighting> = views.iter().map(|view| (0, view)).collect();

    // Each view alone gives the board's pose before the camera, and what is left over is the corners' own error.
    let (mut stations, mut squares, mut freedoms) = (Vec::new(), 0.0, 0.0);
    for sighting in &sightings {
        geometry.place_board(*sighting)?;
        let (alone, _) = geometry.fit(&[Unknown::Board], &[*sighting], Noise::PIXELS_ALONE)?;
        let (link, corners) = (alone.arm_link(0, &sighting.1.joints), sighting.1.corners.len() as f64);
        stations.push((link, link.inverse() * alone.mount_from_board));
        squares += alone.error([*sighting]).powi(2) * corners;
        freedoms += 2.0 * corners - 6.0;
    }
    let pixel = (squares / freedoms).sqrt().max(0.005);
    geometry.cameras[0].mount_from_camera = closed_form::hand_eye(&stations)?;
    geometry.place_board(sightings[0])?;
    let (start, _) = geometry.fit(POSES, &sightings, Noise::PIXELS_ALONE)?;

    let noises = JOINT_ERRORS_DEG.map(|degrees| Noise { pixel, joint: degrees.to_radians() });
    let models = [(POSES, 0.0), (POSES_AND_ZEROS, EVIDENCE_FOR_ZEROS)]
        .into_iter()
        .flat_map(|model| noises.map(|noise| (model, noise)));
    let fits = models.filter_map(|((unknowns, penalty), noise)| {
        start.fit(unknowns, &sightings, noise).map(|(fitted, surprise)| (fitted, surprise + penalty, unknowns, noise))
    });
    let (best, _, unknowns, noise) = fits.min_by(|a, b| a.1.total_cmp(&b.1))?;

    let without = |fold| {
        let kept: Vec<_> =
            (0..).zip(&sightings).filter(|(index, _)| index % FOLDS != fold).map(|(_, sighting)| *sighting).collect();
        best.fit(unknowns, &kept, noise).map(|(fitted, _)| fitted)
    };
    let folds = (0..FOLDS).map(without).collect::<Option<Vec<_>>>()?;
    let held_out = || folds.iter().cycle().zip(&sightings);
    let squares = held_out().map(|(fitted, sighting)| fitted.error([*sighting]).powi(2));
    Some(Solution {
        mount_from_camera: best.cameras[0].mount_from_camera,
        joint_offsets: best.zero_errors,
        held_out_px: (squares.sum::<f64>() / views.len() as f64).sqrt(),
        held_out_corners: held_out().map(|(fitted, sighting)| fitted.predict(*sighting)).collect(),
        joint_error_deg: noise.joint.to_degrees(),
    })
}

/// Turning about one axis alone leaves the camera's position along it unknown, however well the views fit.
fn check_variety(kinematics: &Kinematics, views: &[View]) -> Result<(), CalibrationError> {
    if views.len() < FEWEST_VIEWS {
        let count = views.len();
        return Err(CalibrationError::Views(format!(
            "the board was seen in {count} poses, and {FEWEST_VIEWS} are needed. Check the light and where the board is"
        )));
    }
    let rotations: Vec<_> = views.iter().map(|view| kinematics.base_from_flange(&view.joints).rotation).collect();
    let turns = rotations.iter().flat_map(|from| rotations.iter().map(move |to| (to * from.inverse()).scaled_axis()));
    // Over all pairs, each variance counts twice.
    let covariance = turns.map(|turn| turn * turn.transpose()).sum::<Matrix3<f64>>() / (2 * views.len().pow(2)) as f64;
    let second = covariance.singular_values()[1].sqrt().to_degrees();
    if second < LEAST_TURN_DEG {
        return Err(CalibrationError::Views(format!(
            "the poses turn about one axis at most: about the next they vary by {second:.1} degrees, and {LEAST_TURN_DEG} are needed. \
             Tilt and roll the wrist between poses"
        )));
    }
    Ok(())
}
