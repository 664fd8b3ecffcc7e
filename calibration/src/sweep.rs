//! Arm poses from which a camera should see the board, turned widely about every axis.

use std::f64::consts::{FRAC_PI_2, PI};

use chanter_runtime::kinematics::{Mount, Pose, TOOL_LENGTH, flange_from_tool};
use chanter_runtime::{Envelope, JointState, Joints};
use nalgebra::{Point3, Translation3, UnitQuaternion, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::Board;

/// Where the middle of a board on the table is expected, ahead of the base, m.
const BOARD_AHEAD: f64 = 0.32;
/// How far a held board keeps from the table and the base's axis, m.
const HELD_CLEARANCE: [f64; 2] = [0.03, 0.12];
/// Candidates tried for each pose wanted, before concluding that the limits leave no room.
const TRIES_PER_POSE: usize = 100;

pub struct Sweep<'a> {
    pub envelope: &'a Envelope,
    pub board: Board,
    /// On the table (the base) or in the gripper (the flange).
    pub board_mount: Mount,
}

impl Sweep<'_> {
    /// Where the instructions ask for the board to be. The solution does not depend on it.
    pub fn mount_from_board(&self) -> Pose {
        let centre = self.board.centre();
        let mount_from_centre = match self.board_mount {
            // Face up, with its long side across the arm.
            Mount::Base => {
                let face_up = Pose::new(
                    Vector3::new(BOARD_AHEAD, 0.0, self.envelope.limits.table_height + 0.001),
                    Vector3::z() * FRAC_PI_2,
                );
                face_up * Pose::rotation(Vector3::x() * PI)
            }
            // Gripped by the middle of a long margin, facing along the flange's y.
            Mount::Flange => Pose::new(Vector3::z() * (TOOL_LENGTH + centre.y + 0.004), Vector3::x() * FRAC_PI_2),
        };
        mount_from_centre * Translation3::from(-centre.coords)
    }

    /// The pose in the middle of the sweep, at which the board is also handed over.
    pub fn centre(&self) -> Option<Joints> {
        self.pose_at(|| 0.0)
    }

    /// Up to `count` poses from `seed`, `spread` (0 to 1) as varied as can be, ordered for short moves from `from`.
    /// Every move is clear, for the arm and for a board that it holds.
    pub fn poses(&self, from: &Joints, count: usize, spread: f64, seed: u64) -> Vec<Joints> {
        let mut random = Pcg64::seed_from_u64(seed);
        let candidates =
            (0..count * TRIES_PER_POSE).filter_map(|_| self.pose_at(|| random.random_range(-spread..spread)));
        // A pose from which the way back to the start is clear can always be left.
        let mut unvisited: Vec<_> = candidates.filter(|pose| self.is_clear(pose, from)).take(count).collect();
        let (mut route, mut here) = (Vec::new(), *from);
        let distance = |a: &Joints, b: &Joints| {
            JointState { joints: *a, gripper: 0.0 }.distance(&JointState { joints: *b, gripper: 0.0 })
        };
        loop {
            unvisited.sort_by(|a, b| distance(a, &here).total_cmp(&distance(b, &here)));
            let Some(next) = unvisited.iter().position(|pose| self.is_clear(&here, pose)) else { return route };
            here = unvisited.remove(next);
            route.push(here);
        }
    }

    /// `vary` gives numbers from -1 to 1.
    fn pose_at(&self, mut vary: impl FnMut() -> f64) -> Option<Joints> {
        let about = |axis: Vector3<f64>, angle: f64| UnitQuaternion::from_scaled_axis(axis * angle);
        let (base_from_flange, near) = match self.board_mount {
            Mount::Base => {
                // A wrist camera is taken to look at a point 6 cm past the fingertips.
                let camera = Point3::from(self.envelope.limits.wrist_camera);
                let flange_from_camera = Pose::face_towards(&camera, &Point3::new(0.0, 0.0, 0.2), &Vector3::x());
                let aim = self.mount_from_board() * self.board.centre() + Vector3::new(vary(), vary(), 0.0) * 0.025;
                let eye = aim
                    + about(Vector3::x(), 0.6 * vary())
                        * about(Vector3::y(), 0.45 * vary() - 0.15)
                        * Vector3::z()
                        * (0.34 + 0.06 * vary());
                let base_from_camera = Pose::face_towards(&eye, &aim, &-Vector3::x()) * about(Vector3::z(), vary());
                (base_from_camera * flange_from_camera.inverse(), [0.0, 1.2, -1.0, 0.0, 1.0, 0.0])
            }
            Mount::Flange => {
                let (bearing, height) =
                    (about(Vector3::z(), 0.5 * vary()), self.envelope.limits.table_height + 0.3 + 0.08 * vary());
                let pointing =
                    about(Vector3::z(), 0.45 * vary()) * about(Vector3::y(), FRAC_PI_2 + 0.5 + 0.45 * vary());
                let rotation = bearing * pointing * about(Vector3::z(), FRAC_PI_2 + 0.55 * vary());
                (
                    Pose::from_parts((bearing * Vector3::new(0.2 + 0.07 * vary(), 0.0, height)).into(), rotation),
                    [0.0, 0.7, -0.6, 0.0, 0.5, FRAC_PI_2],
                )
            }
        };
        let joints = self.envelope.kinematics.solve(&(base_from_flange * flange_from_tool()), &near)?;
        (self.envelope.contains(&joints) && self.board_is_clear(&joints)).then_some(joints)
    }

    fn is_clear(&self, from: &Joints, to: &Joints) -> bool {
        let along =
            |step: u32| std::array::from_fn(|joint| from[joint] + (to[joint] - from[joint]) * f64::from(step) / 50.0);
        (0..=50).all(|step| self.board_is_clear(&along(step))) && self.envelope.check_path(from, to).is_ok()
    }

    /// The guard does not know of a board in the gripper.
    fn board_is_clear(&self, joints: &Joints) -> bool {
        let (limits, half) = (&self.envelope.limits, self.board.centre().coords.add_scalar(0.025));
        let base_from_board = self.envelope.kinematics.base_from_flange(joints) * self.mount_from_board();
        self.board_mount == Mount::Base
            || [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]].iter().all(|[x, y]| {
                let corner = base_from_board * (self.board.centre() + Vector3::new(x * half.x, y * half.y, 0.0));
                let in_workspace =
                    (0..3).all(|axis| (limits.workspace_min[axis]..limits.workspace_max[axis]).contains(&corner[axis]));
                in_workspace
                    && corner.z > limits.table_height + HELD_CLEARANCE[0]
                    && corner.xy().coords.norm() > HELD_CLEARANCE[1]
            })
    }
}
