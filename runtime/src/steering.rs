//! An operator's input to the servo: what their device reads, and their orders.

use serde::{Deserialize, Serialize};

use crate::{Joints, Queue, Slot};

/// One reading of a device. It must come at least every servo step or two, even if nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// A leader's pose. Without a gripper, the follower's stays as it is.
    Pose {
        /// Its angles, rad.
        joints: Joints,
        /// Its opening, m.
        gripper: Option<f64>,
    },
    /// A velocity of the tool.
    Jog(Jog),
    /// The dead-man button is not held.
    Released,
}

/// How the tool is to move, in the base frame. Each part runs from -1 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Jog {
    /// Along x, y and z, and then about them.
    pub twist: [f64; 6],
    /// Positive opens.
    pub gripper: f64,
}

/// What an operator asks for by a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Hold if the arm is following the operator; otherwise follow, after a glide if need be.
    PauseOrResume,
    /// Hold until the operator resumes.
    Pause,
    /// Take the arm from the policy, or hand it back.
    SwapControl,
}

/// Who is steering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// A policy, or a planned path.
    #[default]
    Policy,
    /// The operator.
    Teleop,
    /// Moving slowly to where the leader is.
    Gliding,
    /// Holding, because the device is silent or its dead-man button is up.
    Waiting,
    /// Holding until the operator resumes.
    Paused,
}

/// The link from an operator's device and keys to the servo. Clones share it, and the servo never waits for it.
#[derive(Clone, Debug)]
pub struct Steering {
    /// Where the device's reader puts each reading.
    pub inputs: Slot<Input>,
    orders: Queue<Order>,
    /// The motion starts with the operator, and has no policy to hand over to.
    pub(crate) is_alone: bool,
    /// At full deflection: of the tool, m/s, and of its turning, rad/s.
    pub(crate) jog_speeds: [f64; 2],
}

impl Steering {
    /// Unless `is_alone`, a policy has the arm at first. The speeds are those of a full jog, in m/s and rad/s.
    pub fn new(is_alone: bool, jog_speeds: [f64; 2]) -> Self {
        Self { inputs: Slot::default(), orders: Queue::new(16), is_alone, jog_speeds }
    }

    /// Passes an order to the next servo step.
    pub fn order(&self, order: Order) {
        self.orders.push(order);
    }

    pub(crate) fn next_order(&self) -> Option<Order> {
        self.orders.pop()
    }
}
