//! The emulated arm's mechanics: joints that trail their targets, sag, and fall.
//!
//! The masses are the vendor's. Inertia, damping and friction are round numbers that make an unpowered arm drop
//! in about half a second and a damped one sink over several; none was measured on an arm.

use chanter_runtime::kinematics::{Kinematics, Model, TOOL_LENGTH};
use chanter_runtime::{JOINTS, Joints};
use nalgebra::{Point3, Vector3};

/// Each link's mass, kg, and its centre in the link's frame, m. The last includes the gripper.
const LINKS: [(f64, [f64; 3]); JOINTS] = [
    (0.71, [0.0, 0.0, -0.0035]),
    (1.16, [0.2185, -0.0086, 0.0013]),
    (0.5, [-0.02, -0.1481, -0.0005]),
    (0.38, [0.0, -0.0008, -0.0039]),
    (0.383, [0.0, -0.061, -0.0023]),
    (0.507, [0.0, 0.0, 0.042]),
];
const PIPER_X_LINKS: [(f64, [f64; 3]); JOINTS] = [
    LINKS[0],
    LINKS[1],
    (0.67, [0.2014, -0.0042, -0.0014]),
    (0.39, [0.059, -0.0583, 0.002]),
    (0.35, [0.0, -0.0128, -0.0043]),
    LINKS[5],
];
const GRAVITY: f64 = 9.81;
/// kg·m².
const INERTIA: Joints = [0.3, 0.4, 0.2, 0.01, 0.01, 0.01];
/// N·m·s/rad in an emergency stop.
const DAMPING: f64 = 15.0;
/// N·m.
const FRICTION: f64 = 0.15;
/// How far beyond its limits a joint's mechanical stop lies, rad.
const OVERTRAVEL: f64 = 0.035;

#[derive(Clone, Copy, Debug)]
pub(super) enum Drive {
    /// At no more than `speed`, rad/s.
    Follow {
        target: f64,
        speed: f64,
    },
    Damped,
    Limp,
}

#[derive(Clone, Debug)]
pub(super) struct Body {
    pub kinematics: Kinematics,
    pub joints: Joints,
    pub velocities: Joints,
    /// What the motors exert, N·m.
    pub efforts: Joints,
    /// The joints' first-order time constant, s.
    pub lag: f64,
    /// How far a powered joint gives under load, rad per N·m.
    pub sag: f64,
    pub blocked: [bool; JOINTS],
}

impl Body {
    pub fn step(&mut self, drives: &[Drive; JOINTS], seconds: f64) {
        let torques = self.gravity_torques();
        for (joint, drive) in drives.iter().enumerate() {
            let (angle, torque) = (self.joints[joint], torques[joint]);
            let slipping = torque - torque.clamp(-FRICTION, FRICTION);
            let velocity = match *drive {
                _ if self.blocked[joint] => 0.0,
                Drive::Follow { target, speed } => {
                    let closing = 1.0 - (-seconds / self.lag).exp();
                    ((target + self.sag * torque - angle) * closing / seconds).clamp(-speed, speed)
                }
                Drive::Damped => slipping / DAMPING,
                Drive::Limp => 0.98 * self.velocities[joint] + slipping / INERTIA[joint] * seconds,
            };
            let range = &self.kinematics.ranges()[joint];
            let (low, high) = ((range.start() - OVERTRAVEL).min(angle), (range.end() + OVERTRAVEL).max(angle));
            let mut moved = self.joints;
            moved[joint] = (angle + velocity * seconds).clamp(low, high);
            if !self.digs_into_table(&moved) {
                self.joints = moved;
            }
            self.velocities[joint] = (self.joints[joint] - angle) / seconds;
            self.efforts[joint] = match drive {
                Drive::Follow { .. } => -torque,
                Drive::Damped => -slipping,
                Drive::Limp => 0.0,
            };
        }
    }

    fn digs_into_table(&self, moved: &Joints) -> bool {
        let clearance = |joints: &Joints| {
            let links = self.kinematics.base_from_links(joints);
            let tool = links[5] * Point3::new(0.0, 0.0, TOOL_LENGTH);
            tool.z.min(links[4].translation.z - 0.03).min(links[2].translation.z - 0.03)
        };
        let after = clearance(moved);
        after < 0.0 && after < clearance(&self.joints)
    }

    /// N·m about each joint's axis.
    pub fn gravity_torques(&self) -> Joints {
        let links = self.kinematics.base_from_links(&self.joints);
        let masses = if self.kinematics.model() == Model::PiperX { PIPER_X_LINKS } else { LINKS };
        let centres: [_; JOINTS] = std::array::from_fn(|link| links[link] * Point3::from(masses[link].1));
        std::array::from_fn(|joint| {
            let moment: Vector3<f64> = (joint..JOINTS)
                .map(|link| (centres[link].coords - links[joint].translation.vector) * masses[link].0)
                .sum();
            moment.cross(&(-Vector3::z() * GRAVITY)).dot(&(links[joint].rotation * Vector3::z()))
        })
    }
}
