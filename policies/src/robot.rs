//! Between a model's actions, in its own order and units, and the arm's poses.

use chanter_input::BadInput;
use chanter_runtime::{AXIS_NAMES, JOINTS, JointState, TICK_HZ};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    /// The joint angles to reach at the next tick.
    Absolute,
    /// The change in the commanded angles from one tick to the next.
    Delta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JointUnit {
    Rad,
    Deg,
}

/// What a model's actions mean on a PiPER. The gripper is always an absolute opening.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RobotConvention {
    /// Of the training data.
    pub rate_hz: f64,
    pub action: ActionKind,
    /// The axis of each number in an action. Axes left out stay where they are.
    pub order: Vec<String>,
    /// 1 or -1 for each number in an action.
    pub signs: Vec<f64>,
    pub joint_unit: JointUnit,
    /// Metres of opening for one of the model's units.
    pub gripper_scale: f64,
}

impl RobotConvention {
    pub fn check(&self, action_size: usize) -> Result<(), BadInput> {
        let repeated = |index: usize| self.order[..index].contains(&self.order[index]);
        if self.order.len() != action_size || self.signs.len() != action_size {
            let (names, signs) = (self.order.len(), self.signs.len());
            Err(BadInput(format!(
                "the model's actions have {action_size} numbers, but order has {names} and signs has {signs}"
            )))
        } else if let Some(index) =
            (0..action_size).find(|index| repeated(*index) || !AXIS_NAMES.contains(&&*self.order[*index]))
        {
            Err(BadInput(format!(
                "order has \"{}\"; use each of {} at most once",
                self.order[index],
                AXIS_NAMES.join(", ")
            )))
        } else if self.signs.iter().any(|sign| sign.abs() != 1.0) {
            Err(BadInput("each of the signs must be 1 or -1".into()))
        } else if self.gripper_scale <= 0.0 {
            Err(BadInput("gripper_scale must be above zero".into()))
        } else {
            Ok(())
        }
    }

    /// Played at another rate, the same actions are another motion.
    pub fn check_rate(&self) -> Result<(), BadInput> {
        if self.rate_hz == f64::from(TICK_HZ) {
            return Ok(());
        }
        Err(BadInput(format!(
            "it was trained at {} Hz and Chanter runs at {TICK_HZ} Hz. Train it on {TICK_HZ} Hz data",
            self.rate_hz
        )))
    }

    /// For each number in an action: its axis, and the SI value of one of its units.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.order.iter().zip(&self.signs).map(|(name, sign)| {
            let axis = AXIS_NAMES.iter().position(|axis| axis == name).expect("the order has been checked");
            let unit = match self.joint_unit {
                _ if axis == JOINTS => self.gripper_scale,
                JointUnit::Rad => 1.0,
                JointUnit::Deg => 1f64.to_radians(),
            };
            (axis, sign * unit)
        })
    }

    fn origin(&self, from: &JointState, axis: usize) -> f64 {
        if self.action == ActionKind::Delta && axis < JOINTS { from.joints[axis] } else { 0.0 }
    }

    /// A pose in the model's order and units.
    pub(crate) fn state_at(&self, pose: &JointState) -> Vec<f32> {
        self.columns().map(|(axis, unit)| (pose.axes()[axis] / unit) as f32).collect()
    }

    /// The actions that take the command from each pose to the next, one after another.
    pub(crate) fn actions_along(&self, poses: &[JointState]) -> Vec<f32> {
        let steps = poses.iter().zip(&poses[1..]);
        steps
            .flat_map(|(from, to)| {
                self.columns().map(move |(axis, unit)| ((to.axes()[axis] - self.origin(from, axis)) / unit) as f32)
            })
            .collect()
    }

    /// The pose after each of `actions`, which lie one after another.
    pub(crate) fn poses_along<'a>(
        &'a self,
        from: JointState,
        actions: &'a [f32],
    ) -> impl Iterator<Item = JointState> + 'a {
        actions.chunks(self.order.len()).scan(from, |pose, action| {
            *pose = self.apply(pose, action);
            Some(*pose)
        })
    }

    pub(crate) fn apply(&self, from: &JointState, action: &[f32]) -> JointState {
        let mut to = *from;
        for ((axis, unit), value) in self.columns().zip(action) {
            *to.joints.get_mut(axis).unwrap_or(&mut to.gripper) = self.origin(from, axis) + f64::from(*value) * unit;
        }
        to
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_sign_unit_and_scale_apply_in_both_directions() {
        let mut robot = RobotConvention {
            rate_hz: 10.0,
            action: ActionKind::Delta,
            order: ["gripper", "joint2", "joint1"].map(String::from).into(),
            signs: vec![1.0, 1.0, -1.0],
            joint_unit: JointUnit::Deg,
            gripper_scale: 0.001,
        };
        let from = JointState { joints: [0.5, 1.0, -1.0, 0.0, 0.2, 0.0], gripper: 0.06 };
        let action = [20.0, 90.0, 45.0];
        let (quarter, eighth) = (std::f64::consts::FRAC_PI_2, std::f64::consts::FRAC_PI_4);
        for (kind, first, second) in
            [(ActionKind::Delta, 0.5 - eighth, 1.0 + quarter), (ActionKind::Absolute, -eighth, quarter)]
        {
            robot.action = kind;
            let to = robot.apply(&from, &action);
            assert!(to.distance(&JointState { joints: [first, second, -1.0, 0.0, 0.2, 0.0], gripper: 0.02 }) < 1e-12);
            assert_eq!(to.gripper, 0.02);
            assert_eq!(robot.actions_along(&[from, to]), action);
        }
    }
}
