//! What the operator should know before the motors go on, beside what the job will do.

use chanter_drivers::piper::Health;
use chanter_runtime::{JOINTS, JointState};

use crate::Launch;
use crate::launch::TeleopDevice;

/// Every folded arm rests a little outside its limits, and less than this is not worth a word, rad.
const NOTICEABLE: f64 = 0.05;
/// Half of the guard's own margin over the table, m.
const NOTICEABLE_HEIGHT: f64 = 0.002;

/// Each is one or more sentences. `held` is the pose that enabling will hold.
pub(super) fn before_enabling(launch: &Launch, health: &Health, held: &JointState) -> Vec<String> {
    let gripper = health.gripper_error.as_ref().map(|_| {
        "The gripper reports an error. Clearing that turns it off for a moment, so it lets go of anything that it holds.".into()
    });
    let leader = shared_bus(launch).map(String::from);
    leader.into_iter().chain(gripper).chain(outside_limits(&health.measured, held)).collect()
}

/// `allowance` is how much higher than `limits.table_height` the guard takes the table to be, m.
pub(super) fn raised_table(allowance: f64) -> Option<String> {
    (allowance >= NOTICEABLE_HEIGHT).then(|| {
        format!(
            "The calibration found the joints' zeros slightly off, so the guard keeps the tool {:.0} mm further from the \
             table, where it may not reach low objects. To get that back, reset the arm and calibrate again.",
            1000.0 * allowance
        )
    })
}

/// The leader may have been used without Chanter, which then has no record of it.
pub(crate) fn shared_bus(launch: &Launch) -> Option<&'static str> {
    launch.teleop.as_ref().filter(|setup| setup.device == TeleopDevice::SharedBus).map(|_| {
        "The launch file has a leader on the arm's bus, and Chanter cannot hear one at rest. Before Chanter drives the arm, \
         the leader must be unplugged and the arm reset."
    })
}

/// A sentence for each joint that enabling will move noticeably.
pub(crate) fn outside_limits(measured: &JointState, held: &JointState) -> Vec<String> {
    let outside = (0..JOINTS).filter(|index| (measured.joints[*index] - held.joints[*index]).abs() > NOTICEABLE);
    let describe = |index: usize| {
        format!(
            "Joint {} rests at {:.1} degrees, outside its limits, so it will first move slowly to {:.0}.",
            index + 1,
            measured.joints[index].to_degrees(),
            held.joints[index].to_degrees()
        )
    };
    outside.map(describe).collect()
}
