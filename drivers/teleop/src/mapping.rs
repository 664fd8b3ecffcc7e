//! Which of a leader's servos is which joint, which way it turns, and where its zero is.

use std::f64::consts::{PI, TAU};

use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{JOINTS, Joints};
use serde::{Deserialize, Serialize};

use crate::{DeviceError, Protocol};

const COUNTS_PER_TURN: f64 = 4096.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Axis {
    pub id: u8,
    /// The count with the leader folded.
    pub zero: i32,
    pub reversed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GripperAxis {
    pub id: u8,
    pub closed: i32,
    pub open: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub format: u32,
    pub protocol: Protocol,
    /// A joint that the leader lacks stays at zero.
    pub joints: [Option<Axis>; JOINTS],
    pub gripper: Option<GripperAxis>,
}

/// The shorter way round, rad. A servo forgets its whole turns when it is switched off.
pub fn turn_between(from: i32, to: i32) -> f64 {
    around(0.0, (f64::from(to) - f64::from(from)) / COUNTS_PER_TURN * TAU)
}

/// The same direction as `angle`, within half a turn of `middle`.
fn around(middle: f64, angle: f64) -> f64 {
    middle + (angle - middle + PI).rem_euclid(TAU) - PI
}

impl Mapping {
    pub const FORMAT: u32 = 1;

    pub fn parse(text: &str) -> Result<Self, DeviceError> {
        let mapping: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| DeviceError::Mapping(error.to_string()))?;
        let ids = mapping.ids();
        if mapping.format != Self::FORMAT {
            Err(DeviceError::Mapping(format!(
                "it is format {}, and this Chanter reads format {}",
                mapping.format,
                Self::FORMAT
            )))
        } else if ids.is_empty() || ids.windows(2).any(|pair| pair[0] == pair[1]) {
            Err(DeviceError::Mapping(format!("its servos are {ids:?}, and each axis needs one of its own")))
        } else if mapping.gripper.is_some_and(|gripper| turn_between(gripper.closed, gripper.open).abs() < 0.05) {
            Err(DeviceError::Mapping("its gripper reads the same open and closed".into()))
        } else {
            Ok(mapping)
        }
    }

    /// In order, which is how some servos expect to be asked.
    pub(crate) fn ids(&self) -> Vec<u8> {
        let joints = self.joints.iter().flatten().map(|axis| axis.id);
        let mut ids: Vec<_> = joints.chain(self.gripper.map(|axis| axis.id)).collect();
        ids.sort_unstable();
        ids
    }

    pub fn angles(&self, count: impl Fn(u8) -> i32) -> Joints {
        let arm = Kinematics::default();
        std::array::from_fn(|joint| {
            // The seam of the circle goes opposite the middle of the joint's range, where it is never met.
            let middle = (arm.ranges()[joint].start() + arm.ranges()[joint].end()) / 2.0;
            let angle = |axis: Axis| turn_between(axis.zero, count(axis.id)) * if axis.reversed { -1.0 } else { 1.0 };
            self.joints[joint].map_or(0.0, |axis| around(middle, angle(axis)))
        })
    }

    /// From 0, closed, to 1.
    pub fn opening(&self, count: impl Fn(u8) -> i32) -> Option<f64> {
        self.gripper.map(|axis| {
            let travel = turn_between(axis.closed, axis.open);
            (around(travel / 2.0, turn_between(axis.closed, count(axis.id))) / travel).clamp(0.0, 1.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn any_pose_is_read_back_whatever_the_zeros_directions_and_whole_turns() {
        let (mut random, arm) = (Pcg64::seed_from_u64(2), Kinematics::default());
        for _ in 0..2000 {
            let axes: [Axis; JOINTS] = std::array::from_fn(|joint| Axis {
                id: joint as u8,
                zero: random.random_range(-5000..5000),
                reversed: random.random(),
            });
            let mapping = Mapping { format: 1, protocol: Protocol::Feetech, joints: axes.map(Some), gripper: None };
            // A little past the follower's limits too, but short of half a turn on joint 6.
            let pose = arm.ranges().clone().map(|range| random.random_range(range.start() - 0.15..range.end() + 0.15));
            let turns = 4096 * random.random_range(-3..3);
            let count = |id: u8| {
                let (axis, angle) = (axes[usize::from(id)], pose[usize::from(id)]);
                axis.zero + turns + (angle / TAU * 4096.0).round() as i32 * if axis.reversed { -1 } else { 1 }
            };
            let read = Mapping::parse(&serde_json::json!(mapping).to_string()).unwrap().angles(count);
            assert!(read.iter().zip(pose).all(|(read, angle)| (read - angle).abs() < 1e-3), "{read:?} for {pose:?}");
        }
    }
}
