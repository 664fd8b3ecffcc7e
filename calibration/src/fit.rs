//! Least squares on reprojection error, allowing for errors in the joint angles.
//!
//! A tenth of a degree in one joint moves all of a view's corners together, by far more than a corner's own error.
//! Weighing every pixel alike would chase that. So each view's residuals are whitened by the covariance that the
//! two kinds of error give them together, which makes this the maximum-likelihood fit.

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{JOINTS, Joints, Pinhole};
use nalgebra::{DMatrix, DVector, Point2, Vector3};

use crate::{Board, View, closed_form};

/// For numerical derivatives, m or rad.
const NUDGE: f64 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub struct PlacedCamera {
    pub mount: Mount,
    pub pinhole: Pinhole,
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
}

/// A view, and the index of the camera that took it.
pub type Sighting<'a> = (usize, &'a View);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    Board,
    Camera(usize),
    Zero(usize),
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

impl Geometry<'_> {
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
        let PlacedCamera { pinhole, mount_from_camera, .. } = &self.cameras[camera];
        let camera_from_board = closed_form::camera_from_board(pinhole, &self.board, &view.corners)?;
        self.mount_from_board = self.arm_link(camera, &view.joints) * mount_from_camera * camera_from_board;
        Some(())
    }

    pub fn predict(&self, (camera, view): Sighting) -> Vec<Point2<f64>> {
        let PlacedCamera { pinhole, mount_from_camera, .. } = &self.cameras[camera];
        let camera_from_board =
            (self.arm_link(camera, &view.joints) * mount_from_camera).inverse() * self.mount_from_board;
        view.corners.iter().map(|corner| pinhole.project(&(camera_from_board * self.board.corner(corner.id)))).collect()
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
            };
            *pose *= Pose::new(Vector3::from_fn(|_, _| next()), Vector3::from_fn(|_, _| next()));
        }
        moved
    }

    fn jacobian(&self, unknowns: &[Unknown], sighting: Sighting, residuals: &DVector<f64>) -> DMatrix<f64> {
        let freedoms = unknowns.iter().map(|unknown| if matches!(unknown, Unknown::Zero(_)) { 1 } else { 6 }).sum();
        let nudges = DMatrix::<f64>::identity(freedoms, freedoms) * NUDGE;
        let columns = nudges
            .column_iter()
            .map(|nudge| (self.moved(unknowns, nudge.as_slice()).residuals(sighting) - residuals) / NUDGE);
        DMatrix::from_columns(&columns.collect::<Vec<_>>())
    }

    /// The best values for `unknowns`, by Gauss-Newton from here, and minus twice their log likelihood.
    pub fn fit(&self, unknowns: &[Unknown], sightings: &[Sighting], noise: Noise) -> Option<(Self, f64)> {
        let joints: [_; JOINTS] = std::array::from_fn(Unknown::Zero);
        let mut fitted = self.clone();
        for _ in 0..30 {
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
            let (mut normal, gradient, surprise) =
                terms.into_iter().reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1, sum.2 + one.2))?;
            // Some hypotheses have a freedom that the views cannot see; this keeps it still.
            normal += DMatrix::identity(normal.nrows(), normal.nrows()) * (normal.trace() * 1e-10);
            let step = -normal.cholesky()?.solve(&gradient);
            fitted = fitted.moved(unknowns, step.as_slice());
            if step.amax() < 1e-6 {
                return Some((fitted, surprise));
            }
        }
        None
    }
}
