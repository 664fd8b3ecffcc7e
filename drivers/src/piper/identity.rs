//! What an arm says about itself, and whether that fits the launch file.

use std::fmt;

use chanter_runtime::kinematics::JointZero;
use chanter_runtime::{Fault, JOINTS};

use super::payload::{GripperParameters, JointLimits};

/// Written `S-V1.8-2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Firmware(pub u8, pub u8, pub u8);

impl Firmware {
    /// The first to speak this protocol.
    pub const OLDEST: Self = Self(1, 5, 2);

    /// Finds the version anywhere in `text`.
    pub fn find(text: &[u8]) -> Option<Self> {
        let start = text.windows(3).position(|window| window == b"S-V")? + 3;
        match text.get(start..start + 5)? {
            [major @ b'0'..=b'9', b'.', minor @ b'0'..=b'9', b'-', patch @ b'0'..=b'9'] => {
                Some(Self(major - b'0', minor - b'0', patch - b'0'))
            }
            _ => None,
        }
    }

    pub fn joint_zero(self) -> JointZero {
        if self < Self(1, 6, 3) { JointZero::Early } else { JointZero::Current }
    }
}

impl fmt::Display for Firmware {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "S-V{}.{}-{}", self.0, self.1, self.2)
    }
}

/// The emulator has this after its hardware version.
pub(super) const EMULATOR_MARK: &str = "emulated";

#[derive(Clone, Debug)]
pub struct Identity {
    pub firmware: Firmware,
    /// The firmware text has the mark that only Chanter's emulator puts there.
    pub is_emulated: bool,
    pub limits: [JointLimits; JOINTS],
    /// Zero is off; 1 to 8 are rising thresholds.
    pub collision_levels: [u8; JOINTS],
    pub gripper: GripperParameters,
}

impl Identity {
    /// `configured` is the widest opening that will be asked for, m.
    pub fn check_gripper(&self, configured: f64) -> Result<(), ConnectError> {
        let range_mm = self.gripper.range_mm;
        if f64::from(range_mm) >= (configured * 1000.0).round() {
            return Ok(());
        }
        Err(ConnectError::Mismatch(format!(
            "the arm's gripper range is set to {range_mm} mm, but limits.gripper_range is {configured} m. Correct the launch \
             file, or run `chanter arm configure --gripper-range-mm 70` (or 100): the gripper is inert until it is set"
        )))
    }
}

/// Why an arm cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(
        "the arm's feedback has moved to CAN ID {0:#05X} from 0x2A1. \
         Set it back to a follower without offsets with the vendor's tool, then power-cycle it."
    )]
    ShiftedFeedback(u16),
    #[error("the arm sends feedback but did not answer a query for its {0}. Check that the adapter can transmit.")]
    Unanswered(&'static str),
    #[error("the arm's firmware is {0}, and this protocol needs {oldest} or later. Ask AgileX for an update.", oldest = Firmware::OLDEST)]
    OldFirmware(Firmware),
    #[error("{0}.")]
    Mismatch(String),
}
