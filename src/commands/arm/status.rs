//! `chanter arm status`

use anyhow::Result;
use chanter_runtime::{JOINTS, Stop};
use serde_json::json;

use crate::claim;
use crate::launch::{BusAddress, Launch};
use crate::output::{Output, table};
use crate::rig::{Pace, Rig};

pub fn run(launch: &Launch, output: Output) -> Result<()> {
    // A CAN interface can be listened to beside a run; a serial port cannot.
    let is_shared = matches!(launch.arm.bus, BusAddress::SocketCan(_)) && !claim::holders(Some(launch))?.is_empty();
    let mut rig = if is_shared { Rig::idle(launch, Pace::Real, &Stop::default()) } else { super::claimed_rig(launch)? };
    let mut connection = rig.listen()?;
    let health = connection.health(rig.clock())?;
    // With another sender on the bus this sends nothing, and the status is shown without it.
    let firmware = (!is_shared)
        .then(|| connection.identify(rig.clock()).ok())
        .flatten()
        .map(|identity| identity.firmware.to_string());

    let (pose, problem) = (health.measured, health.problem.as_ref().map(ToString::to_string));
    let mut rows = vec![["joint", "degrees", "motor °C", "driver °C", "volts"].map(String::from)];
    rows.extend(health.motors.iter().zip(pose.joints).zip(1..).map(|((motor, angle), joint)| {
        let (degrees, volts) =
            (format!("{:7.1}", angle.to_degrees()), format!("{:.1}", f64::from(motor.voltage) / 10.0));
        [joint.to_string(), degrees, motor.motor_celsius.to_string(), motor.driver_celsius.to_string(), volts]
    }));
    let text = format!(
        "{}: firmware {}, {} mode, {} of {JOINTS} motors on, {}, gripper at {:.1} mm\n{}{}",
        launch.arm.bus,
        firmware.as_deref().unwrap_or("unknown"),
        health.control,
        health.motors_on(),
        if pose.is_folded() { "folded" } else { "not folded" },
        pose.gripper * 1000.0,
        table(&rows),
        if is_shared { "another Chanter is using it" } else { problem.as_deref().unwrap_or("no faults") },
    );
    let report = json!({
        "joints": pose.joints,
        "gripper": pose.gripper,
        "firmware": firmware,
        "control": health.control,
        "motors_on": health.motors_on(),
        "folded": pose.is_folded(),
        "problem": problem,
    });
    output.print(&report, text)
}
