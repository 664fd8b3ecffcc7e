//! The poses that go by on a bus which Chanter only listens to.

use chanter_runtime::kinematics::Model;
use chanter_runtime::{Dynamics, Fault, JOINTS, JointState, Joints};

use super::connection::{FRAMES_PER_POLL, bus_fault};
use super::feedback::Feedback;
use super::monitor::PLAUSIBLE_ANGLE;
use super::request::{HostFrame, Request};
use super::units::{MotorReading, from_micrometres, from_millidegrees, to_dynamics};
use crate::can::Bus;

/// A pose that comes two joints to a frame.
#[derive(Debug, Default)]
pub struct HeardPose {
    pairs: [Option<[i32; 2]>; 3],
    /// Which pairs have come since the pose was last taken.
    renewed: [bool; 3],
    pub gripper: Option<f64>,
}

impl HeardPose {
    fn hear(&mut self, pair: u8, angles: [i32; 2]) {
        if angles.iter().all(|angle| angle.unsigned_abs() <= PLAUSIBLE_ANGLE as u32) {
            (self.pairs[usize::from(pair)], self.renewed[usize::from(pair)]) = (Some(angles), true);
        }
    }

    pub fn joints(&self) -> Option<Joints> {
        let [first, second, third] = self.pairs;
        let pairs = [first?, second?, third?];
        Some(std::array::from_fn(|joint| from_millidegrees(pairs[joint / 2][joint % 2])))
    }

    /// The joints, if all have been heard again since the last call.
    pub fn take_new(&mut self) -> Option<Joints> {
        self.joints().filter(|_| self.renewed == [true; 3]).inspect(|_| self.renewed = [false; 3])
    }

    /// With whatever has not been heard taken from `other`.
    pub fn or(&self, other: &JointState) -> JointState {
        JointState { joints: self.joints().unwrap_or(other.joints), gripper: self.gripper.unwrap_or(other.gripper) }
    }
}

/// It has no way to send.
pub struct PassiveListener {
    bus: Box<dyn Bus>,
    /// By a leader.
    pub commanded: HeardPose,
    pub measured: HeardPose,
    motors: [Option<MotorReading>; JOINTS],
    gripper_effort: Option<i16>,
}

impl PassiveListener {
    pub fn new(bus: Box<dyn Bus>) -> Self {
        let (commanded, measured) = Default::default();
        Self { bus, commanded, measured, motors: [None; JOINTS], gripper_effort: None }
    }

    /// The follower's velocities and efforts, as far as they have been heard since the last call.
    pub fn take_dynamics(&mut self, model: Model) -> Dynamics {
        to_dynamics(model, std::mem::take(&mut self.motors), self.gripper_effort.take())
    }

    pub fn poll(&mut self) -> Result<(), Fault> {
        for _ in 0..FRAMES_PER_POLL {
            let Some(frame) = self.bus.receive().map_err(|error| bus_fault("receiving", &error))? else { break };
            match (HostFrame::decode(&frame), Feedback::decode(&frame)) {
                (Some(HostFrame::Request(Request::JointTarget { pair, angles })), _) => {
                    self.commanded.hear(pair, angles)
                }
                (Some(HostFrame::Request(Request::Gripper { opening, .. })), _) => {
                    self.commanded.gripper = Some(from_micrometres(opening))
                }
                (_, Some(Feedback::Joints { pair, angles })) => self.measured.hear(pair, angles),
                (_, Some(Feedback::Gripper(state))) => {
                    self.measured.gripper = Some(from_micrometres(state.opening));
                    self.gripper_effort = Some(state.effort);
                }
                (_, Some(Feedback::Motor { index, speed, current, .. })) => {
                    self.motors[usize::from(index)] = Some(MotorReading { speed, current });
                }
                _ => {}
            }
        }
        Ok(())
    }
}
