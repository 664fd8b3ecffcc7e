//! The arm and its limits.

use std::fmt;
use std::path::Path;

use chanter_drivers::piper::EmulatorSettings;
use chanter_runtime::Limits;
use chanter_runtime::kinematics::{JointZero, Kinematics, Model};

use chanter_input::{Parsed, Section};

/// Where an arm is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BusAddress {
    /// In the simulator.
    Sim,
    /// On the CAN interface with this name.
    SocketCan(String),
    /// Behind the serial adapter at this path.
    Slcan(String),
    /// In a rehearsal. Unlike the simulator's arm, it starts folded and off, and is treated as a real one.
    Emulated {
        /// The bus that the launch file names.
        in_place_of: Box<BusAddress>,
    },
}

impl BusAddress {
    /// Whether the arm exists only inside this process.
    pub(crate) fn is_in_process(&self) -> bool {
        matches!(self, Self::Sim | Self::Emulated { .. })
    }

    /// A relative path is relative to `base`.
    pub(super) fn parse(text: &str, base: &Path) -> Option<Self> {
        // The kernel's rule for the name of an interface.
        let is_interface = (1..16).contains(&text.len()) && !text.contains(['/', ':', ' ']);
        match text.strip_prefix("slcan:") {
            _ if text.eq_ignore_ascii_case("sim") => Some(Self::Sim),
            Some(path) if !path.is_empty() => Some(Self::Slcan(base.join(path).display().to_string())),
            None if is_interface && !text.to_lowercase().starts_with("simul") => Some(Self::SocketCan(text.into())),
            _ => None,
        }
    }
}

impl fmt::Display for BusAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sim => write!(formatter, "sim"),
            Self::SocketCan(interface) => write!(formatter, "{interface}"),
            Self::Slcan(path) => write!(formatter, "slcan:{path}"),
            Self::Emulated { .. } => write!(formatter, "the emulated bus"),
        }
    }
}

/// The launch file's `[arm]`.
pub struct ArmSetup {
    /// Where the arm is.
    pub bus: BusAddress,
    /// Which PiPER it is.
    pub model: Model,
    /// For the bus "sim", and for a rehearsal.
    pub(crate) emulator: EmulatorSettings,
}

impl ArmSetup {
    /// The geometry before the arm has been asked. Only a simulated arm's own limits are known by then.
    pub(crate) fn nominal_kinematics(&self) -> Kinematics {
        match self.bus {
            BusAddress::Sim => self.emulator.kinematics(),
            _ => Kinematics::new(self.model, JointZero::Current),
        }
    }
}

pub(crate) fn arm(root: &Section, limits: &Limits) -> Parsed<ArmSetup> {
    let arm = root.section("arm", &["bus", "model"])?;
    let text = arm.require("bus", arm.text("bus")?, "\"sim\" under [arm]")?.trim();
    let bus = BusAddress::parse(text, arm.base_of("bus")).ok_or_else(|| {
        arm.error_at("bus", "arm.bus must be \"sim\", a CAN interface such as \"can0\", or \"slcan:/dev/ttyACM0\"")
    })?;
    let model = arm.choice("model", &Model::ALL)?.unwrap_or_default();

    let sim = root.section("sim", &["lag_ms", "sag", "zero_slip_deg"])?;
    let default = EmulatorSettings::default();
    let emulator = EmulatorSettings {
        model,
        lag: sim.milliseconds("lag_ms", 30.0..=150.0)?.unwrap_or(default.lag),
        sag: sim.number("sag", 0.0..=0.003, "rad per N·m")?.unwrap_or(default.sag),
        zero_errors: sim.array("zero_slip_deg", -10.0..=10.0)?.unwrap_or_default().map(f64::to_radians),
        gripper_range_mm: if limits.gripper_range > 0.07 { 100 } else { 70 },
        ..default
    };
    Ok(ArmSetup { bus, model, emulator })
}

pub(crate) fn limits(root: &Section) -> Parsed<Limits> {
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
    let section = root.section("limits", KEYS)?;
    let default = Limits::default();
    // The tops of the first two ranges are the most that the arm can be set to.
    let limits = Limits {
        speed: section.number("speed", 0.05..=3.0, "rad/s")?.unwrap_or(default.speed),
        acceleration: section.number("acceleration", 0.5..=5.0, "rad/s²")?.unwrap_or(default.acceleration),
        lag: section.milliseconds("lag_ms", 20.0..=300.0)?.unwrap_or(default.lag),
        workspace_min: section.array("workspace_min", -1.5..=1.5)?.unwrap_or(default.workspace_min),
        workspace_max: section.array("workspace_max", -1.5..=1.5)?.unwrap_or(default.workspace_max),
        table_height: section.number("table_height", -0.5..=0.5, "m")?.unwrap_or(default.table_height),
        wrist_camera: section.array("wrist_camera", -0.3..=0.3)?.unwrap_or(default.wrist_camera),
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
