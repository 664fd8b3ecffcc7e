//! A simulation that runs in real time.
//!
//! Hardware never waits for the host, so a busy host must not make simulated hardware look broken. The arm is stepped
//! by whoever uses its bus, and so is never silent. Physics and cameras have threads of their own, and may fall behind.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use chanter_drivers::can::{Bus, CanFrame, Wire};
use chanter_drivers::piper::Emulator;
use chanter_runtime::{
    Camera, Clock, Fault, Frame, FrameSender, JointState, MonotonicClock, Queue, Slot, Stop, StreamedCamera, Time,
};

use crate::arm::{ArmStep, EmulatedArm};
use crate::camera::CameraSpec;
use crate::scene::Scene;
use crate::simulation::Simulation;

/// A D435's 30 frames a second.
const FRAME_PERIOD: Duration = Duration::from_nanos(33_333_333);
/// A busy machine may delay a frame for a while. Beyond this the run means nothing.
const FRAME_AGE_LIMIT: Duration = Duration::from_secs(5);
/// Ten seconds of the arm's steps may wait for the physics.
const STEP_BACKLOG: usize = 2000;
/// An arm that has had no command for this long is at rest, so further steps are skipped.
const SETTLING: Duration = Duration::from_secs(1);
/// Where that is allowed, the simulator's threads run ahead of ordinary processes.
const NICENESS: i32 = -10;

/// A scene whose physics runs on a thread. The thread ends when this is dropped.
pub struct LiveSimulation {
    pub simulation: Simulation,
    clock: MonotonicClock,
    _physics: Repeater,
}

impl LiveSimulation {
    /// Starts the scene with an emulated arm in it. Also returns the arm's bus.
    pub fn with_emulated_arm(scene: Scene, emulator: Emulator, clock: MonotonicClock) -> (Self, impl Bus + use<>) {
        let start = emulator.state();
        let simulation = Simulation::new(scene, start);
        let (arm, host) = EmulatedArm::new(emulator, clock.now());
        let steps = Queue::new(STEP_BACKLOG);
        let openings = Slot::default();
        let bus = LiveBus {
            arm,
            host,
            clock,
            steps: steps.clone(),
            openings: openings.clone(),
            finger_opening: start.gripper,
        };
        let world = simulation.clone();
        let physics = Repeater::start("sim-physics", clock, Emulator::STEP, move |_| {
            while let Some(step) = steps.pop() {
                world.step(&step);
            }
            openings.put(world.finger_opening());
        });
        (Self { simulation, clock, _physics: physics }, bus)
    }

    /// Starts the scene with an arm that copies the poses put in `poses`, for dry runs with simulated cameras.
    pub fn mirroring(scene: Scene, poses: Slot<JointState>, clock: MonotonicClock) -> Self {
        let mut pose = JointState::default();
        let simulation = Simulation::new(scene, pose);
        let world = simulation.clone();
        let physics = Repeater::start("sim-physics", clock, Emulator::STEP, move |_| {
            pose = poses.take().unwrap_or(pose);
            world.step(&ArmStep { pose, driven_opening: pose.gripper, effort: 1.0 });
        });
        Self { simulation, clock, _physics: physics }
    }

    /// A camera that draws 30 frames a second, on a thread of its own.
    pub fn camera(&self, spec: &CameraSpec, mut sender: FrameSender) -> LiveCamera {
        let mut camera = self.simulation.camera(spec);
        let frames = StreamedCamera::new(camera.capture(self.clock.now()), sender.slot());
        let drawing =
            Repeater::start("sim-camera", self.clock, FRAME_PERIOD, move |now| sender.send(camera.capture(now)));
        LiveCamera { frames, _drawing: drawing }
    }
}

/// The host's end of the emulated arm's bus.
struct LiveBus {
    arm: EmulatedArm,
    host: Wire,
    clock: MonotonicClock,
    steps: Queue<ArmStep>,
    openings: Slot<f64>,
    finger_opening: f64,
}

impl LiveBus {
    fn catch_up(&mut self) {
        let now = self.clock.now();
        let settled = self.arm.due + SETTLING;
        self.finger_opening = self.openings.take().unwrap_or(self.finger_opening);
        while self.arm.due <= now {
            self.steps.push(self.arm.step(self.finger_opening));
            if self.arm.due > settled {
                self.arm.due = now + Emulator::STEP;
            }
        }
    }
}

impl Bus for LiveBus {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        self.catch_up();
        self.host.send(frames)
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        if let Some(frame) = self.host.receive()? {
            return Ok(Some(frame));
        }
        self.catch_up();
        self.host.receive()
    }
}

/// A simulated camera in real time. Its thread ends when this is dropped.
pub struct LiveCamera {
    frames: StreamedCamera,
    _drawing: Repeater,
}

impl Camera for LiveCamera {
    fn newest(&mut self, now: Time) -> Arc<Frame> {
        self.frames.newest(now)
    }

    fn check_age(&self, name: &str, age: Duration) -> Result<(), Fault> {
        if age > FRAME_AGE_LIMIT { Err(Fault::SimulatorStarved { camera: name.into(), age }) } else { Ok(()) }
    }
}

/// A thread that does its work once in each period, until this is dropped.
struct Repeater {
    end: Stop,
    thread: Option<JoinHandle<()>>,
}

impl Repeater {
    fn start(name: &str, clock: MonotonicClock, period: Duration, mut work: impl FnMut(Time) + Send + 'static) -> Self {
        let end = Stop::default();
        let ended = end.clone();
        let body = move || {
            let own = Some(rustix::thread::gettid());
            if rustix::process::getpriority_process(own).is_ok_and(|niceness| niceness > NICENESS) {
                rustix::process::setpriority_process(own, NICENESS).ok();
            }
            while !ended.is_requested() {
                let now = clock.now();
                work(now);
                clock.sleep_until(now + period);
            }
        };
        let thread = thread::Builder::new().name(name.into()).spawn(body).expect("a thread can be started");
        Self { end, thread: Some(thread) }
    }
}

impl Drop for Repeater {
    fn drop(&mut self) {
        self.end.request();
        if let Some(thread) = self.thread.take() {
            // A panic has been printed already.
            thread.join().ok();
        }
    }
}
