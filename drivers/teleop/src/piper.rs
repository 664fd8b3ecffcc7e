//! A second PiPER on an adapter of its own. Nothing is ever sent to it.

use std::thread;

use chanter_drivers::can::Bus;
use chanter_drivers::piper::{HeardPose, PassiveListener};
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
        let listener = &mut self.0;
        if let Err(fault) = listener.poll() {
            // It may be moved unheard from now on.
            listener.commanded = HeardPose::default();
            return Err(DeviceError::NoReading(fault.to_string()));
        }
        // An arm in the leader role sends commands, and only while it is moved. So it is still at the last pose heard.
        if let Some(joints) = listener.commanded.joints() {
            return Ok(Some(Input::Pose { joints, gripper: listener.commanded.gripper }));
        }
        if listener.measured.joints().is_none() {
            return Err(DeviceError::NoReading("move the leader, which has not been heard yet".into()));
        }
        // Any other, such as one in teach mode, sends its feedback all the time. Its silence is a failure.
        Ok(listener.measured.take_new().map(|joints| Input::Pose { joints, gripper: listener.measured.gripper }))
    }
}
