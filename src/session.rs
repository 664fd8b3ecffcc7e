//! An enabled arm, and the planned moves that commands make with it.

use std::ops::ControlFlow;

use anyhow::{Result, anyhow, bail};
use chanter_drivers::piper::Piper;
use chanter_episodes::Header;
use chanter_runtime::{
    Approach, Assignment, Envelope, Guard, JointState, Policy, Station, Stop, Summary, TickRecord, Worker, lockstep,
    priority, realtime,
};
use serde_json::json;

use crate::audience::Audience;
use crate::keyboard::{self, KeyHandler, StopKey};
use crate::output::RunFolder;
use crate::rig::{OpenCamera, Rig};
use crate::sinks::{self, Sinks};

/// Sag leaves a joint less than this from its target, rad.
pub const ARRIVED: f64 = 0.035;

pub struct Session<'a> {
    pub rig: &'a Rig<'a>,
    pub station: Station,
    /// "fifo" or "normal"; "virtual" on a virtual clock.
    pub scheduling: &'static str,
    audience: &'a Audience,
    pub folder: &'a RunFolder,
    /// What a key stops, if only the motion and not the command.
    pub halt: Option<Stop>,
    header: Header,
}

/// The pose that enabling would hold. Says what is wrong now, before the operator is asked.
pub fn survey(rig: &Rig, arm: &mut Piper, envelope: &Envelope) -> Result<JointState> {
    let health = arm.connection().health(rig.clock())?;
    let held = health.problem.map_or_else(|| Guard::first_command(envelope, &health.measured), Err);
    Ok(*held.map_err(|fault| anyhow!(fault).context(rig.cannot_use()))?.target())
}

/// For the operator to compare with the arm: some have been seen to read wrong angles after power-up.
pub fn in_degrees(pose: &JointState) -> String {
    format!("{} degrees", pose.joints.map(|angle| format!("{:.0}", angle.to_degrees().round() + 0.0)).join(", "))
}

pub fn plan(envelope: &Envelope, from: JointState, to: JointState, place: &str) -> Result<Approach> {
    Approach::plan(envelope, from, to)
        .map_err(|obstacle| anyhow!("on the way to {place} {obstacle}, so the arm stays where it is. Check [limits]"))
}

/// Checks the way to `start`, and asks the operator if told what the arm is `then` going to do.
pub fn clear_to_move(
    rig: &Rig,
    (arm, envelope): (&mut Piper, &Envelope),
    start: Option<JointState>,
    then: Option<&String>,
) -> Result<()> {
    let pose = survey(rig, arm, envelope)?;
    start.map(|start| plan(envelope, pose, start, "the start")).transpose()?;
    let Some(then) = then else { return Ok(()) };
    let opening = |start: JointState| {
        format!("move to {} with its gripper {:.0} mm open, and ", in_degrees(&start), start.gripper * 1000.0)
    };
    let question = format!(
        "The arm on {} says that it is at {}.\nIt will {}{then} at up to {:.0} degrees a second.\n\
         Is that pose right, and the workspace clear?",
        rig.launch.arm.bus,
        in_degrees(&pose),
        start.map(opening).unwrap_or_default(),
        rig.launch.limits.speed.to_degrees(),
    );
    keyboard::confirm(&question, &rig.stop)
}

impl<'a> Session<'a> {
    pub fn enable(
        rig: &'a Rig<'a>,
        (arm, envelope): (Piper, Envelope),
        cameras: Vec<OpenCamera>,
        audience: &'a Audience,
        folder: &'a RunFolder,
    ) -> Result<Self> {
        let scheduling = if rig.real_clock().is_some() { claim_real_time() } else { "virtual" };
        let header = sinks::header(rig.launch, &cameras, &Assignment::lasting(0), json!({"scheduling": scheduling}));
        Ok(Self { rig, station: rig.enable(arm, envelope, cameras)?, scheduling, audience, folder, halt: None, header })
    }

    pub fn go_to(&mut self, pose: JointState, place: &str) -> Result<()> {
        self.follow(plan(self.station.envelope(), self.station.held(), pose, place)?)
    }

    pub fn go_to_start(&mut self, start: Option<JointState>) -> Result<()> {
        let Some(start) = start else { return Ok(()) };
        tracing::info!("moving to the start; any key holds the arm");
        self.go_to(start, "the start")
    }

    pub fn follow(&mut self, approach: Approach) -> Result<()> {
        let destination = approach.destination();
        self.follow_for(approach.ticks(), approach, |_| ())?;
        let short = self.station.held().distance(&destination);
        if short > ARRIVED {
            bail!(
                "the arm stopped {:.0} degrees short, and is holding. Check for an obstacle, and [limits]",
                short.to_degrees()
            );
        }
        Ok(())
    }

    /// Fails if a stop or a fault cuts the move short. The arm is left holding either way.
    pub fn follow_for(&mut self, ticks: u64, mut approach: Approach, mut watch: impl FnMut(&TickRecord)) -> Result<()> {
        let mut sinks =
            Sinks::open(self.audience, self.folder, &self.folder.unused("fault", "mcap"), self.header.clone(), None)?;
        let observe = |tick| {
            watch(&tick);
            sinks.take(tick)
        };
        let summary = if self.rig.real_clock().is_some() {
            let (worker, ()) = Worker::spawn(|| anyhow::Ok((Box::new(approach) as Box<dyn Policy>, ())))?;
            self.run(Some(&worker), &Assignment::lasting(ticks), None, observe)
        } else {
            lockstep::run(&mut self.station, self.rig.clock(), &mut approach, &Assignment::lasting(ticks), observe)
        };
        let episode =
            sinks.finish(&json!({"fault": summary.fault.as_ref().map(ToString::to_string)}), summary.fault.is_some());
        self.conclude(&summary, episode)?;
        if self.rig.stop.is_requested() {
            bail!("stopped on request; the arm is holding");
        }
        Ok(())
    }

    /// Runs in real time, with the stop key armed.
    pub fn run(
        &mut self,
        worker: Option<&Worker>,
        assignment: &Assignment,
        keys: Option<KeyHandler>,
        observe: impl FnMut(TickRecord) -> ControlFlow<()>,
    ) -> Summary {
        let clock = self.rig.real_clock().expect("only a real-time rig runs a worker");
        let assignment =
            Assignment { halt: self.halt.as_ref().unwrap_or(&self.rig.stop).clone(), ..assignment.clone() };
        let _key = StopKey::arm(&assignment.halt, keys);
        realtime::run(&mut self.station, clock, worker, &assignment, observe)
    }

    /// The error for a motion that faulted, or whose recording failed. A fault is told first.
    pub fn conclude(&self, summary: &Summary, episode: Result<Option<String>>) -> Result<()> {
        match (&summary.fault, episode) {
            (Some(fault), Ok(Some(episode))) => {
                bail!(
                    "motion stopped: {fault}\nThe ticks that led to it are in {}",
                    self.folder.path().join(episode).display()
                )
            }
            (Some(fault), Err(error)) => bail!("motion stopped: {fault}\nAnd {error:#}"),
            (_, episode) => episode.map(drop),
        }
    }
}

/// Says which scheduling the loop will get.
fn claim_real_time() -> &'static str {
    if let Err(error) = priority::check() {
        tracing::warn!(
            "no SCHED_FIFO ({error}), so a busy machine can delay ticks. `chanter deploy` writes the limits that allow it"
        );
        return "normal";
    }
    if let Err(error) = priority::lock_memory() {
        tracing::warn!(
            "memory is not locked ({error}), so swapping can delay ticks. `chanter deploy` writes the limits that allow it"
        );
    }
    "fifo"
}
