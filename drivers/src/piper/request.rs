//! Frames to the arm. Those that re-zero it or bypass its motion planner can be recognised but not built.

use super::payload::{GripperParameters, JointLimits, field, pack, pack_pair, unpack_pair};
use crate::can::CanFrame;

/// The byte that confirms a setting.
const APPLY: u8 = 0xAE;
/// In the fourth byte of a mode frame: ignore the speed and jump at each target.
const UNPLANNED: u8 = 0xAD;
/// MIT is move mode 4, or 6 from firmware 1.8-8; the planned modes are those below.
pub const FIRST_UNPLANNED_MOVE: u8 = 4;

/// This includes the gripper, which moves to its old target when it is enabled so.
pub const ALL_JOINTS: u8 = 7;
pub const CONTROL_STANDBY: u8 = 0;
pub const CONTROL_CAN: u8 = 1;
pub const CONTROL_TEACH: u8 = 2;
pub const MOVE_JOINT: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Damping only: the arm sinks. Latched until a reset.
    EmergencyStop,
    /// Clears faults and turns torque off: the arm falls.
    Reset,
    Teach {
        operation: u8,
    },
    /// A `movement` that is not one of the planned modes is sent as a joint move.
    Mode {
        control: u8,
        movement: u8,
        speed_percent: u8,
        mount: u8,
    },
    /// X and Y, Z and RX, or RY and RZ; 0.001 mm and 0.001 degree.
    PoseTarget {
        pair: u8,
        values: [i32; 2],
    },
    /// Joints 1 and 2, 3 and 4, or 5 and 6; 0.001 degree.
    JointTarget {
        pair: u8,
        angles: [i32; 2],
    },
    /// 0.001 mm and 0.001 N·m.
    Gripper {
        opening: i32,
        effort: u16,
        enable: bool,
        clear_error: bool,
    },
    /// Leader (0xFA) or follower (0xFC), and the offsets of its feedback, control and link IDs.
    Role {
        role: u8,
        offsets: [u8; 3],
    },
    Enable {
        joint: u8,
    },
    /// The arm falls.
    Disable {
        joint: u8,
    },
    QueryLimits {
        joint: u8,
    },
    QueryAcceleration {
        joint: u8,
    },
    QueryCollisionLevels,
    QueryGripperParameters,
    QueryFirmware,
    SetLimits(JointLimits),
    /// 0.01 rad/s².
    SetAcceleration {
        joint: u8,
        acceleration: u16,
    },
    ClearErrors {
        joint: u8,
    },
    SetCollisionLevels([u8; 6]),
    SetGripperParameters(GripperParameters),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forbidden {
    RezeroGripper,
    RezeroJoint {
        joint: u8,
    },
    /// High-follow or MIT mode.
    UnplannedMode {
        control: u8,
        movement: u8,
        speed_percent: u8,
    },
    MitTarget,
}

/// Anything that a host or a leader arm may put on the bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostFrame {
    Request(Request),
    Forbidden(Forbidden),
}

impl Request {
    /// Joint control over CAN, at a share of the arm's full speed.
    pub(super) fn joint_mode(speed_percent: f64) -> Self {
        let speed_percent = speed_percent.clamp(1.0, 100.0) as u8;
        Self::Mode { control: CONTROL_CAN, movement: MOVE_JOINT, speed_percent, mount: 0 }
    }

    pub fn encode(&self) -> CanFrame {
        /// Leaves a 16-bit setting as it is.
        const KEEP: [u8; 2] = [0x7F, 0xFF];
        const KEEP_LOAD: u8 = 3;
        let (id, data) = match *self {
            Self::EmergencyStop => (0x150, pack(&[&[1]])),
            Self::Reset => (0x150, pack(&[&[2]])),
            Self::Teach { operation } => (0x150, pack(&[&[0, 0, operation]])),
            Self::Mode { control, movement, speed_percent, mount } => {
                let movement = if movement < FIRST_UNPLANNED_MOVE { movement } else { MOVE_JOINT };
                (0x151, pack(&[&[control, movement, speed_percent, 0, 0, mount]]))
            }
            Self::PoseTarget { pair, values } => (0x152 + u16::from(pair.min(2)), pack_pair(values)),
            Self::JointTarget { pair, angles } => (0x155 + u16::from(pair.min(2)), pack_pair(angles)),
            Self::Gripper { opening, effort, enable, clear_error } => {
                let code = u8::from(enable) | u8::from(clear_error) << 1;
                (0x159, pack(&[&opening.to_be_bytes(), &effort.to_be_bytes(), &[code]]))
            }
            Self::Role { role, offsets } => (0x470, pack(&[&[role], &offsets])),
            Self::Enable { joint } => (0x471, pack(&[&[joint, 2]])),
            Self::Disable { joint } => (0x471, pack(&[&[joint, 1]])),
            Self::QueryLimits { joint } => (0x472, pack(&[&[joint, 1]])),
            Self::QueryAcceleration { joint } => (0x472, pack(&[&[joint, 2]])),
            Self::QueryCollisionLevels => (0x477, pack(&[&[2, 0, 0, 0, KEEP_LOAD]])),
            Self::QueryGripperParameters => (0x477, pack(&[&[4, 0, 0, 0, KEEP_LOAD]])),
            Self::QueryFirmware => (0x4AF, pack(&[&[1]])),
            Self::SetLimits(limits) => (0x474, limits.pack()),
            Self::SetAcceleration { joint, acceleration } => {
                (0x475, pack(&[&[joint, 0, APPLY], &acceleration.to_be_bytes()]))
            }
            Self::ClearErrors { joint } => (0x475, pack(&[&[joint, 0, 0], &KEEP, &[APPLY]])),
            Self::SetCollisionLevels(levels) => (0x47A, pack(&[&levels])),
            Self::SetGripperParameters(parameters) => (0x47D, parameters.pack()),
        };
        CanFrame { id, data }
    }
}

impl HostFrame {
    pub fn decode(frame: &CanFrame) -> Option<Self> {
        Self::forbidden(frame).map(Self::Forbidden).or_else(|| Self::request(frame).map(Self::Request))
    }

    /// Whether this is the mode frame with which a leader arm puts its follower in high-follow mode.
    pub fn is_high_follow(&self) -> bool {
        matches!(self, Self::Forbidden(Forbidden::UnplannedMode { movement: MOVE_JOINT, .. }))
    }

    fn forbidden(frame: &CanFrame) -> Option<Forbidden> {
        Some(match (frame.id, frame.data) {
            (0x151, [control, movement, speed_percent, planning, ..])
                if planning == UNPLANNED || movement >= FIRST_UNPLANNED_MOVE =>
            {
                Forbidden::UnplannedMode { control, movement, speed_percent }
            }
            (0x159, [.., APPLY]) => Forbidden::RezeroGripper,
            (0x15A..=0x15F, _) => Forbidden::MitTarget,
            (0x475, [joint, APPLY, ..]) => Forbidden::RezeroJoint { joint },
            _ => return None,
        })
    }

    fn request(&CanFrame { id, data }: &CanFrame) -> Option<Request> {
        Some(match (id, data) {
            (0x150, [1, ..]) => Request::EmergencyStop,
            (0x150, [2, ..]) => Request::Reset,
            (0x150, [0, _, operation, ..]) => Request::Teach { operation },
            (0x151, [control, movement, speed_percent, _, _, mount, ..]) => {
                Request::Mode { control, movement, speed_percent, mount }
            }
            (0x152..=0x154, _) => Request::PoseTarget { pair: (id - 0x152) as u8, values: unpack_pair(&data) },
            (0x155..=0x157, _) => Request::JointTarget { pair: (id - 0x155) as u8, angles: unpack_pair(&data) },
            (0x159, [.., code, _]) => Request::Gripper {
                opening: i32::from_be_bytes(field(&data, 0)),
                effort: u16::from_be_bytes(field(&data, 4)),
                enable: code & 1 != 0,
                clear_error: code & 2 != 0,
            },
            (0x470, [role, ..]) => Request::Role { role, offsets: field(&data, 1) },
            (0x471, [joint, 1, ..]) => Request::Disable { joint },
            (0x471, [joint, 2, ..]) => Request::Enable { joint },
            (0x472, [joint, 1, ..]) => Request::QueryLimits { joint },
            (0x472, [joint, 2, ..]) => Request::QueryAcceleration { joint },
            (0x474, _) => Request::SetLimits(JointLimits::unpack(&data)),
            (0x475, [joint, _, APPLY, ..]) => {
                Request::SetAcceleration { joint, acceleration: u16::from_be_bytes(field(&data, 3)) }
            }
            (0x475, [joint, .., APPLY, _, _]) => Request::ClearErrors { joint },
            (0x477, [2, ..]) => Request::QueryCollisionLevels,
            (0x477, [4, ..]) => Request::QueryGripperParameters,
            (0x47A, _) => Request::SetCollisionLevels(field(&data, 0)),
            (0x47D, _) => Request::SetGripperParameters(GripperParameters::unpack(&data)),
            // The arm's reply has the same ID.
            (0x4AF, [1, 0, 0, 0, 0, 0, 0, 0]) => Request::QueryFirmware,
            _ => return None,
        })
    }
}
