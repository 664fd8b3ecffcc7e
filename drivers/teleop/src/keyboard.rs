//! Jogging by key. A terminal reports no releases, so each press moves the tool for a moment, and a held key repeats.

use std::time::{Duration, Instant};

use chanter_runtime::{Input, Jog, SERVO_PERIOD};
use crossbeam::channel::{self, Receiver, Sender};

use crate::{Device, DeviceError};

/// For each axis of the twist and then the gripper: the key for more, the key for less, and what they do.
pub const KEYS: [(char, char, &str); 7] = [
    ('i', 'k', "forward/back"),
    ('j', 'l', "left/right"),
    ('u', 'o', "up/down"),
    ('c', 'z', "roll"),
    ('x', 'w', "pitch"),
    ('a', 'd', "yaw"),
    ('h', 'g', "open/grip"),
];
/// Longer than the gap between a held key's repeats.
const PULSE: Duration = Duration::from_millis(120);
/// Long enough for the gripper's whole travel.
const GRIPPER_PULSE: Duration = Duration::from_millis(900);

/// Where the terminal's reader hands keys in.
#[derive(Clone)]
pub struct Presses(Sender<(usize, f64)>);

impl Presses {
    /// False if the key is not one that jogs.
    pub fn press(&self, key: char) -> bool {
        let axis = KEYS.iter().position(|(more, less, _)| [*more, *less].contains(&key));
        axis.map(|axis| self.0.try_send((axis, if KEYS[axis].0 == key { 1.0 } else { -1.0 }))).is_some()
    }
}

pub struct Keyboard {
    presses: Receiver<(usize, f64)>,
    /// Each axis's direction, and until when.
    pulses: [(f64, Instant); KEYS.len()],
}

impl Keyboard {
    pub fn new() -> (Self, Presses) {
        let (sender, presses) = channel::bounded(64);
        (Self { presses, pulses: [(0.0, Instant::now()); KEYS.len()] }, Presses(sender))
    }
}

impl Device for Keyboard {
    fn read(&mut self) -> Result<Option<Input>, DeviceError> {
        match self.presses.recv_timeout(SERVO_PERIOD) {
            // Presses do not add up, so a burst that was held up in the network cannot carry the arm far.
            Ok((axis, way)) => self.pulses[axis] = (way, Instant::now() + if axis < 6 { PULSE } else { GRIPPER_PULSE }),
            Err(error) if error.is_disconnected() => {
                return Err(DeviceError::NoReading("the keyboard is no longer being read".into()));
            }
            Err(_) => {}
        }
        let [twist @ .., gripper] = self.pulses.map(|(way, until)| if Instant::now() < until { way } else { 0.0 });
        Ok(Some(Input::Jog(Jog { twist, gripper })))
    }
}
