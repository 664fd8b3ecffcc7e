//! A second PiPER on an adapter of its own. Nothing is ever sent to it.

use std::thread;

use chanter_drivers::can::Bus;
use chanter_drivers::piper::PassiveListener;
use chanter_runtime::Input;

use crate::{Device, DeviceError, POLL_PERIOD};

pub struct PiperLeader(PassiveListener);

impl PiperLeader {
    pub fn new(bus: Box<dyn Bus>) -> Self {
        Self(PassiveListener::new(bus))
    }
}

impl Device for PiperLeader {
    fn read(&mut self) -> Result<Option<Input>, DeviceError> {
        thread::sleep(POLL_PERIOD);
        self.0.poll().map_err(|fault| DeviceError::NoReading(fault.to_string()))?;
        // An arm in the leader role sends commands. Any other, such as one in teach mode, sends its feedback.
        let heard = if self.0.commanded.joints().is_some() { &mut self.0.commanded } else { &mut self.0.measured };
        Ok(heard.take_new().map(|joints| Input::Pose { joints, gripper: heard.gripper }))
    }
}
