//! Any key holds the arm, between the moves of a sequence as well as during them.

use std::any::Any;

use chanter_runtime::Stop;

use super::Session;
use crate::Station;
use crate::operator::KeyHandler;
use crate::rig::Rig;

/// Keys are watched until this is dropped.
pub(super) type KeyWatch = Option<Box<dyn Any>>;

/// Has any key request `stop`. On a virtual clock there is no arm to stop.
pub(super) fn watch_stop_keys(station: &Station, rig: &Rig, stop: &Stop) -> KeyWatch {
    rig.real_clock()?;
    station.operator.watch_keys(stop, Box::new(|_| false))
}

impl Session<'_> {
    /// Has any key stop the next motion, from now on.
    pub(super) fn watch_stop_keys(&mut self) {
        if self.stop_keys.is_none() {
            self.stop_keys = watch_stop_keys(self.station, &self.rig, &self.next_halt());
        }
    }

    /// Watches the keys for the next motion. The watch that is returned must end with that motion.
    pub(super) fn watch_motion_keys(&mut self, handler: Option<KeyHandler>) -> KeyWatch {
        if let Some(handler) = handler {
            self.stop_keys = None;
            return self.station.operator.watch_keys(&self.next_halt(), handler);
        }
        self.watch_stop_keys();
        // After a prompt, the keys stop only the motion that it set off.
        if self.go.is_some() { self.stop_keys.take() } else { None }
    }
}
