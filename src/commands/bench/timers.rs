//! Stopwatches around a policy and an arm.

use std::time::{Duration, Instant};

use chanter_policies::stages;
use chanter_runtime::{
    Arm, Clock, Command, Diagnostics, Fault, JointState, Policy, PolicyError, Reading, Request, Rows, Time,
};
use crossbeam::channel::Sender;

/// In the order in which they happen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Capture,
    Preprocess,
    Encode,
    Plan,
    /// The three before it, and with a server the journey.
    Answer,
    Guard,
    Bus,
}

/// It never blocks or allocates, since the servo uses it.
pub type Laps = Sender<(Stage, Duration)>;

pub struct TimedPolicy(pub Box<dyn Policy>, pub Laps);

impl Policy for TimedPolicy {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let began = Instant::now();
        let (rows, [preprocess, encode, plan]) = stages::timed(|| self.0.act(request));
        let laps = [
            (Stage::Preprocess, preprocess),
            (Stage::Encode, encode),
            (Stage::Plan, plan),
            (Stage::Answer, began.elapsed()),
        ];
        // A server's stages are not seen from here.
        laps.into_iter().filter(|(_, took)| !took.is_zero()).for_each(|lap| self.1.try_send(lap).unwrap_or_default());
        rows
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.0.diagnostics()
    }
}

/// A servo step reads, follows the chunk through the guard, and sends.
pub struct TimedArm<A> {
    arm: A,
    laps: Laps,
    /// When the last reading began and ended.
    read: [Instant; 2],
}

impl<A> TimedArm<A> {
    pub fn new(arm: A, laps: Laps) -> Self {
        Self { arm, laps, read: [Instant::now(); 2] }
    }
}

impl<A: Arm> Arm for TimedArm<A> {
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault> {
        self.arm.enable(clock, hold)
    }

    fn refresh(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.refresh(clock)
    }

    fn release(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.release(clock)
    }

    fn read(&mut self, now: Time) -> Reading {
        let (began, reading) = (Instant::now(), self.arm.read(now));
        self.read = [began, Instant::now()];
        reading
    }

    fn send(&mut self, command: &Command) -> Result<(), Fault> {
        let (began, sent) = (Instant::now(), self.arm.send(command));
        for lap in [(Stage::Bus, began.elapsed() + (self.read[1] - self.read[0])), (Stage::Guard, began - self.read[1])]
        {
            self.laps.try_send(lap).ok();
        }
        sent
    }
}
