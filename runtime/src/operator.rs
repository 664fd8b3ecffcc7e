//! A person's say in the motion: what their device reads, and their orders, on the way to the servo.

use std::sync::Arc;

use crossbeam::queue::ArrayQueue;
use serde::{Deserialize, Serialize};

use crate::{Joints, Slot};

/// One reading of a device. It must come at least every servo step or two, even if nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// A leader's pose. Without a gripper, the follower's stays as it is.
    Pose {
        joints: Joints,
        gripper: Option<f64>,
    },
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Hold if the arm is following the operator; otherwise follow, after a glide if need be.
    PauseOrResume,
    Pause,
    /// Take the arm from the policy, or hand it back.
    SwapControl,
}

/// Who is steering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    #[default]
    Policy,
    Teleop,
    /// Moving slowly to where the leader is.
    Gliding,
    /// Holding, because the device is silent or its dead-man button is up.
    Waiting,
    /// Holding until the operator resumes.
    Paused,
}

/// Clones share one operator. Nothing here locks or allocates.
#[derive(Clone, Debug)]
pub struct Operator {
    pub inputs: Slot<Input>,
    orders: Arc<ArrayQueue<Order>>,
    /// The motion starts with the operator, and has no policy to hand over to.
    pub(crate) is_alone: bool,
    /// At full deflection: of the tool, m/s, and of its turning, rad/s.
    pub(crate) jog_speeds: [f64; 2],
}

impl Operator {
    pub fn new(is_alone: bool, jog_speeds: [f64; 2]) -> Self {
        Self { inputs: Slot::default(), orders: Arc::new(ArrayQueue::new(16)), is_alone, jog_speeds }
    }

    pub fn order(&self, order: Order) {
        self.orders.force_push(order);
    }

    pub(crate) fn next_order(&self) -> Option<Order> {
        self.orders.pop()
    }
}
