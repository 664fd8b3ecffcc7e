//! What a policy's actions mean to the arm.

use chanter_input::{Parsed, Section};
use chanter_policies::{ActionKind, Bundle, JointUnit, RobotConvention};

/// What a checkpoint does not say about the robot is never guessed.
pub(super) fn robot(policy: &Section, bundle: &Bundle) -> Parsed<RobotConvention> {
    let section = policy.section("robot", &["rate_hz", "action", "order", "signs", "joint_unit", "gripper_scale"])?;
    let stated = section.is_present().then(|| stated_robot(&section, bundle)).transpose()?;
    let about = |problem: &str| policy.error_at("bundle", &format!("{}: {problem}", bundle.name()));
    let robot = match (stated, &bundle.manifest().robot) {
        (Some(stated), Some(own)) if stated != *own => {
            return Err(section
                .error(&format!("this contradicts the bundle, which says {}. Remove it", serde_json::json!(own))));
        }
        (stated, own) => stated.or(own.clone()).ok_or_else(|| {
            about(
                "it does not say what its actions mean, so it cannot move an arm. State rate_hz, action, order, signs, \
                 joint_unit and gripper_scale in a `robot` table under this policy, or export it with --robot",
            )
        })?,
    };
    robot.check_rate().map_err(|problem| about(&problem.0))?;
    Ok(robot)
}

fn stated_robot(section: &Section, bundle: &Bundle) -> Parsed<RobotConvention> {
    let kinds = [ActionKind::Absolute, ActionKind::Delta];
    let units = [JointUnit::Rad, JointUnit::Deg];
    let robot = RobotConvention {
        rate_hz: section.require("rate_hz", section.number("rate_hz", 1.0..=1000.0, "Hz")?, "10")?,
        action: section.require("action", section.choice("action", &kinds)?, "\"absolute\" or \"delta\"")?,
        order: section.require("order", section.texts("order")?, &format!("{:?}", chanter_runtime::AXIS_NAMES))?,
        signs: section.require("signs", section.numbers("signs")?, "[1, 1, 1, 1, 1, 1, 1]")?,
        joint_unit: section.require("joint_unit", section.choice("joint_unit", &units)?, "\"rad\"")?,
        gripper_scale: section.require("gripper_scale", section.number("gripper_scale", 1e-6..=1.0, "m")?, "0.07")?,
    };
    robot.check(bundle.model().action_size()).map_err(|problem| section.error(&problem.0))?;
    Ok(robot)
}
