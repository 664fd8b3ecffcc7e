//! A scene with its physics running.

use std::sync::{Arc, Mutex, MutexGuard};

use chanter_runtime::{Camera, Frame, JointState, Time};

use crate::arm::ArmStep;
use crate::camera::{CameraSpec, View};
use crate::judge::Judge;
use crate::physics::Physics;
use crate::scene::{MountedPlacard, Scene, WorldState};

struct World {
    scene: Arc<Scene>,
    arm: JointState,
    physics: Physics,
    placard: Option<MountedPlacard>,
}

/// A handle on one running scene; clones share it. The servo never takes its lock.
#[derive(Clone)]
pub struct Simulation {
    world: Arc<Mutex<World>>,
}

impl Simulation {
    /// The scene, with the arm at `arm`.
    pub(crate) fn new(scene: Scene, arm: JointState) -> Self {
        let physics = physics_of(&scene, &arm);
        Self { world: Arc::new(Mutex::new(World { scene: Arc::new(scene), arm, physics, placard: None })) }
    }

    pub fn scene(&self) -> Arc<Scene> {
        self.lock().scene.clone()
    }

    /// Changes to another scene, but for the arm, which stays where it is.
    pub fn rearrange(&self, scene: Scene) {
        let physics = physics_of(&scene, &self.state().arm);
        let world = &mut *self.lock();
        world.scene = Arc::new(scene);
        world.physics = physics;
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

    pub(crate) fn state(&self) -> WorldState {
        let world = self.lock();
        WorldState { arm: world.arm, objects: world.physics.object_poses(), placard: world.placard.clone() }
    }

    /// The opening of the fingers, which a held block keeps from closing, m.
    pub(crate) fn finger_opening(&self) -> f64 {
        self.lock().physics.opening()
    }

    /// Moves the world on by one step of the arm.
    pub(crate) fn step(&self, step: &ArmStep) {
        let world = &mut *self.lock();
        world.arm = step.pose;
        let base_from_flange = world.scene.kinematics.base_from_flange(&step.pose.joints);
        world.physics.step(&base_from_flange, step.driven_opening, step.effort);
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
    pub(crate) fn capture(&mut self, now: Time) -> Frame {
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
