//! What the operator steers with, and the timing of the recording routine.

use std::path::PathBuf;

use chanter_runtime::TICK_HZ;
use chanter_teleop::Protocol;

use super::hardware::BusAddress;
use chanter_input::{Parsed, Section, suggest};

const DEVICES: [&str; 7] =
    ["keyboard", "gamepad", "piper:BUS", "dynamixel:PORT", "feetech:PORT", "shared_bus", "scripted"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TeleopDevice {
    Keyboard,
    Gamepad,
    Piper(BusAddress),
    Servos {
        protocol: Protocol,
        port: String,
        baud: u32,
        mapping: PathBuf,
    },
    /// The vendor's wiring, in which a leader drives the arm itself and Chanter only listens.
    SharedBus,
    /// The simulator's expert.
    Scripted,
}

#[derive(Clone, Debug)]
pub(crate) struct TeleopSetup {
    pub device: TeleopDevice,
    /// As it was typed.
    pub name: String,
    /// `None` leaves the limit to the task or the usual one.
    pub episode_ticks: Option<u64>,
    /// `None` waits for a key.
    pub reset_ticks: Option<u64>,
    /// Of the tool, m/s, and of its turning, rad/s.
    pub jog_speeds: [f64; 2],
}

pub(crate) fn teleop(root: &Section, arm: &BusAddress) -> Parsed<Option<TeleopSetup>> {
    const KEYS: &[&str] = &["device", "baud", "mapping", "episode_seconds", "reset_seconds", "jog_speed", "turn_speed"];
    let section = root.section("teleop", KEYS)?;
    if !section.is_present() {
        return Ok(None);
    }
    let name = section.require("device", section.text("device")?, "\"keyboard\"")?.trim();
    let refuse = |problem: &str| section.error_at("device", &format!("teleop.device cannot be \"{name}\"{problem}"));
    let (kind, place) = name.split_once(':').map_or((name, ""), |(kind, place)| (kind.trim(), place.trim()));
    let servos = |protocol| {
        Ok(TeleopDevice::Servos {
            protocol,
            port: section.base_of("device").join(place).display().to_string(),
            baud: section.whole("baud", 9600..=4_500_000)?.unwrap_or(1_000_000) as u32,
            mapping: section.base_of("mapping").join(section.text("mapping")?.unwrap_or("leader.json")),
        })
    };
    let device = match (&*kind.to_lowercase().replace('-', "_"), place.is_empty()) {
        ("keyboard", true) => TeleopDevice::Keyboard,
        ("gamepad", true) => TeleopDevice::Gamepad,
        ("scripted", true) => TeleopDevice::Scripted,
        ("shared_bus", true) if *arm != BusAddress::Sim => TeleopDevice::SharedBus,
        ("shared_bus", true) => {
            return Err(refuse(" with a simulated arm. Set arm.bus to the bus that both arms are on"));
        }
        ("dynamixel", false) => servos(Protocol::Dynamixel)?,
        ("feetech", false) => servos(Protocol::Feetech)?,
        ("piper", false) => match BusAddress::parse(place, section.base_of("device")) {
            Some(bus) if bus == *arm => {
                return Err(refuse(", the follower's own bus. Give the leader its own adapter, or use \"shared_bus\""));
            }
            Some(BusAddress::Sim) | None => {
                return Err(refuse(". Write it as \"piper:can1\" or \"piper:slcan:/dev/ttyACM1\""));
            }
            Some(bus) => TeleopDevice::Piper(bus),
        },
        _ => return Err(refuse(&format!(". {}", suggest(kind, &DEVICES)))),
    };
    let ticks = |key, least| {
        Ok(section.number(key, least..=86_400.0, "s")?.map(|seconds| (seconds * f64::from(TICK_HZ)).round() as u64))
    };
    Ok(Some(TeleopSetup {
        device,
        name: name.into(),
        episode_ticks: ticks("episode_seconds", 1.0)?,
        reset_ticks: ticks("reset_seconds", 0.0)?,
        jog_speeds: [
            section.number("jog_speed", 0.005..=0.5, "m/s")?.unwrap_or(0.08),
            section.number("turn_speed", 0.05..=2.0, "rad/s")?.unwrap_or(0.5),
        ],
    }))
}
