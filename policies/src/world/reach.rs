//! What the arm can do, as bounds on standardised plans. Scoring a plan that the guard would change tells nothing.

use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{JOINTS, JointState, Limits, TICK_HZ};
use serde::{Deserialize, Serialize};

use super::manifest::ActionStatistics;
use crate::{ActionKind, RobotConvention};

/// The guard's limits on each axis by itself. Those on where the tool may be are left to the guard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    /// Of each joint, rad, and then of the gripper, m.
    ranges: [[f32; 2]; JOINTS + 1],
    /// The most that a joint moves in a tick, and the most that this changes from tick to tick, rad.
    stride: f32,
    change: f32,
}

impl Reach {
    pub fn new(arm: &Kinematics, limits: &Limits) -> Self {
        let range = |axis: usize| {
            arm.ranges().get(axis).map_or([0.0, limits.gripper_range], |range| [*range.start(), *range.end()])
        };
        let rate = f64::from(TICK_HZ);
        Self {
            ranges: std::array::from_fn(|axis| range(axis).map(|end| end as f32)),
            stride: (limits.speed / rate) as f32,
            change: (limits.acceleration / rate / rate) as f32,
        }
    }
}

/// One number of each action, as the axis that it moves.
struct Axis {
    /// The SI value of a standardised action is `offset + scale * action`.
    offset: f32,
    scale: f32,
    is_step: bool,
    range: [f32; 2],
    stride: f32,
    change: f32,
    /// Where the plan finds it, and the step that brought it there.
    position: f32,
    step: f32,
}

pub(super) struct Clipper {
    /// For each number in an action: the least and the most in the training data, standardised.
    seen: Vec<[f32; 2]>,
    axes: Vec<Axis>,
}

impl Clipper {
    pub fn to_training(actions: &ActionStatistics) -> Self {
        let [lows, highs] = [(&actions.low, f32::MIN), (&actions.high, f32::MAX)]
            .map(|(ends, none)| ends.as_ref().map_or(vec![none; actions.mean.len()], |ends| actions.standardise(ends)));
        Self { seen: lows.into_iter().zip(highs).map(<[f32; 2]>::from).collect(), axes: Vec::new() }
    }

    /// For plans that begin as the arm goes from `before` to `now`.
    pub fn new(
        actions: &ActionStatistics,
        robot: &RobotConvention,
        reach: &Reach,
        [before, now]: [&JointState; 2],
    ) -> Self {
        let axes = robot.columns().enumerate().map(|(column, (axis, unit))| {
            let (position, [low, high]) = (now.axes()[axis] as f32, reach.ranges[axis]);
            let [stride, change] = if axis < JOINTS { [reach.stride, reach.change] } else { [1.0, 2.0] };
            Axis {
                offset: actions.mean[column] * unit as f32,
                scale: actions.std[column] * unit as f32,
                is_step: robot.action == ActionKind::Delta && axis < JOINTS,
                // From outside its range, an axis may stay or come back.
                range: [low.min(position), high.max(position)],
                stride,
                change,
                position,
                step: position - before.axes()[axis] as f32,
            }
        });
        Self { axes: axes.collect(), ..Self::to_training(actions) }
    }

    pub fn clip(&self, plan: &mut [f32]) {
        let within = |value: f32, [low, high]: [f32; 2]| value.max(low).min(high);
        let mut states = [[0.0; 2]; JOINTS + 1];
        states.iter_mut().zip(&self.axes).for_each(|(state, axis)| *state = [axis.position, axis.step]);
        for action in plan.chunks_mut(self.seen.len()) {
            action.iter_mut().zip(&self.seen).for_each(|(value, seen)| *value = within(*value, *seen));
            for ((value, axis), [position, step]) in action.iter_mut().zip(&self.axes).zip(&mut states) {
                let origin = if axis.is_step { *position } else { 0.0 };
                let wanted = origin + axis.offset + axis.scale * *value - *position;
                let allowed =
                    within(within(wanted, [*step - axis.change, *step + axis.change]), [-axis.stride, axis.stride]);
                let next = within(*position + allowed, axis.range);
                (*value, *step, *position) = ((next - origin - axis.offset) / axis.scale, next - *position, next);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use chanter_runtime::AXIS_NAMES;
    use chanter_runtime::kinematics::{JointZero, Model};
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::JointUnit;

    #[test]
    fn clipped_plans_keep_within_the_arms_limits_and_clipping_them_again_changes_nothing() {
        let (arm, limits) = (Kinematics::new(Model::default(), JointZero::Current), Limits::default());
        let random = &mut rand_pcg::Pcg64::seed_from_u64(0);
        for action in [ActionKind::Delta, ActionKind::Absolute].repeat(100) {
            let (order, signs) = (AXIS_NAMES.map(String::from).into(), vec![-1.0, 1.0, 1.0, 1.0, -1.0, 1.0, 1.0]);
            let robot = RobotConvention {
                rate_hz: 10.0,
                action,
                order,
                signs,
                joint_unit: JointUnit::Deg,
                gripper_scale: 0.01,
            };
            let statistics = ActionStatistics { mean: vec![0.5; 7], std: vec![3.0; 7], low: None, high: None };
            let mut pose =
                JointState { joints: arm.ranges().clone().map(|range| random.random_range(range)), gripper: 0.03 };
            let clipper = Clipper::new(&statistics, &robot, &Reach::new(&arm, &limits), [&pose, &pose]);
            let mut plan = Vec::from_iter((0..7 * 25).map(|_| random.random_range(-3.0..3.0)));
            clipper.clip(&mut plan);
            let mut again = plan.clone();
            clipper.clip(&mut again);
            assert!(plan.iter().zip(again).all(|(once, twice)| (once - twice).abs() < 1e-3));

            let mut steps = [0.0; JOINTS];
            for action in statistics.restore(&plan).chunks(7) {
                let next = robot.apply(&pose, action);
                for (joint, range) in arm.ranges().iter().enumerate() {
                    let (angle, step) = (next.joints[joint], next.joints[joint] - pose.joints[joint]);
                    let room = (angle - range.start()).min(range.end() - angle);
                    assert!(room > -1e-4 && step.abs() < 0.0501);
                    assert!(room < 1e-4 || (step - steps[joint]).abs() < 0.0301);
                    steps[joint] = step;
                }
                assert!((-1e-6..0.070001).contains(&next.gripper));
                pose = next;
            }
        }
    }
}
