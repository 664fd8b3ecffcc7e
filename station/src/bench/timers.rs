//! Stopwatches around a policy and an arm.

use std::time::{Duration, Instant};

use chanter_policies::stages;
use chanter_runtime::{Arm, Command, Diagnostics, Fault, Policy, PolicyError, Queue, Reading, Request, Rows, Time};
use serde::Serialize;

use crate::rig::ArmProbe;

/// A part of the way from a frame to the bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// A frame's age at its tick.
    Capture,
    /// From frames to the model's input.
    Preprocess,
    /// The encoder, or a VLA's prefix.
    Encode,
    /// Planning or denoising.
    Plan,
    /// The three before it, and with a server the journey.
    Answer,
    /// From a chunk to a command, at each servo step.
    Guard,
    /// CAN frames in and out, and the emulated arm's own step.
    Bus,
}

/// One thread's timings.
pub(super) type Laps = Queue<(Stage, Duration)>;

pub(super) struct TimedPolicy {
    pub policy: Box<dyn Policy>,
    pub laps: Laps,
}

impl Policy for TimedPolicy {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let began = Instant::now();
        let (rows, [preprocess, encode, plan]) = stages::timed(|| self.policy.act(request));
        let answer = began.elapsed();
        for (stage, took) in
            [(Stage::Preprocess, preprocess), (Stage::Encode, encode), (Stage::Plan, plan), (Stage::Answer, answer)]
        {
            // A server's stages are not seen from here.
            if !took.is_zero() {
                self.laps.push((stage, took));
            }
        }
        rows
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.policy.diagnostics()
    }
}

/// A servo step reads, follows the chunk through the guard, and sends.
pub(super) struct ServoTimer {
    laps: Laps,
    read_took: Duration,
    read_ended: Instant,
}

impl ServoTimer {
    pub fn new(laps: Laps) -> Self {
        Self { laps, read_took: Duration::ZERO, read_ended: Instant::now() }
    }
}

impl ArmProbe for ServoTimer {
    fn read(&mut self, arm: &mut dyn Arm, now: Time) -> Reading {
        let began = Instant::now();
        let reading = arm.read(now);
        self.read_ended = Instant::now();
        self.read_took = self.read_ended - began;
        reading
    }

    fn send(&mut self, arm: &mut dyn Arm, command: &Command) -> Result<(), Fault> {
        let began = Instant::now();
        let sent = arm.send(command);
        self.laps.push((Stage::Bus, began.elapsed() + self.read_took));
        self.laps.push((Stage::Guard, began - self.read_ended));
        sent
    }
}
