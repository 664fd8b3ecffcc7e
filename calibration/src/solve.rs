//! One camera's pose from its views, and how well that predicts views it was not given.

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{JOINTS, Joints};
use nalgebra::{Matrix3, Point2};

use crate::CalibrationError;
use crate::fit::{Fit, Geometry, Noise, PlacedCamera, Sighting, Unknown};
use crate::{Board, Intrinsics, Lens, View, closed_form};

/// Three would do in theory; these leave enough when a fifth is held out.
const FEWEST_VIEWS: usize = 8;
/// The least that the poses must turn about each of two axes, as a standard deviation.
const LEAST_TURN_DEG: f64 = 4.0;
/// A tenth of a degree of error in every joint gives 2 to 4 px.
const WORST_HELD_OUT_PX: f64 = 10.0;
/// Fitting four zeros must lower minus twice the log likelihood by this, which chance does once in 2,000.
const EVIDENCE_FOR_ZEROS: f64 = 20.0;
/// The same for the pinhole's four parameters, and for all nine of a lens.
const EVIDENCE_FOR_LENS: [(usize, f64); 2] = [(4, 20.0), (Lens::PARAMETERS, 30.0)];
/// The detector has biases of up to this. They must not count as evidence for a lens, however little the corners scatter.
const CORNER_BIAS_PX: f64 = 0.02;
const FOLDS: usize = 5;
/// The joint errors among which the likeliest is chosen. The least is the rounding in the arm's feedback.
const JOINT_ERRORS_DEG: [f64; 7] = [0.0003, 0.002, 0.006, 0.02, 0.05, 0.12, 0.3];

#[derive(Clone, Debug)]
pub struct Solution {
    pub mount_from_camera: Pose,
    /// To add to the measured angles, rad.
    pub joint_offsets: Joints,
    /// The standard deviation of each of those, rad.
    pub joint_offset_deviations: Joints,
    /// The one that the camera reports, unless it reports none or the views call for another.
    pub lens: Lens,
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
    intrinsics: Intrinsics,
    board: Board,
    views: &[View],
) -> Result<Solution, CalibrationError> {
    check_variety(kinematics, views)?;
    let advice = "Check that the board is flat and did not shift, that the camera is firmly mounted, and board.square and arm.model";
    let sightings: Vec<Sighting> = views.iter().map(|view| (0, view)).collect();
    let guesses = intrinsics.guesses().into_iter().filter_map(|lens| {
        let camera = PlacedCamera { mount, lens, mount_from_camera: Pose::identity(), joint_offsets: [0.0; JOINTS] };
        let geometry = Geometry::new(kinematics, vec![camera], board, mount.other());
        Some((SingleViews::fit(&geometry, &sightings)?, geometry))
    });
    let best_guess = guesses.min_by(|a, b| a.0.corner_error.total_cmp(&b.0.corner_error));
    match best_guess.and_then(|(singles, geometry)| solve_from(geometry, &singles, intrinsics, &sightings)) {
        Some(solution) if solution.held_out_px <= WORST_HELD_OUT_PX => Ok(solution),
        Some(Solution { held_out_px, .. }) => Err(CalibrationError::Views(format!(
            "the views disagree: held-out corners are {held_out_px:.1} px off (limit {WORST_HELD_OUT_PX}). {advice}"
        ))),
        None => Err(CalibrationError::Views(format!("no camera pose fits the views. {advice}"))),
    }
}

/// What the views give one at a time, with the board free to be anywhere in each.
struct SingleViews {
    /// For [`closed_form::hand_eye`].
    stations: Vec<(Pose, Pose)>,
    /// What is left over, px. With the right lens, that is the standard deviation of a corner.
    corner_error: f64,
}

impl SingleViews {
    fn fit(geometry: &Geometry, sightings: &[Sighting]) -> Option<Self> {
        let mut geometry = geometry.clone();
        let (mut stations, mut squares, mut freedoms) = (Vec::new(), 0.0, 0.0);
        for sighting in sightings {
            geometry.place_board(*sighting)?;
            let alone = geometry.fit(&[Unknown::Board], &[*sighting], Noise::PIXELS_ALONE)?.geometry;
            let (link, corners) = (alone.arm_link(0, &sighting.1.joints), sighting.1.corners.len() as f64);
            stations.push((link, (link * alone.cameras[0].mount_from_camera).inverse() * alone.mount_from_board));
            squares += alone.error([*sighting]).powi(2) * corners;
            freedoms += 2.0 * corners - 6.0;
        }
        Some(Self { stations, corner_error: (squares / freedoms).sqrt().max(0.005) })
    }
}

/// What a fit is free to change, and the evidence that it needs for that.
struct Hypothesis {
    unknowns: Vec<Unknown>,
    for_lens: f64,
    for_zeros: f64,
}

impl Hypothesis {
    fn evidence_needed(&self, noise: Noise) -> f64 {
        self.for_zeros + self.for_lens * (CORNER_BIAS_PX / noise.pixel).powi(2).max(1.0)
    }
}

/// From the simplest to the one in which everything is free.
fn hypotheses(intrinsics: Intrinsics) -> Vec<Hypothesis> {
    // An error in the first joint's zero or the last's is the same as a turn of the camera or the board.
    let zeros = [(1..1, 0.0), (1..JOINTS - 1, EVIDENCE_FOR_ZEROS)];
    let as_reported = matches!(intrinsics, Intrinsics::Reported(_)).then_some((0, 0.0));
    let mut hypotheses = Vec::new();
    for (parameters, for_lens) in as_reported.into_iter().chain(EVIDENCE_FOR_LENS) {
        for (joints, for_zeros) in zeros.clone() {
            let lens = intrinsics.deviations().into_iter().enumerate().take(parameters);
            let mut unknowns = vec![Unknown::Camera(0), Unknown::Board];
            unknowns.extend(joints.map(Unknown::Zero));
            unknowns.extend(lens.map(|(parameter, deviation)| Unknown::Lens { parameter, deviation }));
            hypotheses.push(Hypothesis { unknowns, for_lens, for_zeros });
        }
    }
    hypotheses
}

fn solve_from(
    mut geometry: Geometry,
    singles: &SingleViews,
    intrinsics: Intrinsics,
    sightings: &[Sighting],
) -> Option<Solution> {
    geometry.cameras[0].mount_from_camera = closed_form::hand_eye(&singles.stations)?;
    geometry.place_board(sightings[0])?;
    let start = geometry.fit(&[Unknown::Camera(0), Unknown::Board], sightings, Noise::PIXELS_ALONE)?.geometry;
    let hypotheses = hypotheses(intrinsics);
    let noises = likely_noises(&start, &hypotheses.last()?.unknowns, singles.corner_error, sightings)?;

    let candidates = hypotheses.iter().flat_map(|hypothesis| noises.iter().map(move |noise| (hypothesis, *noise)));
    let fits = candidates.filter_map(|(hypothesis, noise)| {
        let fit = start.fit(&hypothesis.unknowns, sightings, noise)?;
        Some((fit.surprise + hypothesis.evidence_needed(noise), fit, &hypothesis.unknowns, noise))
    });
    let (_, Fit { geometry: best, zero_deviations, .. }, unknowns, noise) = fits.min_by(|a, b| a.0.total_cmp(&b.0))?;

    let without = |fold| {
        let kept: Vec<_> =
            (0..).zip(sightings).filter(|(index, _)| index % FOLDS != fold).map(|(_, sighting)| *sighting).collect();
        best.fit(unknowns, &kept, noise).map(|fit| fit.geometry)
    };
    let folds = (0..FOLDS).map(without).collect::<Option<Vec<_>>>()?;
    let held_out = || folds.iter().cycle().zip(sightings);
    let squares = held_out().map(|(fitted, sighting)| fitted.error([*sighting]).powi(2));
    Some(Solution {
        mount_from_camera: best.cameras[0].mount_from_camera,
        joint_offsets: best.zero_errors,
        joint_offset_deviations: zero_deviations,
        lens: best.cameras[0].lens,
        held_out_px: (squares.sum::<f64>() / sightings.len() as f64).sqrt(),
        held_out_corners: held_out().map(|(fitted, sighting)| fitted.predict(*sighting)).collect(),
        joint_error_deg: noise.joint.to_degrees(),
    })
}

/// The noise that is likeliest with `everything` free, and the next larger, which a simpler hypothesis may need.
fn likely_noises(
    start: &Geometry,
    everything: &[Unknown],
    corner_error: f64,
    sightings: &[Sighting],
) -> Option<Vec<Noise>> {
    let noises = |pixel| JOINT_ERRORS_DEG.map(|degrees| Noise { pixel, joint: degrees.to_radians() });
    // A wrong lens passes for error in the corners, so that is measured again with the lens fitted.
    let rough = start.fit(everything, sightings, *noises(corner_error).last()?)?.geometry;
    let noises = noises(SingleViews::fit(&rough, sightings)?.corner_error);
    let surprises =
        (0..noises.len()).filter_map(|index| Some((index, rough.fit(everything, sightings, noises[index])?.surprise)));
    let (likeliest, _) = surprises.min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(noises.into_iter().skip(likeliest).take(2).collect())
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

#[cfg(test)]
mod tests {
    use chanter_runtime::Pinhole;
    use nalgebra::Vector3;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::Corner;

    #[test]
    fn a_board_that_faces_a_camera_with_the_wrong_lens_still_gets_a_pose() {
        let (kinematics, board, mut random) = (Kinematics::default(), Board::default(), Pcg64::seed_from_u64(0));
        let pinhole = Pinhole { width: 640, height: 480, fx: 610.0, fy: 610.0, cx: 319.5, cy: 239.5 };
        let real = Lens { pinhole, distortion: [0.0; 5] };
        let lens = Lens { pinhole: Pinhole { fx: 616.0, fy: 604.0, ..pinhole }, ..real };
        let camera = PlacedCamera {
            mount: Mount::Base,
            lens,
            mount_from_camera: Pose::identity(),
            joint_offsets: [0.0; JOINTS],
        };
        let geometry = Geometry::new(&kinematics, vec![camera], board, Mount::Flange);
        for _ in 0..500 {
            let mut spread = |width: f64| random.random_range(-width..width);
            let turn = Vector3::new(spread(0.2), spread(0.2), spread(1.5));
            let camera_from_centre = Pose::new(Vector3::new(spread(0.15), spread(0.1), 0.7), turn);
            let corners = (0..Board::CORNERS).map(|id| {
                let pixel = real.project(&(camera_from_centre * (board.corner(id) - board.centre().coords)));
                Corner { id, pixel: pixel.into() }
            });
            let view = View { joints: [0.0; JOINTS], corners: corners.collect() };
            assert!(SingleViews::fit(&geometry, &[(0, &view)]).is_some(), "{camera_from_centre}");
        }
    }
}
