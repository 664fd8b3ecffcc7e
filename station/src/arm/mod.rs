//! The arm by hand.

mod commission;
mod moves;
mod service;

pub use commission::{Commissioning, Criterion, Rest, commission};
pub use moves::{open_gripper, park};
pub use service::{ArmStatus, Reset, Slip, StoredSettings, configure, emergency_stop, is_in_use_beside, reset, status};
