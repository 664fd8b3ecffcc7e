//! The bus and the arm. Only queries are sent.

use std::process::Command;

use chanter_drivers::piper::{Geometry, Piper};
use chanter_runtime::kinematics::JointZero;
use chanter_runtime::{Envelope, Guard, JOINTS};
use serde_json::Value;

use super::{Checks, Status};
use crate::launch::BusAddress;
use crate::rig::Rig;
use crate::session::{cautions, in_degrees};

const BITRATE: u64 = 1_000_000;

/// Returns the arm's envelope, if it got that far.
pub(super) fn check(checks: &mut Checks, rig: &Rig) -> Option<Envelope> {
    let launch = rig.launch;
    if let BusAddress::SocketCan(interface) = &launch.arm.bus {
        match Command::new("ip").args(["-json", "-details", "link", "show", "dev", interface]).output() {
            Ok(shown) => checks.note(
                "bitrate",
                Status::Fail,
                judge_link(interface, &serde_json::from_slice(&shown.stdout).unwrap_or_default()),
            ),
            Err(error) => checks.add(
                "bitrate",
                Status::Warn,
                format!("cannot run `ip`: {error}. Run `sudo apt install iproute2`"),
            ),
        }
    }
    let mut connection = checks.require("bus", rig.listen())?;
    let health = checks.require("bus", connection.health(rig.clock()))?;
    checks.ok("bus", format!("every kind of feedback is arriving on {}", launch.arm.bus));
    rig.mirror(health.measured);
    let state = format!("no faults; {} mode, {} motors on", health.control, health.motors_on());
    checks.note("arm", Status::Fail, health.problem.map_or(Ok(state), Err));
    if let Some(problem) = rig.leader_record().problem() {
        checks.add("leader", Status::Fail, problem);
    } else if let Some(caution) = cautions::shared_bus(launch) {
        checks.add("leader", Status::Warn, caution);
    }

    let mut arm = checks.require("firmware", Piper::identify(connection, rig.clock()))?;
    let identity = arm.identity().clone();
    let emulated = if identity.is_emulated { " (emulated)" } else { "" };
    checks.ok("firmware", format!("{}{emulated}", identity.firmware));
    let geometry = checks.require("model", arm.geometry(launch.arm.model, rig.clock()));
    if let Some(geometry) = &geometry {
        describe_geometry(checks, geometry);
    }
    match (identity.check_gripper(launch.limits.gripper_range), &health.gripper_error) {
        (Err(problem), _) => checks.add("gripper", Status::Fail, problem),
        (Ok(()), Some(error)) => checks.add("gripper", Status::Warn, error),
        (Ok(()), None) => checks.ok("gripper", format!("range {} mm", identity.gripper.range_mm)),
    }
    // An arm inside this process has no setting that would last.
    if !launch.arm.bus.is_in_process() {
        checks.note("collisions", Status::Warn, judge_collision_levels(identity.collision_levels));
    }

    let envelope = arm.fit(geometry?, &launch.limits).ok()?;
    let held = checks.require("pose", Guard::first_command(&envelope, &health.measured))?;
    let mut sentences = vec![format!("{}; compare that with the arm.", in_degrees(&health.measured))];
    sentences.extend(cautions::outside_limits(&health.measured, held.target()));
    let at = sentences.join(" ");
    let is_expected = envelope.contains(&held.target().joints) || health.measured.is_folded();
    let outside = || {
        format!("{at} The arm is outside [limits], so it can only move inwards; check them, or run `chanter arm park`")
    };
    checks.note("pose", Status::Warn, is_expected.then_some(&at).ok_or_else(outside));
    Some(envelope)
}

fn describe_geometry(checks: &mut Checks, geometry: &Geometry) {
    let kinematics = &geometry.kinematics;
    let zeros = if kinematics.joint_zero() == JointZero::Early { "early" } else { "current" };
    let model = format!("{}, with the {zeros} zeros for joints 2 and 3", kinematics.model());
    if let Some(error) = geometry.flange_error {
        checks.ok("model", format!("{model}; the flange pose that the arm reports agrees to {:.2} mm", error * 1000.0));
    }
    if let Some(warning) = geometry.warning() {
        checks.add("model", Status::Warn, warning);
    }
    let ranges = kinematics
        .ranges()
        .iter()
        .map(|range| format!("{:.0} to {:.0}", range.start().to_degrees(), range.end().to_degrees()));
    checks.ok("limits", format!("{} degrees", ranges.collect::<Vec<_>>().join(", ")));
}

fn judge_collision_levels(levels: [u8; JOINTS]) -> Result<String, String> {
    let unprotected: Vec<_> =
        (1..).zip(levels).filter(|(_, level)| *level == 0).map(|(joint, _)| joint.to_string()).collect();
    let joints = match unprotected.len() {
        0 => return Ok(format!("the arm's own detection is on, at the levels {levels:?}")),
        1 => format!("joint {}", unprotected[0]),
        JOINTS => "every joint".into(),
        _ => format!("joints {}", unprotected.join(", ")),
    };
    Err(format!(
        "the arm's own collision detection is off for {joints}, so it pushes on an obstacle until Chanter sees it fall \
         behind. Turn it on with `chanter arm configure --collision-level N`, from 1, the most sensitive, to 8. The arm may \
         drop when it trips"
    ))
}

/// `links` is what `ip -json -details link show` prints.
fn judge_link(interface: &str, links: &Value) -> Result<String, String> {
    let link = &links[0];
    let restart =
        format!("sudo ip link set {interface} down && sudo ip link set {interface} up type can bitrate {BITRATE}");
    let kind = link["linkinfo"]["info_kind"].as_str();
    let can = &link["linkinfo"]["info_data"];
    let is_up = link["flags"].as_array().is_some_and(|flags| flags.contains(&"UP".into()));
    match (kind, can["bittiming"]["bitrate"].as_u64()) {
        _ if link.is_null() => Err(format!(
            "there is no interface {interface}. Plug the adapter in, run `sudo modprobe gs_usb`, and look with `ip link`"
        )),
        _ if link["link_type"] != "can" => {
            Err(format!("{interface} is not a CAN interface. `ip link show type can` lists those"))
        }
        (Some("can"), _) if !is_up => Err(format!("{interface} is down. Run `{restart}`")),
        (Some("can"), _) if can["state"] == "BUS-OFF" => {
            Err(format!("{interface} is bus-off. Check the cable and the arm's power, then run `{restart}`"))
        }
        (Some("can"), Some(BITRATE)) => Ok(format!("{interface} is up at 1 Mbit/s")),
        (Some("can"), other) => {
            Err(format!("{interface} is at {} bit/s, and the arm at {BITRATE}. Run `{restart}`", other.unwrap_or(0)))
        }
        _ if !is_up => Err(format!("{interface} is down. Run `sudo ip link set {interface} up`")),
        _ => Ok(format!("{interface} is up, and is virtual, so it has no bitrate")),
    }
}
