//! From a launch file's arm and cameras, real or simulated, to open devices on one clock. Nothing here moves the arm.

mod bus_lock;
mod camera;
mod leader_record;
mod probe;

use std::cell::Cell;

use chanter_drivers::can::{Bus, Slcan, SocketCan};
use chanter_drivers::piper::{ConnectError, Connection, Emulator, Piper};
use chanter_runtime::{Arm, ArmKind, Clock, Envelope, JointState, MonotonicClock, Slot, Stop};
use chanter_sim::{Condition, LiveSimulation, Scene, Simulation, VirtualClock};

use crate::attempt::idle_scene;
use crate::launch::{BusAddress, Launch};
use crate::{Error, Result};
pub use bus_lock::stop_stations;
pub(crate) use bus_lock::{BusLock, holders};
pub(crate) use camera::OpenCamera;
pub(crate) use leader_record::{LEADER_ADVICE, LeaderRecord};
pub use probe::ArmProbe;
use probe::{Mirror, ProbedArm};

/// How time passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// As fast as the CPU allows. A rig with anything real in it runs in real time regardless.
    Virtual,
    /// By the machine's clock.
    Real,
}

enum Timeline {
    Virtual(Box<VirtualClock>),
    /// A rig with nothing simulated has no simulation.
    Real(MonotonicClock, Option<LiveSimulation>),
}

pub(crate) struct Rig<'a> {
    pub launch: &'a Launch,
    pub stop: Stop,
    timeline: Timeline,
    /// The bus to the simulated arm, until it is opened.
    simulated_bus: Cell<Option<Box<dyn Bus>>>,
    /// Where a real arm's pose goes, if simulated cameras are to draw it.
    mirrored_pose: Option<Slot<JointState>>,
}

impl<'a> Rig<'a> {
    /// A rig with simulated parts shows `scene`, or else the standard one.
    pub fn open(launch: &'a Launch, scene: Option<Scene>, pace: Pace, stop: &Stop) -> Self {
        let clock = MonotonicClock::start();
        let timeline = Timeline::Real(clock, None);
        let mut rig =
            Self { launch, stop: stop.clone(), timeline, simulated_bus: Cell::new(None), mirrored_pose: None };
        if !launch.uses_simulator() {
            return rig;
        }
        let scene = scene.unwrap_or_else(|| idle_scene(launch, &Condition::default()));
        rig.timeline = if !launch.arm.bus.is_in_process() {
            let poses = rig.mirrored_pose.insert(Slot::default());
            Timeline::Real(clock, Some(LiveSimulation::mirroring(scene, poses.clone(), clock)))
        } else if pace == Pace::Virtual && launch.is_simulated() {
            let (clock, wire) = VirtualClock::start(scene, &launch.arm.emulator);
            rig.simulated_bus.set(Some(Box::new(wire)));
            Timeline::Virtual(Box::new(clock))
        } else {
            let emulator = match launch.arm.bus {
                BusAddress::Sim => Emulator::holding(&launch.arm.emulator, &scene.layout.start),
                _ => Emulator::new(&launch.arm.emulator),
            };
            let (live, bus) = LiveSimulation::with_emulated_arm(scene, emulator, clock);
            rig.simulated_bus.set(Some(Box::new(bus)));
            Timeline::Real(clock, Some(live))
        };
        rig
    }

    pub fn clock(&self) -> &dyn Clock {
        match &self.timeline {
            Timeline::Virtual(clock) => clock.as_ref(),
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

    pub fn simulation(&self) -> Option<&Simulation> {
        match &self.timeline {
            Timeline::Virtual(clock) => Some(&clock.simulation),
            Timeline::Real(_, live) => live.as_ref().map(|live| &live.simulation),
        }
    }

    /// The simulation, if that is all that the cameras see, so that it can judge a task.
    pub fn judged_simulation(&self) -> Option<&Simulation> {
        self.simulation().filter(|_| self.launch.sees_simulation())
    }

    /// Shows simulated cameras where a real arm is.
    pub fn mirror(&self, measured: JointState) {
        if let Some(poses) = &self.mirrored_pose {
            poses.put(measured);
        }
    }

    /// Puts the job's probe round the arm, and the one that simulated cameras need.
    pub fn with_probes(&self, arm: Piper, probe: Option<Box<dyn ArmProbe>>) -> Box<dyn Arm> {
        let mirror = self.mirrored_pose.clone().map(|poses| Box::new(Mirror(poses)) as Box<dyn ArmProbe>);
        mirror.into_iter().chain(probe).fold(Box::new(arm), |arm, probe| Box::new(ProbedArm { arm, probe }))
    }

    pub fn open_bus(&self) -> Result<Box<dyn Bus>> {
        match self.simulated_bus.take() {
            Some(bus) => Ok(bus),
            None => Ok(self.leader_record().watch(open_bus(&self.launch.arm.bus)?)),
        }
    }

    pub fn leader_record(&self) -> LeaderRecord {
        LeaderRecord::of(&self.launch.arm.bus)
    }

    /// Sends nothing.
    pub fn listen(&self) -> Result<Connection> {
        Connection::listen(self.open_bus()?, self.clock()).map_err(|cause| self.arm_error(cause))
    }

    /// Asks the arm about itself, and checks it against the launch file.
    pub fn connect(&self, uses_gripper: bool) -> Result<(Piper, Envelope)> {
        if let Some(problem) = self.leader_record().problem() {
            return Err(Error::Device(problem));
        }
        let mut arm = Piper::identify(self.listen()?, self.clock()).map_err(|cause| self.arm_error(cause))?;
        if !uses_gripper {
            arm.leave_gripper_alone();
        }
        let geometry = arm.geometry(self.launch.arm.model, self.clock()).map_err(|cause| self.arm_error(cause))?;
        if let Some(warning) = geometry.warning() {
            tracing::warn!("{warning}");
        }
        let envelope = arm.fit(geometry, &self.launch.limits).map_err(|cause| self.arm_error(cause))?;
        Ok((arm, envelope))
    }

    pub fn kind_of(&self, arm: &Piper) -> ArmKind {
        match self.launch.arm.bus {
            BusAddress::Sim => ArmKind::Simulated,
            _ if arm.identity().is_emulated => ArmKind::Emulated,
            _ => ArmKind::Real,
        }
    }

    pub fn arm_error(&self, cause: impl Into<ConnectError>) -> Error {
        Error::Arm { bus: self.launch.arm.bus.to_string(), cause: cause.into() }
    }
}

/// Opens a bus outside this process.
pub(crate) fn open_bus(address: &BusAddress) -> Result<Box<dyn Bus>> {
    Ok(match address {
        BusAddress::Sim | BusAddress::Emulated { .. } => {
            return Err(Error::input("arm.bus is \"sim\", so there is no arm outside a running simulation. Name the real arm's launch file"));
        }
        BusAddress::SocketCan(interface) => Box::new(SocketCan::open(interface).map_err(|error| {
            Error::Device(format!(
                "cannot open the CAN interface {interface}: {error}. Look for it with `ip link`, and bring it up with \
                 `sudo ip link set {interface} up type can bitrate 1000000`"
            ))
        })?),
        BusAddress::Slcan(path) => Box::new(Slcan::open(path).map_err(|error| {
            Error::Device(format!(
                "cannot open {path}: {error}. Check the path, that nothing else is using it, and that you are in the dialout group"
            ))
        })?),
    })
}
