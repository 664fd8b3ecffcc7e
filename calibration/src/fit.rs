//! Least squares on reprojection error, allowing for errors in the joint angles.
//!
//! A tenth of a degree in one joint moves all of a view's corners together, by far more than a corner's own error.
//! Weighing every pixel alike would chase that. So each view's residuals are whitened by the covariance that the
//! two kinds of error give them together, which makes this the maximum-likelihood fit.

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{JOINTS, Joints};
use nalgebra::{DMatrix, DVector, Point2, Vector3};

use crate::{Board, Lens, View, closed_form};

/// For numerical derivatives, m or rad.
const NUDGE: f64 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub struct PlacedCamera {
    pub mount: Mount,
    pub lens: Lens,
    pub mount_from_camera: Pose,
    /// The errors in the joints' zeros that were found with that pose.
    pub joint_offsets: Joints,
}

/// Everything that decides where a corner appears.
#[derive(Clone, Debug)]
pub struct Geometry<'a> {
    pub kinematics: &'a Kinematics,
    pub cameras: Vec<PlacedCamera>,
    pub board: Board,
    pub board_mount: Mount,
    pub mount_from_board: Pose,
    /// Added to the measured angles.
    pub zero_errors: Joints,
    /// How far fitting has moved each parameter of the first camera's lens.
    lens_changes: [f64; Lens::PARAMETERS],
}

/// A view, and the index of the camera that took it.
pub type Sighting<'a> = (usize, &'a View);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unknown {
    Board,
    Camera(usize),
    Zero(usize),
    /// Of the first camera. `deviation` is how far it is expected to be from where it began.
    Lens {
        parameter: usize,
        deviation: f64,
    },
}

impl Unknown {
    fn freedoms(&self) -> usize {
        if matches!(self, Self::Board | Self::Camera(_)) { 6 } else { 1 }
    }
}

/// Each unknown, with the index of its first freedom.
fn with_indices(unknowns: &[Unknown]) -> impl Iterator<Item = (usize, Unknown)> {
    unknowns.iter().scan(0, |next, unknown| Some((std::mem::replace(next, *next + unknown.freedoms()), *unknown)))
}

/// The result of a fit.
pub struct Fit<'a> {
    pub geometry: Geometry<'a>,
    /// Minus twice the log likelihood.
    pub surprise: f64,
    /// The standard deviation of each joint's zero, rad. Zero for one that was not fitted.
    pub zero_deviations: Joints,
}

/// Standard deviations: of a corner, px, and of a joint angle, rad.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    pub pixel: f64,
    pub joint: f64,
}

impl Noise {
    pub const PIXELS_ALONE: Self = Self { pixel: 1.0, joint: 0.0 };
}

impl<'a> Geometry<'a> {
    /// The board has yet to be placed.
    pub fn new(kinematics: &'a Kinematics, cameras: Vec<PlacedCamera>, board: Board, board_mount: Mount) -> Self {
        Self {
            kinematics,
            cameras,
            board,
            board_mount,
            mount_from_board: Pose::identity(),
            zero_errors: [0.0; JOINTS],
            lens_changes: [0.0; Lens::PARAMETERS],
        }
    }

    /// From a camera's mount to the board's.
    pub fn arm_link(&self, camera: usize, joints: &Joints) -> Pose {
        let joints = std::array::from_fn(|joint| {
            joints[joint] + self.cameras[camera].joint_offsets[joint] + self.zero_errors[joint]
        });
        let base_from = |mount| self.kinematics.base_from_mount(mount, &joints);
        base_from(self.board_mount).inverse() * base_from(self.cameras[camera].mount)
    }

    /// Puts the board where one view shows it.
    pub fn place_board(&mut self, (camera, view): Sighting) -> Option<()> {
        let PlacedCamera { lens, mount_from_camera, .. } = &self.cameras[camera];
        let camera_from_board = closed_form::camera_from_board(lens, &self.board, &view.corners)?;
        self.mount_from_board = self.arm_link(camera, &view.joints) * mount_from_camera * camera_from_board;
        Some(())
    }

    pub fn predict(&self, (camera, view): Sighting) -> Vec<Point2<f64>> {
        let PlacedCamera { lens, mount_from_camera, .. } = &self.cameras[camera];
        let camera_from_board =
            (self.arm_link(camera, &view.joints) * mount_from_camera).inverse() * self.mount_from_board;
        view.corners.iter().map(|corner| lens.project(&(camera_from_board * self.board.corner(corner.id)))).collect()
    }

    fn residuals(&self, sighting: Sighting) -> DVector<f64> {
        let errors =
            self.predict(sighting).into_iter().zip(&sighting.1.corners).map(|(at, seen)| at - Point2::from(seen.pixel));
        DVector::from_vec(errors.flat_map(<[f64; 2]>::from).collect())
    }

    /// The root mean square distance between predicted and seen corners, px.
    pub fn error<'v>(&self, sightings: impl IntoIterator<Item = Sighting<'v>>) -> f64 {
        let each =
            sightings.into_iter().map(|sighting| (self.residuals(sighting).norm_squared(), sighting.1.corners.len()));
        let (squares, corners) = each.fold((0.0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        (squares / corners as f64).sqrt()
    }

    fn moved(&self, unknowns: &[Unknown], step: &[f64]) -> Self {
        let (mut moved, mut step) = (self.clone(), step.iter().copied());
        let mut next = || step.next().expect("the step has a number for each freedom");
        for unknown in unknowns {
            let pose = match *unknown {
                Unknown::Board => &mut moved.mount_from_board,
                Unknown::Camera(camera) => &mut moved.cameras[camera].mount_from_camera,
                Unknown::Zero(joint) => {
                    moved.zero_errors[joint] += next();
                    continue;
                }
                Unknown::Lens { parameter, .. } => {
                    let change = next();
                    moved.cameras[0].lens.adjust(parameter, change);
                    moved.lens_changes[parameter] += change;
                    continue;
                }
            };
            *pose *= Pose::new(Vector3::from_fn(|_, _| next()), Vector3::from_fn(|_, _| next()));
        }
        moved
    }

    fn jacobian(&self, unknowns: &[Unknown], sighting: Sighting, residuals: &DVector<f64>) -> DMatrix<f64> {
        let freedoms = unknowns.iter().map(Unknown::freedoms).sum();
        let nudges = DMatrix::<f64>::identity(freedoms, freedoms) * NUDGE;
        let columns = nudges
            .column_iter()
            .map(|nudge| (self.moved(unknowns, nudge.as_slice()).residuals(sighting) - residuals) / NUDGE);
        DMatrix::from_columns(&columns.collect::<Vec<_>>())
    }

    /// The best values for `unknowns`, by Gauss-Newton from here.
    pub fn fit(&self, unknowns: &[Unknown], sightings: &[Sighting], noise: Noise) -> Option<Fit<'a>> {
        let joints: [_; JOINTS] = std::array::from_fn(Unknown::Zero);
        let mut fitted = self.clone();
        let mut step_share = 1.0;
        let mut last_step: Option<(DVector<f64>, f64)> = None;
        for _ in 0..100 {
            let terms = sightings.iter().map(|sighting| {
                let residuals = fitted.residuals(*sighting);
                let by_joint = fitted.jacobian(&joints, *sighting, &residuals) * noise.joint;
                let by_pixel = DMatrix::identity(residuals.len(), residuals.len()) * noise.pixel.powi(2);
                let root = (&by_joint * by_joint.transpose() + by_pixel).cholesky()?.unpack();
                let jacobian = root.solve_lower_triangular(&fitted.jacobian(unknowns, *sighting, &residuals))?;
                let residuals = root.solve_lower_triangular(&residuals)?;
                let surprise = residuals.norm_squared() + 2.0 * root.diagonal().map(f64::ln).sum();
                Some((jacobian.tr_mul(&jacobian), jacobian.tr_mul(&residuals), surprise))
            });
            let terms = terms.collect::<Option<Vec<_>>>()?;
            let (mut normal, mut gradient, mut surprise) =
                terms.into_iter().reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1, sum.2 + one.2))?;
            for (index, unknown) in with_indices(unknowns) {
                let Unknown::Lens { parameter, deviation } = unknown else { continue };
                let (change, weight) = (fitted.lens_changes[parameter], deviation.powi(-2));
                normal[(index, index)] += weight;
                gradient[index] += weight * change;
                surprise += weight * change * change;
            }
            // Some hypotheses have a freedom that the views cannot see; this keeps it still.
            normal.set_diagonal(&(normal.diagonal() * (1.0 + 1e-9)).add_scalar(normal.trace() * 1e-14));
            let normal = normal.cholesky()?;
            let step = -normal.solve(&gradient);
            let gain = -step.dot(&gradient);
            // Whole steps can swing for ever about the tilt of a board that faces a camera with the wrong lens.
            if last_step.is_some_and(|(last, last_gain)| last.dot(&gradient) > 0.0 && gain > last_gain / 2.0) {
                step_share /= 2.0;
            }
            fitted = fitted.moved(unknowns, (&step * step_share).as_slice());
            last_step = Some((step, gain));
            // What is left to gain is then far less than the noise, even in a freedom that the views barely see.
            if gain < 1e-4 {
                let (variances, mut zero_deviations) = (normal.inverse().diagonal(), [0.0; JOINTS]);
                for (index, unknown) in with_indices(unknowns) {
                    if let Unknown::Zero(joint) = unknown {
                        zero_deviations[joint] = variances[index].sqrt();
                    }
                }
                return Some(Fit { geometry: fitted, surprise, zero_deviations });
            }
        }
        None
    }
}
