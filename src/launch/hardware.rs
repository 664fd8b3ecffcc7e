//! The arm, its limits and the cameras.

use std::fmt;

use chanter_drivers::piper::EmulatorSettings;
use chanter_drivers::sim::{CameraSpec, Mount};
use chanter_runtime::Limits;
use chanter_runtime::kinematics::Model;
use indexmap::IndexMap;

use super::section::{Parsed, Section, called};

pub const MODELS: [Model; 3] = [Model::Piper, Model::PiperH, Model::PiperL];
const MAX_CAMERAS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BusAddress {
    Sim,
    SocketCan(String),
    Slcan(String),
}

impl fmt::Display for BusAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sim => write!(formatter, "sim"),
            Self::SocketCan(interface) => write!(formatter, "{interface}"),
            Self::Slcan(path) => write!(formatter, "slcan:{path}"),
        }
    }
}

pub struct ArmSetup {
    pub bus: BusAddress,
    pub model: Model,
    /// For the bus "sim".
    pub emulator: EmulatorSettings,
}

pub fn arm(root: &Section, limits: &Limits) -> Parsed<ArmSetup> {
    let arm = root.section("arm", &["bus", "model"])?;
    let text = arm.require("bus", arm.text("bus")?, "\"sim\" under [arm]")?.trim();
    // The kernel's rule for the name of an interface.
    let is_interface = (1..16).contains(&text.len()) && !text.contains(['/', ':', ' ']);
    let bus = match text.strip_prefix("slcan:") {
        _ if text.eq_ignore_ascii_case("sim") => BusAddress::Sim,
        Some(path) if !path.is_empty() => BusAddress::Slcan(arm.base_of("bus").join(path).display().to_string()),
        None if is_interface => BusAddress::SocketCan(text.into()),
        _ => {
            return Err(arm.error_at(
                "bus",
                "arm.bus must be \"sim\", a CAN interface such as \"can0\", or \"slcan:/dev/ttyACM0\"",
            ));
        }
    };
    let model = arm.choice("model", &MODELS)?.unwrap_or_default();

    let (sim, default) = (root.section("sim", &["lag_ms", "sag"])?, EmulatorSettings::default());
    let emulator = EmulatorSettings {
        model,
        lag: sim.milliseconds("lag_ms", 30.0..=150.0)?.unwrap_or(default.lag),
        sag: sim.number("sag", 0.0..=0.003, "rad per N·m")?.unwrap_or(default.sag),
        gripper_range_mm: if limits.gripper_range > 0.07 { 100 } else { 70 },
        ..default
    };
    Ok(ArmSetup { bus, model, emulator })
}

pub fn limits(root: &Section) -> Parsed<Limits> {
    const KEYS: &[&str] = &[
        "speed",
        "acceleration",
        "lag_ms",
        "workspace_min",
        "workspace_max",
        "table_height",
        "wrist_camera",
        "gripper_range",
        "grip_effort",
    ];
    let (section, default) = (root.section("limits", KEYS)?, Limits::default());
    // The tops of the first two ranges are the most that the arm can be set to.
    let limits = Limits {
        speed: section.number("speed", 0.05..=3.0, "rad/s")?.unwrap_or(default.speed),
        acceleration: section.number("acceleration", 0.5..=5.0, "rad/s²")?.unwrap_or(default.acceleration),
        lag: section.milliseconds("lag_ms", 20.0..=300.0)?.unwrap_or(default.lag),
        workspace_min: section.triple("workspace_min", -1.5..=1.5)?.unwrap_or(default.workspace_min),
        workspace_max: section.triple("workspace_max", -1.5..=1.5)?.unwrap_or(default.workspace_max),
        table_height: section.number("table_height", -0.5..=0.5, "m")?.unwrap_or(default.table_height),
        wrist_camera: section.triple("wrist_camera", -0.3..=0.3)?.unwrap_or(default.wrist_camera),
        gripper_range: section.number("gripper_range", 0.01..=0.1, "m")?.unwrap_or(default.gripper_range),
        grip_effort: section.number("grip_effort", 0.1..=5.0, "N·m")?.unwrap_or(default.grip_effort),
    };
    let (low, high) = (limits.workspace_min, limits.workspace_max);
    if low.iter().zip(&high).any(|(low, high)| low >= high) {
        return Err(section.error(&format!(
            "the workspace from {low:?} to {high:?} is empty. Make each minimum less than its maximum"
        )));
    }
    Ok(limits)
}

pub fn cameras(root: &Section) -> Parsed<IndexMap<String, CameraSpec>> {
    const MOUNTS: [Mount; 2] = [Mount::Overhead, Mount::Wrist];
    let sections = root.named("cameras", &["source", "mount", "width", "height"])?;
    if let Some((_, extra)) = sections.get(MAX_CAMERAS) {
        return Err(extra.error(&format!("there are more than {MAX_CAMERAS} cameras")));
    }
    let cameras = sections.into_iter().map(|(name, camera)| {
        camera.require("source", camera.choice("source", &["sim"])?, "\"sim\"")?;
        let mount = camera.choice("mount", &MOUNTS)?.or_else(|| called(&name, &MOUNTS));
        let spec = CameraSpec {
            mount: camera.require("mount", mount, "\"overhead\" or \"wrist\"")?,
            width: camera.whole("width", 32..=1920)?.unwrap_or(640) as u32,
            height: camera.whole("height", 32..=1080)?.unwrap_or(480) as u32,
        };
        Ok((name, spec))
    });
    cameras.collect()
}
