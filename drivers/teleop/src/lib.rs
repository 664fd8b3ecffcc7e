//! What an operator steers with.
//!
//! Each [`Device`] is read on a thread of its own by a [`Reader`], which leaves the newest reading where the servo
//! finds it. A device that fails only falls silent, and the servo then holds the arm.

#[cfg(feature = "gamepad")]
mod gamepad;
mod keyboard;
mod mapping;
mod piper;
mod servos;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use chanter_runtime::priority::{self, Priority};
use chanter_runtime::{Input, Slot, Stop};

#[cfg(feature = "gamepad")]
pub use gamepad::Gamepad;
pub use keyboard::{KEYS, Keyboard, Presses};
pub use mapping::{Axis, GripperAxis, Mapping, turn_between};
pub use piper::PiperLeader;
pub use servos::{Protocol, ServoBus, ServoLeader};

/// Between readings of a device that does not make its reader wait.
const POLL_PERIOD: Duration = Duration::from_micros(500);
const RETRY_PERIOD: Duration = Duration::from_millis(5);

/// Why a device cannot steer.
#[derive(Debug, thiserror::Error)]
pub enum DeviceError {
    /// It is not there, or may not be opened.
    #[error("{0}")]
    Unavailable(String),
    /// It is open, and gives no reading.
    #[error("{0}")]
    NoReading(String),
    /// A leader's mapping is damaged, or makes no sense.
    #[error("{0}")]
    Mapping(String),
}

pub trait Device {
    /// Takes a moment, so that it can be called in a loop. `None` if there is nothing new.
    fn read(&mut self) -> Result<Option<Input>, DeviceError>;
}

/// Reading ends when this is dropped.
pub struct Reader {
    end: Stop,
    thread: Option<JoinHandle<()>>,
    /// Why the last reading failed.
    pub problems: Slot<DeviceError>,
}

impl Reader {
    /// Opens the device on the thread that will read it, and waits until it is open.
    pub fn start<D: Device>(
        open: impl FnOnce() -> Result<D, DeviceError> + Send + 'static,
        inputs: Slot<Input>,
    ) -> Result<Self, DeviceError> {
        let (report, opened) = crossbeam::channel::bounded(1);
        let (end, problems) = (Stop::default(), Slot::default());
        let (ended, found) = (end.clone(), problems.clone());
        let body = move || {
            let mut device = match open() {
                Ok(device) => device,
                Err(problem) => return drop(report.send(Err(problem))),
            };
            report.send(Ok(())).ok();
            // The session has warned if priorities are not allowed.
            priority::raise(Priority::Device).ok();
            while !ended.is_requested() {
                match device.read() {
                    Ok(Some(input)) => inputs.put(input),
                    Ok(None) => {}
                    Err(problem) => {
                        found.put(problem);
                        thread::sleep(RETRY_PERIOD);
                    }
                }
            }
        };
        let thread = thread::Builder::new().name("teleop".into()).spawn(body).expect("a thread can be started");
        opened.recv().expect("opening a device does not panic")?;
        Ok(Self { end, thread: Some(thread), problems })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.end.request();
        self.thread.take().map(JoinHandle::join);
    }
}
