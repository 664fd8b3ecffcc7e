//! What the operator is told about who has the arm.

use std::time::Duration;

use chanter_episodes::{Header, Quality};
use chanter_runtime::{AXIS_NAMES, Control, TickRecord};

pub const PAUSED: &str = "HOLDING: Space resumes";
pub const SILENT: &str = "the device is silent, or its dead-man button is up";

/// For a motion that a policy began.
pub(crate) fn takeover_status(tick: &TickRecord) -> String {
    match tick.control {
        Control::Policy => "any key holds the arm".into(),
        Control::Teleop => "YOU HAVE THE ARM; t hands back".into(),
        Control::Gliding => format!("bring the leader to the arm: {}", gap(tick)),
        Control::Waiting => format!("HOLDING: {SILENT}; t hands back"),
        Control::Paused => format!("{PAUSED}; t hands back"),
    }
}

/// Where the leader is furthest from the arm.
pub fn gap(tick: &TickRecord) -> String {
    let TickRecord { requested: leader, executed: arm, .. } = tick;
    let degrees = leader.joints.iter().zip(arm.joints).map(|(leader, arm)| (leader - arm).to_degrees());
    let (name, off) =
        AXIS_NAMES.iter().zip(degrees).max_by(|(_, a), (_, b)| a.abs().total_cmp(&b.abs())).expect("there are joints");
    format!("{name} is {off:+.0}° off, the gripper {:+.0} mm", (leader.gripper - arm.gripper) * 1000.0)
}

/// Whether each camera's frame is fresh, and how many have been dropped.
pub fn camera_health(header: &Header, tick: &TickRecord, dropped: u64) -> String {
    let cameras = header.cameras.iter().zip(&tick.observation.frames).map(|((name, _), frame)| {
        let is_fresh = tick.time.since(frame.captured) <= Duration::from_secs_f64(Quality::STALE_MS / 1000.0);
        format!("{name} {}, ", if is_fresh { "ok" } else { "STALE" })
    });
    format!("{}{dropped} dropped", cameras.collect::<String>())
}
