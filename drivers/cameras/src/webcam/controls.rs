//! The controls of a webcam.

use linuxvideo::Device;
use linuxvideo::controls::Cid;

use crate::controls::{Control, Controls, Range};

/// Automatic exposure is a menu. This entry is the manual one.
const MANUAL_EXPOSURE: i32 = 1;
/// Most webcams have a fixed aperture, and call their automatic exposure "aperture priority". The rest have the second.
const AUTOMATIC_EXPOSURES: [i32; 2] = [3, 0];

fn id(control: Control) -> Cid {
    match control {
        Control::ExposurePriority => Cid::EXPOSURE_AUTO_PRIORITY,
        Control::AutomaticExposure => Cid::EXPOSURE_AUTO,
        Control::Exposure => Cid::EXPOSURE_ABSOLUTE,
        Control::Gain => Cid::GAIN,
        Control::AutomaticWhiteBalance => Cid::AUTO_WHITE_BALANCE,
        Control::WhiteBalance => Cid::WHITE_BALANCE_TEMPERATURE,
        Control::AutomaticFocus => Cid::FOCUS_AUTO,
        Control::Focus => Cid::FOCUS_ABSOLUTE,
    }
}

impl Controls for Device {
    fn range(&self, control: Control) -> Option<Range> {
        let found = self.controls().flatten().find(|found| found.id() == id(control))?;
        let [least, most, step, default] =
            [found.minimum(), found.maximum(), found.step(), found.default_value()].map(|value| value as f32);
        Some(Range { least, most, step, default })
    }

    fn set(&mut self, control: Control, value: f32) -> Result<(), String> {
        let mut write = |raw| self.write_control_raw(id(control), raw).map_err(|error| error.to_string());
        match (control, value as i32) {
            (Control::AutomaticExposure, 0) => write(MANUAL_EXPOSURE),
            (Control::AutomaticExposure, _) => write(AUTOMATIC_EXPOSURES[0]).or_else(|_| write(AUTOMATIC_EXPOSURES[1])),
            (_, raw) => write(raw),
        }
    }

    fn get(&self, control: Control) -> Option<f32> {
        let raw = self.read_control_raw(id(control)).ok()?;
        Some(if control == Control::AutomaticExposure { AUTOMATIC_EXPOSURES.contains(&raw).into() } else { raw as f32 })
    }

    fn exposure_units_per_ms(&self) -> f32 {
        10.0
    }
}
