//! The control loop, free of device, model and network code.
//!
//! A [`Controller`] owns an [`Arm`] behind the [`Guard`], and some [`Camera`]s. Ten times a second its tick observes
//! and asks a [`Policy`] for rows. A hundred times a second its servo interpolates them, passes the result through the
//! guard and sends it. An operator can steer the servo instead, through [`Steering`]. Tick and servo are step functions
//! of the time, driven either by [`realtime::run`] on threads or by [`lockstep::run`] on a virtual clock.

#![warn(missing_docs)]

mod approach;
mod arm;
mod camera;
mod chunk_queue;
mod controller;
mod fault;
mod follower;
mod guard;
mod handoff;
mod jog;
pub mod kinematics;
mod limits;
pub mod lockstep;
mod motion;
mod policy;
pub mod priority;
pub mod realtime;
pub mod seed;
mod servo;
mod state;
mod steering;
mod stop;
mod summary;
mod tick;
mod time;
mod worker;

pub use approach::{Approach, smoothstep};
pub use arm::{AXIS_NAMES, Arm, ArmKind, Dynamics, JOINTS, JointState, Joints, Reading};
pub use camera::{
    Camera, Depth, Frame, FrameSender, Image, Pinhole, ReducedImage, Reducer, SensorStamp, StreamedCamera,
};
pub use controller::{Controller, NamedCamera};
pub use fault::{Blame, Fault};
pub use guard::{Command, Guard, Interventions};
pub use handoff::{Queue, Slot};
pub use limits::{Envelope, Limits, Obstacle};
pub use motion::{LateStart, Monitor, Motion, Pacing};
pub use policy::{ActionChunk, Diagnostics, Goal, MAX_ROWS, Observation, Policy, PolicyError, Request, Rows, ask};
pub use servo::Mode;
pub use state::State;
pub use steering::{Control, Input, Jog, Order, Steering};
pub use stop::Stop;
pub use summary::{Latencies, Percentiles, Smoothness, Summary, Verdict};
pub use tick::{HISTORY_TICKS, Landed, TickRecord};
pub use time::{Clock, MonotonicClock, SERVO_PERIOD, TICK_HZ, TICK_PERIOD, Time};
pub use worker::Worker;
