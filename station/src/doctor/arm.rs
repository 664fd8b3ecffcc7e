//! The bus and the arm. Only queries are sent.

use std::process::Command;

use chanter_drivers::piper::Piper;
use chanter_runtime::kinematics::JointZero;
use chanter_runtime::{Envelope, Guard};
use serde_json::Value;

use super::{Checks, Status};
use crate::launch::BusAddress;
use crate::rig::Rig;
use crate::session::in_degrees;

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

    let mut arm = checks.require("firmware", Piper::identify(connection, rig.clock()))?;
    let identity = arm.identity().clone();
    let zeros = if identity.firmware.joint_zero() == JointZero::Early { "early" } else { "current" };
    let emulated = if identity.is_emulated { " (emulated)" } else { "" };
    checks.ok("firmware", format!("{}{emulated}, with the {zeros} zeros for joints 2 and 3", identity.firmware));
    let kinematics = checks.require("limits", identity.kinematics(launch.arm.model));
    if let Some(kinematics) = &kinematics {
        let ranges = kinematics
            .ranges()
            .iter()
            .map(|range| format!("{:.0} to {:.0}", range.start().to_degrees(), range.end().to_degrees()));
        checks.ok("limits", format!("{} degrees", ranges.collect::<Vec<_>>().join(", ")));
    }
    checks.note(
        "gripper",
        Status::Fail,
        identity.check_gripper(launch.limits.gripper_range).map(|()| format!("range {} mm", identity.gripper.range_mm)),
    );
    let levels = identity.collision_levels;
    checks.ok(
        "collisions",
        format!("the arm's own detection is at {levels:?}, where 0 is off; `chanter arm configure` sets it"),
    );

    let envelope = arm.fit(launch.arm.model, &launch.limits).ok()?;
    let held = checks.require("pose", Guard::first_command(&envelope, &health.measured))?;
    let at = format!("{}; compare that with the arm", in_degrees(&health.measured));
    let is_expected = envelope.contains(&held.target().joints) || health.measured.is_folded();
    let outside = || {
        format!("{at}. That is outside [limits], so it can only move inwards; check them, or run `chanter arm park`")
    };
    checks.note("pose", Status::Warn, is_expected.then_some(&at).ok_or_else(outside));
    Some(envelope)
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
