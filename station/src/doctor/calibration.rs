//! The stored calibration.

use chanter_runtime::Envelope;

use super::{Checks, Status};
use crate::calibrate::zeros;
use crate::rig::{OpenCamera, Rig};

pub(super) fn check(checks: &mut Checks, rig: &Rig, envelope: &Envelope, cameras: &[OpenCamera]) {
    let fits = rig.check_calibration(envelope, cameras);
    let holds = "made for this rig; `chanter calibrate --check` tests that it still holds";
    checks.note("calibration", Status::Fail, fits.map(|()| holds));

    let millimetres = zeros::table_allowance(rig.launch, envelope) * 1000.0;
    let found = if millimetres > 0.0 {
        format!(
            "the calibration found them slightly off, so the guard keeps {millimetres:.1} mm further from the table"
        )
    } else {
        "the calibration found no error in them".into()
    };
    checks.note("joint zeros", Status::Fail, zeros::refuse_slip(rig.launch).map(|()| found));
}
