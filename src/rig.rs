//! From a launch file's arm and cameras, real or simulated, to open devices on one clock.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use chanter_drivers::can::{Bus, Slcan, SocketCan, Wire};
use chanter_drivers::piper::{Connection, Piper};
use chanter_drivers::sim::{Condition, LiveSimulation, Scene, Simulation, VirtualClock};
use chanter_realsense::{Description, Starting};
use chanter_runtime::{Arm, Camera, Clock, Envelope, FrameSender, MonotonicClock, Pinhole, Station, Stop};

use crate::BadInput;
use crate::attempt::idle_scene;
use crate::launch::{BusAddress, CameraSetup, CameraSource, Launch};
use crate::policy::reducers;
use crate::tap::Tap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// As fast as the CPU allows. Only for a rig with nothing real in it.
    Virtual,
    Real,
}

enum Timeline {
    Virtual(VirtualClock),
    Real(MonotonicClock, LiveSimulation),
}

pub struct OpenCamera {
    pub name: String,
    pub camera: Box<dyn Camera>,
    pub pinhole: Pinhole,
    /// `None` for a simulated one.
    pub device: Option<Description>,
}

/// A camera that may still be starting.
pub enum Opening {
    Open(OpenCamera),
    Starting(String, Result<Starting, String>),
}

pub struct Rig<'a> {
    pub launch: &'a Launch,
    pub stop: Stop,
    /// The world that simulated cameras see. It copies a real arm.
    pub simulation: Simulation,
    timeline: Timeline,
    wire: Option<Wire>,
    pub tap: Tap,
}

impl<'a> Rig<'a> {
    pub fn open(launch: &'a Launch, scene: Scene, pace: Pace, stop: &Stop) -> Self {
        let tap = Tap::default();
        let (simulation, wire) = if launch.arm.bus == BusAddress::Sim {
            let (simulation, wire) = Simulation::emulated(scene, &launch.arm.emulator);
            (simulation, Some(wire))
        } else {
            (Simulation::mirroring(scene, tap.measured.clone()), None)
        };
        let clock = MonotonicClock::start();
        let timeline = match pace {
            Pace::Virtual => Timeline::Virtual(VirtualClock::new(simulation.clone())),
            Pace::Real => Timeline::Real(clock, LiveSimulation::start(simulation.clone(), clock)),
        };
        Self { launch, stop: stop.clone(), simulation, timeline, wire, tap }
    }

    /// For commands that have no task.
    pub fn idle(launch: &'a Launch, pace: Pace, stop: &Stop) -> Self {
        Self::open(launch, idle_scene(launch, &Condition::default()), pace, stop)
    }

    pub fn clock(&self) -> &dyn Clock {
        match &self.timeline {
            Timeline::Virtual(clock) => clock,
            Timeline::Real(clock, _) => clock,
        }
    }

    /// `None` on a virtual clock.
    pub fn real_clock(&self) -> Option<MonotonicClock> {
        match self.timeline {
            Timeline::Virtual(_) => None,
            Timeline::Real(clock, _) => Some(clock),
        }
    }

    pub fn open_bus(&mut self) -> Result<Box<dyn Bus>> {
        match self.wire.take() {
            Some(wire) => Ok(Box::new(wire)),
            None => open_bus(&self.launch.arm.bus),
        }
    }

    /// Sends nothing.
    pub fn listen(&mut self) -> Result<Connection> {
        Connection::listen(self.open_bus()?, self.clock()).with_context(|| self.cannot_use())
    }

    /// Moves nothing.
    pub fn connect(&mut self) -> Result<(Piper, Envelope)> {
        self.connect_as(|_| ())
    }

    /// `adjust` comes before the arm is checked against the launch file.
    pub fn connect_as(&mut self, adjust: fn(&mut Piper)) -> Result<(Piper, Envelope)> {
        let mut arm = Piper::identify(self.listen()?, self.clock()).with_context(|| self.cannot_use())?;
        adjust(&mut arm);
        let envelope = arm.fit(self.launch.arm.model, &self.launch.limits).with_context(|| self.cannot_use())?;
        Ok((arm, envelope))
    }

    pub fn cannot_use(&self) -> String {
        format!("cannot use the arm on {}", self.launch.arm.bus)
    }

    pub fn enable(&self, arm: impl Arm + 'static, envelope: Envelope, cameras: Vec<OpenCamera>) -> Result<Station> {
        let cameras = cameras.into_iter().map(|open| (Arc::from(open.name), open.camera)).collect();
        Station::enable(Box::new(self.tap.around(arm)), envelope, cameras, self.stop.clone(), self.clock())
            .with_context(|| self.cannot_use())
    }

    /// Real cameras take a second or two each, so all are started before any is waited for.
    pub fn start_cameras(&mut self, policies: Range<usize>) -> Vec<Opening> {
        let launch = self.launch;
        let start = |(index, (name, setup)): (usize, (&String, _))| {
            self.start_camera(name, setup, FrameSender::new(reducers(launch, policies.clone(), index)))
        };
        launch.cameras.iter().enumerate().map(start).collect()
    }

    pub fn open_cameras(&mut self) -> Result<Vec<OpenCamera>> {
        self.open_cameras_for(0..0)
    }

    /// In real time, each frame is reduced for the policies at these indices as it arrives.
    pub fn open_cameras_for(&mut self, policies: Range<usize>) -> Result<Vec<OpenCamera>> {
        self.start_cameras(policies).into_iter().map(|opening| opening.wait(&self.stop)).collect()
    }

    fn start_camera(&mut self, name: &str, setup: &CameraSetup, frames: FrameSender) -> Opening {
        let (spec, camera): (_, Box<dyn Camera>) = match (&setup.source, &mut self.timeline) {
            (CameraSource::Sim(spec), Timeline::Virtual(_)) => (spec, Box::new(self.simulation.camera(spec))),
            (CameraSource::Sim(spec), Timeline::Real(_, live)) => (spec, Box::new(live.stream(spec, frames))),
            (CameraSource::RealSense(settings), _) => {
                let clock = self.real_clock().expect("a rig with a real camera runs in real time");
                return Opening::Starting(name.into(), chanter_realsense::start(name, settings, clock, frames));
            }
        };
        Opening::Open(OpenCamera { name: name.into(), camera, pinhole: spec.pinhole(), device: None })
    }

    /// Refuses a stored calibration that was made for other cameras or another arm.
    pub fn check_calibration(&self, envelope: &Envelope, cameras: &[OpenCamera]) -> Result<(), BadInput> {
        let Some(stored) = self.launch.calibration.as_ref().map(|stored| &stored.calibration) else { return Ok(()) };
        let refuse = |problem: String| {
            Err(BadInput(format!("{problem}. Run `chanter calibrate {}`", self.launch.path.display())))
        };
        if (stored.model, stored.joint_zero) != (self.launch.arm.model, envelope.kinematics.joint_zero()) {
            return refuse(
                "the calibration was made with another model of arm, or with firmware whose joint zeros differ".into(),
            );
        }
        for open in cameras {
            let Some(then) = stored.cameras.get(&open.name) else { continue };
            let setup = &self.launch.cameras[&open.name];
            let describe =
                |source: &str, pinhole: &Pinhole| format!("{source} at {}x{}", pinhole.width, pinhole.height);
            let (was, is) = (describe(&then.source, &then.pinhole), describe(&setup.source_name(), &open.pinhole));
            if was != is || then.mount != setup.mount {
                return refuse(format!(
                    "the camera `{}` was calibrated as {was}, and is now {is} or on another mount",
                    open.name
                ));
            }
        }
        Ok(())
    }
}

pub fn open_bus(address: &BusAddress) -> Result<Box<dyn Bus>> {
    Ok(match address {
        BusAddress::Sim => unreachable!("the simulated bus is opened once, by its rig"),
        BusAddress::SocketCan(interface) => Box::new(SocketCan::open(interface).map_err(|error| {
            anyhow!(
                "cannot open the CAN interface {interface}: {error}. Look for it with `ip link`, and bring it up with \
                 `sudo ip link set {interface} up type can bitrate 1000000`"
            )
        })?),
        BusAddress::Slcan(path) => Box::new(Slcan::open(path).map_err(|error| {
            anyhow!("cannot open {path}: {error}. Check the path, that nothing else is using it, and that you are in the dialout group")
        })?),
    })
}

impl Opening {
    pub fn wait(self, stop: &Stop) -> Result<OpenCamera> {
        match self {
            Self::Open(open) => Ok(open),
            Self::Starting(name, starting) => match starting.and_then(|starting| starting.wait(stop)) {
                Ok((camera, device)) => {
                    Ok(OpenCamera { name, camera: Box::new(camera), pinhole: device.pinhole, device: Some(device) })
                }
                Err(problem) => Err(anyhow!("camera \"{name}\": {problem}")),
            },
        }
    }
}
