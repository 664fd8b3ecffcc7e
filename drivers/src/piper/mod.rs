//! The AgileX PiPER: its CAN protocol, the driver, and an emulator of the arm's side.

mod body;
mod driver;
mod emulator;
mod feedback;
mod identity;
mod monitor;
mod payload;
mod request;
mod units;

pub use driver::{ConnectError, Piper};
pub use emulator::{Emulator, EmulatorSettings};
pub use feedback::{ArmStatus, DriverState, Feedback, GripperState};
pub use identity::{Firmware, Identity};
pub use payload::{GripperParameters, JointLimits};
pub use request::{Forbidden, HostFrame, Request};
