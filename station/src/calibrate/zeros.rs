//! What a stored calibration says of the joints' zeros, and what the guard makes of that.

use chanter_calibration::Slip;
use chanter_runtime::Envelope;

use crate::{Error, Launch, Result};

/// Refuses a launch file whose calibration found a joint's zero slipped.
pub(crate) fn refuse_slip(launch: &Launch) -> Result<()> {
    let slip = launch.calibration.as_ref().and_then(|stored| stored.calibration.slip());
    slip.map_or(Ok(()), |slip| Err(slip_error(launch, &slip)))
}

pub(crate) fn slip_error(launch: &Launch, Slip { camera, joint, degrees }: &Slip) -> Error {
    let path = launch.path.display();
    Error::Failed(format!(
        "joint {joint} was {degrees:.1} degrees from where it reads when camera \"{camera}\" was calibrated, so its zero had \
         slipped. With that calibration the arm moves only to be parked or calibrated. Run `chanter arm park {path}`, \
         `chanter arm reset {path}` and `chanter calibrate {path}`. If the slip remains, set the zero with the vendor's tool"
    ))
}

/// How much higher the guard takes the table to be, so that its margins hold with the calibration's offsets, m.
///
/// Shifting the guard's angles by the offsets would be exact today, but unsafe after a reset has cleared them.
pub(crate) fn table_allowance(launch: &Launch, envelope: &Envelope) -> f64 {
    launch.calibration.as_ref().map_or(0.0, |stored| stored.calibration.tool_drop(&envelope.kinematics))
}
