//! The 100 Hz step: read, follow the chunk, guard, send.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chunk_queue::ChunkQueue;
use crate::follower::Follower;
use crate::policy::Answer;
use crate::time::SERVO_PHASE;
use crate::{
    Arm, Command, Control, Diagnostics, Dynamics, Fault, Guard, Interventions, JointState, Motion, Slot, Stop, Time,
};

/// An arm that trails its target by the whole lead for this long is blocked or frozen.
const SATURATION_LIMIT: Duration = Duration::from_millis(500);
/// After a longer gap between two steps, the rest of the motion no longer fits where the arm and the scene are.
const GAP_LIMIT: Duration = Duration::from_millis(250);

/// Whether the arm is moving, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Following a policy or an operator.
    Running,
    /// Stopped on request.
    Holding,
    /// Stopped by a fault, and holding if the bus allows.
    Fault,
}

/// The servo's state after a step, for the tick.
#[derive(Clone, Debug)]
pub(crate) struct ServoReport {
    pub mode: Mode,
    pub control: Control,
    pub epoch: u64,
    pub fault: Option<Fault>,
    pub measured: JointState,
    pub dynamics: Dynamics,
    pub requested: JointState,
    pub executed: JointState,
    pub interventions: Interventions,
    /// The newest answer of this epoch, and when it landed.
    pub answer: Option<(Answer, Time)>,
}

/// The servo's connections to the tick and the worker.
#[derive(Clone, Default)]
pub(crate) struct ServoLinks {
    pub answers: Slot<Answer>,
    /// Put before their answer, and taken by the tick, so that the servo never frees them.
    pub diagnostics: Slot<Diagnostics>,
    /// Faults that the tick finds.
    pub faults: Slot<Fault>,
    pub reports: Slot<ServoReport>,
}

impl ServoLinks {
    pub fn deliver(&self, answer: Answer, diagnostics: Option<Diagnostics>) {
        if let Some(diagnostics) = diagnostics {
            self.diagnostics.put(diagnostics);
        }
        self.answers.put(answer);
    }
}

/// One motion. However it ends, dropping it leaves the arm holding.
pub(crate) struct Servo<'a> {
    arm: &'a mut dyn Arm,
    guard: &'a mut Guard,
    stop: &'a Stop,
    motion: &'a Motion,
    last_step: Time,
    /// The controller's count, which never repeats.
    epoch: &'a mut u64,
    links: ServoLinks,
    queue: ChunkQueue,
    follower: Option<Follower>,
    saturated_since: Option<Time>,
    report: ServoReport,
}

impl<'a> Servo<'a> {
    pub fn new(
        arm: &'a mut dyn Arm,
        guard: &'a mut Guard,
        stop: &'a Stop,
        epoch: &'a mut u64,
        motion: &'a Motion,
        (measured, dynamics): (JointState, Dynamics),
        start: Time,
    ) -> Self {
        guard.restart(&measured);
        let from = *guard.command().target();
        let mut follower = motion.steering.clone().map(|steering| Follower::new(steering, from));
        *epoch += 1;
        let report = ServoReport {
            mode: Mode::Running,
            control: follower.as_mut().map_or(Control::Policy, Follower::listen),
            epoch: *epoch,
            fault: None,
            measured,
            dynamics,
            requested: from,
            executed: from,
            interventions: guard.interventions(),
            answer: None,
        };
        let queue = ChunkQueue::new(start, motion, from);
        let links = ServoLinks::default();
        Self {
            arm,
            guard,
            stop,
            motion,
            last_step: start,
            epoch,
            links,
            queue,
            follower,
            saturated_since: None,
            report,
        }
    }

    pub fn links(&self) -> &ServoLinks {
        &self.links
    }

    pub fn report(&self) -> &ServoReport {
        &self.report
    }

    pub fn step(&mut self, now: Time) {
        self.step_or_hold(now, false);
    }

    fn step_or_hold(&mut self, now: Time, is_last: bool) {
        let gap = now.since(std::mem::replace(&mut self.last_step, now));
        if gap > GAP_LIMIT && self.report.mode == Mode::Running {
            // The arm has come to rest at the last command, and the feedback that has queued up is older than that.
            self.hold(None, Some(Fault::HostStalled(gap)));
        }
        let reading = self.arm.read(now);
        self.report.measured = reading.measured.unwrap_or(self.report.measured);
        self.report.dynamics = reading.dynamics;
        if self.report.mode == Mode::Running {
            let fault = reading.fault.or_else(|| self.links.faults.take()).or_else(|| self.motion.faults.take());
            let outcome = match fault {
                Some(fault) => Err(Some(fault)),
                None if is_last || self.stop.is_requested() || self.motion.halt.is_requested() => Err(None),
                None => self.follow(now).map_err(Some),
            };
            if let Err(fault) = outcome {
                self.hold(reading.measured.as_ref(), fault);
            }
        }
        let command = self.guard.command();
        self.send(&command, reading.measured.as_ref());
        self.report.executed = *command.target();
        self.report.interventions = self.guard.interventions();
        self.links.reports.put(self.report.clone());
    }

    /// Holds from now on, and returns the fault that stopped the arm, if one did.
    pub fn finish(mut self, now: Time) -> Option<Fault> {
        self.step_or_hold(now, true);
        self.report.fault.clone()
    }

    fn follow(&mut self, now: Time) -> Result<(), Fault> {
        let control = self.follower.as_mut().map_or(Control::Policy, Follower::listen);
        self.hand_over(control);
        let commanded = *self.guard.command().target();
        let wanted;
        (wanted, self.report.requested) = match &mut self.follower {
            Some(follower) if control != Control::Policy => {
                (follower.advance(&commanded, self.guard.envelope()), follower.requested)
            }
            _ => {
                self.take_answer(now)?;
                (self.queue.advance(now + SERVO_PHASE, &commanded, self.guard.envelope()), self.queue.reference())
            }
        };
        let command = self.guard.step(&wanted, &self.report.measured)?;
        self.check_following(now, &command)
    }

    /// Whoever steers next starts from a hold, and the policy from a new epoch.
    fn hand_over(&mut self, control: Control) {
        let before = std::mem::replace(&mut self.report.control, control);
        let is_still = |control| matches!(control, Control::Waiting | Control::Paused);
        let swapped = (before == Control::Policy) != (control == Control::Policy);
        if !is_still(before) && (is_still(control) || swapped) {
            self.guard.hold(Some(&self.report.measured));
            if let Some(follower) = &mut self.follower {
                follower.rest_at(self.guard.command().target());
            }
        }
        if swapped {
            *self.epoch += 1;
            self.report.epoch = *self.epoch;
            self.report.answer = None;
            self.queue.clear(*self.guard.command().target());
        }
    }

    fn take_answer(&mut self, now: Time) -> Result<(), Fault> {
        let answer = self.queue.is_open(now).then(|| self.links.answers.take()).flatten();
        if let Some(mut answer) = answer.filter(|answer| answer.chunk.epoch == *self.epoch) {
            if let Some(fault) = answer.fault {
                return Err(fault);
            }
            self.queue.take_up(&mut answer.chunk, now);
            self.report.answer = Some((answer, now));
        }
        Ok(())
    }

    fn check_following(&mut self, now: Time, command: &Command) -> Result<(), Fault> {
        let (index, lead) = command.target().furthest_joint(&self.report.measured);
        // Short of the whole lead, so that a count of encoder noise does not restart the wait.
        if lead < 0.98 * self.guard.envelope().limits.lead() {
            self.saturated_since = None;
            return Ok(());
        }
        let duration = now.since(*self.saturated_since.get_or_insert(now));
        if duration < SATURATION_LIMIT { Ok(()) } else { Err(Fault::NotFollowing { joint: index + 1, lead, duration }) }
    }

    fn send(&mut self, command: &Command, measured: Option<&JointState>) {
        if let Err(fault) = self.arm.send(command) {
            self.hold(measured, Some(fault));
        }
    }

    /// Latches one target, so that a sagging arm is not followed down. The first fault is the one kept.
    fn hold(&mut self, measured: Option<&JointState>, fault: Option<Fault>) {
        if self.report.mode == Mode::Running {
            self.guard.hold(measured);
        }
        self.report.fault = self.report.fault.take().or(fault);
        self.report.mode = if self.report.fault.is_some() { Mode::Fault } else { Mode::Holding };
    }
}

impl Drop for Servo<'_> {
    fn drop(&mut self) {
        // Still running only when a panic is unwinding.
        if self.report.mode == Mode::Running {
            let command = self.guard.hold(Some(&self.report.measured));
            self.send(&command, None);
        }
    }
}
