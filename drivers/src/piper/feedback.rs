//! Frames from the arm. Codes stay numbers, so that any eight bytes decode.

use super::payload::{GripperParameters, JointLimits, field, pack, pack_pair, unpack_pair};
use crate::can::CanFrame;

/// In the flags of a joint's driver and of the gripper.
pub const FLAG_ENABLED: u8 = 1 << 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArmStatus {
    pub control: u8,
    /// Zero when all is well.
    pub status: u8,
    pub movement: u8,
    pub teach: u8,
    pub moving: u8,
    pub trajectory_point: u8,
    /// Bit 0 is joint 1.
    pub over_limit: u8,
    pub link_lost: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GripperState {
    /// 0.001 mm.
    pub opening: i32,
    /// 0.001 N·m.
    pub effort: i16,
    pub flags: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverState {
    /// 0.1 V.
    pub voltage: u16,
    pub driver_celsius: i16,
    pub motor_celsius: i8,
    pub flags: u8,
    /// mA.
    pub bus_current: u16,
}

/// `pair` and `index` count from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feedback {
    Status(ArmStatus),
    /// Of the flange: X and Y, Z and RX, or RY and RZ; 0.001 mm and 0.001 degree.
    Pose {
        pair: u8,
        values: [i32; 2],
    },
    /// 0.001 degree.
    Joints {
        pair: u8,
        angles: [i32; 2],
    },
    Gripper(GripperState),
    /// 0.001 rad/s, mA and 0.001 rad.
    Motor {
        index: u8,
        speed: i16,
        current: i16,
        position: i32,
    },
    Driver {
        index: u8,
        state: DriverState,
    },
    Limits(JointLimits),
    /// 0.01 rad/s².
    Acceleration {
        joint: u8,
        acceleration: u16,
    },
    /// The low byte of the setting's ID.
    Acknowledgement {
        setting: u8,
        zeroed: u8,
    },
    CollisionLevels([u8; 6]),
    GripperParameters(GripperParameters),
    /// One of the eleven frames that spell out the versions.
    FirmwareText([u8; 8]),
}

impl Feedback {
    pub fn encode(&self) -> CanFrame {
        let (id, data) = match *self {
            Self::Status(ArmStatus {
                control,
                status,
                movement,
                teach,
                moving,
                trajectory_point,
                over_limit,
                link_lost,
            }) => (0x2A1, [control, status, movement, teach, moving, trajectory_point, over_limit, link_lost]),
            Self::Pose { pair, values } => (0x2A2 + u16::from(pair), pack_pair(values)),
            Self::Joints { pair, angles } => (0x2A5 + u16::from(pair), pack_pair(angles)),
            Self::Gripper(state) => {
                (0x2A8, pack(&[&state.opening.to_be_bytes(), &state.effort.to_be_bytes(), &[state.flags]]))
            }
            Self::Motor { index, speed, current, position } => (
                0x251 + u16::from(index),
                pack(&[&speed.to_be_bytes(), &current.to_be_bytes(), &position.to_be_bytes()]),
            ),
            Self::Driver { index, state } => (
                0x261 + u16::from(index),
                pack(&[
                    &state.voltage.to_be_bytes(),
                    &state.driver_celsius.to_be_bytes(),
                    &[state.motor_celsius.cast_unsigned(), state.flags],
                    &state.bus_current.to_be_bytes(),
                ]),
            ),
            Self::Limits(limits) => (0x473, limits.pack()),
            Self::Acceleration { joint, acceleration } => (0x47C, pack(&[&[joint], &acceleration.to_be_bytes()])),
            Self::Acknowledgement { setting, zeroed } => (0x476, pack(&[&[setting, zeroed]])),
            Self::CollisionLevels(levels) => (0x47B, pack(&[&levels])),
            Self::GripperParameters(parameters) => (0x47E, parameters.pack()),
            Self::FirmwareText(text) => (0x4AF, text),
        };
        CanFrame { id, data }
    }

    pub fn decode(&CanFrame { id, data }: &CanFrame) -> Option<Self> {
        Some(match id {
            0x2A1 => {
                let [control, status, movement, teach, moving, trajectory_point, over_limit, link_lost] = data;
                Self::Status(ArmStatus {
                    control,
                    status,
                    movement,
                    teach,
                    moving,
                    trajectory_point,
                    over_limit,
                    link_lost,
                })
            }
            0x2A2..=0x2A4 => Self::Pose { pair: (id - 0x2A2) as u8, values: unpack_pair(&data) },
            0x2A5..=0x2A7 => Self::Joints { pair: (id - 0x2A5) as u8, angles: unpack_pair(&data) },
            0x2A8 => Self::Gripper(GripperState {
                opening: i32::from_be_bytes(field(&data, 0)),
                effort: i16::from_be_bytes(field(&data, 4)),
                flags: data[6],
            }),
            0x251..=0x256 => Self::Motor {
                index: (id - 0x251) as u8,
                speed: i16::from_be_bytes(field(&data, 0)),
                current: i16::from_be_bytes(field(&data, 2)),
                position: i32::from_be_bytes(field(&data, 4)),
            },
            0x261..=0x266 => Self::Driver {
                index: (id - 0x261) as u8,
                state: DriverState {
                    voltage: u16::from_be_bytes(field(&data, 0)),
                    driver_celsius: i16::from_be_bytes(field(&data, 2)),
                    motor_celsius: data[4].cast_signed(),
                    flags: data[5],
                    bus_current: u16::from_be_bytes(field(&data, 6)),
                },
            },
            0x473 => Self::Limits(JointLimits::unpack(&data)),
            0x476 => Self::Acknowledgement { setting: data[0], zeroed: data[1] },
            0x47B => Self::CollisionLevels(field(&data, 0)),
            0x47C => Self::Acceleration { joint: data[0], acceleration: u16::from_be_bytes(field(&data, 1)) },
            0x47E => Self::GripperParameters(GripperParameters::unpack(&data)),
            0x4AF => Self::FirmwareText(data),
            _ => return None,
        })
    }
}
