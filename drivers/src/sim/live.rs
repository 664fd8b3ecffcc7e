//! A simulation that runs by itself in real time, as hardware would.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use chanter_runtime::priority::{self, Priority};
use chanter_runtime::{Clock, FrameSender, MonotonicClock, Stop, StreamedCamera, Time};

use super::{CameraSpec, Simulation};

/// A D435's 30 frames a second.
const FRAME_PERIOD: Duration = Duration::from_nanos(33_333_333);

/// The threads end when this is dropped.
pub struct LiveSimulation {
    simulation: Simulation,
    clock: MonotonicClock,
    end: Stop,
    threads: Vec<JoinHandle<()>>,
}

impl LiveSimulation {
    pub fn start(simulation: Simulation, clock: MonotonicClock) -> Self {
        let mut live = Self { simulation: simulation.clone(), clock, end: Stop::default(), threads: Vec::new() };
        // Without the priority this still runs, and the run records that it had none.
        live.repeat("sim-arm", || drop(priority::raise(Priority::Device)), move |now| simulation.advance_to(now));
        live
    }

    pub fn stream(&mut self, spec: &CameraSpec, mut frames: FrameSender) -> StreamedCamera {
        let mut camera = self.simulation.camera(spec);
        let streamed = StreamedCamera::new(camera.capture(self.clock.now()), frames.slot());
        self.repeat(
            "sim-camera",
            || (),
            move |now| {
                frames.send(camera.capture(now));
                now + FRAME_PERIOD
            },
        );
        streamed
    }

    /// `step` says when it is next due.
    fn repeat(&mut self, name: &str, prepare: fn(), mut step: impl FnMut(Time) -> Time + Send + 'static) {
        let (clock, end) = (self.clock, self.end.clone());
        let body = move || {
            prepare();
            while !end.is_requested() {
                clock.sleep_until(step(clock.now()));
            }
        };
        self.threads.push(thread::Builder::new().name(name.into()).spawn(body).expect("a thread can be started"));
    }
}

impl Drop for LiveSimulation {
    fn drop(&mut self) {
        self.end.request();
        for thread in self.threads.drain(..) {
            // A panic has been printed already, and the loop has seen the device go stale.
            thread.join().ok();
        }
    }
}
