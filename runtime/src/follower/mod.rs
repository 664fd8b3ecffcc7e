//! From an operator's inputs to a pose for each servo step.

use nalgebra::Vector6;

use crate::{Control, Envelope, Input, JointState, Joints, Order, SERVO_PERIOD, Steering, jog};

/// A device that gives nothing for this many servo steps has gone silent.
const SILENT_STEPS: u32 = 10;
/// The speed of a glide to the leader, per second.
const GLIDE_SPEED: Distance = Distance { joint: 0.3, gripper: 0.05 };
/// The glide ends this near the leader.
const ENGAGED: Distance = Distance { joint: 0.03, gripper: 0.005 };
/// A leader that is found further than this from its last reading was moved unheard, or is misread, rad.
const JUMP: f64 = 0.35;
/// In a takeover the arm stays at its work until the leader is brought this near.
const WITHIN_REACH: Distance = Distance { joint: 0.35, gripper: 0.015 };
const JOG_GRIPPER_SPEED: f64 = 0.12;

struct Distance {
    /// rad.
    joint: f64,
    /// m.
    gripper: f64,
}

pub(crate) struct Follower {
    steering: Steering,
    control: Control,
    input: Input,
    silent_steps: u32,
    /// Where the leader last was, since the operator last asked for it to be followed.
    leader: Option<Joints>,
    /// The arm has caught up with it since then.
    is_engaged: bool,
    /// The command before the last.
    previous: Joints,
    /// What the operator is asking for, before any limit.
    pub requested: JointState,
}

impl Follower {
    pub fn new(steering: Steering, from: JointState) -> Self {
        let control = if steering.is_alone { Control::Waiting } else { Control::Policy };
        let (input, previous) = (Input::Released, from.joints);
        Self { steering, control, input, silent_steps: 0, leader: None, is_engaged: false, previous, requested: from }
    }

    /// Takes in what the operator has done since the last step, and says who steers in this one.
    pub fn listen(&mut self) -> Control {
        while let Some(order) = self.steering.next_order() {
            (self.leader, self.is_engaged) = (None, false);
            self.control = match (order, self.control) {
                (Order::SwapControl, own) if self.steering.is_alone => own,
                (Order::SwapControl, Control::Policy) | (Order::PauseOrResume, Control::Paused) => Control::Waiting,
                (Order::SwapControl, _) => Control::Policy,
                (Order::PauseOrResume | Order::Pause, _) => Control::Paused,
            };
        }
        self.silent_steps = self.silent_steps.saturating_add(1);
        if let Some(input) = self.steering.inputs.take() {
            (self.input, self.silent_steps) = (input, 0);
        }
        self.control = match (self.control, self.input) {
            (Control::Policy | Control::Paused, _) => self.control,
            (_, input) if input == Input::Released || self.silent_steps >= SILENT_STEPS => Control::Waiting,
            (control, Input::Pose { joints, .. }) => {
                match self.leader.replace(joints).map(|last| (Vector6::from(joints) - Vector6::from(last)).amax()) {
                    Some(moved) if moved > JUMP => Control::Paused,
                    _ if control != Control::Waiting => control,
                    // The leader has not moved while its link was down.
                    Some(moved) if moved < ENGAGED.joint && self.is_engaged => Control::Teleop,
                    _ => Control::Gliding,
                }
            }
            _ => Control::Teleop,
        };
        self.control
    }

    /// After a hold, whose jump is no velocity.
    pub fn rest_at(&mut self, pose: &JointState) {
        self.previous = pose.joints;
    }

    /// The pose to ask the guard for, one step after `commanded`.
    pub fn advance(&mut self, commanded: &JointState, envelope: &Envelope) -> JointState {
        let (here, step) = (Vector6::from(commanded.joints), SERVO_PERIOD.as_secs_f64());
        let velocity = (here - Vector6::from(std::mem::replace(&mut self.previous, commanded.joints))) / step;
        let wanted = match self.input {
            _ if !matches!(self.control, Control::Teleop | Control::Gliding) => *commanded,
            Input::Released => *commanded,
            Input::Jog(asked) => JointState {
                joints: (here
                    + jog::velocity(envelope, &commanded.joints, &velocity, &asked, self.steering.jog_speeds) * step)
                    .into(),
                gripper: commanded.gripper + asked.gripper * JOG_GRIPPER_SPEED * step,
            },
            Input::Pose { joints, gripper } => {
                self.requested = JointState { joints, gripper: gripper.unwrap_or(commanded.gripper) };
                return self.chase(commanded, envelope);
            }
        };
        self.requested = wanted;
        wanted
    }

    /// Never faster than it can brake, so that the arm does not pass a leader that stops.
    fn chase(&mut self, commanded: &JointState, envelope: &Envelope) -> JointState {
        let (here, step) = (Vector6::from(commanded.joints), SERVO_PERIOD.as_secs_f64());
        let way = Vector6::from(envelope.kinematics.clamp(&self.requested.joints)) - here;
        let mut opening = self.requested.gripper.clamp(0.0, envelope.limits.gripper_range) - commanded.gripper;
        if way.amax() < ENGAGED.joint && opening.abs() < ENGAGED.gripper {
            self.control = Control::Teleop;
        }
        self.is_engaged = self.control == Control::Teleop;
        let is_far = way.amax() > WITHIN_REACH.joint || opening.abs() > WITHIN_REACH.gripper;
        if !self.is_engaged && !self.steering.is_alone && is_far {
            return *commanded;
        }
        let change = if self.control == Control::Gliding {
            opening = opening.clamp(-GLIDE_SPEED.gripper * step, GLIDE_SPEED.gripper * step);
            // In a straight line, which the operator can foresee.
            let speed = GLIDE_SPEED.joint.min(envelope.limits.speed);
            way * (envelope.limits.stoppable(way.amax()).min(speed * step) / way.amax()).min(1.0)
        } else {
            way.map(|distance| envelope.limits.stoppable(distance))
        };
        JointState { joints: (here + change).into(), gripper: commanded.gripper + opening }
    }
}

#[cfg(test)]
mod tests;
