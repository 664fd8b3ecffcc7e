//! The emulated arm, and what it tells the physics.

use chanter_drivers::can::Wire;
use chanter_drivers::piper::Emulator;
use chanter_runtime::{JointState, Time};

/// Where one step of the emulator leaves the arm.
#[derive(Clone, Copy)]
pub struct ArmStep {
    pub pose: JointState,
    /// The opening that the gripper's motor drives to, m.
    pub driven_opening: f64,
    /// The most that it may use for that, N·m.
    pub effort: f64,
}

pub struct EmulatedArm {
    emulator: Emulator,
    wire: Wire,
    /// When the next step is due.
    pub due: Time,
}

impl EmulatedArm {
    /// The arm, and the host's end of its bus.
    pub fn new(emulator: Emulator, now: Time) -> (Self, Wire) {
        let (host, wire) = Wire::pair();
        (Self { emulator, wire, due: now }, host)
    }

    /// `finger_opening` is what the world allows.
    pub fn step(&mut self, finger_opening: f64) -> ArmStep {
        self.emulator.step(&mut self.wire, Some(finger_opening)).expect("a wire cannot fail to be read");
        self.due += Emulator::STEP;
        let (driven_opening, effort) = self.emulator.gripper_drive();
        ArmStep { pose: self.emulator.state(), driven_opening, effort }
    }
}
