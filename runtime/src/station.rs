//! An enabled arm and its cameras, between motions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;

use crate::chunk_queue::ChunkQueue;
use crate::servo::Servo;
use crate::tick::Tick;
use crate::{Arm, Camera, Clock, Envelope, Fault, Goal, Guard, JointState, Observation, Operator, TickRecord};

/// Asks the arm to hold, from any thread or a signal handler. It cannot be taken back.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// For a signal handler to set.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}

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

/// The ticks before which the policy is not asked, and its answer not played. It hides how quick a policy is.
#[derive(Clone, Copy, Debug, Default)]
pub struct LateStart {
    pub first_request: u64,
    pub first_move: u64,
}

/// One motion for an executor to run.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub goal: Arc<Goal>,
    pub seed: u64,
    /// The motion ends after this many ticks, if nothing ends it sooner.
    pub ticks: u64,
    /// How long each answer takes: exactly in lockstep, at least in real time.
    pub delay: Duration,
    /// An answer that takes longer is a fault.
    pub timeout: Duration,
    pub pacing: Pacing,
    /// Someone who steers, or may take over.
    pub operator: Option<Operator>,
    pub start: LateStart,
    /// Stops this motion, where the station's stop is for good.
    pub halt: Stop,
}

impl Assignment {
    /// With no goal, for a motion that is planned in advance or steered by hand.
    pub fn lasting(ticks: u64) -> Self {
        let (delay, timeout) = (Duration::ZERO, Duration::from_secs(2));
        let (goal, pacing, start, halt) = Default::default();
        Self { goal, seed: 0, ticks, delay, timeout, pacing, operator: None, start, halt }
    }
}

pub struct Station {
    arm: Box<dyn Arm>,
    guard: Guard,
    cameras: Vec<(Arc<str>, Box<dyn Camera>)>,
    stop: Stop,
    epoch: u64,
}

impl Station {
    /// Turns the motors on and leaves the arm holding where it stands.
    pub fn enable(
        mut arm: Box<dyn Arm>,
        envelope: Envelope,
        cameras: Vec<(Arc<str>, Box<dyn Camera>)>,
        stop: Stop,
        clock: &dyn Clock,
    ) -> Result<Self, Fault> {
        let hold = |measured: &JointState| match stop.is_requested() {
            true => Err(Fault::Stopped),
            false => Guard::first_command(&envelope, measured),
        };
        let command = arm.enable(clock, &hold)?;
        Ok(Self { arm, guard: Guard::new(envelope, command), cameras, stop, epoch: 0 })
    }

    pub fn envelope(&self) -> &Envelope {
        self.guard.envelope()
    }

    /// The pose that the arm is holding.
    pub fn held(&self) -> JointState {
        *self.guard.command().target()
    }

    /// The pose now, or whatever is wrong with the arm. Sends nothing.
    pub fn measure(&mut self, clock: &dyn Clock) -> Result<JointState, Fault> {
        self.arm.refresh(clock)?;
        let reading = self.arm.read(clock.now());
        reading.fault.map_or_else(|| Ok(reading.measured.expect("a reading without a fault has a pose")), Err)
    }

    /// What there is to see between motions. Sends nothing.
    pub fn look(&mut self, clock: &dyn Clock) -> Result<TickRecord, Fault> {
        let (measured, now) = (self.measure(clock)?, clock.now());
        let frames = self.cameras.iter_mut().map(|(_, camera)| camera.newest(now)).collect();
        Ok(TickRecord::at_rest(now, Observation { tick: 0, measured, frames }, self.held()))
    }

    /// Turns the motors off if the arm is folded.
    pub fn release(mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.release(clock)
    }

    /// Opens a new epoch from the measured pose, with its first tick `margin` from now.
    pub(crate) fn begin<'a>(
        &'a mut self,
        assignment: &'a Assignment,
        clock: &dyn Clock,
        margin: Duration,
    ) -> Result<(Servo<'a>, Tick<'a>), Fault> {
        let measured = self.measure(clock)?;
        let start = clock.now() + margin;
        let (speed, queue) = (self.envelope().limits.speed, |from| ChunkQueue::new(start, assignment, from));
        let servo = Servo::new(
            self.arm.as_mut(),
            &mut self.guard,
            [self.stop.clone(), assignment.halt.clone()],
            &mut self.epoch,
            assignment.operator.clone(),
            measured,
            queue,
        );
        let (links, report) = (servo.links().clone(), servo.report().clone());
        Ok((servo, Tick::new(&mut self.cameras, assignment, start, speed, links, report)))
    }
}
