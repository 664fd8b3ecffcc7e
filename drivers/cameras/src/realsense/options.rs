//! The controls of a RealSense's colour stream.

use realsense_rust::kind::{Rs2Option, Rs2StreamKind};
use realsense_rust::sensor::Sensor;

use crate::controls::{Control, Controls, Range};

/// The sensor that gives colour.
pub(super) struct ColourSensor(pub Sensor);

impl ColourSensor {
    /// A D405 has no colour sensor of its own, and takes colour from one of its two depth imagers.
    pub fn gives_depth_too(&self) -> bool {
        self.0.stream_profiles().iter().any(|profile| profile.kind() == Rs2StreamKind::Depth)
    }
}

/// `None` for the focus, which is fixed.
fn option(control: Control) -> Option<Rs2Option> {
    Some(match control {
        Control::ExposurePriority => Rs2Option::AutoExposurePriority,
        Control::AutomaticExposure => Rs2Option::EnableAutoExposure,
        Control::Exposure => Rs2Option::Exposure,
        Control::Gain => Rs2Option::Gain,
        Control::AutomaticWhiteBalance => Rs2Option::EnableAutoWhiteBalance,
        Control::WhiteBalance => Rs2Option::WhiteBalance,
        Control::AutomaticFocus | Control::Focus => return None,
    })
}

impl Controls for ColourSensor {
    fn range(&self, control: Control) -> Option<Range> {
        let range = self.0.get_option_range(option(control)?)?;
        Some(Range { least: range.min, most: range.max, step: range.step, default: range.default })
    }

    fn set(&mut self, control: Control, value: f32) -> Result<(), String> {
        let option = option(control).ok_or("it has no such option")?;
        self.0.set_option(option, value).map_err(|error| error.to_string())
    }

    fn get(&self, control: Control) -> Option<f32> {
        self.0.get_option(option(control)?)
    }

    /// A depth sensor counts microseconds, and a colour sensor tenths of a millisecond.
    fn exposure_units_per_ms(&self) -> f32 {
        if self.gives_depth_too() { 1000.0 } else { 10.0 }
    }
}
