//! Whether a model's statistics, read by a convention, can be those of a PiPER.

use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{AXIS_NAMES, JOINTS};

use crate::cofactvla::Manifest;
use crate::{ActionKind, RobotConvention};

/// Arms differ in where their joints' zeros and stops are, rad.
const JOINT_MARGIN: f64 = 0.2;
/// From a little past closed to a little past the wide gripper's 100 mm, m.
const OPENINGS: [f64; 2] = [-0.008, 0.11];
/// Data that stays this near the folded pose shows no task. Half a turn read as degrees is 0.055 rad.
const FOLDED: f64 = 0.07;
/// More than any joint turns in a tick, rad.
const LONGEST_STEP: f64 = 0.5;
/// The full opening as a fraction, in metres, and in millimetres or per cent.
const FULL_OPENINGS: [std::ops::Range<f64>; 3] = [0.5..1.05, 0.035..0.105, 35.0..105.0];
/// Under too small a scale, those open less than this, m.
const HARDLY_OPEN: f64 = 0.011;

/// Says what cannot be, and what to look at.
pub fn check_statistics(manifest: &Manifest, robot: &RobotConvention, arm: &Kinematics) -> Result<(), String> {
    if manifest.state_size() != robot.order.len() {
        return Err(format!(
            "its state has {} numbers and its actions {}, and `order` must describe both. Train it with the same axes in each",
            manifest.state_size(),
            robot.order.len()
        ));
    }
    let is_delta = robot.action == ActionKind::Delta;
    if is_delta && manifest.relative.contains(&true) {
        return Err(
            "LeRobot counts its actions from the state, which gives absolute poses. Set action = \"absolute\"".into()
        );
    }
    let states = manifest.state.seen.iter().map(|seen| ("states", seen, vec![false; robot.order.len()]));
    let steps =
        robot.columns().zip(&manifest.relative).map(|((axis, _), relative)| *relative || (is_delta && axis < JOINTS));
    let actions = manifest.action.seen.iter().map(|seen| ("actions", seen, steps.clone().collect()));

    for (what, [lows, highs], are_differences) in states.chain(actions) {
        let mut furthest = None;
        for (column, (axis, unit)) in robot.columns().enumerate() {
            let (low, high) = (lows[column], highs[column]);
            let (from, to) = ((low * unit).min(high * unit), (low * unit).max(high * unit));
            let [least, most] = match arm.ranges().get(axis) {
                Some(_) if is_delta && are_differences[column] => [-LONGEST_STEP, LONGEST_STEP],
                Some(range) => [range.start() - JOINT_MARGIN, range.end() + JOINT_MARGIN],
                None => OPENINGS,
            };
            let [least, most] =
                if are_differences[column] && !is_delta { [least - most, most - least] } else { [least, most] };
            let (unit_name, keys) = if axis < JOINTS {
                ("rad", "joint_unit, signs, order and action")
            } else {
                ("m", "gripper_scale and order")
            };
            let read = format!(
                "its {what} for {} run from {low:.3} to {high:.3}, which is read as {from:.4} to {to:.4} {unit_name}",
                AXIS_NAMES[axis]
            );
            if from < least || to > most {
                return Err(format!("{read}, and this arm allows {least:.2} to {most:.2}. Check {keys}"));
            } else if are_differences[column] {
                continue;
            } else if axis < JOINTS {
                furthest = Some(to.max(-from).max(furthest.unwrap_or(0.0)));
            } else if to < HARDLY_OPEN && FULL_OPENINGS.iter().any(|full| full.contains(&high)) {
                return Err(format!("{read}, so the gripper would hardly open. Check {keys}"));
            }
        }
        if let Some(furthest) = furthest.filter(|furthest| *furthest < FOLDED) {
            return Err(format!(
                "by its {what}, no joint ever leaves zero by more than {furthest:.3} rad. Check joint_unit and action"
            ));
        }
    }
    Ok(())
}
