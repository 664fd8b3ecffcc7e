//! Where and how fast the arm may go.

use std::time::Duration;

use nalgebra::Point3;
use serde::{Deserialize, Serialize};

use crate::kinematics::{Kinematics, TOOL_LENGTH};
use crate::{JOINTS, Joints, SERVO_PERIOD};

/// Positions are in the base frame, m. The defaults are slow enough for a first run on a real arm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Of any joint, rad/s.
    pub speed: f64,
    /// Of any joint, rad/s².
    pub acceleration: f64,
    /// The longest that the arm is expected to trail its target.
    #[serde(rename = "lag_ms", with = "milliseconds")]
    pub lag: Duration,
    /// The lowest corner of the box that the arm stays in.
    pub workspace_min: [f64; 3],
    /// The highest corner of that box.
    pub workspace_max: [f64; 3],
    /// The height of the table's top.
    pub table_height: f64,
    /// The middle of the wrist camera's body, in the flange frame.
    pub wrist_camera: [f64; 3],
    /// The gripper's widest opening, m.
    pub gripper_range: f64,
    /// N·m, as the arm counts it.
    pub grip_effort: f64,
}

/// A duration as the launch file gives it.
mod milliseconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)? / 1000.0).map_err(de::Error::custom)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            speed: 0.5,
            acceleration: 3.0,
            lag: Duration::from_millis(150),
            // The folded arm's elbow is 0.28 m behind the base, or 0.34 m on a PiPER L.
            workspace_min: [-0.4, -0.6, -0.2],
            workspace_max: [0.65, 0.6, 0.8],
            table_height: 0.0,
            wrist_camera: [-0.06, 0.0, 0.04],
            gripper_range: 0.07,
            grip_effort: 1.0,
        }
    }
}

impl Limits {
    /// How far a command may be ahead of the measured pose in any joint, rad.
    pub fn lead(&self) -> f64 {
        /// Covers sag and the age of feedback, rad.
        const MARGIN: f64 = 0.02;
        self.speed * self.lag.as_secs_f64() + MARGIN
    }

    /// The longest servo step from which braking stops within `distance`.
    pub(crate) fn stoppable(&self, distance: f64) -> f64 {
        let change = self.acceleration * SERVO_PERIOD.as_secs_f64().powi(2);
        let longest = (2.0 * change * distance.abs() + change * change / 4.0).sqrt() - change / 2.0;
        longest.min(distance.abs()).copysign(distance)
    }
}

/// The guarded points of the arm, and the height that each keeps above the table, m. The wrist has one at joint 5 and
/// one at joint 4, which are apart only on a PiPER X.
const POINTS: [(&str, f64); 5] =
    [("tool", 0.004), ("wrist camera", 0.03), ("wrist", 0.04), ("elbow", 0.05), ("wrist", 0.04)];
const WALLS: [&str; 8] = [
    "the workspace's minimum x",
    "the workspace's minimum y",
    "the workspace's minimum z",
    "the workspace's maximum x",
    "the workspace's maximum y",
    "the workspace's maximum z",
    "the table",
    "the base",
];
/// The base is a vertical segment up to the shoulder, which the tool and camera keep this far from, m.
const BASE_CLEARANCE: f64 = 0.1;
/// A margin changes by less than this when a joint turns that does not move its point, m.
pub(crate) const ROUNDING: f64 = 1e-13;
const SPATIAL: usize = POINTS.len() * WALLS.len();

/// The room left before each boundary, negative beyond it: m for the points, then rad for the joints.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Margins(pub [f64; SPATIAL + JOINTS]);

impl Margins {
    /// The first boundary that moving on to `next` would cross, or go further past.
    pub fn crossed_by(&self, next: &Self) -> Option<usize> {
        self.0.iter().zip(next.0).position(|(now, next)| next < if *now < 0.0 { now - ROUNDING } else { 0.0 })
    }
}

/// What is in the way of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// A guarded point of the arm would reach the edge of the workspace, the table or the base.
    #[error("the {point} would reach {boundary}")]
    Boundary {
        /// The part of the arm.
        point: &'static str,
        /// What it would reach.
        boundary: &'static str,
    },
    /// This joint, counted from 1, would pass its limit.
    #[error("joint {0} would pass its limit")]
    JointLimit(usize),
}

/// The poses that [`Limits`] allow one arm.
#[derive(Clone, Debug)]
pub struct Envelope {
    /// The arm's geometry.
    pub kinematics: Kinematics,
    /// Its limits.
    pub limits: Limits,
}

impl Envelope {
    pub(crate) fn margins(&self, joints: &Joints) -> Margins {
        let links = self.kinematics.base_from_links(joints);
        let (low, high) = (self.limits.workspace_min, self.limits.workspace_max);
        let shoulder_height = links[0].translation.z;
        let points = [
            links[5] * Point3::new(0.0, 0.0, TOOL_LENGTH),
            links[5] * Point3::from(self.limits.wrist_camera),
            links[4] * Point3::origin(),
            links[2] * Point3::origin(),
            links[3] * Point3::origin(),
        ];
        let mut margins = [0.0; SPATIAL + JOINTS];
        for (index, point) in points.iter().enumerate() {
            let from_base = (point - Point3::new(0.0, 0.0, point.z.min(shoulder_height))).norm();
            margins[index * WALLS.len()..][..WALLS.len()].copy_from_slice(&[
                point.x - low[0],
                point.y - low[1],
                point.z - low[2],
                high[0] - point.x,
                high[1] - point.y,
                high[2] - point.z,
                point.z - self.limits.table_height - POINTS[index].1,
                // The wrist and elbow fold up against the base by design.
                if index < 2 { from_base - BASE_CLEARANCE } else { f64::MAX },
            ]);
        }
        for (joint, range) in self.kinematics.ranges().iter().enumerate() {
            margins[SPATIAL + joint] = (joints[joint] - range.start()).min(range.end() - joints[joint]);
        }
        Margins(margins)
    }

    /// Whether a pose is inside every boundary.
    pub fn contains(&self, joints: &Joints) -> bool {
        self.margins(joints).0.iter().all(|margin| *margin >= 0.0)
    }

    /// To within a millimetre, or a milliradian.
    pub(crate) fn nearly_contains(&self, joints: &Joints) -> bool {
        self.margins(joints).0.iter().all(|margin| *margin >= -1e-3)
    }

    /// Checks the whole straight line between two poses.
    pub fn check_path(&self, from: &Joints, to: &Joints) -> Result<(), Obstacle> {
        /// Moves the tool by about a millimetre, rad.
        const STEP: f64 = 0.002;
        let steps =
            from.iter().zip(to).map(|(from, to)| ((to - from).abs().min(10.0) / STEP) as u32).max().unwrap_or(0) + 1;
        let mut before = self.margins(from);
        for step in 1..=steps {
            let fraction = f64::from(step) / f64::from(steps);
            let after = self.margins(&std::array::from_fn(|joint| from[joint] + (to[joint] - from[joint]) * fraction));
            match before.crossed_by(&after) {
                Some(boundary @ ..SPATIAL) => {
                    let (point, _) = POINTS[boundary / WALLS.len()];
                    return Err(Obstacle::Boundary { point, boundary: WALLS[boundary % WALLS.len()] });
                }
                Some(boundary) => return Err(Obstacle::JointLimit(boundary - SPATIAL + 1)),
                None => before = after,
            }
        }
        Ok(())
    }
}
