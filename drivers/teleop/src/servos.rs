//! A GELLO-style leader: a chain of servos on a serial port, used only as encoders. Nothing is written to them.

use std::os::fd::AsRawFd;
use std::time::Duration;

use chanter_runtime::Input;
use rustypot::DynamixelProtocolHandler;
use serde::{Deserialize, Serialize};
use serialport::TTYPort;

use crate::{Device, DeviceError, Mapping};

/// Longer than an FTDI adapter's 16 ms, should its latency not be lowered.
const REPLY_LIMIT: Duration = Duration::from_millis(25);
/// Leaders number their servos from 0 or 1; the second of a pair goes on from 8 or 11.
const IDS: std::ops::RangeInclusive<u8> = 0..=20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// Protocol 2.0, as in the XL330.
    Dynamixel,
    /// As in the STS3215.
    Feetech,
}

pub struct ServoBus {
    port: TTYPort,
    protocol: Protocol,
    handler: DynamixelProtocolHandler,
}

impl ServoBus {
    pub fn open(protocol: Protocol, path: &str, baud: u32) -> Result<Self, DeviceError> {
        let port = serialport::new(path, baud).timeout(REPLY_LIMIT).open_native().map_err(|error| {
            DeviceError::Unavailable(format!("cannot open {path}: {error}. Check the path, that nothing else is using it, and that you are in the dialout group"))
        })?;
        ask_for_low_latency(&port);
        let handler = match protocol {
            Protocol::Dynamixel => DynamixelProtocolHandler::v2(),
            Protocol::Feetech => DynamixelProtocolHandler::v1(),
        };
        Ok(Self { port, protocol, handler })
    }

    /// The IDs that answer.
    pub fn scan(&mut self) -> Vec<u8> {
        IDS.filter(|id| self.positions(&[*id]).is_ok()).collect()
    }

    /// In counts, of which a turn has 4096.
    pub fn positions(&mut self, ids: &[u8]) -> Result<Vec<i32>, DeviceError> {
        let (address, length) = if self.protocol == Protocol::Dynamixel { (132, 4) } else { (56, 2) };
        let advice = "Check the leader's power and cable, and teleop.baud";
        let replies = self.handler.sync_read(&mut self.port, ids, address, length);
        let position = |reply: Vec<u8>| match (self.protocol, &*reply) {
            (Protocol::Dynamixel, &[a, b, c, d]) => Ok(i32::from_le_bytes([a, b, c, d])),
            // The top bit is the sign.
            (Protocol::Feetech, &[low, high]) => {
                Ok(i32::from(u16::from_le_bytes([low, high & 0x7F])) * if high < 0x80 { 1 } else { -1 })
            }
            _ => Err(DeviceError::NoReading(format!("a servo gave its position as {reply:?}. Check teleop.device"))),
        };
        replies
            .map_err(|error| DeviceError::NoReading(format!("the leader does not answer: {error}. {advice}")))?
            .into_iter()
            .map(position)
            .collect()
    }
}

/// An FTDI adapter otherwise holds each reply back for 16 ms. Ports without the setting have no such delay.
fn ask_for_low_latency(port: &TTYPort) {
    const FLAGS: usize = 4;
    const LOW_LATENCY: libc::c_int = 1 << 13;
    let mut settings: [libc::c_int; 32] = [0; 32];
    // SAFETY: the array is larger than the kernel's `serial_struct`, whose fifth int is its flags.
    unsafe {
        if libc::ioctl(port.as_raw_fd(), libc::TIOCGSERIAL, settings.as_mut_ptr()) == 0 {
            settings[FLAGS] |= LOW_LATENCY;
            libc::ioctl(port.as_raw_fd(), libc::TIOCSSERIAL, settings.as_ptr());
        }
    }
}

pub struct ServoLeader {
    bus: ServoBus,
    mapping: Mapping,
    ids: Vec<u8>,
    /// The follower's widest opening, m.
    gripper_range: f64,
}

impl ServoLeader {
    /// Fails unless every mapped servo answers.
    pub fn new(bus: ServoBus, mapping: Mapping, gripper_range: f64) -> Result<Self, DeviceError> {
        let mut leader = Self { bus, ids: mapping.ids(), mapping, gripper_range };
        leader.read().or_else(|_| leader.read())?;
        Ok(leader)
    }
}

impl Device for ServoLeader {
    fn read(&mut self) -> Result<Option<Input>, DeviceError> {
        let counts = self.bus.positions(&self.ids)?;
        let count = |id| counts[self.ids.iter().position(|known| *known == id).expect("the IDs are the mapping's")];
        let gripper = self.mapping.opening(count).map(|share| share * self.gripper_range);
        Ok(Some(Input::Pose { joints: self.mapping.angles(count), gripper }))
    }
}
