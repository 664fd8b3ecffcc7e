//! Measures on a real arm what Chanter's safety otherwise assumes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chanter_runtime::{Approach, Arm, Command, Fault, JOINTS, JointState, Slot, Stop, TICK_HZ, TICK_PERIOD};
use serde::Serialize;

use crate::rig::ArmProbe;
use crate::session::{Confirmation, Intent, SessionOptions, in_degrees};
use crate::{Error, Launch, Operator, Result, RunFolder, Session, Station};

/// rad/s.
const SPEED: f64 = 0.2;
/// The size of each move, rad.
const MOVE: f64 = 0.09;
/// Wide, so that a slow arm is measured and not faulted. At this speed it allows a lead of under five degrees.
const LAG_ALLOWED: Duration = Duration::from_millis(300);
/// Just off its rest, a folded arm carries its own weight.
const LIFTED: [f64; 2] = [0.3, -0.4];
/// After a stop: the time to come to rest, and the time then watched for drift.
const SETTLE: Duration = Duration::from_secs(1);
const WATCH: Duration = Duration::from_secs(2);
/// The most that an arm at rest may be off its target, in degrees.
const OFF_TARGET_LIMIT: f64 = 1.0;
/// The most that it may drift while it is watched, in degrees.
const DRIFT_LIMIT: f64 = 0.2;

/// Where the arm came to rest, by its worst joint.
#[derive(Serialize)]
pub struct Rest {
    /// How far it is from its last target.
    pub off_target_deg: f64,
    /// How far it moved in the two seconds after it had settled.
    pub drift_deg: f64,
}

/// One measurement against its limit.
#[derive(Serialize)]
pub struct Criterion {
    /// What was measured.
    pub name: String,
    /// `None` if it was not measured, as after an earlier failure.
    pub measured: Option<f64>,
    /// The most that it may be.
    pub limit: f64,
    /// Of both.
    pub unit: &'static str,
    /// Whether it was measured, and is within the limit.
    pub passed: bool,
}

impl Criterion {
    fn new(name: String, measured: Option<f64>, limit: f64, unit: &'static str) -> Self {
        Self { name, measured, limit, unit, passed: measured.is_some_and(|measured| measured <= limit) }
    }

    fn for_rest(when: &str, rest: Option<&Rest>) -> [Self; 2] {
        [
            Self::new(format!("{when}: off target"), rest.map(|rest| rest.off_target_deg), OFF_TARGET_LIMIT, "degrees"),
            Self::new(format!("{when}: drift"), rest.map(|rest| rest.drift_deg), DRIFT_LIMIT, "degrees"),
        ]
    }
}

/// What was measured, as `commission.json` has it.
#[derive(Default, Serialize)]
pub struct Commissioning {
    /// The arm's.
    pub firmware: Option<String>,
    /// Each joint's lag, feedback included.
    pub lag_ms: Vec<f64>,
    /// After it was told to hold in mid-move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Rest>,
    /// After commands ceased in mid-move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_commands: Option<Rest>,
    /// Each of those measurements against its limit.
    pub criteria: Vec<Criterion>,
    /// Whether all of them passed.
    pub passed: bool,
    /// Why it did not pass, and what to do.
    pub problems: Vec<String>,
    /// The folder that the report is in.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// Can keep commands from the arm, as if the host had died, and remembers the last that it let through.
#[derive(Clone, Default)]
struct CommandGate {
    is_closed: Arc<AtomicBool>,
    last_sent: Slot<JointState>,
}

impl ArmProbe for CommandGate {
    fn send(&mut self, arm: &mut dyn Arm, command: &Command) -> Result<(), Fault> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.last_sent.put(*command.target());
        arm.send(command)
    }
}

/// Measures the arm's lag and its stops by small moves, each of which the operator confirms. It takes the launch file
/// for itself, because it moves under limits of its own.
pub fn commission(
    mut launch: Launch,
    operator: &dyn Operator,
    stop: Stop,
    out: Option<&Path>,
) -> Result<Commissioning> {
    let configured_lag = std::mem::replace(&mut launch.limits.lag, LAG_ALLOWED);
    launch.limits.speed = launch.limits.speed.min(SPEED);
    let station = Station::lock(&launch, operator, stop)?;
    let gate = CommandGate::default();
    let options = SessionOptions {
        arm_probe: Some(Box::new(gate.clone())),
        confirmation: Confirmation::Question("Run it at the arm, in a terminal"),
        ..SessionOptions::for_moves(RunFolder::choose(out, "commission".as_ref())?)
    };
    let mut session = Session::open(&station, options, |preflight| {
        let lift = if preflight.pose.is_folded() { ", and it rises about 20 degrees from its rest" } else { "" };
        let step = format!(
            "The arm says that it is at {}. Keep your hand near its power switch.\n1/4: its motors go on{lift}.",
            in_degrees(&preflight.measured)
        );
        Ok(Intent { start: None, question: question(&step) })
    })?;
    let mut home = session.held();
    if home.is_folded() {
        home.joints[1..3].copy_from_slice(&LIFTED);
        session.go_to(home, "a pose just off its rest")?;
    }

    session.confirm(&question("2/4: each joint in turn moves 5 degrees and back, to measure its lag."))?;
    let mut report = Commissioning {
        firmware: session.header.context.firmware.clone(),
        lag_ms: (0..JOINTS).map(|joint| Ok(1000.0 * lag(&mut session, home, joint)?)).collect::<Result<_>>()?,
        folder: session.folder.path().into(),
        ..Commissioning::default()
    };
    let lag_limit = configured_lag.as_secs_f64() * 1000.0;
    for (joint, lag) in (1..).zip(&report.lag_ms) {
        report.criteria.push(Criterion::new(format!("joint {joint}: lag"), Some(*lag), lag_limit, "ms"));
    }
    if report.criteria.iter().any(|criterion| !criterion.passed) {
        let worst_lag = report.lag_ms.iter().copied().fold(0.0, f64::max);
        let enough = (worst_lag * 0.12).ceil() * 10.0;
        report
            .problems
            .push(format!("its lag is above limits.lag_ms ({}); set that to {enough:.0}", configured_lag.as_millis()));
    }

    let holding = "3/4: the shoulder moves, and is told to hold midway.";
    let silence = "4/4: the shoulder moves, and all commands cease midway, as if Chanter had been killed. It should stay up; be ready if it does not.";
    // After a failure a hand may be under the arm, so nothing more moves.
    if let Err(problem) = test_stop(&mut session, &gate, holding, false, &mut report.hold) {
        report.problems.push(format!("told to hold: {problem}"));
    } else if let Err(problem) = test_stop(&mut session, &gate, silence, true, &mut report.without_commands) {
        report.problems.push(format!("without commands: {problem}"));
    }
    report.criteria.extend(Criterion::for_rest("told to hold", report.hold.as_ref()));
    report.criteria.extend(Criterion::for_rest("without commands", report.without_commands.as_ref()));
    report.passed = report.criteria.iter().all(|criterion| criterion.passed);
    session.folder.write_json("commission.json", &report)?;
    Ok(report)
}

fn question(step: &str) -> String {
    format!("{step} Any key stops it. Go on?")
}

/// Puts what it measures in `found`, and fails unless the arm stays put.
fn test_stop(
    session: &mut Session,
    gate: &CommandGate,
    step: &str,
    silently: bool,
    found: &mut Option<Rest>,
) -> Result<()> {
    session.confirm(&question(step))?;
    let rest = found.insert(stop_midway(session, gate, silently)?);
    if Criterion::for_rest(step, Some(rest)).iter().any(|criterion| !criterion.passed) {
        return Err(Error::Failed(
            "it does not stay put, and Chanter's stops rely on that; check its load, and ask AgileX".into(),
        ));
    }
    Ok(())
}

/// A move of one joint by `size`, whichever way is clear, and back if `back`.
fn nudge(session: &Session, home: JointState, joint: usize, size: f64, back: bool) -> Result<Approach> {
    let [either, or] = [-size, size].map(|change| {
        let mut away = home;
        away.joints[joint] += change;
        Approach::through(session.envelope(), &[home, away, home][..2 + usize::from(back)])
    });
    either.or(or).map_err(|obstacle| {
        Error::Failed(format!("joint {} has no room to move: {obstacle}. Park the arm, and start again", joint + 1))
    })
}

/// The joint's lag in seconds: the slope of its following error against its speed. Sag is the intercept, and drops out.
fn lag(session: &mut Session, home: JointState, joint: usize) -> Result<f64> {
    struct Sample {
        seconds: f64,
        commanded: f64,
        measured: f64,
    }
    let path = nudge(session, home, joint, MOVE, true)?;
    let mut samples = Vec::new();
    session.follow_for(path.ticks(), path, |tick, _| {
        samples.push(Sample {
            seconds: tick.observation.tick as f64 / f64::from(TICK_HZ),
            commanded: tick.executed.joints[joint],
            measured: tick.observation.measured.joints[joint],
        });
    })?;
    let points = samples.array_windows().map(|[before, sample, after]| {
        let speed = (after.measured - before.measured) / (after.seconds - before.seconds);
        (speed, sample.commanded - sample.measured)
    });
    let mean_speed = points.clone().map(|(speed, _)| speed).sum::<f64>() / points.len() as f64;
    let covariance: f64 = points.clone().map(|(speed, error)| (speed - mean_speed) * error).sum();
    let variance: f64 = points.map(|(speed, _)| (speed - mean_speed).powi(2)).sum();
    if variance < 1e-4 {
        return Err(Error::Failed(format!("joint {} hardly moved. Check that nothing blocks it", joint + 1)));
    }
    Ok(covariance / variance)
}

/// Ends a move of the shoulder at its fastest, with a hold or in silence, and watches where the arm goes.
fn stop_midway(session: &mut Session, gate: &CommandGate, silently: bool) -> Result<Rest> {
    let path = nudge(session, session.held(), 1, 2.0 * MOVE, false)?;
    let ticks = path.moving_ticks() / 2 + 2;
    let moved = session.follow_for(ticks, path, |tick, _| {
        gate.is_closed.store(silently && tick.observation.tick + 2 >= ticks, Ordering::Relaxed);
    });
    gate.is_closed.store(false, Ordering::Relaxed);
    moved?;
    let target = gate.last_sent.take().expect("the arm has been commanded");
    let settled = measure_after(session, SETTLE)?;
    let later = measure_after(session, WATCH)?;
    Ok(Rest { off_target_deg: later.distance(&target).to_degrees(), drift_deg: later.distance(&settled).to_degrees() })
}

fn measure_after(session: &mut Session, pause: Duration) -> Result<JointState> {
    for _ in 0..pause.div_duration_f64(TICK_PERIOD) as usize {
        session.rig.clock().sleep(TICK_PERIOD);
        if session.station.stop.is_requested() {
            return Err(Error::Stopped("stopped on request"));
        }
    }
    session.measure()
}
