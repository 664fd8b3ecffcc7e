//! What the loop needs from an arm.

use serde::{Deserialize, Serialize};

use crate::{Clock, Command, Fault, Time};

/// The number of joints, without the gripper.
pub const JOINTS: usize = 6;

/// The joints and the gripper, as files and bundles name them.
pub const AXIS_NAMES: [&str; JOINTS + 1] = ["joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "gripper"];

/// Joint angles from the base outwards, rad.
pub type Joints = [f64; JOINTS];

/// A pose of the arm and its gripper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JointState {
    /// From the base outwards, rad.
    pub joints: Joints,
    /// Opening between the fingers, m.
    pub gripper: f64,
}

impl JointState {
    /// In the order of [`AXIS_NAMES`].
    pub fn axes(&self) -> [f64; JOINTS + 1] {
        std::array::from_fn(|axis| self.joints.get(axis).copied().unwrap_or(self.gripper))
    }

    /// Resting on itself, so that it does not fall when its motors are off.
    pub fn is_folded(&self) -> bool {
        /// How far the shoulder and the elbow may be unfolded, rad. A reading far past their stops is wrong.
        const UNFOLDED: std::ops::Range<f64> = -0.1..0.05;
        UNFOLDED.contains(&self.joints[1]) && UNFOLDED.contains(&-self.joints[2])
    }

    /// Whether no value is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        self.axes().iter().all(|value| value.is_finite())
    }

    /// The state that lies `fraction` of the way to `other`.
    pub fn toward(&self, other: &Self, fraction: f64) -> Self {
        let blend = |from: f64, to: f64| from + (to - from) * fraction;
        Self {
            joints: std::array::from_fn(|joint| blend(self.joints[joint], other.joints[joint])),
            gripper: blend(self.gripper, other.gripper),
        }
    }

    /// The largest difference in any joint, rad.
    pub fn distance(&self, other: &Self) -> f64 {
        self.furthest_joint(other).1
    }

    /// The index of the joint that differs most, and by how much, rad.
    pub fn furthest_joint(&self, other: &Self) -> (usize, f64) {
        let differences = self.joints.iter().zip(other.joints).map(|(a, b)| (a - b).abs()).enumerate();
        differences.fold((0, 0.0), |furthest, next| if next.1 > furthest.1 { next } else { furthest })
    }
}

/// How fast the arm moves and how hard it works, as it reports them. A part is `None` if the arm did not report it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dynamics {
    /// Of the joints, rad/s.
    pub velocities: Option<Joints>,
    /// The joints' torques, estimated from their motors' currents, N·m.
    pub efforts: Option<Joints>,
    /// N·m, as the arm counts it.
    pub gripper_effort: Option<f64>,
}

/// What answers on the arm's bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArmKind {
    /// The simulator's arm, inside this process.
    Simulated,
    /// `chanter emulate`, on a bus of its own.
    Emulated,
    /// Hardware.
    Real,
}

/// A faulted arm often still reports its pose, and a hold needs it, so this is not a `Result`.
#[derive(Clone, Debug)]
pub struct Reading {
    /// `None` when feedback is stale; there is then always a fault.
    pub measured: Option<JointState>,
    /// Velocities and efforts. They are only recorded, so their absence is no fault.
    pub dynamics: Dynamics,
    /// What is wrong with the arm, if anything.
    pub fault: Option<Fault>,
}

/// A driver for an arm.
pub trait Arm: Send {
    /// Turns the motors on where the arm stands, and slowly brings in any joint that rests outside its limits. `hold`
    /// gives the command that keeps a measured pose.
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault>;

    /// Forgets the feedback that queued up while nobody was reading, and waits for new.
    fn refresh(&mut self, clock: &dyn Clock) -> Result<(), Fault>;

    /// Turns the motors off, but only if feedback shows the arm folded.
    fn release(&mut self, clock: &dyn Clock) -> Result<(), Fault>;

    /// Never blocks.
    fn read(&mut self, now: Time) -> Reading;

    /// Never blocks.
    fn send(&mut self, command: &Command) -> Result<(), Fault>;
}
