//! The AgileX PiPER: its CAN protocol, the driver, and an emulator of the arm's side.

mod body;
mod connection;
mod driver;
mod emulator;
mod enabling;
mod feedback;
mod geometry;
mod identity;
mod monitor;
mod passive;
mod payload;
mod request;
mod service;
mod units;

pub use connection::Connection;
pub use driver::Piper;
pub use emulator::{Emulator, EmulatorSettings};
pub use feedback::{ArmStatus, DriverState, Feedback, GripperState};
pub use geometry::Geometry;
pub use identity::{ConnectError, Firmware, Identity};
pub use passive::{HeardPose, PassiveListener};
pub use payload::{GripperParameters, JointLimits};
pub use request::{Forbidden, HostFrame, Request};
pub use service::{Health, emergency_stop};
