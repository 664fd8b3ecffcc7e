//! The control loop, free of device, model and network code.
//!
//! A [`Station`] owns an [`Arm`] behind the [`Guard`], and some [`Camera`]s. Ten times a second its tick
//! observes and asks a [`Policy`] for rows; a hundred times a second its servo interpolates them, passes the
//! result through the guard and sends it; an [`Operator`] can steer the servo instead. Both are step functions of the time, driven either by
//! [`realtime::run`] on threads or by [`lockstep::run`] on a virtual clock.

mod approach;
mod arm;
mod camera;
mod chunk_queue;
mod fault;
mod follower;
mod guard;
mod jog;
pub mod kinematics;
mod limits;
pub mod lockstep;
mod operator;
mod policy;
pub mod priority;
pub mod realtime;
pub mod seed;
mod servo;
mod slot;
mod state;
mod station;
mod summary;
mod tick;
mod time;
mod worker;

pub use approach::{Approach, smoothstep};
pub use arm::{AXIS_NAMES, Arm, JOINTS, JointState, Joints, Reading};
pub use camera::{
    Camera, Depth, Frame, FrameSender, Image, Pinhole, ReducedImage, Reducer, SensorStamp, StreamedCamera,
};
pub use fault::Fault;
pub use guard::{Command, Guard, Interventions};
pub use limits::{Envelope, Limits};
pub use operator::{Control, Input, Jog, Operator, Order};
pub use policy::{ActionChunk, Diagnostics, Goal, MAX_ROWS, Observation, Policy, PolicyError, Request, Rows, ask};
pub use servo::Mode;
pub use slot::Slot;
pub use state::State;
pub use station::{Assignment, LateStart, Pacing, Station, Stop};
pub use summary::{Latencies, Percentiles, Smoothness, Summary};
pub use tick::{Landed, TickRecord};
pub use time::{Clock, MonotonicClock, SERVO_PERIOD, TICK_HZ, TICK_PERIOD, Time};
pub use worker::Worker;
