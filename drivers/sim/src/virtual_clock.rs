//! A simulation that runs as fast as the CPU allows.

use std::cell::{Cell, RefCell};

use chanter_drivers::can::Wire;
use chanter_drivers::piper::{Emulator, EmulatorSettings};
use chanter_runtime::{Clock, Time};

use crate::arm::EmulatedArm;
use crate::scene::Scene;
use crate::simulation::Simulation;

/// Time that passes only by sleeping, and moves an emulated arm and its world on as it does.
pub struct VirtualClock {
    now: Cell<Time>,
    arm: RefCell<EmulatedArm>,
    pub simulation: Simulation,
}

impl VirtualClock {
    /// Starts the scene with the arm holding its start pose. Also returns the host's end of the arm's bus.
    pub fn start(scene: Scene, settings: &EmulatorSettings) -> (Self, Wire) {
        let start = scene.layout.start;
        let (arm, host) = EmulatedArm::new(Emulator::holding(settings, &start), Time::ZERO);
        let clock = Self { now: Cell::new(Time::ZERO), arm: arm.into(), simulation: Simulation::new(scene, start) };
        clock.sleep_until(Time::ZERO);
        (clock, host)
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Time {
        self.now.get()
    }

    fn sleep_until(&self, deadline: Time) {
        self.now.set(self.now().max(deadline));
        let mut arm = self.arm.borrow_mut();
        while arm.due <= self.now() {
            self.simulation.step(&arm.step(self.simulation.finger_opening()));
        }
    }
}
