//! What an executor is told about one motion.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::{Fault, Goal, Slot, Steering, Stop, TickRecord};

/// When a policy is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pacing {
    /// While the arm moves, every so many ticks; or sooner, if its rows would otherwise run out.
    ReplanTicks(u64),
    /// The arm plays so many rows, and stands still until the next answer.
    PauseAfter(usize),
}

impl Default for Pacing {
    fn default() -> Self {
        Self::ReplanTicks(1)
    }
}

/// Delays the start of a motion, which hides how quick its policy is.
#[derive(Clone, Copy, Debug, Default)]
pub struct LateStart {
    /// The policy is not asked before this tick.
    pub first_request: u64,
    /// Its answer is not played before this tick.
    pub first_move: u64,
}

/// One motion for an executor to run.
#[derive(Clone, Debug)]
pub struct Motion {
    /// What the policy is asked to do.
    pub goal: Arc<Goal>,
    /// Each request's seed is derived from this one.
    pub seed: u64,
    /// The motion ends after this many ticks, if nothing ends it sooner.
    pub ticks: u64,
    /// How long each answer takes: exactly in lockstep, at least in real time.
    pub delay: Duration,
    /// An answer that takes longer is a fault.
    pub timeout: Duration,
    /// When the policy is asked.
    pub pacing: Pacing,
    /// The input of an operator who steers, or may take over.
    pub steering: Option<Steering>,
    /// When the policy may begin.
    pub start: LateStart,
    /// Stops only this motion. The controller's own stop also refuses every later one.
    pub halt: Stop,
    /// A fault that another thread puts here holds the arm at the next servo step.
    pub faults: Slot<Fault>,
}

impl Motion {
    /// A motion with no goal, which is planned in advance or steered by hand.
    pub fn lasting(ticks: u64) -> Self {
        Self {
            goal: Arc::default(),
            seed: 0,
            ticks,
            delay: Duration::ZERO,
            timeout: Duration::from_secs(2),
            pacing: Pacing::default(),
            steering: None,
            start: LateStart::default(),
            halt: Stop::default(),
            faults: Slot::default(),
        }
    }
}

/// A safety check that runs on the tick's own thread, so that no slow observer can switch it off.
pub trait Monitor: Send {
    /// May add its reading to the record. An error holds the arm. In real time this must not block.
    fn check(&mut self, record: &mut TickRecord) -> Result<(), Fault>;
}
