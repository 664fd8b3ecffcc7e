//! Jogging by gamepad, for as long as its left bumper is held.

use chanter_runtime::{Input, Jog, SERVO_PERIOD};
use gilrs::{Axis, Button, GamepadId, Gilrs, GilrsBuilder};

use crate::{Device, DeviceError};

pub struct Gamepad {
    gilrs: Gilrs,
    id: GamepadId,
}

impl Gamepad {
    pub fn open() -> Result<Self, DeviceError> {
        let gilrs = GilrsBuilder::new().with_force_feedback(false).build();
        let gilrs = gilrs.map_err(|error| DeviceError::Unavailable(format!("cannot look for gamepads: {error}")))?;
        let names: Vec<_> = gilrs.gamepads().map(|(_, pad)| pad.name().to_owned()).collect();
        let id = gilrs.gamepads().next().map(|(id, _)| id).filter(|_| names.len() == 1).ok_or_else(|| {
            DeviceError::Unavailable(format!(
                "the gamepads are {names:?}. Plug in exactly one, and check that you are in the input group"
            ))
        })?;
        Ok(Self { gilrs, id })
    }
}

impl Device for Gamepad {
    fn read(&mut self) -> Result<Option<Input>, DeviceError> {
        self.gilrs.next_event_blocking(Some(SERVO_PERIOD));
        while self.gilrs.next_event().is_some() {}
        let pad = self
            .gilrs
            .connected_gamepad(self.id)
            .ok_or_else(|| DeviceError::NoReading("the gamepad is unplugged".into()))?;
        if !pad.is_pressed(Button::LeftTrigger) {
            return Ok(Some(Input::Released));
        }
        // Squared, for fine control near the middle.
        let stick = |axis| f64::from(pad.value(axis) * pad.value(axis).abs());
        let buttons = |more, less| f64::from(pad.is_pressed(more)) - f64::from(pad.is_pressed(less));
        let twist = [
            stick(Axis::LeftStickY),
            -stick(Axis::LeftStickX),
            stick(Axis::RightStickY),
            buttons(Button::DPadRight, Button::DPadLeft),
            buttons(Button::DPadDown, Button::DPadUp),
            -stick(Axis::RightStickX),
        ];
        Ok(Some(Input::Jog(Jog { twist, gripper: buttons(Button::East, Button::South) })))
    }
}
