//! The geometry of the PiPER family: forward and inverse kinematics in the base frame.

use std::f64::consts::FRAC_PI_2;
use std::fmt;
use std::ops::RangeInclusive;

use nalgebra::{Isometry3, Matrix6, Translation3, UnitQuaternion, Vector3, Vector6};
use serde::{Deserialize, Serialize};

use crate::{JOINTS, Joints};

/// A position and an orientation, m.
pub type Pose = Isometry3<f64>;

/// Flange to fingertips along the flange's z, m. The fingers open along its y.
pub const TOOL_LENGTH: f64 = 0.1358;
/// Weighs a radian of the tool's rotation against a metre of its travel.
pub(crate) const LEVER: f64 = 0.2;

/// The arms whose geometry is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Model {
    /// The standard PiPER.
    #[default]
    Piper,
    /// The PiPER H.
    PiperH,
    /// The PiPER L.
    PiperL,
    /// The PiPER X, whose wrist pitches at joint 4 and yaws at joint 5.
    PiperX,
}

impl Model {
    /// Every model.
    pub const ALL: [Self; 4] = [Self::Piper, Self::PiperH, Self::PiperL, Self::PiperX];

    /// Chanter's flange frame turns with the gripper, so that the fingers open along its y on every model. The X has
    /// its gripper a quarter turn from the frame that the vendor calls the flange.
    pub fn vendor_flange_from_flange(self) -> Pose {
        Pose::rotation(Vector3::z() * if self == Self::PiperX { FRAC_PI_2 } else { 0.0 })
    }
}

/// As the launch file spells it.
impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Firmware 1.6-3 moved the zeros of joints 2 and 3 by two degrees, and the flange by a centimetre.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JointZero {
    /// Before that firmware.
    Early,
    /// From that firmware on.
    #[default]
    Current,
}

/// What a camera or a calibration board is fixed to. Users know the two by the camera that goes there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mount {
    /// The arm's base, or the table.
    #[serde(rename = "overhead")]
    Base,
    /// The end of the last link.
    #[serde(rename = "wrist")]
    Flange,
}

impl Mount {
    /// The mount that moves against this one.
    pub fn other(self) -> Self {
        if self == Self::Base { Self::Flange } else { Self::Base }
    }
}

/// One arm's geometry and joint ranges.
#[derive(Clone, Debug)]
pub struct Kinematics {
    model: Model,
    joint_zero: JointZero,
    /// Each joint's frame in its parent's when its angle is zero.
    parent_from_joint: [Pose; JOINTS],
    ranges: [RangeInclusive<f64>; JOINTS],
}

impl Default for Kinematics {
    fn default() -> Self {
        Self::new(Model::default(), JointZero::default())
    }
}

impl Kinematics {
    /// The vendor's geometry for a model, with the widest joint ranges that such an arm may be set to.
    pub fn new(model: Model, zero: JointZero) -> Self {
        // The vendor's modified Denavit-Hartenberg figures (alpha, a, d, offset) and joint ranges, mm and degrees.
        let shift = if zero == JointZero::Early { 2.0 } else { 0.0 };
        let with_rolling_forearm = |a3, a4, d4, d6| {
            [
                [0.0, 0.0, 123.0, 0.0],
                [-90.0, 0.0, 0.0, -172.22 - shift],
                [0.0, a3, 0.0, -102.78 + shift],
                [90.0, a4, d4, 0.0],
                [-90.0, 0.0, 0.0, 0.0],
                [90.0, 0.0, d6, 0.0],
            ]
        };
        let with_pitching_wrist = [
            [0.0, 0.0, 123.0, 180.0],
            [90.0, 0.0, 0.0, 7.78 - shift],
            [0.0, 285.03, 0.0, 162.61 + shift],
            [0.0, 273.64, 0.0, 4.62],
            [-90.0, 74.66, 0.0, 90.0],
            [90.0, 0.0, 35.26, 0.0],
        ];
        let (links, [fourth, fifth, sixth]): ([[f64; 4]; JOINTS], [f64; 3]) = match model {
            Model::Piper => (with_rolling_forearm(285.03, -21.98, 250.75, 91.0), [100.0, 70.0, 170.0]),
            Model::PiperH => (with_rolling_forearm(285.03, -21.98, 255.75, 96.3), [135.0, 89.5, 180.0]),
            Model::PiperL => (with_rolling_forearm(338.23, -23.01, 320.75, 91.0), [127.0, 89.5, 180.0]),
            Model::PiperX => (with_pitching_wrist, [89.0, 89.0, 170.0]),
        };
        let mut parent_from_joint = links.map(|[alpha, a, d, offset]| {
            Pose::rotation(Vector3::x() * alpha.to_radians())
                * Pose::new(Vector3::new(a, 0.0, d) / 1000.0, Vector3::z() * offset.to_radians())
        });
        parent_from_joint[JOINTS - 1] *= model.vendor_flange_from_flange();
        let ranges: [(f64, f64); JOINTS] =
            [(-150.0, 150.0), (0.0, 180.0), (-170.0, 0.0), (-fourth, fourth), (-fifth, fifth), (-sixth, sixth)];
        let ranges = ranges.map(|(low, high)| low.to_radians()..=high.to_radians());
        Self { model, joint_zero: zero, parent_from_joint, ranges }
    }

    /// The arm that it describes.
    pub fn model(&self) -> Model {
        self.model
    }

    /// The index of the joint that tips the tool up and down while the rest of the wrist is at zero.
    pub fn wrist_pitch_joint(&self) -> usize {
        if self.model == Model::PiperX { 3 } else { 4 }
    }

    /// The convention that its angles follow.
    pub fn joint_zero(&self) -> JointZero {
        self.joint_zero
    }

    /// The angles that each joint may be commanded to, rad.
    pub fn ranges(&self) -> &[RangeInclusive<f64>; JOINTS] {
        &self.ranges
    }

    /// Keeps a joint within `range` as well. False, with nothing changed, if that would leave it no room.
    #[must_use]
    pub fn narrow(&mut self, joint: usize, range: RangeInclusive<f64>) -> bool {
        let both = self.ranges[joint].start().max(*range.start())..=self.ranges[joint].end().min(*range.end());
        let has_room = !both.is_empty();
        if has_room {
            self.ranges[joint] = both;
        }
        has_room
    }

    /// The nearest angles that are within the ranges.
    pub fn clamp(&self, joints: &Joints) -> Joints {
        std::array::from_fn(|joint| joints[joint].clamp(*self.ranges[joint].start(), *self.ranges[joint].end()))
    }

    /// Each link's frame, whose z is its joint's axis. The last is the flange.
    pub fn base_from_links(&self, joints: &Joints) -> [Pose; JOINTS] {
        let mut base_from_link = Pose::identity();
        std::array::from_fn(|joint| {
            base_from_link *= self.parent_from_joint[joint];
            base_from_link.rotation *= UnitQuaternion::from_axis_angle(&Vector3::z_axis(), joints[joint]);
            base_from_link
        })
    }

    /// The flange's pose.
    pub fn base_from_flange(&self, joints: &Joints) -> Pose {
        self.base_from_links(joints)[JOINTS - 1]
    }

    /// A mount's pose.
    pub fn base_from_mount(&self, mount: Mount, joints: &Joints) -> Pose {
        if mount == Mount::Flange { self.base_from_flange(joints) } else { Pose::identity() }
    }

    /// The fingertips' pose.
    pub fn base_from_tool(&self, joints: &Joints) -> Pose {
        self.base_from_flange(joints) * flange_from_tool()
    }

    /// The tool's twist for a unit of speed in each joint.
    pub(crate) fn jacobian(&self, joints: &Joints) -> Matrix6<f64> {
        let links = self.base_from_links(joints);
        let tool = links[JOINTS - 1] * flange_from_tool();
        Matrix6::from_columns(&links.map(|link| {
            let axis = link.rotation * Vector3::z();
            twist(axis.cross(&(tool.translation.vector - link.translation.vector)), axis)
        }))
    }

    /// The joints within their ranges that put the tool at a pose, found from `near` by damped least
    /// squares, and so on the same branch. `None` if that does not get within 0.01 mm.
    pub fn solve(&self, base_from_tool: &Pose, near: &Joints) -> Option<Joints> {
        const TOLERANCE: f64 = 1e-5;
        let mut joints = self.clamp(near);
        for _ in 0..200 {
            let tool = self.base_from_tool(&joints);
            let error = twist(
                base_from_tool.translation.vector - tool.translation.vector,
                (base_from_tool.rotation * tool.rotation.inverse()).scaled_axis(),
            );
            if error.norm() < TOLERANCE {
                return Some(joints);
            }
            let jacobian = self.jacobian(&joints);
            // Damping that shrinks with the error is calm far away and at singularities, yet converges fast.
            let damping = Matrix6::identity() * (0.5 * error.norm_squared() + 1e-7);
            let step = (jacobian.tr_mul(&jacobian) + damping).cholesky()?.solve(&jacobian.tr_mul(&error));
            joints = self.clamp(&(Vector6::from(joints) + step).into());
        }
        None
    }
}

fn twist(linear: Vector3<f64>, angular: Vector3<f64>) -> Vector6<f64> {
    Vector6::from_iterator(linear.iter().copied().chain(angular.iter().map(|part| part * LEVER)))
}

/// Where the fingertips are on the flange.
pub fn flange_from_tool() -> Translation3<f64> {
    Translation3::new(0.0, 0.0, TOOL_LENGTH)
}
