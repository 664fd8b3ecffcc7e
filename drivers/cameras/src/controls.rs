//! Exposure, white balance and focus, for every kind of camera.

use crate::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// Lets dim light lower the frame rate.
    ExposurePriority,
    AutomaticExposure,
    Exposure,
    Gain,
    AutomaticWhiteBalance,
    WhiteBalance,
    AutomaticFocus,
    Focus,
}

/// The values that a control takes, in the camera's own units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub least: f32,
    pub most: f32,
    pub step: f32,
    pub default: f32,
}

/// One camera's controls, in its own units. A switch is 0 or 1.
pub(crate) trait Controls {
    /// `None` if the camera has no such control.
    fn range(&self, control: Control) -> Option<Range>;

    fn set(&mut self, control: Control, value: f32) -> Result<(), String>;

    fn get(&self, control: Control) -> Option<f32>;

    fn exposure_units_per_ms(&self) -> f32;
}

/// A camera keeps its controls from the last program, so "automatic" is set too. Each is read back.
pub(crate) fn apply(camera: &mut impl Controls, settings: &Settings) -> Result<(), String> {
    let Settings { exposure, white_balance, focus, .. } = *settings;
    // Cameras differ in the switches that they have, and one that is missing needs no setting.
    let switches = [
        ("exposure priority", Control::ExposurePriority, false),
        ("automatic exposure", Control::AutomaticExposure, exposure.is_none()),
        ("automatic white balance", Control::AutomaticWhiteBalance, white_balance.is_none()),
        ("automatic focus", Control::AutomaticFocus, focus.is_none()),
    ];
    for (name, control, is_on) in switches {
        if camera.range(control).is_some() {
            write(camera, control, is_on.into(), 1.0).map_err(|refusal| {
                format!("it would not take its {name}: {refusal}. Unplug it and plug it in again")
            })?;
        }
    }

    let default_gain = camera.range(Control::Gain).map(|range| range.default);
    let values = [
        ("exposure_ms", Control::Exposure, exposure.map(|fixed| fixed.milliseconds), camera.exposure_units_per_ms()),
        ("gain", Control::Gain, exposure.and_then(|fixed| fixed.gain.or(default_gain)), 1.0),
        ("white_balance_k", Control::WhiteBalance, white_balance, 1.0),
        ("focus", Control::Focus, focus, 1.0),
    ];
    for (key, control, value, units) in values {
        let Some(value) = value else { continue };
        let Some(Range { least, most, step, .. }) = camera.range(control) else {
            return Err(format!("it has no control for {key}. Remove that key"));
        };
        if !(least..=most).contains(&(value * units).round()) {
            let (least, most) = (least / units, most / units);
            return Err(format!("it would not take its {key} of {value}. Choose a value from {least} to {most}"));
        }
        let step = step.max(1.0);
        let on_a_step = least + ((value * units - least) / step).round() * step;
        write(camera, control, on_a_step.min(most), units)
            .map_err(|refusal| format!("it would not take its {key} of {value}: {refusal}. Choose another value"))?;
    }
    Ok(())
}

/// `units` is how many of the camera's units make one of the launch file's.
fn write(camera: &mut impl Controls, control: Control, value: f32, units: f32) -> Result<(), String> {
    let written = camera.set(control, value);
    match camera.get(control) {
        Some(read) if read == value => Ok(()),
        Some(read) => written.and(Err(format!("it reads back as {}", read / units))),
        None => written.and(Err("it cannot be read back".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Address, Exposure};

    /// A webcam with a focus in steps of five, an exposure that it rounds to a power of two, and nothing else.
    #[derive(Default)]
    struct Webcam(Vec<(Control, f32)>);

    impl Controls for Webcam {
        fn range(&self, control: Control) -> Option<Range> {
            let (least, most, step) = match control {
                Control::AutomaticExposure | Control::AutomaticFocus => (0.0, 1.0, 1.0),
                Control::Exposure => (3.0, 2047.0, 1.0),
                Control::Focus => (0.0, 250.0, 5.0),
                _ => return None,
            };
            Some(Range { least, most, step, default: least })
        }

        fn set(&mut self, control: Control, value: f32) -> Result<(), String> {
            self.0.push((control, if control == Control::Exposure { value.log2().round().exp2() } else { value }));
            Ok(())
        }

        fn get(&self, control: Control) -> Option<f32> {
            self.0.iter().rfind(|(written, _)| *written == control).map(|(_, value)| *value)
        }

        fn exposure_units_per_ms(&self) -> f32 {
            10.0
        }
    }

    fn written(change: impl FnOnce(&mut Settings)) -> Result<Vec<(Control, f32)>, String> {
        let mut settings = Settings::automatic(Address::Webcam("camera".into()), Settings::USUAL_SIZE);
        change(&mut settings);
        let mut camera = Webcam::default();
        apply(&mut camera, &settings).map(|()| camera.0)
    }

    #[test]
    fn a_switch_goes_off_before_its_value_is_set_to_the_nearest_step() {
        let expected = [(Control::AutomaticExposure, 1.0), (Control::AutomaticFocus, 0.0), (Control::Focus, 35.0)];
        assert_eq!(written(|settings| settings.focus = Some(34.0)).unwrap(), expected);
    }

    #[test]
    fn a_value_that_the_camera_lacks_refuses_or_changes_is_explained() {
        let exposure =
            |milliseconds| written(|settings| settings.exposure = Some(Exposure { milliseconds, gain: None }));
        assert!(exposure(12.8).is_ok());
        assert!(exposure(0.1).unwrap_err().ends_with("Choose a value from 0.3 to 204.7"));
        assert!(exposure(12.0).unwrap_err().contains("exposure_ms of 12: it reads back as 12.8"));
        let lacking = written(|settings| settings.white_balance = Some(4600.0));
        assert_eq!(lacking.unwrap_err(), "it has no control for white_balance_k. Remove that key");
    }
}
