//! The emulated arm and its world, stepped together.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard};

use chanter_runtime::{Camera, Clock, Frame, JointState, Slot, Time};

use super::camera::{CameraSpec, View};
use super::physics::Physics;
use super::scene::{MountedPlacard, Scene, WorldState};
use super::task::Judge;
use crate::can::Wire;
use crate::piper::{Emulator, EmulatorSettings};

/// What moves the arm in the world.
enum Mover {
    Emulated {
        emulator: Box<Emulator>,
        wire: Wire,
    },
    /// A real arm's measured pose, for dry runs with simulated cameras.
    Mirrored {
        poses: Slot<JointState>,
        pose: JointState,
    },
}

struct World {
    scene: Arc<Scene>,
    mover: Mover,
    physics: Physics,
    placard: Option<MountedPlacard>,
    /// When the next step is due, once there has been a first.
    due: Option<Time>,
}

/// A handle on one running scene; clones share it. The control threads reach it only over the wire.
#[derive(Clone)]
pub struct Simulation {
    world: Arc<Mutex<World>>,
}

impl Simulation {
    /// The scene with an emulated arm holding its start pose, and the host's end of the arm's bus.
    pub fn emulated(scene: Scene, settings: &EmulatorSettings) -> (Self, Wire) {
        let (host, wire) = Wire::pair();
        let emulator = Box::new(Emulator::holding(settings, &scene.layout.start));
        let start = scene.layout.start;
        (Self::new(scene, Mover::Emulated { emulator, wire }, &start), host)
    }

    /// The scene with an arm that copies the poses put in `poses`.
    pub fn mirroring(scene: Scene, poses: Slot<JointState>) -> Self {
        let pose = JointState::default();
        Self::new(scene, Mover::Mirrored { poses, pose }, &pose)
    }

    fn new(scene: Scene, mover: Mover, arm: &JointState) -> Self {
        let (physics, scene) = (physics_of(&scene, arm), Arc::new(scene));
        Self { world: Arc::new(Mutex::new(World { scene, mover, physics, placard: None, due: None })) }
    }

    pub fn scene(&self) -> Arc<Scene> {
        self.lock().scene.clone()
    }

    /// Changes to another scene, but for the arm, which stays where it is.
    pub fn rearrange(&self, scene: Scene) {
        let physics = physics_of(&scene, &self.state().arm);
        let world = &mut *self.lock();
        (world.scene, world.physics) = (Arc::new(scene), physics);
    }

    pub fn put_placard(&self, placard: Option<MountedPlacard>) {
        self.lock().placard = placard;
    }

    /// Shows the judge the world as it is now.
    pub fn show(&self, judge: &mut Judge) {
        judge.watch(&self.scene(), &self.state());
    }

    /// A camera that draws a frame whenever it is asked for one, as lockstep needs.
    pub fn camera(&self, spec: &CameraSpec) -> DrawingCamera {
        let scene = self.scene();
        DrawingCamera { view: View::new(spec, &scene), spec: *spec, scene, simulation: self.clone() }
    }

    pub(super) fn state(&self) -> WorldState {
        let world = self.lock();
        let arm = match &world.mover {
            Mover::Emulated { emulator, .. } => emulator.state(),
            Mover::Mirrored { pose, .. } => *pose,
        };
        WorldState { arm, objects: world.physics.object_poses(), placard: world.placard.clone() }
    }

    /// Takes every step that is due by `now`, and says when the next one is.
    pub(super) fn advance_to(&self, now: Time) -> Time {
        let World { scene, mover, physics, due, .. } = &mut *self.lock();
        let due = due.get_or_insert(now);
        while *due <= now {
            let (joints, (opening, effort)) = match mover {
                Mover::Emulated { emulator, wire } => {
                    emulator.step(wire, Some(physics.opening())).expect("a wire cannot fail to be read");
                    (emulator.state().joints, emulator.gripper_drive())
                }
                Mover::Mirrored { poses, pose } => {
                    *pose = poses.take().unwrap_or(*pose);
                    (pose.joints, (pose.gripper, 1.0))
                }
            };
            physics.step(&scene.kinematics.base_from_flange(&joints), opening, effort);
            *due += Emulator::STEP;
        }
        *due
    }

    fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock().expect("the simulation does not panic")
    }
}

fn physics_of(scene: &Scene, arm: &JointState) -> Physics {
    Physics::new(&scene.layout.objects, &scene.kinematics.base_from_flange(&arm.joints), arm.gripper)
}

pub struct DrawingCamera {
    simulation: Simulation,
    spec: CameraSpec,
    /// The one that the view was made for.
    scene: Arc<Scene>,
    view: View,
}

impl DrawingCamera {
    pub(super) fn capture(&mut self, now: Time) -> Frame {
        if !Arc::ptr_eq(&self.scene, &self.simulation.scene()) {
            *self = self.simulation.camera(&self.spec);
        }
        Frame::new(self.view.draw(&self.scene, &self.simulation.state()), now)
    }
}

impl Camera for DrawingCamera {
    fn newest(&mut self, now: Time) -> Arc<Frame> {
        Arc::new(self.capture(now))
    }
}

/// Time that passes only by sleeping, and moves a simulation on as it does.
pub struct VirtualClock {
    now: Cell<Time>,
    simulation: Simulation,
}

impl VirtualClock {
    pub fn new(simulation: Simulation) -> Self {
        simulation.advance_to(Time::ZERO);
        Self { now: Cell::new(Time::ZERO), simulation }
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Time {
        self.now.get()
    }

    fn sleep_until(&self, deadline: Time) {
        self.now.set(self.now.get().max(deadline));
        self.simulation.advance_to(self.now.get());
    }
}
